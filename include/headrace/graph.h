/* Graphs: record the work queued on a stream once, then launch it as one piece, as often as you like.
 *
 * Launches, matmuls, copies on the device and asynchronous copies with pinned memory are recorded, with the addresses
 * and values that they have at that moment. Whatever cannot be recorded is refused with HR_UNSUPPORTED, and the
 * capture stays good: any other copy, a load, an allocation, and a wait for the stream or for an event recorded on it.
 * Other threads are not affected. */
#ifndef HEADRACE_GRAPH_H
#define HEADRACE_GRAPH_H

#include "headrace/stream.h"

HR_BEGIN_DECLS

typedef struct hr_graph hr_graph;

/** From now on work queued on `stream` is recorded, and does not run. Another stream joins the capture by waiting for
 *  an event recorded in it, and `stream` must in turn wait for that stream's work before the capture ends.
 *  A thread has one capture at a time, and must end it itself. The default stream cannot be captured.
 *  Thread-safe. Does not block. */
HR_API hr_status hr_capture_begin(hr_stream *stream);

/** Ends the calling thread's capture of `stream` and makes the graph ready to launch.
 *  Ownership: free `*out` with hr_graph_destroy(). The graph keeps its kernels and workspaces alive, but not your
 * memory. Failure: the capture has ended all the same, and its streams can be used again. Thread-safe. May block in the
 * driver. */
HR_API hr_status hr_capture_end(hr_stream *stream, hr_graph **out);

/** Ends the calling thread's capture of `stream`, if there is one, and drops what it recorded. Destroying the stream
 *  or ending the thread does the same. It leaves hr_last_error() alone. Thread-safe. May block in the driver. */
HR_API void hr_capture_abandon(hr_stream *stream);

/** Queues the graph on any stream of its device that is not capturing. Launches of one graph run one after another,
 *  even on different streams.
 *  Failure: HR_INVALID_ARGUMENT once a buffer, pinned memory or weights that our calls captured have been destroyed.
 *  Thread-safe. Does not wait for work, but on the CPU device it runs the graph. */
HR_API hr_status hr_graph_launch(hr_graph *graph, hr_stream *stream);

/** Destroys the graph once its launches have finished. Thread-safe. Blocks. */
HR_API void hr_graph_destroy(hr_graph *graph);

HR_END_DECLS

#endif
