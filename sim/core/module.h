/* Modules and their functions, as launches see them. */
#ifndef SIM_CORE_MODULE_H
#define SIM_CORE_MODULE_H

#include "headrace/device_code.h"
#include "internal.h"
#include "launch.h"

/* A record's address is its handle. Records are never freed, so that a graph can tell when its code has gone. */
typedef struct sim_module {
    struct sim_module *next;
    sim_os_code code; /* its library is NULL once unloaded */
    int device, context;
} sim_module;

typedef struct sim_function {
    struct sim_function *next;
    const sim_module *module;
    const hr_entry_ *entry;
    hr_signature_ signature;
    unsigned static_shared, most_dynamic_shared;
} sim_function;

/* NULL for a bad handle, after reporting a misuse if it was once good. */
sim_function *sim_function_find(const void *handle);

/* 0 past the last. */
static inline size_t sim_parameter_size(const sim_function *function, size_t index) {
    const hr_signature_ *signature = &function->signature;

    return index < sizeof signature->parameters / sizeof(hr_u16) ? signature->parameters[index] & ~HR_POINTER_BIT_ : 0;
}

#endif
