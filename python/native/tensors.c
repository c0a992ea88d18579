/* Making a framework's tensors for a load, with no Python code run for an ordinary tensor. */
#include "native.h"

/* Replaces the pending exception by the framework's account of it, which names the file and the tensor. */
static void blame(const tensor_maker *maker, const hr_tensor_info *tensor) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return;

    PyObject *cause = take_exception();
    PyObject *subject = describe_tensor(maker->checkpoint, tensor);
    PyObject *error = subject ? PyObject_CallMethod(maker->framework, "explain", "OO", cause, subject) : NULL;
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(subject);
    Py_XDECREF(cause);
}

/* A header counts F4 values, and a framework counts the bytes that hold two each. */
static bool is_paired(const hr_tensor_info *tensor) { return tensor->dtype == HR_DTYPE_F4 && tensor->rank > 0; }

static PyObject *shape_of(const hr_tensor_info *tensor) {
    PyObject *shape = PyTuple_New((Py_ssize_t)tensor->rank);

    for (size_t i = 0; shape && i < tensor->rank; i++) {
        bool halved = is_paired(tensor) && i + 1 == tensor->rank;
        PyObject *length = PyLong_FromUnsignedLongLong(halved ? tensor->shape[i] / 2 : tensor->shape[i]);
        if (!length || PyTuple_SetItem(shape, (Py_ssize_t)i, length) < 0) Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *allocate(const tensor_maker *maker, const hr_tensor_info *tensor) {
    PyObject *shape = shape_of(tensor);
    if (!shape) return NULL;

    PyObject *made = tensor->size == 0
                         ? PyObject_CallMethod(maker->framework, "empty", "sO", hr_dtype_name(tensor->dtype), shape)
                         : PyObject_CallFunctionObjArgs(maker->allocators[tensor->dtype], shape, NULL);
    Py_DECREF(shape);
    return made;
}

static bool check_tensor(tensor_maker *maker, const hr_tensor_info *tensor, size_t max_rank) {
    _Static_assert((int)HR_DTYPE_U64 < (int)DTYPE_SLOTS, "every dtype needs a slot");
    PyObject **allocator = &maker->allocators[tensor->dtype];

    if (!*allocator) *allocator = PyObject_CallMethod(maker->framework, "allocator", "s", hr_dtype_name(tensor->dtype));
    if (!*allocator) return false;
    if (tensor->rank > max_rank) {
        PyErr_Format(PyExc_ValueError, "it has %zu dimensions, and the framework allows %zu", tensor->rank, max_rank);
        return false;
    }
    if (is_paired(tensor) && tensor->shape[tensor->rank - 1] % 2 != 0) {
        PyErr_SetString(headrace_error, "F4 values are held in pairs, but its last dimension is odd");
        return false;
    }
    if (tensor->size > 0) return true;

    /* Only an empty tensor can have dimensions that overflow, and to try one costs no memory. */
    PyObject *trial = allocate(maker, tensor);
    Py_XDECREF(trial);
    return trial != NULL;
}

static bool take_size(PyObject *number, size_t *out) {
    if (!number) return false;
    *out = PyLong_AsSize_t(number);
    Py_DECREF(number);
    return *out != (size_t)-1 || !PyErr_Occurred();
}

bool maker_start(tensor_maker *maker, const hr_checkpoint *checkpoint, PyObject *framework, selection chosen) {
    size_t max_rank = 0;

    *maker = (tensor_maker){.checkpoint = checkpoint, .framework = framework, .chosen = chosen};
    maker->addresses = (void **)PyMem_Calloc(hr_checkpoint_tensor_count(checkpoint), sizeof *maker->addresses);
    maker->tensors = maker->addresses ? PyDict_New() : PyErr_NoMemory();
    maker->data_ptr_name = maker->tensors ? PyUnicode_InternFromString("data_ptr") : NULL;
    maker->nbytes_name = maker->data_ptr_name ? PyUnicode_InternFromString("nbytes") : NULL;
    if (!maker->nbytes_name || !take_size(PyObject_GetAttrString(framework, "max_rank"), &max_rank)) return false;

    for (size_t i = 0; i < chosen.count; i++) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, chosen.numbers[i]);
        if (!check_tensor(maker, tensor, max_rank)) {
            blame(maker, tensor);
            return false;
        }
    }
    return true;
}

static bool memory_of_buffer(PyObject *made, void **address, size_t *size) {
    Py_buffer view;

    if (PyObject_GetBuffer(made, &view, PyBUF_WRITABLE) < 0) return false;
    *address = view.buf;
    *size = (size_t)view.len;
    PyBuffer_Release(&view);
    return true;
}

static bool memory_of_tensor(const tensor_maker *maker, PyObject *made, void **address, size_t *size) {
    PyObject *pointer = PyObject_CallMethodObjArgs(made, maker->data_ptr_name, NULL);

    if (!pointer) return false;
    *address = PyLong_AsVoidPtr(pointer);
    Py_DECREF(pointer);
    return !PyErr_Occurred() && take_size(PyObject_GetAttr(made, maker->nbytes_name), size);
}

/* A framework's allocation can be overridden from Python, so what it gave is checked before it is written to. */
static bool find_memory(const tensor_maker *maker, PyObject *made, const hr_tensor_info *tensor, void **address) {
    size_t size = 0;
    bool found = PyObject_CheckBuffer(made) ? memory_of_buffer(made, address, &size)
                                            : memory_of_tensor(maker, made, address, &size);

    if (found && (!*address || size != tensor->size)) {
        PyErr_Format(PyExc_RuntimeError, "it needs %llu bytes, and the framework's allocator gave %zu",
                     (unsigned long long)tensor->size, *address ? size : 0);
        return false;
    }
    return found;
}

bool maker_make_next(tensor_maker *maker) {
    size_t number = maker->chosen.numbers[maker->made++];
    const hr_tensor_info *tensor = hr_checkpoint_tensor(maker->checkpoint, number);
    PyObject *name = PyUnicode_FromStringAndSize(tensor->name.data, (Py_ssize_t)tensor->name.size);
    PyObject *made = name ? allocate(maker, tensor) : NULL;
    bool ok = made && (tensor->size == 0 || find_memory(maker, made, tensor, &maker->addresses[number])) &&
              PyDict_SetItem(maker->tensors, name, made) == 0;

    Py_XDECREF(made);
    Py_XDECREF(name);
    if (!ok) blame(maker, tensor);
    return ok;
}

void maker_clear(tensor_maker *maker) {
    Py_XDECREF(maker->tensors);
    for (size_t i = 0; i < DTYPE_SLOTS; i++) Py_XDECREF(maker->allocators[i]);
    Py_XDECREF(maker->data_ptr_name);
    Py_XDECREF(maker->nbytes_name);
    PyMem_Free((void *)maker->addresses);
}
