/* A blocking copy between the host and a device, on the route that the library chooses. */
#include "native.h"

PyObject *native_copy(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    unsigned long long native_stream = 0;
    int upload = 0;
    unsigned long long on_device = 0;
    unsigned long long on_host = 0;
    unsigned long long size = 0;
    hr_copy_options options = {.struct_size = sizeof options};

    if (!PyArg_ParseTuple(args, "sKpKKK", &name, &native_stream, &upload, &on_device, &on_host, &size)) return NULL;
    shared_device *device = device_acquire(name);
    if (!device) return NULL;

    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    hr_span span = {.address = (void *)(uintptr_t)on_device, .size = size, .device = device->handle};
    void *host = (void *)(uintptr_t)on_host;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_stream_wrap(device->handle, (void *)(uintptr_t)native_stream, &options.stream);
    /* NOLINTEND(performance-no-int-to-ptr) */
    if (status == HR_OK) {
        status = upload ? hr_upload_with(span, host, size, &options) : hr_download_with(host, span, size, &options);
    }
    hr_stream_destroy(options.stream);
    PyEval_RestoreThread(thread);

    bool closing = device->closing;
    device_release(device);
    if (closing) PyErr_SetNone(PyExc_SystemExit); /* ends a daemon thread without a traceback */
    return closing ? NULL : status == HR_OK ? Py_NewRef(Py_None) : raise_status(status);
}
