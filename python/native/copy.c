/* Blocking copies between a device and the host or its files, which the library stages together. */
#include "native.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

/* A download's memory is new, and faulting it in small pages takes several times as long as the link does. */
static void ask_for_huge_pages(const hr_copy_range *range) {
#ifdef __linux__
    const size_t huge = (size_t)2 << 20;
    size_t lead = -(uintptr_t)range->host % huge;

    if (range->span.size >= lead + huge)
        (void)madvise((char *)range->host + lead, (range->span.size - lead) / huge * huge, MADV_HUGEPAGE);
#else
    (void)range;
#endif
}

static bool parse_range(PyObject *row, hr_device *device, hr_copy_range *out) {
    unsigned long long on_device = 0;
    unsigned long long on_host = 0;
    unsigned long long size = 0;

    if (!PyArg_ParseTuple(row, "KKK", &on_device, &on_host, &size)) return false;
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    *out = (hr_copy_range){.span = {.address = (void *)(uintptr_t)on_device, .size = size, .device = device},
                           .host = (void *)(uintptr_t)on_host};
    /* NOLINTEND(performance-no-int-to-ptr) */
    return true;
}

static PyObject *conclude(shared_device *device, hr_status status) {
    bool closing = device->closing;

    device_release(device);
    if (closing) PyErr_SetNone(PyExc_SystemExit); /* ends a daemon thread without a traceback */
    return PyErr_Occurred() ? NULL : status == HR_OK ? Py_NewRef(Py_None) : raise_status(status);
}

PyObject *native_copy(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    unsigned long long native_stream = 0;
    int upload = 0;
    PyObject *rows = NULL;
    hr_stream *stream = NULL;
    hr_status status = HR_OK;

    if (!PyArg_ParseTuple(args, "sKpO!", &name, &native_stream, &upload, &PyTuple_Type, &rows)) return NULL;
    shared_device *device = device_acquire(name);
    if (!device) return NULL;

    size_t count = (size_t)PyTuple_Size(rows);
    hr_copy_range *ranges = PyMem_Calloc(count, sizeof *ranges);
    bool ready = ranges != NULL;
    if (!ready) PyErr_NoMemory();
    for (size_t i = 0; ready && i < count; i++)
        ready = parse_range(PyTuple_GetItem(rows, (Py_ssize_t)i), device->handle, &ranges[i]);
    if (ready) {
        PyThreadState *thread = PyEval_SaveThread();
        for (size_t i = 0; !upload && i < count; i++) ask_for_huge_pages(&ranges[i]);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        status = hr_stream_wrap(device->handle, (void *)(uintptr_t)native_stream, &stream);
        if (status == HR_OK) status = hr_copy_many(upload ? HR_UPLOAD : HR_DOWNLOAD, ranges, count, stream);
        hr_stream_destroy(stream);
        PyEval_RestoreThread(thread);
    }
    PyMem_Free(ranges);
    return conclude(device, status);
}

static bool parse_file_range(PyObject *row, hr_device *device, hr_range *out) {
    unsigned long long on_device = 0;
    unsigned long long offset = 0;
    unsigned long long size = 0;
    int descriptor = -1;

    if (!PyArg_ParseTuple(row, "KiKK", &on_device, &descriptor, &offset, &size)) return false;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    hr_span span = {.address = (void *)(uintptr_t)on_device, .size = size, .device = device};
    *out = (hr_range){.descriptor = descriptor, .offset = offset, .size = size, .span = span};
    return true;
}

PyObject *native_read_ranges(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    unsigned long long native_stream = 0;
    PyObject *rows = NULL;
    hr_load_options options = {.struct_size = sizeof options};
    hr_status status = HR_OK;

    if (!PyArg_ParseTuple(args, "sKO!", &name, &native_stream, &PyTuple_Type, &rows)) return NULL;
    shared_device *device = device_acquire(name);
    if (!device) return NULL;

    size_t count = (size_t)PyTuple_Size(rows);
    hr_range *ranges = PyMem_Calloc(count, sizeof *ranges);
    bool ready = ranges != NULL;
    if (!ready) PyErr_NoMemory();
    for (size_t i = 0; ready && i < count; i++)
        ready = parse_file_range(PyTuple_GetItem(rows, (Py_ssize_t)i), device->handle, &ranges[i]);
    if (ready) {
        PyThreadState *thread = PyEval_SaveThread();
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        status = hr_stream_wrap(device->handle, (void *)(uintptr_t)native_stream, &options.stream);
        if (status == HR_OK) status = hr_load_ranges(device->handle, ranges, count, &options);
        hr_stream_destroy(options.stream);
        PyEval_RestoreThread(thread);
    }
    PyMem_Free(ranges);
    return conclude(device, status);
}
