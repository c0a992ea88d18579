/* An open checkpoint as a Python object, and the choice of its tensors. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

static const char capsule_name[] = "headrace.checkpoint";

static void close_capsule(PyObject *capsule) {
    hr_checkpoint_close(PyCapsule_GetPointer(capsule, capsule_name));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

PyObject *wrap_checkpoint(hr_checkpoint *checkpoint, PyObject *kept) {
    PyObject *capsule = PyCapsule_New(checkpoint, capsule_name, close_capsule);

    if (capsule) {
        (void)PyCapsule_SetContext(capsule, Py_XNewRef(kept));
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
    int storages = 0;
    int trailing = 0;
    if (!PyArg_ParseTuple(args, "yp|ppp", &path, &single_file, &arrays, &storages, &trailing)) return NULL;

    hr_checkpoint_options options = {.struct_size = sizeof options,
                                     .single_file = single_file != 0,
                                     .skip_arrays = !arrays,
                                     .ignore_trailing_bytes = trailing ? HR_ON : HR_DEFAULT,
                                     .torch_storages = storages ? HR_ON : HR_OFF};
    hr_checkpoint *checkpoint = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_checkpoint_open(path, &options, &checkpoint);
    PyEval_RestoreThread(thread);
    return status == HR_OK ? wrap_checkpoint(checkpoint, NULL) : raise_status(status);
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
    return status == HR_OK ? wrap_checkpoint(checkpoint, view) : raise_status(status);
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

bool select_tensors(const hr_checkpoint *checkpoint, PyObject *names, bool include_unlisted, selection *out) {
    hr_load_options options = {.struct_size = sizeof options, .include_unlisted = include_unlisted};
    Py_ssize_t most = names == Py_None ? (Py_ssize_t)hr_checkpoint_tensor_count(checkpoint) : PyTuple_Size(names);
    hr_status status = HR_OK;

    if (most < 0) return false;
    *out = (selection){.numbers = PyMem_Calloc((size_t)most, sizeof *out->numbers)};
    if (!out->numbers) return PyErr_NoMemory() != NULL;
    if (names != Py_None) options.tensors = out->numbers;
    for (Py_ssize_t i = 0; options.tensors && i < most && status == HR_OK && !PyErr_Occurred(); i++) {
        Py_ssize_t size = 0;
        const char *name = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(names, i), &size);

        if (name) status = hr_checkpoint_find(checkpoint, name, (size_t)size, &out->numbers[options.tensor_count++]);
    }
    if (status == HR_OK) status = hr_load_choose(checkpoint, &options, out->numbers, &out->count);
    if (status != HR_OK) PyErr_SetString(headrace_error, hr_last_error());
    if (!PyErr_Occurred()) return true;
    PyMem_Free(out->numbers);
    *out = (selection){0};
    return false;
}

PyObject *native_choose(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule = NULL;
    int include_unlisted = 0;
    selection chosen;

    if (!PyArg_ParseTuple(args, "Op", &capsule, &include_unlisted)) return NULL;
    const hr_checkpoint *checkpoint = checkpoint_of(capsule);
    if (!checkpoint || !select_tensors(checkpoint, Py_None, include_unlisted != 0, &chosen)) return NULL;

    PyObject *names = PyTuple_New((Py_ssize_t)chosen.count);
    for (size_t i = 0; names && i < chosen.count; i++) {
        hr_text text = hr_checkpoint_tensor(checkpoint, chosen.numbers[i])->name;
        PyObject *name = PyUnicode_FromStringAndSize(text.data, (Py_ssize_t)text.size);

        if (!name || PyTuple_SetItem(names, (Py_ssize_t)i, name) < 0) Py_CLEAR(names);
    }
    PyMem_Free(chosen.numbers);
    return names;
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
