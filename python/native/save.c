/* A save, which holds the GIL only to report progress and notice signals. */
#include "native.h"

#include <pthread.h>
#include <unistd.h>

enum { MOST_DEVICES = 256 };

/* It borrows every string from tuples that the caller keeps. */
typedef struct save_job {
    shared_device *devices[MOST_DEVICES];
    size_t device_count;
    hr_stream *streams[MOST_DEVICES];
    hr_named_tensor *tensors;
    size_t count;
    hr_text *texts; /**< The metadata's keys, and then its values. */
    hr_save_options options;
    PyObject *progress;    /**< None if there is none. */
    PyThreadState *thread; /**< Saved while the GIL is released. */
} save_job;

static bool check(hr_status status) {
    if (PyErr_Occurred()) return false; /* a callback's exception, which says more than the status */
    if (status == HR_IO_ERROR || status == HR_NOT_FOUND) {
        PyErr_SetString(headrace_error, hr_last_error()); /* as safetensors does */
    } else if (status != HR_OK) {
        raise_status(status);
    }
    return status == HR_OK;
}

static void *allocate(size_t count, size_t size) {
    void *memory = PyMem_Calloc(count + 1, size);

    return memory ? memory : PyErr_NoMemory();
}

static bool take_text(PyObject *string, hr_text *out) {
    Py_ssize_t size = 0;

    out->data = PyUnicode_AsUTF8AndSize(string, &size);
    out->size = (size_t)size;
    return out->data != NULL;
}

static bool take_device(save_job *job, PyObject *row) {
    const char *name = NULL;
    PyObject *stream = NULL;

    if (job->device_count == MOST_DEVICES) return PyErr_Format(PyExc_ValueError, "the tensors are on too many devices");
    if (!PyArg_ParseTuple(row, "sO", &name, &stream)) return false;
    shared_device *device = device_acquire(name);
    if (!device) return false;
    job->devices[job->device_count++] = device;
    if (stream == Py_None) return true;
    void *native = PyLong_AsVoidPtr(stream);
    return !PyErr_Occurred() &&
           check(hr_stream_wrap(device->handle, native, &job->streams[job->options.stream_count++]));
}

static bool take_tensor(const save_job *job, PyObject *row, hr_named_tensor *out) {
    PyObject *name = NULL;
    PyObject *shape = NULL;
    int dtype = 0;
    unsigned long long address = 0;
    unsigned long long size = 0;
    unsigned device = 0;

    if (!PyArg_ParseTuple(row, "UiO!KKI", &name, &dtype, &PyTuple_Type, &shape, &address, &size, &device)) return false;
    if (device >= job->device_count) return PyErr_Format(PyExc_IndexError, "there is no device %u", device);
    size_t rank = (size_t)PyTuple_Size(shape);
    uint64_t *lengths = allocate(rank, sizeof *lengths);
    if (!lengths) return false;
    *out = (hr_named_tensor){.dtype = (hr_dtype)dtype, .rank = rank, .shape = lengths};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): frameworks give addresses as integers
    out->span = (hr_span){.address = (void *)(uintptr_t)address, .size = size, .device = job->devices[device]->handle};
    for (size_t i = 0; i < rank; i++) {
        lengths[i] = PyLong_AsUnsignedLongLong(PyTuple_GetItem(shape, (Py_ssize_t)i));
        if (PyErr_Occurred()) return false;
    }
    return take_text(name, &out->name);
}

static bool take_metadata(save_job *job, PyObject *texts) {
    if (texts == Py_None) return true;
    Py_ssize_t count = PyTuple_Size(texts);
    job->texts = count < 0 ? NULL : allocate((size_t)count, sizeof *job->texts);
    if (!job->texts) return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!take_text(PyTuple_GetItem(texts, i), &job->texts[i])) return false;
    }
    job->options.has_metadata = true;
    job->options.metadata_count = (size_t)count / 2;
    job->options.metadata_keys = job->texts;
    job->options.metadata_values = job->texts + count / 2;
    return true;
}

