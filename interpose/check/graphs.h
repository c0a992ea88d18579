/* What each captured graph reads from pinned memory, from its capture to its launches. Call these without the lock. */
#ifndef HR_CHECK_GRAPHS_H
#define HR_CHECK_GRAPHS_H

#include "check/hold.h"

/* Before work that reads pinned memory is queued: watches it, or notes it for the graph if the stream is capturing.
 * Returns hr_watch()'s ticket, or 0. */
uint64_t hr_before_reads(const hr_queue *queue, uint64_t capture, const hr_read *reads, size_t count);

/* Before a gate is queued or captured; see hold.h. */
void hr_before_gate(const hr_queue *queue);

void hr_before_pinned_download(const hr_queue *queue);

/* `graph` is NULL if the capture failed. */
void hr_capture_ended(const hr_vendor_library *library, uint64_t capture, void *graph);

/* The executable now does what the graph does. */
void hr_graph_instantiated(void *executable, const void *graph);

/* A graph or an executable is destroyed. */
void hr_graph_destroyed(const void *handle);

/* A node of the executable has changed, so what it reads is no longer known. With NULL, a node of some graph has. */
void hr_graph_edited(const void *executable);

/* Returns hr_watch()'s ticket, or 0. */
uint64_t hr_before_graph_launch(const hr_queue *queue, const void *executable);

/* Whether a graph or an executable from that capture exists. This one alone needs the lock. */
bool hr_capture_lives(const hr_vendor_library *library, uint64_t capture);

#endif
