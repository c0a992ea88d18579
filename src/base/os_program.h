/* Other programs, and code that is loaded from memory. */
#ifndef HR_BASE_OS_PROGRAM_H
#define HR_BASE_OS_PROGRAM_H

#include "base/os_private.h"

/* What gcc and clang need to make code for hr_code_load() that lacks no symbol, and a name that they leave as it is. */
#ifdef _WIN32
#define HR_CODE_FLAGS "-shared", "-static", "-Wl,--export-all-symbols"
#define HR_CODE_FILE "image.dll"
#else
#define HR_CODE_FLAGS "-shared", "-fPIC", "-Wl,-z,defs"
#define HR_CODE_FILE "image"
#endif

/* Whether a folder of PATH holds the program. Relative folders are passed over. Sets no message. */
bool hr_program_find(const char *name, hr_path *out);

/* Runs the file `arguments[0]`, with no shell, and waits for it. All that it prints goes to the new file `log`. */
hr_status hr_program_run(const char *const *arguments, const char *log, bool *succeeded);

typedef struct hr_loaded_code {
    void *library;
    int descriptor;
} hr_loaded_code;

/* Loads a shared object from memory, so that what runs is what the caller checked. */
hr_status hr_code_load(const void *image, size_t size, hr_loaded_code *out);
void hr_code_unload(const hr_loaded_code *code);
const void *hr_code_symbol(const hr_loaded_code *code, const char *name);

#endif
