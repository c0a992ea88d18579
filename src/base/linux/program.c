/* Programs and loaded code on Linux. */
#include "base/os_program.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/linux/descriptor.h"
#include "base/os_library.h"

bool hr_program_find(const char *name, hr_path *out) {
    const char *folders = hr_library_folder_variable("PATH");
    struct stat facts;

    if (!folders) folders = "/usr/local/bin:/usr/bin:/bin";
    for (size_t length; *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        if (*folders != '/' || length >= sizeof out->text) continue;
        if (snprintf(out->text, sizeof out->text, "%.*s/%s", (int)length, folders, name) >= (int)sizeof out->text)
            continue;
        if (stat(out->text, &facts) == 0 && S_ISREG(facts.st_mode) && access(out->text, X_OK) == 0) return true;
    }
    return false;
}

static int redirect(posix_spawn_file_actions_t *actions, const char *log) {
    int code = posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    if (!code) code = posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT | O_EXCL, 0600);
    return code ? code : posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, STDERR_FILENO);
}

/* The program gets none of the calling thread's blocked or ignored signals. Returns an errno. */
static int spawn(const char *const *arguments, const char *log, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;

    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGCHLD);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);

    int code = redirect(&actions, log);
    if (!code) code = posix_spawn(child, arguments[0], &actions, &attributes, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

hr_status hr_program_run(const char *const *arguments, const char *log, bool *succeeded) {
    pid_t child = 0;
    int result = 0;

    errno = spawn(arguments, log, &child);
    if (errno != 0) return hr_fail_system(arguments[0], "run it");
    /* A host program that reaps every child takes the result from us. Then only the output can tell. */
    while (waitpid(child, &result, 0) < 0 && errno == EINTR) continue;
    *succeeded = result == 0;
    return HR_OK;
}

hr_status hr_code_load(const void *image, size_t size, hr_loaded_code *out) {
    static const char name[] = "headrace-kernels";
    int descriptor = memfd_create(name, MFD_CLOEXEC);

    if (descriptor < 0) return hr_fail_system(name, "make a file in memory");
    hr_status status = hr_file_write(descriptor, name, image, size);
    if (status == HR_OK && hr_library_open(hr_path_of(descriptor).text, &out->library) != HR_OK)
        status = hr_fail(HR_INVALID_ARGUMENT, "the image cannot be loaded on the CPU: %s", hr_last_error());
    if (status != HR_OK) close(descriptor);
    out->descriptor = descriptor;
    return status;
}

/* The loader knows a library by its path, so the descriptor's number may be used again only once it has gone. */
void hr_code_unload(const hr_loaded_code *code) {
    dlclose(code->library);
    void *remains = dlopen(hr_path_of(code->descriptor).text, RTLD_LAZY | RTLD_NOLOAD);
    if (remains) {
        dlclose(remains);
    } else {
        close(code->descriptor);
    }
}

const void *hr_code_symbol(const hr_loaded_code *code, const char *name) { return dlsym(code->library, name); }
