/* One handle for each device, shared by the process. With the GIL as the only lock, a fork can leave none held. */
#include "native.h"

#include <string.h>
#include <unistd.h>

static shared_device *devices;
static PyThreadState *exiting;

bool is_left_behind(void) { return exiting && exiting != PyThreadState_Get(); }

static const char *name_of(const shared_device *device) { return hr_device_describe(device->handle)->name; }

/* A forked child leaves its parent's handles alone and opens its own. */
static shared_device *first_usable(shared_device *from) {
    pid_t process = getpid();

    while (from && (from->closing || from->process != process)) from = from->next;
    return from;
}

static shared_device *find(const char *name) {
    shared_device *device = first_usable(devices);

    while (device && strcmp(name_of(device), name) != 0) device = first_usable(device->next);
    return device;
}

static void close_handle(hr_device *handle) {
    PyThreadState *thread = PyEval_SaveThread();
    hr_device_close(handle);
    PyEval_RestoreThread(thread);
}

static shared_device *add(hr_device *handle) {
    shared_device *device = PyMem_Malloc(sizeof *device);

    if (!device) {
        PyErr_NoMemory();
        return NULL;
    }
    *device = (shared_device){.handle = handle, .process = getpid(), .next = devices};
    devices = device;
    return device;
}

static shared_device *open_and_acquire(const char *name) {
    hr_device *handle = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_device_open(name, NULL, &handle);
    PyEval_RestoreThread(thread);
    if (status != HR_OK) {
        raise_status(status == HR_UNSUPPORTED ? HR_NO_DEVICE : status); /* a fork, or a driver that is too old */
        return NULL;
    }

    shared_device *device = find(hr_device_describe(handle)->name); /* another thread may have been quicker */
    if (!device) device = add(handle);
    if (device) device->users++;
    if (!device || device->handle != handle) close_handle(handle);
    return device;
}

shared_device *device_acquire(const char *name) {
    shared_device *device = find(name);

    if (!device) return open_and_acquire(name);
    device->users++;
    return device;
}

void device_release(shared_device *device) {
    if (device) device->users--;
}

static shared_device *acquire_argument(PyObject *args) {
    const char *name = NULL;

    return PyArg_ParseTuple(args, "s", &name) ? device_acquire(name) : NULL;
}

PyObject *native_open_device(PyObject *Py_UNUSED(module), PyObject *args) {
    shared_device *device = acquire_argument(args);

    if (!device) return NULL;
    device_release(device);
    return Py_NewRef(Py_None);
}

PyObject *native_open_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *names = PyList_New(0);

    for (shared_device *device = first_usable(devices); device && names; device = first_usable(device->next)) {
        PyObject *name = PyUnicode_FromString(name_of(device));
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

/* Tells the calls of other threads to stop, and closes the devices that are idle. True while a call is under way. */
PyObject *native_close_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    bool is_used = false;

    exiting = PyThreadState_Get();
    for (shared_device *device = devices; device; device = device->next) {
        if (device->process != getpid() || !device->handle) continue;
        device->closing = true;
        is_used = is_used || device->users > 0;
        if (device->users > 0 || device->loads > 0) continue;
        close_handle(device->handle);
        device->handle = NULL;
    }
    return PyBool_FromLong(is_used);
}

PyObject *native_trim(PyObject *Py_UNUSED(module), PyObject *args) {
    shared_device *device = acquire_argument(args);
    if (!device) return NULL;

    PyThreadState *thread = PyEval_SaveThread();
    hr_status status = hr_device_trim(device->handle);
    PyEval_RestoreThread(thread);
    device_release(device);
    return status == HR_OK ? Py_NewRef(Py_None) : raise_status(status);
}

PyObject *native_usage(PyObject *Py_UNUSED(module), PyObject *args) {
    shared_device *device = acquire_argument(args);
    if (!device) return NULL;

    hr_memory_usage usage = {.struct_size = sizeof usage};
    hr_status status = hr_device_usage(device->handle, &usage);
    device_release(device);
    if (status != HR_OK) return raise_status(status);
    return Py_BuildValue("{sKsKsKsKsKsK}", "device", (unsigned long long)usage.device, "device_peak",
                         (unsigned long long)usage.device_peak, "pinned", (unsigned long long)usage.pinned,
                         "pinned_peak", (unsigned long long)usage.pinned_peak, "staging",
                         (unsigned long long)usage.staging, "bounces", (unsigned long long)usage.bounces);
}

PyObject *native_check_host_room(PyObject *Py_UNUSED(module), PyObject *size) {
    unsigned long long bytes = PyLong_AsUnsignedLongLong(size);
    if (PyErr_Occurred()) return NULL;

    hr_status status = hr_host_check_room(bytes);
    return status == HR_OK ? Py_NewRef(Py_None) : raise_status(status);
}
