/* The operating system's shared libraries. None is ever closed: a vendor's library has threads and exit handlers.
 * On Windows, where vendors differ in it, a file's name matches with or without "lib" before it; and '?' in a name
 * stands for any character, the last such file in order of name being taken. */
#ifndef HR_BASE_OS_LIBRARY_H
#define HR_BASE_OS_LIBRARY_H

#include "headrace/status.h"

typedef void (*hr_function)(void);

/* A library already in the process whose file name starts with `prefix`, or NULL. Sets no message. */
void *hr_library_find_loaded(const char *prefix);

/* Opens a path, or a bare name on the system's search path. HR_NOT_FOUND means that there is no such file, and
 * HR_IO_ERROR that it, or a library that it needs, cannot be loaded. The message is the loader's own. */
hr_status hr_library_open(const char *name, void **library);

/* The file that was opened. It lives as long as the process. */
const char *hr_library_path(void *library);

/* NULL if the library lacks it. */
hr_function hr_library_function(void *library, const char *name);

typedef struct hr_symbol {
    const char *name;
    void *slot; /* the address of a function pointer; a missing optional function leaves NULL there */
    bool required;
} hr_symbol;

/* For a vendor's list: a struct's member for each function, and the hr_symbol that fills it in `table`. */
#define HR_FUNCTION_MEMBER(need, result, name, parameters) result(*name) parameters; /* NOLINT(*-macro-parentheses) */
#define HR_SYMBOL(table, need, name) {#name, &(table).name, HR_SYMBOL_##need},
enum { HR_SYMBOL_OPTIONAL, HR_SYMBOL_REQUIRED };

/* Fills the slots. Gives the name of a required function that the library lacks, or NULL. */
const char *hr_library_fill(void *library, const hr_symbol *symbols, size_t count);

/* An environment variable that names a folder to load code from. NULL if it is unset or empty, or if the process
 * has privileges that its user lacks. */
const char *hr_library_folder_variable(const char *name);

/* Whether we know where this system keeps libcurl and libcrypto. */
bool hr_has_remote_loads(void);

#endif
