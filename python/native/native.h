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
    size_t users; /**< Calls, which the exit waits for. */
    size_t loads; /**< That are not over, and so keep it open. */
    bool closing; /**< The interpreter is exiting, so users should stop. */
    pid_t process;
    struct shared_device *next;
} shared_device;

/** The process's handle for a name such as "cuda:0", opened on first need. It stays open until device_release(). */
shared_device *device_acquire(const char *name);
void device_release(shared_device *device);

/** Whether another thread has begun the interpreter's exit. */
bool is_left_behind(void);

PyObject *native_open_device(PyObject *module, PyObject *args);
PyObject *native_close_devices(PyObject *module, PyObject *unused);
PyObject *native_open_devices(PyObject *module, PyObject *unused);
PyObject *native_check_host_room(PyObject *module, PyObject *size);
PyObject *native_trim(PyObject *module, PyObject *args);
PyObject *native_usage(PyObject *module, PyObject *args);

/* copy.c */

PyObject *native_copy(PyObject *module, PyObject *args);
PyObject *native_read_ranges(PyObject *module, PyObject *args);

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

PyObject *native_choose(PyObject *module, PyObject *args);
/** Takes the checkpoint. The capsule keeps a reference to `kept`, which may be NULL. */
PyObject *wrap_checkpoint(hr_checkpoint *checkpoint, PyObject *kept);
PyObject *native_open_checkpoint(PyObject *module, PyObject *args);
PyObject *native_open_memory(PyObject *module, PyObject *args);
PyObject *native_parse_size(PyObject *module, PyObject *args);
PyObject *native_checkpoint_warnings(PyObject *module, PyObject *capsule);

/* entries.c */

/** A framework holds a quantized tensor as U8, and counts its last dimension, like that of F4, in bytes. */
hr_dtype held_dtype(hr_dtype dtype);
PyObject *held_shape(const hr_tensor_info *tensor);

PyObject *native_list_tensors(PyObject *module, PyObject *capsule);
PyObject *native_list_files(PyObject *module, PyObject *capsule);
PyObject *native_can_cast(PyObject *module, PyObject *args);
PyObject *native_list_layouts(PyObject *module, PyObject *capsule);
PyObject *native_dtypes(PyObject *module, PyObject *unused);

/* parts.c */

/** What a load makes of one tensor. */
typedef struct tensor_part {
    hr_view view;
    hr_dtype dtype; /**< As the framework holds it. */
    uint64_t size;
    PyObject *shape; /**< Borrowed; NULL for the whole tensor as it is stored. */
    PyObject *into;  /**< Borrowed; NULL for new memory. */
} tensor_part;

typedef struct part_list {
    hr_view *views;
    size_t count;
    tensor_part *sorted; /**< By number. */
} part_list;

/** `rows` is a tuple, which must outlive `*out`: see Row in _parts.py. Call parts_clear() even on failure. */
bool parts_parse(const hr_checkpoint *checkpoint, PyObject *rows, part_list *out);
tensor_part parts_find(const part_list *parts, const hr_checkpoint *checkpoint, size_t number);
void parts_clear(part_list *parts);

/* tensors.c */

enum { DTYPE_SLOTS = 64 };

/** Makes a selection's tensors, in order, through a framework: see Framework in _loading.py. */
typedef struct tensor_maker {
    const hr_checkpoint *checkpoint; /**< Borrowed. */
    PyObject *framework;             /**< Borrowed. */
    selection chosen;                /**< Borrowed. */
    const part_list *parts;          /**< Borrowed. */
    size_t made;                     /**< How many of `chosen` exist. */
    size_t expected;                 /**< How many of them the framework has been told of. */
    size_t group_size;
    PyObject *tensors; /**< Borrowed: the dict of results, which gets the only reference to each. */
    PyObject *allocators[DTYPE_SLOTS];
    PyObject *data_ptr_name;
    PyObject *nbytes_name;
} tensor_maker;

/** Checks that the framework can hold every chosen tensor, and that existing memory suits, and allocates nothing.
 *  Call maker_clear() even on failure. */
bool maker_start(tensor_maker *maker, const hr_checkpoint *checkpoint, PyObject *framework, selection chosen,
                 const part_list *parts, PyObject *tensors);
/** `*out` is the move that fills it, but for its span's device. After a failure it may be tried again. */
bool maker_make_next(tensor_maker *maker, hr_move *out);
void maker_clear(tensor_maker *maker);

/* metadata.c */

PyObject *native_checkpoint_metadata(PyObject *module, PyObject *capsule);

/* dlpack.c */

PyObject *native_create_buffer(PyObject *module, PyObject *args);
PyObject *native_export_buffer(PyObject *module, PyObject *args);

/* load.c */

bool add_load_type(PyObject *module);
PyObject *native_close_loads(PyObject *module, PyObject *args);

/* remote.c */

PyObject *native_open_address(PyObject *module, PyObject *args);
PyObject *native_is_address(PyObject *module, PyObject *path);
PyObject *native_redact(PyObject *module, PyObject *path);

/* save.c */

PyObject *native_save(PyObject *module, PyObject *args);

#endif
