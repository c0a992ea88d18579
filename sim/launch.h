/* What the core offers to the fronts for modules and launches, as core.h does for the rest. */
#ifndef SIM_LAUNCH_H
#define SIM_LAUNCH_H

#include "core.h"

/* The symbol in which the stand-in compilers name an image's architecture. */
#define SIM_ARCHITECTURE_SYMBOL "headrace_sim_architecture"

enum { SIM_MOST_BLOCK_THREADS = 1024 };

typedef struct sim_dispatch {
    void *function;
    unsigned grid[3], block[3];
    unsigned shared_bytes;
    void *stream;
    void **arguments, **extra;
} sim_dispatch;

SIM_API sim_result sim_module_load(const void *image, void **handle);
SIM_API sim_result sim_module_unload(void *handle);
SIM_API sim_result sim_module_function(void *handle, const char *name, void **function);
SIM_API sim_result sim_function_check(void *function);
SIM_API sim_result sim_function_name(void *function, const char **name);
SIM_API sim_result sim_function_shared_limit(void *function, int *bytes);
SIM_API sim_result sim_function_set_shared_limit(void *function, int bytes);
SIM_API sim_result sim_function_parameter(void *function, size_t index, size_t *offset, size_t *size);
SIM_API sim_result sim_launch(const sim_dispatch *dispatch);

#endif
