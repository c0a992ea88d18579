/* The metadata of an open checkpoint's files, as Python values. */
#include "native.h"

/* GGUF's strings need not be UTF-8, and this way str.encode() can give back every byte. */
static PyObject *string_of(hr_text text) {
    return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.size, "surrogateescape");
}

typedef PyObject *item_maker(const hr_metadata_value *value, size_t i);

static PyObject *list_of(const hr_metadata_value *value, item_maker *make) {
    if (!value->items.any) return PyErr_Format(PyExc_ValueError, "the checkpoint was opened without its arrays");

    PyObject *list = PyList_New((Py_ssize_t)value->count);
    for (size_t i = 0; list && i < value->count; i++) {
        PyObject *item = make(value, i);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
    }
    return list;
}

static PyObject *item_of(const hr_metadata_value *value, size_t i) {
    switch (value->type) {
    case HR_METADATA_U8: return PyLong_FromUnsignedLong(value->items.u8[i]);
    case HR_METADATA_U16: return PyLong_FromUnsignedLong(value->items.u16[i]);
    case HR_METADATA_U32: return PyLong_FromUnsignedLong(value->items.u32[i]);
    case HR_METADATA_U64: return PyLong_FromUnsignedLongLong(value->items.u64[i]);
    case HR_METADATA_I8: return PyLong_FromLong(value->items.i8[i]);
    case HR_METADATA_I16: return PyLong_FromLong(value->items.i16[i]);
    case HR_METADATA_I32: return PyLong_FromLong(value->items.i32[i]);
    case HR_METADATA_I64: return PyLong_FromLongLong(value->items.i64[i]);
    case HR_METADATA_F32: return PyFloat_FromDouble(value->items.f32[i]);
    case HR_METADATA_F64: return PyFloat_FromDouble(value->items.f64[i]);
    case HR_METADATA_BOOL: return PyBool_FromLong(value->items.boolean[i]);
    case HR_METADATA_STRING: return string_of(value->items.string[i]);
    case HR_METADATA_ARRAY: break;
    }
    return list_of(&value->items.array[i], item_of);
}

static PyObject *value_of(const hr_metadata_value *value) {
    return value->is_array ? list_of(value, item_of) : item_of(value, 0);
}

static PyObject *type_of(const hr_metadata_value *value);

static PyObject *type_of_item(const hr_metadata_value *value, size_t i) { return type_of(&value->items.array[i]); }

static PyObject *type_of(const hr_metadata_value *value) {
    if (value->type == HR_METADATA_ARRAY) return list_of(value, type_of_item);
    return PyUnicode_FromFormat("%s%s", hr_metadata_type_name(value->type), value->is_array ? "[]" : "");
}

static PyObject *dict_of(const hr_file_info *file, PyObject *(*make)(const hr_metadata_value *value)) {
    PyObject *dict = PyDict_New();

    for (size_t i = 0; dict && i < file->metadata_count; i++) {
        PyObject *key = string_of(file->metadata_keys[i]);
        PyObject *item = key ? make(&file->metadata_typed[i]) : NULL;
        if (!item || PyDict_SetItem(dict, key, item) < 0) Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(item);
    }
    return dict;
}

static PyObject *describe_file(const hr_file_info *file) {
    PyObject *values = dict_of(file, value_of);
    PyObject *types = values ? dict_of(file, type_of) : NULL;
    PyObject *description = types ? Py_BuildValue("sOO", hr_format_name(file->format), values, types) : NULL;

    Py_XDECREF(values);
    Py_XDECREF(types);
    return description;
}

PyObject *native_checkpoint_metadata(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const hr_checkpoint *checkpoint = checkpoint_of(capsule);
    if (!checkpoint) return NULL;

    PyObject *files = PyList_New((Py_ssize_t)hr_checkpoint_file_count(checkpoint));
    for (size_t i = 0; files && i < hr_checkpoint_file_count(checkpoint); i++) {
        PyObject *file = describe_file(hr_checkpoint_file(checkpoint, i));
        if (!file || PyList_SetItem(files, (Py_ssize_t)i, file) < 0) Py_CLEAR(files);
    }
    return files;
}
