/* From the library's statuses and messages to Python's exceptions. */
#include "native.h"

#include <errno.h>

PyObject *headrace_error;

static PyObject *exception_for(hr_status status) {
    switch (status) {
    case HR_INVALID_ARGUMENT: return PyExc_ValueError;
    case HR_IO_ERROR: return PyExc_OSError;
    case HR_OUT_OF_MEMORY: return PyExc_MemoryError;
    case HR_NO_DEVICE:
    case HR_DRIVER_ERROR: return PyExc_RuntimeError;
    default: return headrace_error;
    }
}

/* Of the class that Python gives the code, such as PermissionError. The message names the cause already, so the code is
 * set afterwards, which keeps it out of the text. */
static void raise_errno(int code, const char *message) {
    PyObject *sample = PyObject_CallFunction(PyExc_OSError, "is", code, "");
    PyObject *error = sample ? PyObject_CallFunction((PyObject *)Py_TYPE(sample), "s", message) : NULL;
    PyObject *number = error ? PyLong_FromLong(code) : NULL;

    if (number && PyObject_SetAttrString(error, "errno", number) == 0)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(number);
    Py_XDECREF(error);
    Py_XDECREF(sample);
}

PyObject *raise_status(hr_status status) {
    int code = status == HR_NOT_FOUND ? ENOENT : status == HR_IO_ERROR ? hr_last_errno() : 0;

    if (code != 0) {
        raise_errno(code, hr_last_error());
    } else {
        PyErr_SetString(exception_for(status), hr_last_error());
    }
    return NULL;
}

PyObject *printable(const char *text, size_t size) {
    char escaped[1024];
    size_t length = hr_escape(text, size, escaped, sizeof escaped);

    return PyUnicode_FromFormat("%s%s", escaped, length < sizeof escaped ? "" : "...");
}

PyObject *take_exception(void) {
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;

    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback) (void)PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}
