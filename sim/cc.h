/* Compiling a kernel's real source with the system's C compiler, for the stand-ins of NVRTC and hipRTC. */
#ifndef SIM_CC_H
#define SIM_CC_H

#include <stdbool.h>
#include <stddef.h>

typedef struct sim_text {
    char *data; /* owned, with a NUL after it */
    size_t size;
} sim_text;

typedef struct sim_source {
    char *name, *text; /* owned */
} sim_source;

/* The first source is compiled and may include the others. Both outputs are set, and `image` is empty on failure. */
void sim_cc(const sim_source *sources, size_t source_count, const char *architecture, const char *const *flags,
            size_t flag_count, sim_text *image, sim_text *log);

#endif
