/* Windows neither tells what its file cache holds nor takes advice on a range of it, so every file is read plainly. */
#include "base/os_mapping.h"

hr_storage hr_file_storage(int descriptor) {
    (void)descriptor;
    return HR_STORAGE_OTHER;
}

hr_residence hr_file_residence(int descriptor, uint64_t offset, size_t size) {
    (void)descriptor, (void)offset, (void)size;
    return HR_CANNOT_TELL;
}

bool hr_file_has_cached(int descriptor, uint64_t offset) {
    (void)descriptor, (void)offset;
    return false;
}

void hr_file_prefetch(int descriptor, uint64_t offset, size_t size) { (void)descriptor, (void)offset, (void)size; }

void hr_file_request(int descriptor, uint64_t offset, size_t size) { (void)descriptor, (void)offset, (void)size; }

void hr_file_evict(int descriptor, uint64_t offset, uint64_t size) { (void)descriptor, (void)offset, (void)size; }

/* No system call gathers from a mapping, and a mapped file could not be replaced. */
bool hr_mapping_open(int descriptor, uint64_t size, hr_mapping *out) {
    (void)descriptor, (void)size;
    *out = (hr_mapping){0};
    return false;
}

bool hr_mapping_gather(const hr_mapping *mapping, const hr_io_part *parts, size_t count, void *to, size_t size) {
    (void)mapping, (void)parts, (void)count, (void)to, (void)size;
    return false;
}

void hr_mapping_drop(const hr_mapping *mapping, uint64_t offset, size_t size) {
    (void)mapping, (void)offset, (void)size;
}

void hr_mapping_close(hr_mapping *mapping) { (void)mapping; }
