/* Private folders on Linux. */
#include "base/os_private.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/linux/descriptor.h"
#include "base/os_library.h"
#include "base/os_output.h"

enum { OPEN_FOLDERS = 4 };

hr_status hr_file_write(int descriptor, const char *path, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);

        if (written < 0 && errno != EINTR) return hr_fail_system(path, "write it");
        if (written > 0) done += (size_t)written;
    }
    return HR_OK;
}

static hr_status check_owner(int descriptor, const char *path, bool sealed, struct stat *facts) {
    if (fstat(descriptor, facts) != 0) return hr_fail_system(path, "examine it");
    if (facts->st_uid != geteuid() && facts->st_uid != 0)
        return hr_fail(HR_IO_ERROR, "%s: it belongs to another user", path);
    if (sealed) return HR_OK;
    return facts->st_mode & (S_IWGRP | S_IWOTH) ? hr_fail(HR_IO_ERROR, "%s: other users can write to it", path) : HR_OK;
}

static hr_status open_checked(hr_private_folder *folder) {
    struct stat facts;

    folder->descriptor = open(folder->path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder->descriptor < 0) return hr_fail_system(folder->path.text, "open it");
    hr_status status = check_owner(folder->descriptor, folder->path.text, false, &facts);
    folder->sealed = status == HR_OK && !(facts.st_mode & (S_IRWXG | S_IRWXO));
    if (status != HR_OK) close(folder->descriptor);
    return status;
}

/* Opening tells whether it worked. */
static void make_folders(char *path) {
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, 0700);
    }
    (void)mkdir(path, 0700);
}

hr_status hr_private_open(const char *path, hr_private_folder *out) {
    HR_TRY(hr_path_compose(path, "", "", &out->path));
    if (access(path, F_OK) != 0) make_folders(out->path.text);
    return open_checked(out);
}

hr_status hr_private_create_scratch(hr_private_folder *out) {
    const char *base = hr_library_folder_variable("TMPDIR");

    if (!base) base = "/tmp";
    HR_TRY(hr_path_compose(base, "/", "headrace-XXXXXX", &out->path));
    if (!mkdtemp(out->path.text)) return hr_fail_system(base, "make a folder in it (TMPDIR names another)");
    hr_status status = open_checked(out);
    if (status != HR_OK) (void)rmdir(out->path.text);
    return status;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

void hr_private_remove_scratch(const hr_private_folder *folder) {
    (void)nftw(folder->path.text, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    hr_private_close(folder);
}

hr_status hr_private_add_folder(const hr_private_folder *folder, const char *name) {
    return mkdirat(folder->descriptor, name, 0700) == 0 ? HR_OK : hr_fail_system(folder->path.text, "add a folder");
}

hr_status hr_private_open_file(const hr_private_folder *folder, const char *name, const char *path, int *descriptor) {
    struct stat facts;

    *descriptor = openat(folder->descriptor, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    return *descriptor < 0 ? hr_fail_system(path, "open it") : check_owner(*descriptor, path, folder->sealed, &facts);
}

hr_status hr_private_write(const hr_private_folder *folder, const char *name, const void *data, size_t size) {
    char partial[80];
    hr_path path;

    HR_TRY(hr_private_path(folder, name, &path));
    (void)snprintf(partial, sizeof partial, "partial-%s", hr_token_make().text);
    int descriptor = openat(folder->descriptor, partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (descriptor < 0) return hr_fail_system(path.text, "create it");

    hr_status status = hr_file_write(descriptor, path.text, data, size);
    if (close(descriptor) != 0 && status == HR_OK) status = hr_fail_system(path.text, "write it");
    if (status == HR_OK && renameat(folder->descriptor, partial, folder->descriptor, name) != 0)
        status = hr_fail_system(path.text, "replace it");
    if (status != HR_OK) (void)unlinkat(folder->descriptor, partial, 0);
    return status;
}
