/* A running load that takes strided moves to memory that the caller has. No call holds the GIL while it works. */
#include "native.h"

enum { SIGNAL_CHECK_NS = 50000000 };

static const char capsule_name[] = "headrace.moves";

typedef struct mover {
    hr_loader *loader;     /**< NULL once it is finished. */
    shared_device *device; /**< Counted as used only within a call, so that an idle load does not hold up the exit. */
    PyObject *checkpoint;  /**< Owned. */
    hr_stream *stream;     /**< Owned: the first that was given, kept since the load remembers what it has fenced. */
    void *native_stream;
    size_t calls; /**< Under way. */
} mover;

static hr_status finish(mover *self, bool cancels) {
    hr_loader *loader = self->loader;

    self->loader = NULL;
    if (!loader) return HR_OK;
    PyThreadState *thread = PyEval_SaveThread();
    if (cancels) hr_loader_cancel(loader);
    hr_status status = hr_loader_finish(loader);
    hr_stream_destroy(self->stream);
    PyEval_RestoreThread(thread);
    self->device->loads--;
    return status;
}

static void destroy(PyObject *capsule) {
    mover *self = PyCapsule_GetPointer(capsule, capsule_name);

    (void)finish(self, true);
    Py_DECREF(self->checkpoint);
    PyMem_Free(self);
}

static mover *enter(PyObject *capsule) {
    mover *self = PyCapsule_GetPointer(capsule, capsule_name);

    if (!self) return NULL;
    if (is_left_behind()) PyErr_SetNone(PyExc_SystemExit); /* ends a daemon thread without a traceback */
    if (!is_left_behind() && !self->loader) PyErr_SetString(headrace_error, "the load has ended");
    if (is_left_behind() || !self->loader) return NULL;
    self->calls++;
    self->device->users++;
    return self;
}

static PyObject *leave(mover *self, hr_status status) {
    self->calls--;
    device_release(self->device);
    if (is_left_behind() && !PyErr_Occurred()) PyErr_SetNone(PyExc_SystemExit);
    return PyErr_Occurred() ? NULL : status == HR_OK ? Py_NewRef(Py_None) : raise_status(status);
}

/* Call drop_stream() afterwards. */
static bool wrap_stream(mover *self, PyObject *handle, hr_stream **out) {
    if (handle == Py_None) return true;

    void *native = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred()) return false;
    if (self->stream && native == self->native_stream) {
        *out = self->stream;
        return true;
    }
    hr_status status = hr_stream_wrap(self->device->handle, native, out);
    if (status != HR_OK) return raise_status(status) != NULL;
    if (!self->stream) self->native_stream = native;
    if (!self->stream) self->stream = *out;
    return true;
}

static void drop_stream(const mover *self, hr_stream *stream) {
    if (stream != self->stream) hr_stream_destroy(stream);
}

PyObject *native_start_moves(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *checkpoint_capsule = NULL;
    const char *device_name = NULL;
    PyObject *names = NULL;
    PyObject *capsule = NULL;
    selection expected = {0};

    if (!PyArg_ParseTuple(args, "OsO!", &checkpoint_capsule, &device_name, &PyTuple_Type, &names)) return NULL;
    const hr_checkpoint *checkpoint = checkpoint_of(checkpoint_capsule);
    mover *self = checkpoint ? PyMem_Calloc(1, sizeof *self) : NULL;
    if (!self) return checkpoint ? PyErr_NoMemory() : NULL;
    capsule = PyCapsule_New(self, capsule_name, destroy);
    if (!capsule) {
        PyMem_Free(self);
        return NULL;
    }
    self->checkpoint = Py_NewRef(checkpoint_capsule);
    if (select_tensors(checkpoint, names, true, &expected)) self->device = device_acquire(device_name);
    if (self->device) {
        hr_load_options options = {
            .struct_size = sizeof options, .tensors = expected.numbers, .tensor_count = expected.count};
        PyThreadState *thread = PyEval_SaveThread();
        hr_status status = hr_loader_start(checkpoint, self->device->handle, &options, &self->loader);
        PyEval_RestoreThread(thread);
        device_release(self->device);
        if (status == HR_OK) self->device->loads++;
        if (status != HR_OK) raise_status(status);
    }
    PyMem_Free(expected.numbers);
    if (!self->loader) Py_CLEAR(capsule);
    return capsule;
}

