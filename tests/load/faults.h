/* Faults of the file system and of thread creation. The linker sends the library's calls through these. */
#ifndef HR_TESTS_LOAD_FAULTS_H
#define HR_TESTS_LOAD_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct fault_plan {
    atomic_bool refuse_direct_open;
    atomic_bool refuse_direct_read;
    atomic_bool short_reads; /* and interrupted ones */
    atomic_bool no_threads;
    atomic_bool hold_all;
    atomic_int hold_descriptor; /* reads of this one, if not 0, wait until it changes */
    atomic_size_t failing_read; /* counted from 1 */
    atomic_size_t sleep_us;

    atomic_size_t reads;
    atomic_size_t direct_reads;
    atomic_size_t reading_now;
    atomic_size_t most_at_once;
} fault_plan;

extern fault_plan faults;

/* For each system's wrappers: counts a read, waits as the plan says, and tells what is to become of it. */
typedef enum read_fate { READ_WHOLE, READ_SHORT, READ_INTERRUPTED, READ_REFUSED, READ_FAILED } read_fate;
read_fate begin_read(int descriptor, bool direct);

#endif
