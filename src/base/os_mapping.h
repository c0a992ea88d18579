/* Reading a file through a mapping that only the kernel touches, so that a fault is an error and never SIGBUS. */
#ifndef HR_BASE_OS_MAPPING_H
#define HR_BASE_OS_MAPPING_H

#include "base/os_file.h"

typedef struct hr_mapping {
    char *pages; /* NULL if it is not open */
    size_t size;
    int process;
} hr_mapping;

/* These two return false, with no message, on any failure, such as a sandbox's refusal. The caller then tries an
 * ordinary read, which reports a real fault. A mapping is not for network mounts. */
bool hr_mapping_open(int descriptor, uint64_t size, hr_mapping *out);

/* Packs up to HR_IO_PARTS parts of the mapping, `size` bytes in all, into `to` with one system call. */
bool hr_mapping_gather(const hr_mapping *mapping, const hr_io_part *parts, size_t count, void *to, size_t size);

/* Takes a range that starts at a multiple of HR_HUGE_PAGE out of the resident set. It stays readable. */
void hr_mapping_drop(const hr_mapping *mapping, uint64_t offset, size_t size);

/* Accepts one that is not open. */
void hr_mapping_close(hr_mapping *mapping);

#endif
