/* Device buffers that pass to another framework through DLPack. A deleter needs neither the GIL nor Python. */
#include "native.h"

#include <stdlib.h>

/* The layouts of DLPack 1.1. */
typedef struct dl_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_plain {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_plain *);
} dl_plain;

typedef struct dl_versioned {
    uint32_t major;
    uint32_t minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

typedef struct parcel {
    dl_plain plain;
    dl_versioned versioned;
    hr_buffer *buffer;    /**< Owned. */
    int64_t dimensions[]; /**< The shape, then the strides. */
} parcel;

static const char buffer_name[] = "headrace.buffer";
static const char plain_name[] = "dltensor";
static const char versioned_name[] = "dltensor_versioned";

static void destroy_parcel(parcel *self) {
    hr_buffer_destroy(self->buffer);
    free(self);
}

static void delete_plain(dl_plain *managed) { destroy_parcel(managed->context); }

static void delete_versioned(dl_versioned *managed) { destroy_parcel(managed->context); }

/* Whoever takes what a capsule holds renames the capsule. */
static void destroy_if_untaken(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, buffer_name)) hr_buffer_destroy(PyCapsule_GetPointer(capsule, buffer_name));
    if (PyCapsule_IsValid(capsule, plain_name)) delete_plain(PyCapsule_GetPointer(capsule, plain_name));
    if (PyCapsule_IsValid(capsule, versioned_name)) delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

PyObject *native_create_buffer(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name = NULL;
    Py_ssize_t size = 0;
    hr_buffer *buffer = NULL;
    if (!PyArg_ParseTuple(args, "sn", &name, &size)) return NULL;
    shared_device *device = device_acquire(name);
    if (!device) return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_buffer_create(device->handle, (size_t)size, &buffer);
    PyEval_RestoreThread(thread);
    device_release(device);
    if (status != HR_OK) return raise_status(status);

    PyObject *capsule = PyCapsule_New(buffer, buffer_name, destroy_if_untaken);
    if (!capsule) {
        hr_buffer_destroy(buffer);
        return NULL;
    }
    return Py_BuildValue("NK", capsule, (unsigned long long)(uintptr_t)hr_buffer_span(buffer).address);
}

/* Sets a dense tensor's shape and strides, which must account for exactly `size` bytes. */
static bool lay_out(dl_tensor *tensor, PyObject *shape, size_t size) {
    int64_t elements = 1;
    int64_t bytes = 0;
    bool fits = true;

    for (int32_t i = tensor->rank; fits && i-- > 0;) {
        tensor->shape[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
        if (PyErr_Occurred()) return false;
        tensor->strides[i] = elements;
        fits = tensor->shape[i] >= 0 && !__builtin_mul_overflow(elements, tensor->shape[i], &elements);
    }
    if (fits && !__builtin_mul_overflow(elements, tensor->bits / 8, &bytes) && (uint64_t)bytes == size) return true;
    PyErr_SetString(PyExc_BufferError, "the shape does not match the buffer");
    return false;
}

static PyObject *wrap(parcel *self, const dl_tensor *tensor, bool versioned) {
    self->plain = (dl_plain){.tensor = *tensor, .context = self, .deleter = delete_plain};
    self->versioned =
        (dl_versioned){.major = 1, .minor = 1, .context = self, .deleter = delete_versioned, .tensor = *tensor};
    return versioned ? PyCapsule_New(&self->versioned, versioned_name, destroy_if_untaken)
                     : PyCapsule_New(&self->plain, plain_name, destroy_if_untaken);
}

PyObject *native_export_buffer(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *owner = NULL;
    PyObject *shape = NULL;
    int versioned = 0;
    dl_tensor tensor = {.lanes = 1};
    if (!PyArg_ParseTuple(args, "O(ii)(bb)O!p", &owner, &tensor.device_type, &tensor.device_id, &tensor.code,
                          &tensor.bits, &PyTuple_Type, &shape, &versioned)) {
        return NULL;
    }
    if (!PyCapsule_IsValid(owner, buffer_name)) return PyErr_Format(PyExc_BufferError, "the memory has a new owner");
    Py_ssize_t rank = PyTuple_Size(shape);
    if (rank > INT32_MAX) return PyErr_Format(PyExc_BufferError, "the shape has too many dimensions");

    parcel *self = malloc(sizeof *self + 2 * (size_t)rank * sizeof *self->dimensions);
    if (!self) return PyErr_NoMemory();
    self->buffer = PyCapsule_GetPointer(owner, buffer_name);
    hr_span span = hr_buffer_span(self->buffer);
    tensor.data = span.address;
    tensor.rank = (int32_t)rank;
    tensor.shape = self->dimensions;
    tensor.strides = self->dimensions + rank;

    PyObject *capsule = lay_out(&tensor, shape, span.size) ? wrap(self, &tensor, versioned != 0) : NULL;
    if (!capsule) {
        free(self);
        return NULL;
    }
    (void)PyCapsule_SetName(owner, "headrace.used_buffer");
    return capsule;
}
