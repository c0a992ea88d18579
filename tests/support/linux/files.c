/* The tests' files on Linux. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "support/support.h"

test_path make_temporary_folder(void) {
    const char *parent = getenv("TMPDIR");
    test_path path;

    (void)snprintf(path.text, sizeof path.text, "%s/headrace-test-XXXXXX", parent ? parent : "/var/tmp");
    assert_non_null(mkdtemp(path.text));
    assert_int_equal(chmod(path.text, 0755), 0);
    return path;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *position) {
    (void)facts, (void)kind, (void)position;
    return remove(path);
}

void remove_tree(const char *path) { nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

int open_file(const char *path, int flags) { return open(path, flags | O_CLOEXEC, 0600); }

int open_uncached(const char *path) { return open_file(path, O_RDONLY | O_DIRECT); }

void evict_file(const char *path, uint64_t offset) {
    int descriptor = open_file(path, O_RDONLY);

    assert_int_equal(fsync(descriptor), 0);
    assert_int_equal(posix_fadvise(descriptor, (off_t)offset, 0, POSIX_FADV_DONTNEED), 0);
    close(descriptor);
}

bool is_in_memory(const char *path) {
    struct statfs facts;

    assert_int_equal(statfs(path, &facts), 0);
    return facts.f_type == TMPFS_MAGIC;
}

test_path host_path(test_path path) { return path; }

static int is_entry(const struct dirent *entry) {
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

listing list_names(const char *path) {
    listing out = {""};
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_entry, alphasort);
    size_t at = 0;

    for (int i = 0; i < count; i++) {
        assert_true(at + sizeof entries[i]->d_name + 1 < sizeof out.text);
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s ", entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return out;
}

int64_t modified_time(const char *path) {
    struct stat facts;

    assert_int_equal(stat(path, &facts), 0);
    return facts.st_mtim.tv_sec * NS_PER_SECOND + facts.st_mtim.tv_nsec;
}

void set_modified_time(const char *path, int64_t time) {
    struct timespec split = {time / NS_PER_SECOND, time % NS_PER_SECOND};

    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){split, split}, 0), 0);
}

test_path make_pipe(const char *path) {
    test_path made;

    assert_int_equal(mkfifo(path, 0600), 0);
    (void)snprintf(made.text, sizeof made.text, "%s", path);
    return made;
}

int lock_file(const char *path) {
    int descriptor = open_file(path, O_CREAT | O_RDWR);

    assert_int_equal(flock(descriptor, LOCK_EX), 0);
    return descriptor;
}
