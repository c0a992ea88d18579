/* Load, a loader with the tensors that it fills. It holds the GIL only to allocate, report progress and notice signals.
 */
#include "load.h"

#include <time.h>

/* Taking the GIL from a busy thread costs 5 ms, so tensors are allocated for this long once it is held. */
enum { BATCH_NS = 500000, BATCH_MOVES = 1024, TICK_NS = 50000000 };

typedef struct addition {
    selection chosen;
    part_list parts;
    tensor_maker maker;
    hr_move *moves;
    size_t count;
    size_t capacity;
    bool at_once; /**< It may spoil the caller's memory, so all of its spans are checked first. */
} addition;

static PyObject *load_type;

static int64_t now_ns(void) {
    struct timespec now;

    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static const hr_checkpoint *checkpoint_in(const load_object *self) { return checkpoint_of(self->checkpoint); }

static void cancel(const load_object *self) {
    PyThreadState *thread = PyEval_SaveThread();
    hr_loader_cancel(self->loader);
    PyEval_RestoreThread(thread);
}

/* Gives the loader's result, and its tensors to the caller. */
static hr_status conclude(load_object *self, PyObject **tensors) {
    hr_loader *loader = self->loader;
    hr_stream *idle = self->idle;
    hr_stream *stream = self->stream;

    *tensors = self->tensors;
    self->tensors = NULL;
    self->loader = NULL;
    self->idle = self->stream = NULL;
    ahead_destroy(self->ahead);
    self->ahead = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_loader_finish(loader);
    hr_stream_destroy(idle);
    hr_stream_destroy(stream);
    PyEval_RestoreThread(thread);
    self->device->loads--;
    return status;
}

static void abandon(load_object *self) {
    PyObject *tensors = NULL;

    if (!self->tensors) return;
    cancel(self);
    (void)conclude(self, &tensors);
    Py_DECREF(tensors);
    Py_CLEAR(self->checkpoint); /* and with it the files */
}

bool succeeded(hr_status status) {
    if (status != HR_OK && !PyErr_Occurred()) raise_status(status);
    return status == HR_OK;
}

static bool wrap_stream(load_object *self, PyObject *handle, hr_stream **out) {
    void *native = PyLong_AsVoidPtr(handle);

    if (PyErr_Occurred()) return false;
    if (self->stream && native == hr_stream_native(self->stream)) {
        *out = self->stream;
        return true;
    }
    if (!succeeded(hr_stream_wrap(self->device->handle, native, out))) return false;
    if (!self->stream) self->stream = *out;
    return true;
}

bool load_enter(PyObject *object, bool shared, PyObject *stream, load_call *out) {
    load_object *self = (load_object *)object;

    if (!self->tensors || self->is_reserved || (!shared && self->calls > 0)) {
        PyErr_SetString(PyExc_RuntimeError, self->tensors ? "the load is in use" : "the load is over");
        return false;
    }
    *out = (load_call){.load = self, .tick = Py_None};
    if (stream != Py_None && !wrap_stream(self, stream, &out->stream)) return false;
    self->is_reserved = !shared;
    self->calls++;
    self->device->users++;
    return true;
}

/* PyTorch aborts the process if the interpreter ends under one of its calls, as that of a tensor's destructor. So a
 * thread that is stopped for the exit frees its tensors while the exit still waits for it. */
PyObject *load_leave(load_call *call, PyObject *result) {
    load_object *self = call->load;

    if (call->stream != self->stream) hr_stream_destroy(call->stream);
    if (!result && is_left_behind() && self->is_reserved) abandon(self);
    self->is_reserved = false;
    self->calls--;
    device_release(self->device);
    return result;
}

bool load_may_go_on(const load_call *call) {
    load_object *self = call->load;

    if (is_left_behind()) {
        PyErr_SetNone(PyExc_SystemExit); /* ends a daemon thread without a traceback */
        return false;
    }
    if (PyErr_CheckSignals() < 0) return false;
    if (call->tick == Py_None || now_ns() < self->next_tick) return true;

    PyObject *result = PyObject_CallNoArgs(call->tick);
    Py_XDECREF(result);
    self->next_tick = now_ns() + TICK_NS;
    return result != NULL;
}

static bool start(load_object *self, selection expected, const part_list *parts, bool awaited) {
    const hr_checkpoint *checkpoint = checkpoint_in(self);
    hr_load_options options = {.struct_size = sizeof options,
                               .tensors = expected.numbers,
                               .tensor_count = expected.count,
                               .views = parts->views,
                               .view_count = parts->count,
                               .awaited = awaited};
    hr_loader *loader = NULL;

    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_loader_start(checkpoint, self->device->handle, &options, &loader);
    PyEval_RestoreThread(thread);
    self->loader = loader;
    return succeeded(status);
}

/* The kernel grants each tensor on its own, and ends the process once they are filled. So they are checked as one. */
static bool measure(load_object *self, addition *added) {
    const hr_checkpoint *checkpoint = checkpoint_in(self);
    tensor_part largest = {0};
    uint64_t fresh = 0;

    for (size_t i = 0; i < added->chosen.count; i++) {
        tensor_part part = parts_find(&added->parts, checkpoint, added->chosen.numbers[i]);

        self->total += part.size;
        added->at_once = added->at_once || part.into;
        if (part.into) continue;
        if (part.size > largest.size) largest = part;
        if (__builtin_add_overflow(fresh, part.size, &fresh)) fresh = UINT64_MAX;
    }
    if (!hr_device_describe(self->device->handle)->traits->host_addressable || hr_host_check_room(fresh) == HR_OK)
        return true;

    PyObject *subject = describe_tensor(checkpoint, hr_checkpoint_tensor(checkpoint, largest.view.tensor));
    if (subject)
        PyErr_Format(PyExc_MemoryError, "%U cannot be loaded: for all the tensors, %s", subject, hr_last_error());
    Py_XDECREF(subject);
    return false;
}

/* It runs again, with its exception pending, once an integrated device has made room. */
static bool make_batch(void *user) {
    addition *added = user;
    tensor_maker *maker = &added->maker;
    /* Nothing moves until the first is there. */
    int64_t deadline = added->at_once ? INT64_MAX : maker->made == 0 ? 0 : now_ns() + BATCH_NS;

    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyErr_Clear();
    do {
        if (!maker_make_next(maker, &added->moves[added->count])) return false;
    } while (++added->count < added->capacity && maker->made < maker->chosen.count && now_ns() < deadline);
    return true;
}

static bool add_in_batches(const load_call *call, addition *added) {
    load_object *self = call->load;

    if (!call->stream && !self->idle && !succeeded(hr_stream_create(self->device->handle, &self->idle))) return false;
    added->capacity = added->at_once || added->chosen.count < BATCH_MOVES ? added->chosen.count : BATCH_MOVES;
    added->moves = PyMem_Calloc(added->capacity, sizeof *added->moves);
    if (!added->moves) return PyErr_NoMemory() != NULL;

    for (; added->maker.made < added->chosen.count; added->count = 0) {
        if (!load_may_go_on(call)) return false;
        hr_status status = hr_loader_allocate(self->loader, make_batch, added);
        if (PyErr_Occurred() || !succeeded(status)) return false;

        for (size_t i = 0; i < added->count; i++) added->moves[i].span.device = self->device->handle;
        PyThreadState *thread = PyEval_SaveThread();
        status = hr_loader_add(self->loader, added->moves, added->count, call->stream ? call->stream : self->idle);
        PyEval_RestoreThread(thread);
        if (!succeeded(status)) return false;
    }
    return true;
}

static PyObject *load_add(PyObject *object, PyObject *args) {
    load_object *self = (load_object *)object;
    PyObject *names, *rows, *stream, *tick;
    int include_unlisted = 0;
    addition added = {0};
    load_call call;

    if (!PyArg_ParseTuple(args, "OpO!OO", &names, &include_unlisted, &PyTuple_Type, &rows, &stream, &tick)) return NULL;
    if (!load_enter(object, false, stream, &call)) return NULL;
    const hr_checkpoint *checkpoint = checkpoint_in(self);
    bool ok = load_may_go_on(&call) && select_tensors(checkpoint, names, include_unlisted != 0, &added.chosen) &&
              parts_parse(checkpoint, rows, &added.parts) &&
              maker_start(&added.maker, checkpoint, self->framework, added.chosen, &added.parts, self->tensors) &&
              measure(self, &added) &&
              (self->loader || start(self, added.chosen, &added.parts, added.chosen.count == 1));
    call.tick = tick;
    ok = ok && add_in_batches(&call, &added);

    PyMem_Free(added.moves);
    maker_clear(&added.maker);
    parts_clear(&added.parts);
    PyMem_Free(added.chosen.numbers);
    return load_leave(&call, ok ? Py_NewRef(Py_None) : NULL);
}

hr_status load_await(load_call *call, size_t tensor) {
    hr_loader *loader = call->load->loader;

    for (;;) {
        hr_status status = call->stream ? hr_loader_fence(loader, tensor, TICK_NS, call->stream)
                                        : hr_loader_wait(loader, tensor, TICK_NS);
        if (status != HR_TIMED_OUT) return status;

        PyEval_RestoreThread(call->thread);
        bool goes_on = load_may_go_on(call);
        call->thread = PyEval_SaveThread();
        if (!goes_on) return HR_CANCELLED;
    }
}

/* With the GIL. */
static hr_status await(load_call *call, size_t tensor) {
    if (!load_may_go_on(call)) return HR_CANCELLED;
    call->thread = PyEval_SaveThread();
    hr_status status = load_await(call, tensor);
    PyEval_RestoreThread(call->thread);
    return status;
}

static PyObject *load_wait(PyObject *object, PyObject *tick) {
    load_call call;

    if (!load_enter(object, false, Py_None, &call)) return NULL;
    call.tick = tick;
    bool ok = !call.load->loader || succeeded(await(&call, HR_ALL_TENSORS));
    return load_leave(&call, ok ? Py_NewRef(Py_None) : NULL);
}

static PyObject *load_settle(PyObject *object, PyObject *args) {
    unsigned long long tensor = 0;
    PyObject *stream = NULL;
    load_call call;

    if (!PyArg_ParseTuple(args, "KO", &tensor, &stream) || !load_enter(object, true, stream, &call)) return NULL;
    return load_leave(&call, succeeded(await(&call, tensor)) ? Py_NewRef(Py_None) : NULL);
}

static PyObject *load_cancel(PyObject *object, PyObject *Py_UNUSED(unused)) {
    load_object *self = (load_object *)object;

    self->calls++; /* so that no other thread finishes it meanwhile */
    cancel(self);
    self->calls--;
    return Py_NewRef(Py_None);
}

static bool number_of(const load_object *self, PyObject *name, size_t *number) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);

    return text && succeeded(hr_checkpoint_find(checkpoint_in(self), text, (size_t)size, number));
}

