/* Load, a loader with the tensors that it fills. It holds the GIL only to allocate, report progress and notice signals.
 */
#include "native.h"

#include <time.h>

/* Taking the GIL from a busy thread costs 5 ms, so tensors are allocated for this long once it is held. */
enum { BATCH_NS = 500000, BATCH_MOVES = 1024, TICK_NS = 50000000 };

typedef struct load_object {
    PyObject base;
    PyObject *checkpoint;
    PyObject *framework;
    PyObject *expected;
    PyObject *tensors; /**< By name: each lives for as long as it may be written. NULL once the load is over. */
    shared_device *device;
    hr_loader *loader; /**< From the first add. */
    hr_stream *idle;   /**< For memory that no stream has work for, which need not wait for the default one. */
    uint64_t total;
    int64_t next_tick;
    bool busy;
} load_object;

typedef struct addition {
    selection chosen;
    part_list parts;
    tensor_maker maker;
    hr_stream *stream;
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

    *tensors = self->tensors;
    self->tensors = NULL;
    self->loader = NULL;
    self->idle = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_loader_finish(loader);
    hr_stream_destroy(idle);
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

static bool enter(load_object *self) {
    if (self->busy || !self->tensors) {
        PyErr_SetString(PyExc_RuntimeError, self->busy ? "the load is in use" : "the load is over");
        return false;
    }
    self->busy = true;
    self->device->users++;
    return true;
}

/* PyTorch aborts the process if the interpreter ends under one of its calls, as that of a tensor's destructor. So a
 * thread that is stopped for the exit frees its tensors while the exit still waits for it. */
static PyObject *leave(load_object *self, PyObject *result) {
    if (!result && is_left_behind()) abandon(self);
    self->busy = false;
    device_release(self->device);
    return result;
}

static bool may_go_on(load_object *self, PyObject *tick) {
    if (is_left_behind()) {
        PyErr_SetNone(PyExc_SystemExit); /* ends a daemon thread without a traceback */
        return false;
    }
    if (PyErr_CheckSignals() < 0) return false;
    if (tick == Py_None || now_ns() < self->next_tick) return true;

    PyObject *result = PyObject_CallNoArgs(tick);
    Py_XDECREF(result);
    self->next_tick = now_ns() + TICK_NS;
    return result != NULL;
}

static bool succeeded(hr_status status) { return status == HR_OK || raise_status(status) != NULL; }

static bool start(load_object *self, const addition *first) {
    const hr_checkpoint *checkpoint = checkpoint_in(self);
    bool named = self->expected != Py_None;
    selection expected = first->chosen;

    if (named && !select_tensors(checkpoint, self->expected, false, &expected)) return false;
    hr_load_options options = {.struct_size = sizeof options,
                               .tensors = expected.numbers,
                               .tensor_count = expected.count,
                               .views = first->parts.views,
                               .view_count = first->parts.count};
    hr_loader *loader = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_loader_start(checkpoint, self->device->handle, &options, &loader);
    PyEval_RestoreThread(thread);
    self->loader = loader;
    if (named) PyMem_Free(expected.numbers);
    return succeeded(status);
}

static bool find_stream(load_object *self, PyObject *handle, hr_stream **wrapped) {
    hr_device *device = self->device->handle;

    if (handle == Py_None) return self->idle || succeeded(hr_stream_create(device, &self->idle));
    void *native = PyLong_AsVoidPtr(handle);
    return !PyErr_Occurred() && succeeded(hr_stream_wrap(device, native, wrapped));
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

static bool add_in_batches(load_object *self, addition *added, PyObject *tick) {
    added->capacity = added->at_once || added->chosen.count < BATCH_MOVES ? added->chosen.count : BATCH_MOVES;
    added->moves = PyMem_Calloc(added->capacity, sizeof *added->moves);
    if (!added->moves) return PyErr_NoMemory() != NULL;

    for (; added->maker.made < added->chosen.count; added->count = 0) {
        if (!may_go_on(self, tick)) return false;
        hr_status status = hr_loader_allocate(self->loader, make_batch, added);
        if (PyErr_Occurred() || !succeeded(status)) return false;

        for (size_t i = 0; i < added->count; i++) added->moves[i].span.device = self->device->handle;
        PyThreadState *thread = PyEval_SaveThread();
        status = hr_loader_add(self->loader, added->moves, added->count, added->stream ? added->stream : self->idle);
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

    if (!PyArg_ParseTuple(args, "OpO!OO", &names, &include_unlisted, &PyTuple_Type, &rows, &stream, &tick)) return NULL;
    if (!enter(self)) return NULL;
    const hr_checkpoint *checkpoint = checkpoint_in(self);
    bool ok = may_go_on(self, Py_None) && select_tensors(checkpoint, names, include_unlisted != 0, &added.chosen) &&
              parts_parse(checkpoint, rows, &added.parts) && find_stream(self, stream, &added.stream) &&
              maker_start(&added.maker, checkpoint, self->framework, added.chosen, &added.parts, self->tensors) &&
              measure(self, &added) && (self->loader || start(self, &added)) && add_in_batches(self, &added, tick);

    PyMem_Free(added.moves);
    maker_clear(&added.maker);
    parts_clear(&added.parts);
    hr_stream_destroy(added.stream);
    PyMem_Free(added.chosen.numbers);
    return leave(self, ok ? Py_NewRef(Py_None) : NULL);
}

/* False if it was interrupted, and else `*status` is the wait's. */
static bool await(load_object *self, size_t tensor, PyObject *tick, hr_status *status) {
    for (*status = HR_TIMED_OUT; *status == HR_TIMED_OUT;) {
        if (!may_go_on(self, tick)) return false;
        PyThreadState *thread = PyEval_SaveThread();
        *status = hr_loader_wait(self->loader, tensor, TICK_NS);
        PyEval_RestoreThread(thread);
    }
    return true;
}

static PyObject *load_wait(PyObject *object, PyObject *tick) {
    load_object *self = (load_object *)object;
    hr_status status = HR_OK;

    if (!enter(self)) return NULL;
    bool ok = (!self->loader || await(self, HR_ALL_TENSORS, tick, &status)) && succeeded(status);
    return leave(self, ok ? Py_NewRef(Py_None) : NULL);
}

static bool number_of(const load_object *self, PyObject *name, size_t *number) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(name, &size);

    return text && succeeded(hr_checkpoint_find(checkpoint_in(self), text, (size_t)size, number));
}

static PyObject *load_take(PyObject *object, PyObject *name) {
    load_object *self = (load_object *)object;
    hr_status status = HR_OK;
    size_t number = 0;

    if (!enter(self)) return NULL;
    if (!number_of(self, name, &number) || !await(self, number, Py_None, &status)) return leave(self, NULL);
    if (status != HR_OK) return leave(self, Py_NewRef(Py_None));

    PyObject *tensor = PyObject_GetItem(self->tensors, name);
    if (tensor && PyDict_DelItem(self->tensors, name) < 0) Py_CLEAR(tensor);
    return leave(self, tensor);
}

static PyObject *load_peek(PyObject *object, PyObject *Py_UNUSED(unused)) {
    load_object *self = (load_object *)object;

    return enter(self) ? leave(self, PyDict_Copy(self->tensors)) : NULL;
}

static PyObject *load_finish(PyObject *object, PyObject *Py_UNUSED(unused)) {
    load_object *self = (load_object *)object;
    PyObject *tensors = NULL;

    if (!enter(self)) return NULL;
    hr_status status = conclude(self, &tensors);
    if (!succeeded(status)) Py_CLEAR(tensors);
    Py_CLEAR(self->checkpoint);
    return leave(self, tensors);
}

static PyObject *load_progress(PyObject *object, PyObject *Py_UNUSED(unused)) {
    const load_object *self = (load_object *)object;
    uint64_t done = 0;

    hr_loader_progress(self->loader, &done, NULL);
    return Py_BuildValue("KK", (unsigned long long)done, (unsigned long long)self->total);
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

        if ((PyObject *)Py_TYPE(&load->base) != load_type) return PyErr_Format(PyExc_TypeError, "that is no load");
        if (!load->tensors || load->busy || !enter(load)) continue;
        cancel(load);
        if (whole != Py_None && ok) ok = list_whole(load, whole);
        abandon(load);
        (void)leave(load, Py_None);
    }
    return ok ? Py_NewRef(Py_None) : NULL;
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
        self->expected = Py_NewRef(expected);
        self->device = device;
        self->tensors = PyDict_New();
        if (self->tensors) device->loads++;
        if (!self->tensors) Py_CLEAR(self);
    }
    device_release(device);
    return (PyObject *)self;
}

static void load_destroy(PyObject *object) {
    load_object *self = (load_object *)object;

    abandon(self);
    Py_XDECREF(self->checkpoint);
    Py_DECREF(self->framework);
    Py_DECREF(self->expected);
    PyObject_Free(self);
    Py_DECREF(load_type);
}

bool add_load_type(PyObject *module) {
    static PyMethodDef methods[] = {
        {"add", load_add, METH_VARARGS, NULL},
        {"wait", load_wait, METH_O, NULL},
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
