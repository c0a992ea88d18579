/* The file that holds device memory, on Linux. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/os.h"

static int spill = -1;

static bool open_in(const char *folder) {
    sim_path path;

    if (!folder || !*folder) return false;
    if ((size_t)snprintf(path.text, sizeof path.text, "%s/headrace-sim-XXXXXX", folder) >= sizeof path.text)
        return false;
    spill = mkostemp(path.text, O_CLOEXEC);
    if (spill >= 0) unlink(path.text);
    return spill >= 0;
}

/* /var/tmp comes first because /tmp is often RAM. */
bool sim_os_spill_open(void) {
    return spill >= 0 || open_in(getenv("TMPDIR")) || open_in("/var/tmp") || open_in("/tmp");
}

void sim_os_spill_close(void) {
    close(spill);
    spill = -1;
}

bool sim_os_spill_grow(uint64_t size) { return ftruncate(spill, (off_t)size) == 0; }

bool sim_os_spill_punch(uint64_t offset, uint64_t size) {
    return fallocate(spill, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) == 0;
}

const char *sim_os_spill_move(uint64_t offset, char *bytes, size_t size, bool writing) {
    for (size_t done = 0; done < size;) {
        off_t at = (off_t)(offset + done);
        ssize_t moved =
            writing ? pwrite(spill, bytes + done, size - done, at) : pread(spill, bytes + done, size - done, at);

        if (moved == 0) return "it was cut short";
        if (moved < 0 && errno != EINTR) return strerror(errno);
        if (moved > 0) done += (size_t)moved;
    }
    return NULL;
}

char *sim_os_spill_map(char *at, uint64_t offset, size_t size) {
    char *window = mmap(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), spill, (off_t)offset);

    if (window == MAP_FAILED) return NULL;
    madvise(window, size, MADV_DONTFORK);
    return window;
}

void sim_os_spill_unmap(char *window, size_t size) { munmap(window, size); }
