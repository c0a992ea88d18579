/* What the process holds, so that a leak shows in the run that made it, and with no sanitizer. */
#ifndef HR_TESTS_FAULTS_LEDGER_H
#define HR_TESTS_FAULTS_LEDGER_H

#include <stddef.h>
#include <stdint.h>

#include "sim/control.h"

typedef struct holdings {
    int64_t blocks, pages, threads, descriptors;
    sim_objects device;
} holdings;

holdings ledger_now(void);

/* The name of something that has grown or shrunk since `before`, or NULL. */
const char *ledger_difference(const holdings *before);

/* The same for memory and threads alone. A simulated module holds a descriptor. */
const char *ledger_host_difference(const holdings *before);

/* For the wrappers. Blocks that the C library allocated by itself are not known, and are passed over. */
void *ledger_add_block(void *block);
void ledger_remove_block(uintptr_t block);
void ledger_count_pages(size_t bytes, int sign);
void ledger_count_threads(int change);

#endif