static PyObject *load_take(PyObject *object, PyObject *name) {
    load_object *self = (load_object *)object;
    size_t number = 0;
    load_call call;

    if (!load_enter(object, false, Py_None, &call)) return NULL;
    if (!number_of(self, name, &number) || await(&call, number) != HR_OK)
        return load_leave(&call, PyErr_Occurred() ? NULL : Py_NewRef(Py_None));

    PyObject *tensor = PyObject_GetItem(self->tensors, name);
    if (tensor && PyDict_DelItem(self->tensors, name) < 0) Py_CLEAR(tensor);
    return load_leave(&call, tensor);
}

static PyObject *load_peek(PyObject *object, PyObject *Py_UNUSED(unused)) {
    load_call call;

    return load_enter(object, false, Py_None, &call) ? load_leave(&call, PyDict_Copy(call.load->tensors)) : NULL;
}

static PyObject *load_finish(PyObject *object, PyObject *Py_UNUSED(unused)) {
    PyObject *tensors = NULL;
    load_call call;

    if (!load_enter(object, false, Py_None, &call)) return NULL;
    hr_status status = conclude(call.load, &tensors);
    if (!succeeded(status)) Py_CLEAR(tensors);
    Py_CLEAR(call.load->checkpoint);
    return load_leave(&call, tensors);
}

