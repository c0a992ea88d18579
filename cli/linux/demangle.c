/* The C++ library's demangler, if the system has one. */
#include <dlfcn.h>
#include <string.h>

#include "system.h"

typedef char *demangler(const char *symbol, char *buffer, size_t *capacity, int *status);

char *demangle(const char *symbol) {
    /* It would take a short name such as "f" for a type. */
    void *library = strncmp(symbol, "_Z", 2) == 0 ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    demangler *run = library ? (demangler *)dlsym(library, "__cxa_demangle") : NULL;

    return run ? run(symbol, NULL, NULL, NULL) : NULL;
}