/* Free the move's `dimensions` with PyMem_Free(), also after a failure. */
static bool parse_move(PyObject *row, hr_device *device, hr_move *out) {
    unsigned long long tensor = 0;
    unsigned long long address = 0;
    unsigned long long size = 0;
    unsigned long long first = 0;
    int dtype = 0;
    int as_bytes = 0;
    PyObject *axes = NULL;

    if (!PyArg_ParseTuple(row, "KipKKKO!", &tensor, &dtype, &as_bytes, &address, &size, &first, &PyTuple_Type, &axes))
        return false;
    size_t rank = (size_t)PyTuple_Size(axes);
    hr_dimension *dimensions = PyMem_Calloc(rank, sizeof *dimensions);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *out = (hr_move){.span = {.address = (void *)(uintptr_t)address, .size = size, .device = device},
                     .view = {.tensor = tensor, .dtype = (hr_dtype)dtype, .as_bytes = as_bytes != 0},
                     .dimensions = dimensions,
                     .rank = rank,
                     .first = first};
    if (!dimensions) return PyErr_NoMemory() != NULL;
    for (size_t i = 0; i < rank; i++) {
        unsigned long long length = 0;
        unsigned long long from = 0;
        unsigned long long to = 0;

        if (!PyArg_ParseTuple(PyTuple_GetItem(axes, (Py_ssize_t)i), "KKK", &length, &from, &to)) return false;
        dimensions[i] = (hr_dimension){.length = length, .from_stride = from, .to_stride = to};
    }
    return true;
}

PyObject *native_add_moves(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule = NULL;
    PyObject *rows = NULL;
    PyObject *stream_handle = NULL;
    hr_stream *stream = NULL;
    hr_status status = HR_OK;

    if (!PyArg_ParseTuple(args, "OO!O", &capsule, &PyTuple_Type, &rows, &stream_handle)) return NULL;
    mover *self = enter(capsule);
    if (!self) return NULL;
    size_t count = (size_t)PyTuple_Size(rows);
    hr_move *moves = PyMem_Calloc(count, sizeof *moves);
    if (!moves) PyErr_NoMemory();
    bool ready = moves && wrap_stream(self, stream_handle, &stream);
    for (size_t i = 0; ready && i < count; i++)
        ready = parse_move(PyTuple_GetItem(rows, (Py_ssize_t)i), self->device->handle, &moves[i]);
    if (ready) {
        PyThreadState *thread = PyEval_SaveThread();
        status = hr_loader_add(self->loader, moves, count, stream);
        PyEval_RestoreThread(thread);
    }
    for (size_t i = 0; moves && i < count; i++) PyMem_Free((void *)moves[i].dimensions);
    PyMem_Free(moves);
    drop_stream(self, stream);
    return leave(self, status);
}

PyObject *native_await_moves(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule = NULL;
    Py_ssize_t number = 0;
    PyObject *stream_handle = NULL;
    hr_stream *stream = NULL;
    hr_status status = HR_TIMED_OUT;

    if (!PyArg_ParseTuple(args, "OnO", &capsule, &number, &stream_handle)) return NULL;
    mover *self = enter(capsule);
    if (!self) return NULL;
    size_t tensor = number < 0 ? HR_ALL_TENSORS : (size_t)number;
    for (bool waits = wrap_stream(self, stream_handle, &stream); waits;) {
        PyThreadState *thread = PyEval_SaveThread();
        status = stream ? hr_loader_fence(self->loader, tensor, SIGNAL_CHECK_NS, stream)
                        : hr_loader_wait(self->loader, tensor, SIGNAL_CHECK_NS);
        PyEval_RestoreThread(thread);
        waits = status == HR_TIMED_OUT && !is_left_behind() && PyErr_CheckSignals() == 0;
    }
    drop_stream(self, stream);
    return leave(self, status);
}

PyObject *native_cancel_moves(PyObject *Py_UNUSED(module), PyObject *capsule) {
    mover *self = PyCapsule_GetPointer(capsule, capsule_name);
    if (!self) return NULL;

    hr_loader *loader = self->loader;
    self->calls++;
    PyThreadState *thread = PyEval_SaveThread();
    hr_loader_cancel(loader);
    PyEval_RestoreThread(thread);
    self->calls--;
    return Py_NewRef(Py_None);
}

PyObject *native_finish_moves(PyObject *Py_UNUSED(module), PyObject *capsule) {
    mover *self = PyCapsule_GetPointer(capsule, capsule_name);

    if (!self) return NULL;
    if (self->calls > 0) return PyErr_Format(PyExc_RuntimeError, "another thread is using the load");
    hr_status status = finish(self, false);
    return status == HR_OK ? Py_NewRef(Py_None) : raise_status(status);
}
