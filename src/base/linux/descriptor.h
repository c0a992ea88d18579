/* What the files that work with descriptors on Linux share. */
#ifndef HR_BASE_LINUX_DESCRIPTOR_H
#define HR_BASE_LINUX_DESCRIPTOR_H

#include "base/os_file.h"

typedef struct hr_descriptor_path {
    char text[32];
} hr_descriptor_path;

/* A path that leads to the open file, whatever has become of its name. It leads nowhere without /proc. */
hr_descriptor_path hr_path_of(int descriptor);

/* Drops the `size` bytes that a call has moved from the front of the parts. False once none are left. */
bool hr_io_advance(hr_io_part **parts, size_t *count, size_t size);

/* Writes at the file's position, through short writes and signals. */
hr_status hr_file_write(int descriptor, const char *path, const void *data, size_t size);

#endif
