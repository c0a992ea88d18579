/* Finding a vendor's library and looking up its functions. */
#ifndef HR_DRIVER_LIBRARY_H
#define HR_DRIVER_LIBRARY_H

#include "base/os_library.h"
#include "driver/library_names.h"

/* Tried in the order of the fields. All but `title` and the first name may be NULL. */
typedef struct hr_library_search {
    const char *title;         /* for messages, such as "CUDA" */
    const char *loaded_prefix; /* how the file name of a copy already in the process starts */
    const char *names[2];      /* best first; sought on the system's path, then in each root's HR_KIT_FOLDER */
    const char *root_variable;
    const char *default_root;
    bool also_lib64; /* HR_KIT_FOLDER_64 comes first, as the CUDA toolkit has only that */
} hr_library_search;

/* Opens the first library that loads, for good, and fills the symbols' slots. `*path` lives as long as the process.
 * Failure: HR_NO_DEVICE if no file exists, HR_DRIVER_ERROR if none of those that do can be loaded, and
 * HR_UNSUPPORTED if a required function is missing. The message lists every file tried. */
hr_status hr_library_load(const hr_library_search *search, const hr_symbol *symbols, size_t count, const char **path);

#endif
