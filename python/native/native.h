/* What the files of the extension share. Every function needs the GIL, which also guards all static state. */
#ifndef HEADRACE_PYTHON_NATIVE_H
#define HEADRACE_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <headrace/headrace.h>

/* errors.c */

extern PyObject *headrace_error;

/** Raises the exception that suits `status`, with hr_last_error() as its message. Returns NULL. */
PyObject *raise_status(hr_status status);

/** A new string: untrusted bytes, made safe to print. */
PyObject *printable(const char *text, size_t size);

/** Clears the pending exception and returns it, with its traceback attached. */
PyObject *take_exception(void);

/* devices.c */

typedef struct shared_device {
    hr_device *handle;
    size_t users;
    bool closing; /**< The interpreter is exiting, so users should stop. */
    pid_t process;
    struct shared_device *next;
} shared_device;

/** The process's handle for a name such as "cuda:0", opened on first need. It stays open until device_release(). */
shared_device *device_acquire(const char *name);
void device_release(shared_device *device);

PyObject *native_open_device(PyObject *module, PyObject *args);
PyObject *native_close_devices(PyObject *module, PyObject *unused);
PyObject *native_open_devices(PyObject *module, PyObject *unused);
PyObject *native_trim(PyObject *module, PyObject *args);
PyObject *native_usage(PyObject *module, PyObject *args);

/* catalogue.c */

/** Tensor numbers in ascending order, each once. */
typedef struct selection {
    size_t *numbers; /**< Owned: PyMem_Free(). */
    size_t count;
} selection;

const hr_checkpoint *checkpoint_of(PyObject *capsule);

/** `names` is a tuple of strings, or None for every tensor that is listed or, if asked, unlisted. */
bool select_tensors(const hr_checkpoint *checkpoint, PyObject *names, bool include_unlisted, selection *out);

/** A new string that opens a message, as in `model.safetensors: tensor 'bias'`. */
PyObject *describe_tensor(const hr_checkpoint *checkpoint, const hr_tensor_info *tensor);

PyObject *native_open_checkpoint(PyObject *module, PyObject *args);
PyObject *native_checkpoint_warnings(PyObject *module, PyObject *capsule);

/* tensors.c */

enum { DTYPE_SLOTS = 64 };

/** Makes a selection's tensors, in order, through a framework: see Framework in _loading.py. */
typedef struct tensor_maker {
    const hr_checkpoint *checkpoint; /**< Borrowed. */
    PyObject *framework;             /**< Borrowed. */
    selection chosen;                /**< Borrowed. */
    size_t made;                     /**< How many of `chosen` exist. */
    void **addresses;                /**< By tensor number. */
    PyObject *tensors;               /**< The dict of results, and the only reference to each. */
    PyObject *allocators[DTYPE_SLOTS];
    PyObject *data_ptr_name;
    PyObject *nbytes_name;
} tensor_maker;

/** Checks that the framework can hold every chosen tensor, and allocates none. Call maker_clear() even on failure. */
bool maker_start(tensor_maker *maker, const hr_checkpoint *checkpoint, PyObject *framework, selection chosen);
bool maker_make_next(tensor_maker *maker);
void maker_clear(tensor_maker *maker);

/* load.c */

PyObject *native_load(PyObject *module, PyObject *args);
PyObject *native_last_report(PyObject *module, PyObject *unused);

#endif
