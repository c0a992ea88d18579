#include "base/os_mapping.h"

#include <sys/mman.h>
#include <unistd.h>

bool hr_mapping_open(int descriptor, uint64_t size, hr_mapping *out) {
    void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);

    *out = (hr_mapping){.pages = pages == MAP_FAILED ? NULL : pages, .size = size, .process = getpid()};
    if (out->pages) madvise(pages, size, MADV_DONTFORK);
    return out->pages != NULL;
}

bool hr_mapping_gather(const hr_mapping *mapping, const hr_io_part *parts, size_t count, void *to, size_t size) {
    hr_io_part whole = {.iov_base = to, .iov_len = size};

    /* The kernel pins the pages of each remote part, at the price of a system call, and just copies from the local
     * ones. So this writes to ourselves; reading from ourselves takes three times as long. */
    return process_vm_writev(mapping->process, parts, count, &whole, 1, 0) == (ssize_t)size;
}

void hr_mapping_drop(const hr_mapping *mapping, uint64_t offset, size_t size) {
    madvise(mapping->pages + offset, size, MADV_DONTNEED);
}

void hr_mapping_close(hr_mapping *mapping) {
    if (mapping->pages) munmap(mapping->pages, mapping->size);
    mapping->pages = NULL;
}
