/* The parts of a load's tensors that Python asks for, as the library's views. */
#include "native.h"

#include <stdlib.h>

static bool parse_slices(PyObject *slices, hr_view *view) {
    Py_ssize_t count = PyTuple_Size(slices);
    hr_slice *parsed = PyMem_Calloc((size_t)count, sizeof *parsed);

    if (!parsed) return PyErr_NoMemory() != NULL;
    view->slices = parsed;
    view->slice_count = (size_t)count;
    for (Py_ssize_t i = 0; i < count; i++) {
        unsigned long long dimension, begin, end, step;

        if (!PyArg_ParseTuple(PyTuple_GetItem(slices, i), "KKKK", &dimension, &begin, &end, &step)) return false;
        parsed[i] = (hr_slice){.dimension = dimension, .begin = begin, .end = end, .step = step};
    }
    return true;
}

static bool parse_part(const hr_checkpoint *checkpoint, PyObject *row, hr_view *view, tensor_part *out) {
    Py_ssize_t number = 0;
    PyObject *slices = NULL;
    int dtype = 0;
    int as_bytes = 0;

    if (!PyArg_ParseTuple(row, "nO!ipO!O", &number, &PyTuple_Type, &slices, &dtype, &as_bytes, &PyTuple_Type,
                          &out->shape, &out->into)) {
        return false;
    }
    *view = (hr_view){.tensor = (size_t)number, .dtype = (hr_dtype)dtype, .as_bytes = as_bytes != 0};
    if (!parse_slices(slices, view)) return false;
    if (hr_view_size(checkpoint, view, &out->size) != HR_OK) {
        PyErr_SetString(headrace_error, hr_last_error());
        return false;
    }
    hr_dtype stored = as_bytes ? HR_DTYPE_U8 : hr_checkpoint_tensor(checkpoint, view->tensor)->dtype;
    out->dtype = held_dtype(view->dtype ? view->dtype : stored);
    out->view = *view;
    if (out->into == Py_None) out->into = NULL;
    return true;
}

static int by_number(const void *left, const void *right) {
    size_t a = ((const tensor_part *)left)->view.tensor;
    size_t b = ((const tensor_part *)right)->view.tensor;

    return (a > b) - (a < b);
}

bool parts_parse(const hr_checkpoint *checkpoint, PyObject *rows, part_list *out) {
    Py_ssize_t count = PyTuple_Size(rows);

    *out = (part_list){0};
    if (count <= 0) return count == 0;
    out->views = PyMem_Calloc((size_t)count, sizeof *out->views);
    out->sorted = PyMem_Calloc((size_t)count, sizeof *out->sorted);
    if (!out->views || !out->sorted) return PyErr_NoMemory() != NULL;

    for (Py_ssize_t i = 0; i < count; i++) {
        out->count++;
        if (!parse_part(checkpoint, PyTuple_GetItem(rows, i), &out->views[i], &out->sorted[i])) return false;
    }
    qsort(out->sorted, out->count, sizeof *out->sorted, by_number);
    return true;
}

tensor_part parts_find(const part_list *parts, const hr_checkpoint *checkpoint, size_t number) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, number);
    tensor_part whole = {.view.tensor = number, .dtype = held_dtype(tensor->dtype), .size = tensor->size};
    const tensor_part *part =
        parts->count ? bsearch(&whole, parts->sorted, parts->count, sizeof whole, by_number) : NULL;

    return part ? *part : whole;
}

void parts_clear(part_list *parts) {
    for (size_t i = 0; i < parts->count; i++) PyMem_Free((void *)parts->views[i].slices);
    PyMem_Free(parts->views);
    PyMem_Free(parts->sorted);
}
