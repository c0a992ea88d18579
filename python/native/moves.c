/* The methods of Load that take strided moves to memory that the caller has. */
#include "load.h"

/* A target has no two elements in one place, so at most 64 of its axes are longer than one. Bytes are one more. */
enum { MOST_AXES = 65 };

typedef struct axes {
    hr_dimension each[MOST_AXES];
    size_t count;
} axes;

/* The outermost comes first. */
static bool add_axis(axes *all, hr_dimension inner) {
    hr_dimension *outer = all->count > 0 ? &all->each[all->count - 1] : NULL;

    if (outer && inner.length == 1) return true;
    if (outer && (outer->length == 1 || (outer->from_stride == inner.length * inner.from_stride &&
                                         outer->to_stride == inner.length * inner.to_stride))) {
        inner.length *= outer->length;
        *outer = inner;
    } else if (all->count < MOST_AXES) {
        all->each[all->count++] = inner;
    } else {
        PyErr_SetString(PyExc_ValueError, "the move has too many dimensions");
        return false;
    }
    return true;
}

static uint64_t number_at(PyObject *tuple, Py_ssize_t at) {
    PyObject *item = PyTuple_GetItem(tuple, at);

    return item ? PyLong_AsUnsignedLongLong(item) : 0;
}

/* See Move in boxes.py. `out` points at `all`. */
static bool parse_move(PyObject *row, hr_device *device, axes *all, hr_move *out) {
    unsigned long long tensor, width, first, address;
    PyObject *shape, *from, *to;
    int dtype = 0;
    uint64_t last = 0;

    if (!PyArg_ParseTuple(row, "KiKKO!O!KO!", &tensor, &dtype, &width, &first, &PyTuple_Type, &shape, &PyTuple_Type,
                          &from, &address, &PyTuple_Type, &to)) {
        return false;
    }
    uint64_t unit = dtype == 0 ? width : 1;
    all->each[0] = (hr_dimension){1, 1, 1};
    all->count = 1;
    for (Py_ssize_t i = 0; i < PyTuple_Size(shape); i++) {
        hr_dimension axis = {number_at(shape, i), number_at(from, i) * unit, number_at(to, i) * unit};

        if (PyErr_Occurred() || !add_axis(all, axis)) return false;
        last += (axis.length - 1) * (axis.to_stride / unit);
    }
    if (!add_axis(all, (hr_dimension){unit, 1, 1})) return false;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *out = (hr_move){.span = {.address = (void *)(uintptr_t)address, .size = (last + 1) * width, .device = device},
                     .view = {.tensor = tensor, .dtype = (hr_dtype)dtype, .as_bytes = dtype == 0},
                     .dimensions = all->each,
                     .rank = all->count,
                     .first = first * unit};
    return true;
}

static PyObject *conclude_call(load_call *call, hr_status status) {
    PyEval_RestoreThread(call->thread);
    return load_leave(call, succeeded(status) ? Py_NewRef(Py_None) : NULL);
}

PyObject *load_move(PyObject *object, PyObject *args) {
    PyObject *rows, *stream;
    load_call call;

    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &rows, &stream) || !load_enter(object, true, stream, &call))
        return NULL;
    size_t count = (size_t)PyTuple_Size(rows);
    hr_move *moves = PyMem_Calloc(count, sizeof *moves);
    axes *all = PyMem_Calloc(count, sizeof *all);
    bool ok = ((moves && all) || PyErr_NoMemory()) && load_may_go_on(&call);

    for (size_t i = 0; ok && i < count; i++)
        ok = parse_move(PyTuple_GetItem(rows, (Py_ssize_t)i), call.load->device->handle, &all[i], &moves[i]);
    call.thread = PyEval_SaveThread();
    PyObject *result =
        conclude_call(&call, ok ? hr_loader_add(call.load->loader, moves, count, call.stream) : HR_CANCELLED);
    PyMem_Free(all);
    PyMem_Free(moves);
    return result;
}

static bool may_guess(const load_object *self) {
    if (self->ahead && !self->is_guessing) return true;
    PyErr_SetString(PyExc_RuntimeError, self->ahead ? "the load is in use" : "the load does not read ahead");
    return false;
}

PyObject *load_deliver(PyObject *object, PyObject *args) {
    load_object *self = (load_object *)object;
    PyObject *row, *stream;
    load_call call;
    hr_move move;
    axes all;
    int is_sent = 0;

    if (!PyArg_ParseTuple(args, "O!O|p", &PyTuple_Type, &row, &stream, &is_sent) || !may_guess(self) ||
        !load_enter(object, true, stream, &call)) {
        return NULL;
    }
    self->is_guessing = true;
    bool ok = load_may_go_on(&call) && parse_move(row, self->device->handle, &all, &move);
    call.thread = PyEval_SaveThread();
    PyObject *result = conclude_call(&call, ok ? ahead_deliver(self->ahead, &call, &move, is_sent != 0) : HR_CANCELLED);
    self->is_guessing = false;
    return result;
}

PyObject *load_set_ring(PyObject *object, PyObject *args) {
    const load_object *self = (load_object *)object;
    unsigned long long address, size;

    if (!PyArg_ParseTuple(args, "KK", &address, &size) || !may_guess(self)) return NULL;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    hr_span ring = {.address = (void *)(uintptr_t)address, .size = size, .device = self->device->handle};
    return PyBool_FromLong(ahead_set_ring(self->ahead, ring));
}

static bool parse_numbers(PyObject *tuple, size_t count, size_t limit, size_t *out) {
    for (size_t i = 0; i < count && !PyErr_Occurred(); i++) {
        out[i] = number_at(tuple, (Py_ssize_t)i);
        if (out[i] >= limit) PyErr_SetString(PyExc_IndexError, "a tensor's number or place is out of range");
    }
    return !PyErr_Occurred();
}

PyObject *load_read_ahead(PyObject *object, PyObject *args) {
    PyObject *order, *kinds;
    load_call call;

    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &order, &PyTuple_Type, &kinds) ||
        !load_enter(object, true, Py_None, &call)) {
        return NULL;
    }
    const hr_checkpoint *checkpoint = checkpoint_of(call.load->checkpoint);
    size_t count = (size_t)PyTuple_Size(order);
    size_t *numbers = PyMem_Calloc(2 * count, sizeof *numbers);
    if (numbers && !call.load->ahead && parse_numbers(order, count, hr_checkpoint_tensor_count(checkpoint), numbers) &&
        parse_numbers(kinds, count, count, numbers + count)) {
        call.load->ahead = ahead_create(checkpoint, numbers, numbers + count, count);
    }
    PyMem_Free(numbers);
    return load_leave(&call, call.load->ahead ? Py_NewRef(Py_None) : PyErr_Occurred() ? NULL : PyErr_NoMemory());
}
