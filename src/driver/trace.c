#include "driver/trace.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_library.h"

/* NVTX has no library. A profiler names its own in a variable, and that one fills the tables of each of its users. */
enum { NVTX_CALLBACKS = 1, NVTX_VERSION_INFO = 3, NVTX_VERSION = 3 };
enum { NVTX_CORE = 1, NVTX_MODULES = 7, NVTX_FUNCTIONS = 16, NVTX_RANGE_START_A = 5, NVTX_RANGE_END = 7 };

static hr_function functions[NVTX_MODULES][NVTX_FUNCTIONS];
static hr_function *tables[NVTX_MODULES][NVTX_FUNCTIONS + 1];

static atomic_flag sought = ATOMIC_FLAG_INIT;
static _Atomic(hr_function) start;
static hr_function stop; /* set before `start` */

static int nvtx_table(int module, hr_function ***table, unsigned *size) {
    if (module < NVTX_CORE || module >= NVTX_MODULES) return 0;
    for (size_t i = 1; i < NVTX_FUNCTIONS; i++) tables[module][i] = &functions[module][i];
    if (table) *table = tables[module];
    if (size) *size = NVTX_FUNCTIONS;
    return 1;
}

static void nvtx_note_version(uint32_t version) { (void)version; }

static const void *nvtx_exports(uint32_t which) {
    static const struct {
        size_t size;
        int (*table)(int, hr_function ***, unsigned *);
    } callbacks = {sizeof callbacks, nvtx_table};
    static const struct {
        size_t size;
        uint32_t version;
        uint32_t reserved;
        void (*note_version)(uint32_t);
    } info = {sizeof info, NVTX_VERSION, 0, nvtx_note_version};

    if (which == NVTX_CALLBACKS) return &callbacks;
    return which == NVTX_VERSION_INFO ? &info : NULL;
}

static void seek_nvtx(void) {
    const char *path = hr_library_folder_variable("NVTX_INJECTION64_PATH");
    void *library = NULL;

    if (!path || hr_library_open(path, &library) != HR_OK) return;
    hr_function initialize = hr_library_function(library, "InitializeInjectionNvtx2");
    if (!initialize || !((int (*)(const void *(*)(uint32_t)))initialize)(nvtx_exports)) return;
    stop = functions[NVTX_CORE][NVTX_RANGE_END];
    if (stop) start = functions[NVTX_CORE][NVTX_RANGE_START_A];
}

/* AMD's profilers load one of these before the program starts. */
static void seek_roctx(void) {
    static const char *const names[] = {"librocprofiler-sdk-roctx.", "libroctx64."};

    for (size_t i = 0; i < HR_COUNT(names) && !start; i++) {
        void *library = hr_library_find_loaded(names[i]);

        stop = library ? hr_library_function(library, "roctxRangeStop") : NULL;
        if (stop) start = hr_library_function(library, "roctxRangeStartA");
    }
}

hr_trace hr_trace_load(const char *source, const char *device) {
    hr_message message;
    char name[512];

    if (!atomic_flag_test_and_set(&sought)) {
        hr_message_save(&message);
        seek_nvtx();
        seek_roctx();
        hr_message_restore(&message);
    }
    if (!start) return (hr_trace){0};
    (void)snprintf(name, sizeof name, "headrace load onto %s: %s", device, source);
    return (hr_trace){.id = ((uint64_t(*)(const char *))start)(name), .stop = (void (*)(uint64_t))stop};
}

void hr_trace_end(hr_trace range) {
    if (range.stop) range.stop(range.id);
}