static PyObject *load_progress(PyObject *object, PyObject *Py_UNUSED(unused)) {
    const load_object *self = (load_object *)object;
    uint64_t done = 0;
    uint64_t added = 0;

    hr_loader_progress(self->loader, &done, &added);
    return Py_BuildValue("KK", (unsigned long long)done,
                         (unsigned long long)(added > self->total ? added : self->total));
}

/* The load has stopped, so these waits have nothing to wait for. */
static bool list_whole(const load_object *self, PyObject *whole) {
    PyObject *name = NULL;
    size_t number = 0;

    for (Py_ssize_t at = 0; self->loader && PyDict_Next(self->tensors, &at, &name, NULL);) {
        if (!number_of(self, name, &number)) return false;
        if (hr_loader_wait(self->loader, number, HR_NO_WAIT) == HR_OK && PySet_Add(whole, name) < 0) return false;
    }
    return true;
}

/* One call for all, so that no second Ctrl-C can leave one of them writing. */
PyObject *native_close_loads(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *loads = NULL;
    PyObject *whole = Py_None;
    bool ok = true;

    if (!PyArg_ParseTuple(args, "O!|O", &PyList_Type, &loads, &whole)) return NULL;
    for (Py_ssize_t i = 0; i < PyList_Size(loads); i++) {
        load_object *load = (load_object *)PyList_GetItem(loads, i);
        load_call call;

        if ((PyObject *)Py_TYPE(&load->base) != load_type) return PyErr_Format(PyExc_TypeError, "that is no load");
        if (!load->tensors || load->calls > 0 || !load_enter(&load->base, false, Py_None, &call)) continue;
        cancel(load);
        if (whole != Py_None && ok) ok = list_whole(load, whole);
        abandon(load);
        (void)load_leave(&call, Py_None);
    }
    return ok ? Py_NewRef(Py_None) : NULL;
}

