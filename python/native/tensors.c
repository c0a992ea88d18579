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

static bool take_size(PyObject *number, size_t *out) {
    if (!number) return false;
    *out = PyLong_AsSize_t(number);
    Py_DECREF(number);
    return *out != (size_t)-1 || !PyErr_Occurred();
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
static bool find_memory(const tensor_maker *maker, PyObject *made, const tensor_part *part, void **address) {
    size_t size = 0;
    bool found = PyObject_CheckBuffer(made) ? memory_of_buffer(made, address, &size)
                                            : memory_of_tensor(maker, made, address, &size);

    if (found && ((!*address && size > 0) || size != part->size)) {
        PyErr_Format(part->into ? PyExc_ValueError : PyExc_RuntimeError, "it needs %llu bytes, and %s %zu",
                     (unsigned long long)part->size,
                     part->into ? "its destination has" : "the framework's allocator gave", *address ? size : 0);
        return false;
    }
    return found;
}

static PyObject *allocate(const tensor_maker *maker, const hr_tensor_info *tensor, const tensor_part *part) {
    if (part->into) return Py_NewRef(part->into);

    PyObject *shape = part->shape ? Py_NewRef(part->shape) : held_shape(tensor);
    if (!shape) return NULL;

    PyObject *made = part->size == 0
                         ? PyObject_CallMethod(maker->framework, "empty", "sO", hr_dtype_name(part->dtype), shape)
                         : PyObject_CallFunctionObjArgs(maker->allocators[part->dtype], shape, NULL);
    Py_DECREF(shape);
    return made;
}

static bool check_tensor(tensor_maker *maker, size_t number, size_t max_rank) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(maker->checkpoint, number);
    tensor_part part = parts_find(maker->parts, maker->checkpoint, number);
    size_t rank = part.shape ? (size_t)PyTuple_Size(part.shape) : tensor->rank;

    if (part.dtype == HR_DTYPE_F4 && tensor->rank > 0 && tensor->shape[tensor->rank - 1] % 2 != 0) {
        PyErr_SetString(headrace_error, "F4 values are held in pairs, but its last dimension is odd");
        return false;
    }
    if (part.into) return find_memory(maker, part.into, &part, &(void *){NULL});

    _Static_assert((int)HR_DTYPE_BITS4X2 < (int)DTYPE_SLOTS, "every dtype that a framework holds needs a slot");
    PyObject **allocator = &maker->allocators[part.dtype];
    if (!*allocator) *allocator = PyObject_CallMethod(maker->framework, "allocator", "s", hr_dtype_name(part.dtype));
    if (!*allocator) return false;
    if (rank > max_rank) {
        PyErr_Format(PyExc_ValueError, "it has %zu dimensions, and the framework allows %zu", rank, max_rank);
        return false;
    }
    if (part.size > 0) return true;

    /* Only an empty tensor can have dimensions that overflow, and to try one costs no memory. */
    PyObject *trial = allocate(maker, tensor, &part);
    Py_XDECREF(trial);
    return trial != NULL;
}

bool maker_start(tensor_maker *maker, const hr_checkpoint *checkpoint, PyObject *framework, selection chosen,
                 const part_list *parts, PyObject *tensors) {
    size_t max_rank = 0;

    *maker = (tensor_maker){
        .checkpoint = checkpoint, .framework = framework, .chosen = chosen, .parts = parts, .tensors = tensors};
    maker->data_ptr_name = PyUnicode_InternFromString("data_ptr");
    maker->nbytes_name = maker->data_ptr_name ? PyUnicode_InternFromString("nbytes") : NULL;
    if (!maker->nbytes_name || !take_size(PyObject_GetAttrString(framework, "max_rank"), &max_rank)) return false;
    if (!take_size(PyObject_GetAttrString(framework, "group_size"), &maker->group_size)) return false;

    for (size_t i = 0; i < chosen.count; i++) {
        if (!check_tensor(maker, chosen.numbers[i], max_rank)) {
            blame(maker, hr_checkpoint_tensor(checkpoint, chosen.numbers[i]));
            return false;
        }
    }
    return true;
}

static bool announce_group(tensor_maker *maker) {
    PyObject *sizes = PyList_New(0);
    bool ok = sizes != NULL;

    for (uint64_t room = maker->group_size; ok && maker->expected < maker->chosen.count; maker->expected++) {
        tensor_part part = parts_find(maker->parts, maker->checkpoint, maker->chosen.numbers[maker->expected]);

        if (part.into) continue;
        if (part.size > room) break;
        room -= part.size;
        PyObject *size = PyLong_FromUnsignedLongLong(part.size);
        ok = size && PyList_Append(sizes, size) == 0;
        Py_XDECREF(size);
    }
    PyObject *result = ok ? PyObject_CallMethod(maker->framework, "expect", "(O)", sizes) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(sizes);
    return result != NULL;
}

/* A tensor that gave way to another could be freed while it is written. */
static bool keep(const tensor_maker *maker, PyObject *name, PyObject *made) {
    int known = PyDict_Contains(maker->tensors, name);

    if (known > 0) PyErr_SetString(PyExc_ValueError, "it is being loaded already");
    return known == 0 && PyDict_SetItem(maker->tensors, name, made) == 0;
}

bool maker_make_next(tensor_maker *maker, hr_move *out) {
    size_t position = maker->made;

    if (maker->group_size > 0 && position >= maker->expected) {
        maker->expected = position;
        if (!announce_group(maker)) return false;
    }

    size_t number = maker->chosen.numbers[position];
    const hr_tensor_info *tensor = hr_checkpoint_tensor(maker->checkpoint, number);
    tensor_part part = parts_find(maker->parts, maker->checkpoint, number);
    PyObject *name = PyUnicode_FromStringAndSize(tensor->name.data, (Py_ssize_t)tensor->name.size);
    PyObject *made = name ? allocate(maker, tensor, &part) : NULL;
    *out = (hr_move){.view = part.view, .span.size = part.size};
    bool ok =
        made && (part.size == 0 || find_memory(maker, made, &part, &out->span.address)) && keep(maker, name, made);

    Py_XDECREF(made);
    Py_XDECREF(name);
    if (!ok) blame(maker, tensor);
    maker->made += ok;
    return ok;
}

void maker_clear(tensor_maker *maker) {
    for (size_t i = 0; i < DTYPE_SLOTS; i++) Py_XDECREF(maker->allocators[i]);
    Py_XDECREF(maker->data_ptr_name);
    Py_XDECREF(maker->nbytes_name);
}
