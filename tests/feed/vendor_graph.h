/* Graphs as a host program makes them, with the vendor's own calls. */
#ifndef HR_TESTS_FEED_VENDOR_GRAPH_H
#define HR_TESTS_FEED_VENDOR_GRAPH_H

/* Ends the stream's capture. */
void *vendor_graph_create(void *native_stream);
void vendor_graph_launch(void *graph, void *native_stream);
void vendor_graph_destroy(void *graph);

#endif
