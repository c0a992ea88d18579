/* The objects that a graph looks after, and the graph that is made from a capture. */
#ifndef HR_DEVICE_ATTACHMENTS_H
#define HR_DEVICE_ATTACHMENTS_H

#include "device/capture.h"
#include "headrace/graph.h"

/* A list in the order of the objects' addresses. */
typedef struct hr_attachment {
    struct hr_attachment *next;
    const hr_attachment_kind *kind;
    void *object;
} hr_attachment;

/* Releases every object and frees the list. */
void hr_attachments_release(hr_attachment *list);

/* Takes over the driver's graph and the list, even if it fails. */
hr_status hr_graph_adopt(hr_device *device, void *native, hr_attachment *attachments, hr_graph **out);

#endif
