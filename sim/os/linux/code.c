/* Running a compiler and loading what it made, on Linux. */
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/os.h"

const char *const sim_os_library_flags[2] = {"-fPIC", "-Wl,-z,defs"};

bool sim_os_run(const char *const *arguments, const sim_path *log) {
    posix_spawn_file_actions_t actions;
    pid_t child = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log->text, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    bool started = posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    while (started && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    return started;
}

size_t sim_os_code_size(const char *image) {
    Elf64_Ehdr file;

    if (strncmp(image, ELFMAG, SELFMAG) != 0) return 0;
    memcpy(&file, image, sizeof file);
    return file.e_shoff + (size_t)file.e_shnum * file.e_shentsize;
}

static void *open_descriptor(intptr_t descriptor, int flags) {
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", (int)descriptor);
    return dlopen(path, flags);
}

bool sim_os_code_load(const char *image, size_t size, sim_os_code *code) {
    *code = (sim_os_code){.file = memfd_create("headrace-sim-module", MFD_CLOEXEC)};
    if (code->file < 0) return false;
    if (write((int)code->file, image, size) == (ssize_t)size) code->library = open_descriptor(code->file, RTLD_NOW);
    if (!code->library) close((int)code->file);
    return true;
}

/* The loader knows a library by its path, so the descriptor's number may be used again only once it has gone. */
void sim_os_code_unload(sim_os_code *code) {
    dlclose(code->library);
    code->library = NULL;
    if (!open_descriptor(code->file, RTLD_LAZY | RTLD_NOLOAD)) close((int)code->file);
}

const void *sim_os_code_symbol(const sim_os_code *code, const char *name) { return dlsym(code->library, name); }

bool sim_os_is_in_stand_in(const void *code) {
    Dl_info library;

    return dladdr(code, &library) && !library.dli_sname && fnmatch("*/libheadrace-*.so", library.dli_fname, 0) == 0;
}
