/* The module headrace._native, whose functions _native.pyi describes. */
#include "native.h"

static PyMethodDef functions[] = {
    {"open_checkpoint", native_open_checkpoint, METH_VARARGS, NULL},
    {"open_memory", native_open_memory, METH_VARARGS, NULL},
    {"parse_size", native_parse_size, METH_VARARGS, NULL},
    {"checkpoint_warnings", native_checkpoint_warnings, METH_O, NULL},
    {"checkpoint_metadata", native_checkpoint_metadata, METH_O, NULL},
    {"list_tensors", native_list_tensors, METH_O, NULL},
    {"list_files", native_list_files, METH_O, NULL},
    {"can_cast", native_can_cast, METH_VARARGS, NULL},
    {"list_layouts", native_list_layouts, METH_O, NULL},
    {"dtypes", native_dtypes, METH_NOARGS, NULL},
    {"choose", native_choose, METH_VARARGS, NULL},
    {"close_loads", native_close_loads, METH_VARARGS, NULL},
    {"copy", native_copy, METH_VARARGS, NULL},
    {"read_ranges", native_read_ranges, METH_VARARGS, NULL},
    {"open_address", native_open_address, METH_VARARGS, NULL},
    {"is_address", native_is_address, METH_O, NULL},
    {"redact", native_redact, METH_O, NULL},
    {"save", native_save, METH_VARARGS, NULL},
    {"open_device", native_open_device, METH_VARARGS, NULL},
    {"open_devices", native_open_devices, METH_NOARGS, NULL},
    {"close_devices", native_close_devices, METH_NOARGS, NULL},
    {"check_host_room", native_check_host_room, METH_O, NULL},
    {"trim", native_trim, METH_VARARGS, NULL},
    {"usage", native_usage, METH_VARARGS, NULL},
    {"create_buffer", native_create_buffer, METH_VARARGS, NULL},
    {"export_buffer", native_export_buffer, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "headrace._native",
    .m_size = -1,
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module) return NULL;

    headrace_error = PyErr_NewExceptionWithDoc(
        "headrace.HeadraceError", "A checkpoint or a request is invalid. Stands where safetensors has SafetensorError.",
        NULL, NULL);
    if (!headrace_error || PyModule_AddObjectRef(module, "HeadraceError", headrace_error) < 0 ||
        PyModule_AddStringConstant(module, "version", hr_version()) < 0 || !add_load_type(module)) {
        Py_CLEAR(module);
    }
    return module;
}
