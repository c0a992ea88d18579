/* The library's choice of a checkpoint among files that are not here yet. It keeps the GIL. */
#include "native.h"

typedef struct choosing {
    PyObject *fetch;
    PyObject *path; /**< Owned: what `fetch` gave last. */
    PyObject *taken;
} choosing;

static hr_status fetch(void *user, const char *name, const char **path) {
    choosing *self = user;

    Py_CLEAR(self->path);
    self->path = PyObject_CallFunction(self->fetch, "s", name);
    if (self->path == Py_None) return HR_NOT_FOUND;
    *path = self->path ? PyBytes_AsString(self->path) : NULL;
    return *path ? HR_OK : HR_CANCELLED;
}

static hr_status take(void *user, const char *name) {
    PyObject *text = PyUnicode_FromString(name);
    bool kept = text && PyList_Append(((choosing *)user)->taken, text) == 0;

    Py_XDECREF(text);
    return kept ? HR_OK : HR_CANCELLED;
}

/* It borrows the strings from the tuple. */
static const char **list_names(PyObject *names, size_t *count) {
    Py_ssize_t size = PyTuple_Size(names);

    if (size < 0) return NULL;
    const char **list = PyMem_Calloc((size_t)size + 1, sizeof *list);
    if (!list) PyErr_NoMemory();
    for (Py_ssize_t i = 0; !PyErr_Occurred() && list && i < size; i++) {
        list[i] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(names, i), NULL);
    }
    *count = (size_t)size;
    return list;
}

PyObject *native_choose_files(PyObject *Py_UNUSED(module), PyObject *args) {
    choosing self = {0};
    hr_listing listing = {.struct_size = sizeof listing, .fetch = fetch, .take = take, .user = &self};
    PyObject *names = NULL;
    const char *within = NULL;

    if (!PyArg_ParseTuple(args, "sOsO", &listing.address, &names, &within, &self.fetch)) return NULL;
    if (names != Py_None) listing.names = list_names(names, &listing.count);
    if (!PyErr_Occurred()) self.taken = PyList_New(0);
    if (self.taken) {
        hr_status status = hr_listing_choose(&listing, within);

        if (status != HR_OK && !PyErr_Occurred()) raise_status(status);
        if (status != HR_OK) Py_CLEAR(self.taken);
    }
    PyMem_Free((void *)listing.names);
    Py_XDECREF(self.path);
    return self.taken;
}
