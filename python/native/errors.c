/* From the library's statuses and messages to Python's exceptions. */
#include "native.h"

PyObject *headrace_error;

static PyObject *exception_for(hr_status status) {
    switch (status) {
    case HR_INVALID_ARGUMENT: return PyExc_ValueError;
    case HR_NOT_FOUND: return PyExc_FileNotFoundError;
    case HR_IO_ERROR: return PyExc_OSError;
    case HR_OUT_OF_MEMORY: return PyExc_MemoryError;
    case HR_NO_DEVICE:
    case HR_DRIVER_ERROR: return PyExc_RuntimeError;
    default: return headrace_error;
    }
}

PyObject *raise_status(hr_status status) {
    PyErr_SetString(exception_for(status), hr_last_error());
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
