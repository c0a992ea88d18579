/* The tests' descriptors, threads and children on Linux. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/support.h"

enum { MOST_ARGUMENTS = 16 };

static struct rlimit usual_descriptors;

/* The library keeps one inotify group from its first file on. */
static bool is_open_file(int descriptor) {
    char path[64];
    char target[64] = "";

    if (fcntl(descriptor, F_GETFD) < 0) return false;
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return readlink(path, target, sizeof target - 1) < 0 || strcmp(target, "anon_inode:inotify") != 0;
}

size_t open_file_count(void) {
    size_t count = 0;

    for (int descriptor = 0; descriptor < 256; descriptor++) count += is_open_file(descriptor);
    return count;
}

size_t unlinked_bytes_on_disk(void) {
    struct stat file;
    size_t bytes = 0;

    for (int descriptor = STDERR_FILENO + 1; descriptor < 256; descriptor++) {
        if (fstat(descriptor, &file) == 0 && file.st_nlink == 0) bytes += (size_t)file.st_blocks * 512;
    }
    return bytes;
}

void limit_descriptors(size_t spare) {
    int limit = 0;

    for (; spare > 0; limit++) spare -= fcntl(limit, F_GETFD) < 0;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual_descriptors), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)limit, usual_descriptors.rlim_max}), 0);
}

void lift_descriptor_limit(void) { assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual_descriptors), 0); }

size_t thread_count(void) {
    DIR *threads = opendir("/proc/self/task");
    size_t count = 0;

    assert_non_null(threads);
    for (const struct dirent *entry; (entry = readdir(threads));) count += entry->d_name[0] != '.';
    closedir(threads);
    return count;
}

intptr_t start_self(const char *const *arguments) {
    test_path self = {""};
    char *command[MOST_ARGUMENTS + 3] = {getenv("HEADRACE_TEST_EMULATOR"), self.text};
    char **start = command[0] ? command : command + 1;
    pid_t child = 0;

    assert_true(readlink("/proc/self/exe", self.text, sizeof self.text - 1) > 0);
    for (size_t i = 0; i < MOST_ARGUMENTS && arguments[i]; i++) command[2 + i] = (char *)arguments[i];
    assert_int_equal(posix_spawn(&child, start[0], NULL, NULL, start, environ), 0);
    return child;
}

int wait_for_child(intptr_t child) {
    int ending = 0;

    assert_int_equal(waitpid((pid_t)child, &ending, 0), child);
    if (WIFEXITED(ending)) return WEXITSTATUS(ending);
    assert_int_equal(WTERMSIG(ending), SIGKILL);
    return KILLED;
}

void kill_self(void) { (void)raise(SIGKILL); }