static bool take_all(save_job *job, PyObject *devices, PyObject *rows, PyObject *metadata) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(devices); i++) {
        if (!take_device(job, PyTuple_GetItem(devices, i))) return false;
    }
    job->tensors = allocate((size_t)PyTuple_Size(rows), sizeof *job->tensors);
    if (!job->tensors) return false;
    for (Py_ssize_t i = 0; i < PyTuple_Size(rows); i++) {
        if (!take_tensor(job, PyTuple_GetItem(rows, i), &job->tensors[job->count++])) return false;
    }
    return take_metadata(job, metadata);
}

static void release_all(save_job *job) {
    for (size_t i = 0; i < job->count; i++) PyMem_Free((void *)job->tensors[i].shape);
    PyMem_Free(job->tensors);
    PyMem_Free(job->texts);
    for (size_t i = 0; i < job->options.stream_count; i++) hr_stream_destroy(job->streams[i]);
    for (size_t i = 0; i < job->device_count; i++) device_release(job->devices[i]);
}

/* Unlike a load it goes on while exit handlers run, since one of them may be waiting for it. */
static bool call_progress(const save_job *job, unsigned long long done, unsigned long long total) {
    if (PyErr_CheckSignals() != 0) return false;
    if (job->progress == Py_None) return true;

    PyObject *result = PyObject_CallFunction(job->progress, "KK", done, total);
    Py_XDECREF(result);
    return result != NULL;
}

static void hang(void *Py_UNUSED(unused)) {
    for (;;) pause();
}

/* As in a load, a daemon thread that Python ends here must keep its stack for the workers. */
static bool report_progress(void *user, uint64_t done, uint64_t total) {
    save_job *job = user;
    volatile bool ok = false;

    pthread_cleanup_push(hang, NULL);
    PyEval_RestoreThread(job->thread);
    ok = call_progress(job, done, total);
    job->thread = PyEval_SaveThread();
    pthread_cleanup_pop(0);
    return ok;
}

static PyObject *save_to_path(save_job *job, const char *path) {
    job->thread = PyEval_SaveThread();
    hr_status status = (job->options.name ? hr_save_sharded : hr_save)(path, job->tensors, job->count, &job->options);
    PyEval_RestoreThread(job->thread);
    return check(status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *save_to_bytes(save_job *job) {
    uint64_t size = 0;

    if (!check(hr_save_size(job->tensors, job->count, &job->options, &size))) return NULL;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!bytes) return NULL;
    char *memory = PyBytes_AsString(bytes);

    job->thread = PyEval_SaveThread();
    hr_status status = hr_save_to_memory(memory, size, job->tensors, job->count, &job->options);
    PyEval_RestoreThread(job->thread);
    if (!check(status)) Py_CLEAR(bytes);
    return bytes;
}

PyObject *native_save(PyObject *Py_UNUSED(module), PyObject *args) {
    save_job job = {0};
    PyObject *path = NULL;
    PyObject *devices = NULL;
    PyObject *rows = NULL;
    PyObject *metadata = NULL;
    unsigned long long max_shard_size = 0;
    PyObject *result = NULL;

    job.options = (hr_save_options){
        .struct_size = sizeof job.options, .streams = job.streams, .progress = report_progress, .user = &job};
    if (!PyArg_ParseTuple(args, "OO!O!OOzK", &path, &PyTuple_Type, &devices, &PyTuple_Type, &rows, &metadata,
                          &job.progress, &job.options.name, &max_shard_size)) {
        return NULL;
    }
    job.options.max_shard_size = max_shard_size;
    const char *encoded = path == Py_None ? NULL : PyBytes_AsString(path);
    if (!PyErr_Occurred() && take_all(&job, devices, rows, metadata)) {
        result = encoded ? save_to_path(&job, encoded) : save_to_bytes(&job);
    }
    release_all(&job);
    return result;
}
