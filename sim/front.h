/* What the two fronts share. */
#ifndef SIM_FRONT_H
#define SIM_FRONT_H

#include <stdio.h>
#include <string.h>

#include "core.h"

/* For the lists of src/driver/vendor: a definition that differs from its entry then fails to compile. */
#define SIM_EXPORT(need, result, name, parameters) SIM_API result name parameters;

typedef struct sim_constant {
    const char *name;
    int value;
} sim_constant;

#define SIM_CONSTANT(name, value) {#name, value},

/* The name of the first constant that starts with `prefix` and has `value`, or NULL. The list ends with no name. */
static inline const char *sim_constant_name(const sim_constant *constants, const char *prefix, int value) {
    for (; constants->name; constants++)
        if (constants->value == value && strncmp(constants->name, prefix, strlen(prefix)) == 0) return constants->name;
    return NULL;
}

/* For lists of X(name, suffix, (parameters), (arguments)): the twin of an entry whose NULL stream is the thread's. */
#define SIM_PER_THREAD_TWIN(name, suffix, parameters, arguments)                                                       \
    SIM_API __typeof__(name) name##suffix;                                                                             \
    int name##suffix parameters {                                                                                      \
        sim_default_to_per_thread();                                                                                   \
        return name arguments;                                                                                         \
    }

typedef struct sim_export {
    const char *name;
    sim_entry entry;
} sim_export;

#define SIM_EXPORTED(need, result, name, parameters) {#name, (sim_entry)(name)},
#define SIM_EXPORTED_TWIN(name, suffix, parameters, arguments) {#name, (sim_entry)name##suffix},

/* NULL if the list, which ends with no name, lacks it. */
static inline sim_entry sim_export_named(const sim_export *exports, const char *name) {
    while (exports->name && strcmp(exports->name, name) != 0) exports++;
    return exports->entry;
}

static inline sim_result sim_give_name(char *name, int capacity, int device) {
    if (!name || capacity <= 0) return SIM_INVALID_VALUE;
    if (sim_device_check(device) != SIM_OK) return SIM_INVALID_DEVICE;
    (void)snprintf(name, (size_t)capacity, "%s", sim_the_profile()->product);
    return SIM_OK;
}

static inline sim_result sim_give(int *out, int value) {
    if (!out) return SIM_INVALID_VALUE;
    *out = value;
    return SIM_OK;
}

#endif
