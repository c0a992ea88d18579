/* Opening a checkpoint at an address, with Python's credentials and its signals. */
#include "native.h"

#include <stdio.h>
#include <string.h>

/* Only the main thread sees signals. The exception stays set until the opening has returned. */
static bool keep_opening(void *user) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool keep = PyErr_CheckSignals() == 0;

    (void)user;
    PyGILState_Release(state);
    return keep;
}

/* An exception's text could quote a secret, so only its class is passed on. */
static hr_status describe_failure(char *out, size_t capacity) {
    PyObject *error = take_exception();
    PyObject *name = PyType_GetName(Py_TYPE(error));
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    bool interrupted = PyErr_GivenExceptionMatches(error, PyExc_KeyboardInterrupt);

    (void)snprintf(out, capacity, "renewing them raised %s", text ? text : "an exception");
    PyErr_Clear();
    if (interrupted) PyErr_SetInterrupt();
    Py_XDECREF(name);
    Py_XDECREF(error);
    return interrupted ? HR_CANCELLED : HR_IO_ERROR;
}

static hr_status authorize(void *user, const char *service, const char *url, const char *region, char *out,
                           size_t capacity) {
    if (!Py_IsInitialized()) return HR_CANCELLED;

    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *answer = PyObject_CallFunction(user, "ss", url, region);
    const char *text = answer ? PyUnicode_AsUTF8AndSize(answer, NULL) : NULL;
    hr_status status = text ? HR_OK : describe_failure(out, capacity);

    (void)service;
    if (text && (size_t)snprintf(out, capacity, "%s", text) >= capacity) {
        (void)snprintf(out, capacity, "they are too long");
        status = HR_INVALID_ARGUMENT;
    }
    Py_XDECREF(answer);
    PyGILState_Release(state);
    return status;
}

PyObject *native_open_address(PyObject *Py_UNUSED(module), PyObject *args) {
    hr_remote_options remote = {.struct_size = sizeof remote, .keep_waiting = keep_opening};
    const char *address = NULL;
    PyObject *credentials = NULL;
    int single_file = 0;
    int arrays = 0;
    int storages = 0;
    int trailing = 0;
    int offline = 0;
    if (!PyArg_ParseTuple(args, "ypppz(Ozzzzp)|p", &address, &single_file, &arrays, &storages, &remote.revision,
                          &credentials, &remote.endpoint, &remote.region, &remote.ca_bundle, &remote.hub_cache,
                          &offline, &trailing)) {
        return NULL;
    }
    remote.authorize = credentials == Py_None ? NULL : authorize;
    remote.user = credentials;
    remote.hub_offline = offline ? HR_ON : HR_DEFAULT;

    hr_checkpoint_options options = {.struct_size = sizeof options,
                                     .single_file = single_file != 0,
                                     .skip_arrays = !arrays,
                                     .ignore_trailing_bytes = trailing ? HR_ON : HR_DEFAULT,
                                     .torch_storages = storages ? HR_ON : HR_OFF,
                                     .remote = &remote};
    hr_checkpoint *checkpoint = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_checkpoint_open(address, &options, &checkpoint);
    PyEval_RestoreThread(thread);
    if (PyErr_Occurred() || (status == HR_CANCELLED && PyErr_CheckSignals() < 0)) {
        hr_checkpoint_close(checkpoint);
        return NULL;
    }
    return status == HR_OK ? wrap_checkpoint(checkpoint, credentials) : raise_status(status);
}

PyObject *native_is_address(PyObject *Py_UNUSED(module), PyObject *path) {
    PyObject *bytes = PyUnicode_EncodeFSDefault(path);
    PyObject *answer = bytes ? PyBool_FromLong(hr_is_address(PyBytes_AsString(bytes))) : NULL;

    Py_XDECREF(bytes);
    return answer;
}

PyObject *native_redact(PyObject *Py_UNUSED(module), PyObject *path) {
    PyObject *bytes = PyUnicode_EncodeFSDefault(path);
    if (!bytes) return NULL;

    size_t capacity = (size_t)PyBytes_Size(bytes) + 1;
    char *text = PyMem_Malloc(capacity);
    if (text) hr_redact(PyBytes_AsString(bytes), text, capacity);
    PyObject *shown = text ? PyUnicode_DecodeFSDefault(text) : PyErr_NoMemory();
    PyMem_Free(text);
    Py_DECREF(bytes);
    return shown;
}
