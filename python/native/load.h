/* What the files behind the type Load share. */
#ifndef HEADRACE_PYTHON_LOAD_H
#define HEADRACE_PYTHON_LOAD_H

#include "native.h"

typedef struct read_ahead read_ahead;

typedef struct load_object {
    PyObject base;
    PyObject *checkpoint;
    PyObject *framework;
    PyObject *tensors; /**< By name: each lives for as long as it may be written. NULL once the load is over. */
    shared_device *device;
    hr_loader *loader; /**< From the first add, unless the tensors to come were named. */
    hr_stream *idle;   /**< For memory that no stream has work for, which need not wait for the default one. */
    hr_stream *stream; /**< The first that was given, kept since the loader remembers what it has fenced. */
    read_ahead *ahead;
    uint64_t total;
    int64_t next_tick;
    size_t calls;     /**< Under way. */
    bool is_reserved; /**< For the one call that is. */
    bool is_guessing; /**< A call uses `ahead`. */
} load_object;

/** One call of a method. */
typedef struct load_call {
    load_object *load;
    hr_stream *stream;     /**< NULL if none was given. */
    PyObject *tick;        /**< Borrowed, and may be None. */
    PyThreadState *thread; /**< While the GIL is released. */
} load_call;

/* load.c */

/** `stream` is a native one or None. A call that is not `shared` is the only one. After a success, call load_leave().
 */
bool load_enter(PyObject *object, bool shared, PyObject *stream, load_call *out);
PyObject *load_leave(load_call *call, PyObject *result);

/** Runs the call's tick if that is due. False, with an exception, after Ctrl-C or once the interpreter exits. */
bool load_may_go_on(const load_call *call);

/** True for HR_OK. Else it raises the failure, unless an exception is pending. */
bool succeeded(hr_status status);

/** Without the GIL. The call's stream waits for the tensor, or without one this thread. If the wait is interrupted, it
 *  gives HR_CANCELLED with an exception pending. */
hr_status load_await(load_call *call, size_t tensor);

/* moves.c */

PyObject *load_move(PyObject *object, PyObject *args);
PyObject *load_deliver(PyObject *object, PyObject *args);
PyObject *load_read_ahead(PyObject *object, PyObject *args);
PyObject *load_set_ring(PyObject *object, PyObject *args);

/* ahead.c, which needs no GIL. Each call has the same stream. */

/** `order` has the tensors as they are likely to come. `kinds` has, for each, the place there of its first counterpart.
 *  NULL if memory is short. */
read_ahead *ahead_create(const hr_checkpoint *checkpoint, const size_t *order, const size_t *kinds, size_t count);
void ahead_destroy(read_ahead *self);

/** False while the earlier ring holds anything, and no more is then sent there. The new one may be empty. */
bool ahead_set_ring(read_ahead *self, hr_span ring);

/** Queues a move whose axes are joined, the outermost first, unless it `is_sent`, and has the stream wait for it. */
hr_status ahead_deliver(read_ahead *self, load_call *call, const hr_move *move, bool is_sent);

#endif
