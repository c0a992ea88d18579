/* A checkpoint's tensors and files, listed for Python. */
#include "native.h"

hr_dtype held_dtype(hr_dtype dtype) { return hr_dtype_is_quantized(dtype) ? HR_DTYPE_U8 : dtype; }

static bool is_held_as_bytes(const hr_tensor_info *tensor) {
    return tensor->rank > 0 && (tensor->dtype == HR_DTYPE_F4 || hr_dtype_is_quantized(tensor->dtype));
}

static PyObject *shape_tuple(const hr_tensor_info *tensor, bool last_in_bytes) {
    PyObject *shape = PyTuple_New((Py_ssize_t)tensor->rank);

    for (size_t i = 0; shape && i < tensor->rank; i++) {
        uint64_t length = tensor->shape[i];
        if (last_in_bytes && i + 1 == tensor->rank) {
            /* Only an empty tensor's can overflow, and no framework takes the largest value. */
            uint64_t blocks = length / hr_dtype_block_size(tensor->dtype);
            if (__builtin_mul_overflow(blocks, hr_dtype_block_bytes(tensor->dtype), &length)) length = UINT64_MAX;
        }
        PyObject *number = PyLong_FromUnsignedLongLong(length);
        if (!number || PyTuple_SetItem(shape, (Py_ssize_t)i, number) < 0) Py_CLEAR(shape);
    }
    return shape;
}

PyObject *held_shape(const hr_tensor_info *tensor) { return shape_tuple(tensor, is_held_as_bytes(tensor)); }

static PyObject *tensor_row(const hr_checkpoint *checkpoint, size_t number) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, number);
    PyObject *shape = shape_tuple(tensor, false);
    PyObject *held = shape && is_held_as_bytes(tensor) ? held_shape(tensor) : Py_XNewRef(shape);

    return Py_BuildValue("s#(nsNnKKON)", tensor->name.data, (Py_ssize_t)tensor->name.size, (Py_ssize_t)number,
                         hr_dtype_name(tensor->dtype), shape, (Py_ssize_t)tensor->file,
                         (unsigned long long)tensor->offset, (unsigned long long)tensor->size,
                         tensor->unlisted ? Py_True : Py_False, held);
}

static PyObject *text_of(hr_text text) { return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, "replace"); }

static PyObject *metadata_of(const hr_file_info *file) {
    if (!file->has_metadata) return Py_NewRef(Py_None);

    PyObject *metadata = PyDict_New();
    for (size_t i = 0; metadata && i < file->metadata_count; i++) {
        PyObject *key = text_of(file->metadata_keys[i]);
        PyObject *value = key ? text_of(file->metadata_values[i]) : NULL;
        if (!value || PyDict_SetItem(metadata, key, value) < 0) Py_CLEAR(metadata);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return metadata;
}

static PyObject *file_row(const hr_checkpoint *checkpoint, size_t number) {
    const hr_file_info *file = hr_checkpoint_file(checkpoint, number);
    PyObject *path = PyUnicode_DecodeFSDefault(file->path);

    return Py_BuildValue("NKNs", path, (unsigned long long)file->size, path ? metadata_of(file) : NULL, file->stamp);
}

static PyObject *list_rows(PyObject *capsule, size_t (*count_of)(const hr_checkpoint *),
                           PyObject *(*row_of)(const hr_checkpoint *, size_t)) {
    const hr_checkpoint *checkpoint = checkpoint_of(capsule);
    PyObject *rows = checkpoint ? PyList_New(0) : NULL;

    for (size_t i = 0; rows && i < count_of(checkpoint); i++) {
        PyObject *row = row_of(checkpoint, i);
        if (!row || PyList_Append(rows, row) < 0) Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    return rows;
}

PyObject *native_list_tensors(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return list_rows(capsule, hr_checkpoint_tensor_count, tensor_row);
}

static PyObject *layout_row(const hr_checkpoint *checkpoint, size_t number) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, number);

    if (!tensor->strides) return Py_BuildValue("OOz", Py_None, Py_None, tensor->obstacle);
    PyObject *strides = shape_tuple(&(hr_tensor_info){.rank = tensor->rank, .shape = tensor->strides}, false);
    return Py_BuildValue("NKO", strides, (unsigned long long)tensor->origin, Py_None);
}

PyObject *native_list_layouts(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return list_rows(capsule, hr_checkpoint_tensor_count, layout_row);
}

PyObject *native_list_files(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return list_rows(capsule, hr_checkpoint_file_count, file_row);
}

PyObject *native_dtypes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *dtypes = PyDict_New();

    for (hr_dtype dtype = HR_DTYPE_BOOL; dtypes && hr_dtype_name(dtype); dtype++) {
        PyObject *row =
            Py_BuildValue("innO", (int)dtype, (Py_ssize_t)hr_dtype_block_size(dtype),
                          (Py_ssize_t)hr_dtype_block_bytes(dtype), hr_dtype_is_quantized(dtype) ? Py_True : Py_False);
        if (!row || PyDict_SetItemString(dtypes, hr_dtype_name(dtype), row) < 0) Py_CLEAR(dtypes);
        Py_XDECREF(row);
    }
    return dtypes;
}

PyObject *native_can_cast(PyObject *Py_UNUSED(module), PyObject *args) {
    int from = 0;
    int to = 0;

    return PyArg_ParseTuple(args, "ii", &from, &to) ? PyBool_FromLong(hr_dtype_can_cast((hr_dtype)from, (hr_dtype)to))
                                                    : NULL;
}
