/* What every system does with shared libraries in the same way. */
#include <string.h>

#include "base/os_library.h"

const char *hr_library_fill(void *library, const hr_symbol *symbols, size_t count) {
    for (size_t i = 0; i < count; i++) {
        hr_function function = hr_library_function(library, symbols[i].name);

        if (!function && symbols[i].required) return symbols[i].name;
        memcpy(symbols[i].slot, &function, sizeof function);
    }
    return NULL;
}
