/* Folders that no other user can write to, and whole files in them: where compiled code is made and kept. */
#ifndef HR_BASE_OS_PRIVATE_H
#define HR_BASE_OS_PRIVATE_H

#include "headrace/status.h"

typedef struct hr_path {
    char text[4096];
} hr_path;

/* Owns `data`, which has a NUL after its `size` bytes. Free it with free(). */
typedef struct hr_bytes {
    char *data;
    size_t size;
} hr_bytes;

/* It is held open, so renaming a folder above it cannot put another in its place. */
typedef struct hr_private_folder {
    int descriptor;
    bool sealed; /* no other user can enter it, so its files' own modes do not matter */
    hr_path path;
} hr_private_folder;

/* Opens the folder, first making it and those above it where they are missing. It is refused unless it belongs to
 * this user or to root, and only its owner may write to it. */
hr_status hr_private_open(const char *path, hr_private_folder *out);
void hr_private_close(const hr_private_folder *folder);

/* A new folder under TMPDIR. Removing it takes all that it holds, closes it, and sets no message. */
hr_status hr_private_create_scratch(hr_private_folder *out);
void hr_private_remove_scratch(const hr_private_folder *folder);

hr_status hr_private_path(const hr_private_folder *folder, const char *name, hr_path *out);
hr_status hr_private_add_folder(const hr_private_folder *folder, const char *name);

/* Reads a regular file that belongs to this user or to root, and that no one else can write to. */
hr_status hr_private_read(const hr_private_folder *folder, const char *name, hr_bytes *out);

/* Readers see the old file or the whole new one, and a failure leaves nothing behind. */
hr_status hr_private_write(const hr_private_folder *folder, const char *name, const void *data, size_t size);

/* For src/base: each system's part of hr_private_read(). Close `*descriptor` whatever this returns. */
hr_status hr_private_open_file(const hr_private_folder *folder, const char *name, const char *path, int *descriptor);

/* For src/base: the failure that the system's last error describes. The second is HR_NOT_FOUND for a missing file. */
hr_status hr_fail_system(const char *path, const char *action);
hr_status hr_fail_on_path(const char *path, const char *action);

/* For src/base: the three, one after another. It fails if they do not fit. */
hr_status hr_path_compose(const char *first, const char *separator, const char *second, hr_path *out);

#endif
