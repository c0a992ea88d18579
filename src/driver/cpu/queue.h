/* The CPU device's streams. Work runs at once, unless its stream is capturing. */
#ifndef HR_DRIVER_CPU_QUEUE_H
#define HR_DRIVER_CPU_QUEUE_H

#include "driver/driver.h"

typedef hr_status (*hr_cpu_work)(const void *arguments);

/* Calls `run(arguments)` now. In a capture it keeps a copy of the `size` bytes instead, aligned to 64, and each launch
 * of the graph calls `run` on that copy. So the bytes may not point into themselves or at anything short-lived. */
hr_status hr_cpu_submit(void *stream, hr_cpu_work run, const void *arguments, size_t size);

/* The entries of hr_driver with the same names. Streams and events are numbers, and hold nothing outside a capture. */
hr_status hr_cpu_handle_create(void **handle);
void hr_cpu_handle_destroy(void *handle);
hr_status hr_cpu_stream_wait(void *stream, void *event);
hr_status hr_cpu_stream_is_capturing(void *stream, bool *capturing);
hr_status hr_cpu_event_record(void *event, void *stream);
hr_status hr_cpu_capture_begin(void *stream);
hr_status hr_cpu_capture_end(void *stream, void **graph);
hr_status hr_cpu_capture_identify(void *stream, uint64_t *id, void **unfinished_graph);
hr_status hr_cpu_graph_launch(void *graph, void *stream);
void hr_cpu_graph_destroy(void *graph);

#endif