static bool start_for(load_object *self, PyObject *names) {
    selection expected = {0};
    bool ok =
        select_tensors(checkpoint_in(self), names, false, &expected) && start(self, expected, &(part_list){0}, false);

    PyMem_Free(expected.numbers);
    return ok;
}

static PyObject *load_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *checkpoint, *framework, *expected = Py_None;
    const char *name = NULL;

    if (!PyArg_ParseTuple(args, "OOs|O", &checkpoint, &framework, &name, &expected) || !checkpoint_of(checkpoint))
        return NULL;
    shared_device *device = device_acquire(name);
    load_object *self = device ? (load_object *)PyType_GenericAlloc(type, 0) : NULL;
    if (self) {
        self->checkpoint = Py_NewRef(checkpoint);
        self->framework = Py_NewRef(framework);
        self->device = device;
        self->tensors = PyDict_New();
        if (self->tensors) device->loads++;
        if (!self->tensors || (expected != Py_None && !start_for(self, expected))) Py_CLEAR(self);
    }
    device_release(device);
    return (PyObject *)self;
}

static void load_destroy(PyObject *object) {
    load_object *self = (load_object *)object;

    abandon(self);
    Py_XDECREF(self->checkpoint);
    Py_DECREF(self->framework);
    PyObject_Free(self);
    Py_DECREF(load_type);
}

bool add_load_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"add", load_add, METH_VARARGS, NULL},
        {"wait", load_wait, METH_O, NULL},
        {"move", load_move, METH_VARARGS, NULL},
        {"settle", load_settle, METH_VARARGS, NULL},
        {"read_ahead", load_read_ahead, METH_VARARGS, NULL},
        {"set_ring", load_set_ring, METH_VARARGS, NULL},
        {"deliver", load_deliver, METH_VARARGS, NULL},
        {"cancel", load_cancel, METH_NOARGS, NULL},
        {"take", load_take, METH_O, NULL},
        {"peek", load_peek, METH_NOARGS, NULL},
        {"finish", load_finish, METH_NOARGS, NULL},
        {"progress", load_progress, METH_NOARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, (void *)load_new}, {Py_tp_dealloc, (void *)load_destroy}, {Py_tp_methods, methods}, {0, NULL}};
    static PyType_Spec spec = {
        .name = "headrace._native.Load", .basicsize = sizeof(load_object), .flags = Py_TPFLAGS_DEFAULT, .slots = slots};

    load_type = PyType_FromSpec(&spec);
    return load_type && PyModule_AddObjectRef(module, "Load", load_type) == 0;
}
