/* Reports and scratch folders on Linux. */
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/os.h"

void sim_os_tell_user(const char *line) { dprintf(STDERR_FILENO, "%s", line); }

void sim_os_tell_file(const char *variable, const char *line) {
    const char *path = getenv(variable);
    int descriptor = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;

    if (descriptor < 0) return;
    dprintf(descriptor, "%s", line);
    close(descriptor);
}

bool sim_os_scratch_create(sim_path *folder) {
    const char *base = getenv("TMPDIR");
    int length = snprintf(folder->text, sizeof folder->text, "%s/headrace-sim-XXXXXX", base && *base ? base : "/tmp");

    return (size_t)length < sizeof folder->text && mkdtemp(folder->text) != NULL;
}

static int remove_entry(const char *name, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    (void)remove(name);
    return 0;
}

void sim_os_scratch_remove(const sim_path *folder) { (void)nftw(folder->text, remove_entry, 4, FTW_DEPTH | FTW_PHYS); }

void sim_os_make_folder(const sim_path *folder) { (void)mkdir(folder->text, 0700); }

FILE *sim_os_open(const sim_path *file, bool writing) { return fopen(file->text, writing ? "we" : "re"); }
