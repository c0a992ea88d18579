/* An open checkpoint as a Python object, and the choice of its tensors. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

static const char capsule_name[] = "headrace.checkpoint";

static void close_capsule(PyObject *capsule) {
    hr_checkpoint_close(PyCapsule_GetPointer(capsule, capsule_name));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

/* The capsule keeps a reference to `memory`, which may be NULL. */
static PyObject *wrap(hr_checkpoint *checkpoint, PyObject *memory) {
    PyObject *capsule = PyCapsule_New(checkpoint, capsule_name, close_capsule);

    if (capsule) {
        (void)PyCapsule_SetContext(capsule, Py_XNewRef(memory));
    } else {
        hr_checkpoint_close(checkpoint);
    }
    return capsule;
}

const hr_checkpoint *checkpoint_of(PyObject *capsule) { return PyCapsule_GetPointer(capsule, capsule_name); }

PyObject *native_open_checkpoint(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path = NULL;
    int single_file = 0;
    int arrays = 0;
    if (!PyArg_ParseTuple(args, "yp|p", &path, &single_file, &arrays)) return NULL;

    hr_checkpoint_options options = {
        .struct_size = sizeof options, .single_file = single_file != 0, .skip_arrays = !arrays};
    hr_checkpoint *checkpoint = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_checkpoint_open(path, &options, &checkpoint);
    PyEval_RestoreThread(thread);
    return status == HR_OK ? wrap(checkpoint, NULL) : raise_status(status);
}

static PyObject *open_view(const char *name, PyObject *view) {
    hr_checkpoint_options options = {.struct_size = sizeof options, .single_file = true};
    hr_checkpoint *checkpoint = NULL;
    hr_source *source = NULL;
    Py_buffer bytes;

    if (PyObject_GetBuffer(view, &bytes, PyBUF_SIMPLE) < 0) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_source_from_memory(name, bytes.buf, (size_t)bytes.len, &source);
    if (status == HR_OK) status = hr_checkpoint_open_sources(&source, 1, &options, &checkpoint);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&bytes);
    return status == HR_OK ? wrap(checkpoint, view) : raise_status(status);
}

/* A view of our own keeps the bytes where they are: nobody else can release it, and a bytearray cannot be resized. */
PyObject *native_open_memory(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    PyObject *data = NULL;
    if (!PyArg_ParseTuple(args, "sO", &name, &data)) return NULL;

    PyObject *view = PyMemoryView_FromObject(data);
    PyObject *capsule = view ? open_view(name, view) : NULL;
    Py_XDECREF(view);
    return capsule;
}

PyObject *native_parse_size(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    const char *text = NULL;
    uint64_t size = 0;
    if (!PyArg_ParseTuple(args, "ss", &name, &text)) return NULL;

    hr_status status = hr_parse_size(name, text, &size);
    return status == HR_OK ? PyLong_FromUnsignedLongLong(size) : raise_status(status);
}

PyObject *native_checkpoint_warnings(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const hr_checkpoint *checkpoint = checkpoint_of(capsule);
    if (!checkpoint) return NULL;

    PyObject *warnings = PyList_New(0);
    for (size_t i = 0; warnings && hr_checkpoint_warning(checkpoint, i); i++) {
        PyObject *warning = PyUnicode_FromString(hr_checkpoint_warning(checkpoint, i));
        if (!warning || PyList_Append(warnings, warning) < 0) Py_CLEAR(warnings);
        Py_XDECREF(warning);
    }
    return warnings;
}

int compare_numbers(const void *left, const void *right) {
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;

    return (a > b) - (a < b);
}

static bool select_named(const hr_checkpoint *checkpoint, PyObject *names, size_t count, selection *out) {
    for (size_t i = 0; i < count; i++) {
        Py_ssize_t size = 0;
        const char *name = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(names, (Py_ssize_t)i), &size);
        if (!name) return false;
        if (hr_checkpoint_find(checkpoint, name, (size_t)size, &out->numbers[i]) != HR_OK) {
            PyErr_SetString(headrace_error, hr_last_error());
            return false;
        }
    }
    qsort(out->numbers, count, sizeof *out->numbers, compare_numbers);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || out->numbers[i] != out->numbers[out->count - 1]) out->numbers[out->count++] = out->numbers[i];
    }
    return true;
}

bool select_tensors(const hr_checkpoint *checkpoint, PyObject *names, bool include_unlisted, selection *out) {
    Py_ssize_t most = names == Py_None ? (Py_ssize_t)hr_checkpoint_tensor_count(checkpoint) : PyTuple_Size(names);

    if (most < 0) return false;
    *out = (selection){.numbers = PyMem_Calloc((size_t)most, sizeof *out->numbers)};
    if (!out->numbers) {
        PyErr_NoMemory();
        return false;
    }
    if (names != Py_None) return select_named(checkpoint, names, (size_t)most, out);
    for (size_t i = 0; i < (size_t)most; i++) {
        if (include_unlisted || !hr_checkpoint_tensor(checkpoint, i)->unlisted) out->numbers[out->count++] = i;
    }
    return true;
}

PyObject *describe_tensor(const hr_checkpoint *checkpoint, const hr_tensor_info *tensor) {
    const char *path = hr_checkpoint_file(checkpoint, tensor->file)->path;
    PyObject *file = printable(path, strlen(path));
    PyObject *name = file ? printable(tensor->name.data, tensor->name.size) : NULL;
    PyObject *description = name ? PyUnicode_FromFormat("%U: tensor '%U'", file, name) : NULL;

    Py_XDECREF(file);
    Py_XDECREF(name);
    return description;
}
