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

static inline sim_result sim_give(int *out, int value) {
    if (!out) return SIM_INVALID_VALUE;
    *out = value;
    return SIM_OK;
}

#endif
