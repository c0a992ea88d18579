/* Captures, as the layers that record work see them. */
#ifndef HR_DEVICE_CAPTURE_H
#define HR_DEVICE_CAPTURE_H

#include "device/stream.h"

/* A capture that hr_capture_begin() started. It is valid until the call that found it returns. */
typedef struct hr_capture hr_capture;

typedef struct hr_capture_state {
    bool capturing;   /* for anyone; true also of a spoiled capture */
    hr_capture *ours; /* NULL if the capture is the caller's, whose graph we never see launched */
    uint64_t id;      /* the same on every stream of one capture, and never used again; 0 if the vendor does not say */
    void *graph;      /* the vendor's graph under construction, or NULL */
} hr_capture_state;

/* Right for streams that joined through an event, and for any handle on the stream. It refuses the default stream while
 * work there would spoil a capture. Between enter and leave. */
hr_status hr_capture_state_of(const hr_stream *stream, hr_capture_state *out);

/* hr_capture_begin() for a capture that the caller did not ask for. hr_capture_state_of() refuses its first stream to
 * other threads. */
hr_status hr_capture_begin_private(hr_stream *stream);

/* Whether a capture of ours with this id has yet to end. */
bool hr_capture_is_open(const hr_device *device, uint64_t id);

/* Tells the watcher that `stream` is about to join the capture with this id, if it is ours. Between enter and leave. */
hr_status hr_capture_before_join(hr_stream *stream, uint64_t id);

/* Refuses `what`, such as "a load", if the calling thread is between hr_capture_begin() and its end. */
hr_status hr_capture_forbid(const char *what, const char *instead);

/* Holds back hr_capture_begin() on all GPUs of the device's vendor until the resume. False, and nothing is held, if
 * a capture of ours is open on one. */
bool hr_captures_pause(const hr_device *device);
void hr_captures_resume(const hr_device *device);

/* How a layer above follows a device's streams. Both run with no lock held, the second between enter and leave. */
typedef struct hr_stream_watcher {
    void (*before_stream_ends)(const hr_stream *stream);
    /* For a capture's first stream as the capture begins and ends, and for each other as it joins. */
    hr_status (*in_capture)(hr_stream *stream, hr_capture *capture);
} hr_stream_watcher;

/* How a graph looks after something that its work uses. Any entry may be NULL. */
typedef struct hr_attachment_kind {
    /* Runs between enter and leave, once the capture has ended or failed to begin, and before its graph is handed out.
     */
    hr_status (*after_capture)(void *object);

    /* Both run between enter and leave, on a stream that is not capturing. Every `before_launch` that succeeded gets
     * its `after_launch`, even if the launch failed, and all graphs visit objects in one order, so a lock may be held
     * from one to the other. */
    hr_status (*before_launch)(void *object, hr_stream *stream);
    hr_status (*after_launch)(void *object, hr_stream *stream);

    /* For an object whose `before_launch` gave HR_TIMED_OUT. It runs with no object's lock held, and then the launch
     * starts again. */
    hr_status (*await)(void *object);

    /* `retain` runs when the object is first attached. `release` runs once for it, with no lock held and the device not
     * entered: when the graph is destroyed and its launches have finished, or when the capture fails. */
    void (*retain)(void *object);
    void (*release)(void *object);
} hr_attachment_kind;

/* Attaching an object again does nothing. `kind` is static. */
hr_status hr_capture_attach(hr_capture *capture, const hr_attachment_kind *kind, void *object);

/* Records that the work about to be queued uses `address`, if the capture is ours. */
hr_status hr_capture_note(const hr_capture_state *state, const void *address);

/* Whether the object is attached. Under the state lock. */
bool hr_capture_has(const hr_capture *capture, const void *object);

#endif
