/* Knowing when the garbage collector runs. A callback written in Python would swallow a Ctrl-C that arrived in it. */
#include "native.h"

static _Thread_local bool collecting;

PyObject *native_note_collection(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *phase = NULL;
    PyObject *details = NULL;

    if (!PyArg_ParseTuple(args, "UO", &phase, &details)) return NULL;
    collecting = PyUnicode_CompareWithASCIIString(phase, "start") == 0;
    Py_RETURN_NONE;
}

PyObject *native_is_collecting(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(collecting);
}
