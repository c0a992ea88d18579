/* The bytes behind an allocation. Large ones keep pages of zeros as holes, and past a budget live in a file. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "reach.h"

enum { PAGE = 4096, JUNK = 0xa5, ALIGNMENT = 256 };

#define SMALL (4 * SIM_MIB)
#define RAM_BUDGET SIM_GIB

/* Live places in the spill file, in order. */
typedef struct sim_extent {
    uint64_t offset, size;
    char *window; /* a mapping of it, once a kernel has needed one */
    struct sim_extent *next;
} sim_extent;

static sim_extent *extents;
static int spill = -1;
static uint64_t in_ram;

static bool open_spill_in(const char *folder) {
    char path[PATH_MAX];

    if (!folder || !*folder) return false;
    if ((size_t)snprintf(path, sizeof path, "%s/headrace-sim-XXXXXX", folder) >= sizeof path) return false;
    spill = mkostemp(path, O_CLOEXEC);
    if (spill >= 0) unlink(path);
    return spill >= 0;
}

/* /var/tmp comes first because /tmp is often RAM. */
static bool open_spill(void) {
    return spill >= 0 || open_spill_in(getenv("TMPDIR")) || open_spill_in("/var/tmp") || open_spill_in("/tmp");
}

static sim_extent *take_extent(size_t size) {
    uint64_t rounded = (size + SIM_MIB - 1) / SIM_MIB * SIM_MIB;
    uint64_t offset = 0;
    sim_extent **link = &extents;

    for (; *link && (*link)->offset - offset < rounded; link = &(*link)->next) offset = (*link)->offset + (*link)->size;
    if (!*link && ftruncate(spill, (off_t)(offset + rounded)) != 0) return NULL;
    sim_extent *extent = sim_new(sizeof *extent);
    *extent = (sim_extent){.offset = offset, .size = rounded, .next = *link};
    *link = extent;
    return extent;
}

static void give_extent(sim_extent *extent) {
    sim_extent **link = &extents;

    if (extent->window) munmap(extent->window, extent->size);
    /* Where the file system cannot punch holes, the place stays taken: its next user would not find zeros. */
    if (fallocate(spill, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)extent->offset, (off_t)extent->size) != 0)
        return;
    while (*link != extent) link = &(*link)->next;
    *link = extent->next;
    free(extent);
}

static char *map(char *at, size_t size, int flags, int descriptor, uint64_t offset) {
    char *bytes = mmap(at, size, PROT_READ | PROT_WRITE, flags | (at ? MAP_FIXED : 0), descriptor, (off_t)offset);

    if (bytes == MAP_FAILED) return NULL;
    madvise(bytes, size, MADV_DONTFORK);
    return bytes;
}

static bool place_in_file(sim_store *store, char *visible) {
    if (visible)
        store->bytes = map(visible, store->size, MAP_SHARED, spill, store->extent->offset);
    else
        store->written = calloc(store->size / PAGE + 1, 1);
    if (store->bytes || store->written) return true;
    give_extent(store->extent);
    return false;
}

static bool place_in_ram(sim_store *store, char *visible, bool may_spill) {
    if (!visible && store->size <= SMALL)
        store->bytes = aligned_alloc(ALIGNMENT, (store->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
    else
        store->bytes = map(visible, store->size, MAP_PRIVATE | MAP_ANONYMOUS | (may_spill ? MAP_NORESERVE : 0), -1, 0);
    if (!store->bytes) return false;
    if (store->size <= SMALL) memset(store->bytes, JUNK, store->size);
    in_ram += store->size;
    return true;
}

bool sim_store_create(sim_store *store, size_t size, char *visible, bool may_spill) {
    *store = (sim_store){.size = size, .visible = visible != NULL};
    if (may_spill && size > SMALL && in_ram + size > RAM_BUDGET && open_spill()) store->extent = take_extent(size);
    return store->extent ? place_in_file(store, visible) : place_in_ram(store, visible, may_spill);
}

void sim_store_destroy(sim_store *store) {
    if (store->extent) {
        free((void *)store->written);
        give_extent(store->extent);
        return;
    }
    in_ram -= store->size;
    if (store->visible) return;
    if (store->size <= SMALL)
        free(store->bytes);
    else
        munmap(store->bytes, store->size);
}

/* What a kernel writes through the window cannot be seen, so from then on no page counts as a hole. */
char *sim_store_expose(sim_store *store) {
    if (store->bytes) return store->bytes;
    sim_extent *extent = store->extent;
    if (extent->window) return extent->window;
    for (size_t page = 0; page <= store->size / PAGE; page++)
        atomic_store_explicit(&store->written[page], 1, memory_order_relaxed);
    extent->window = sim_must(map(NULL, extent->size, MAP_SHARED, spill, extent->offset));
    return extent->window;
}

/* Unseen by the sanitizers, whose shadow of a vast run of zeros would take the RAM that holes are there to save. */
__attribute__((no_sanitize("address", "thread", "undefined"))) static bool is_zero(const char *bytes, size_t size) {
    typedef uint64_t __attribute__((aligned(1), may_alias)) word;
    const word *words = (const word *)bytes;
    size_t i = 0;

    for (; (i + 4) * sizeof(word) <= size; i += 4)
        if (words[i] | words[i + 1] | words[i + 2] | words[i + 3]) return false;
    for (i *= sizeof(word); i < size; i++)
        if (bytes[i]) return false;
    return true;
}

static void move_file_bytes(const sim_store *store, size_t offset, char *bytes, size_t size, bool writing) {
    for (size_t done = 0; done < size;) {
        off_t at = (off_t)(store->extent->offset + offset + done);
        ssize_t moved =
            writing ? pwrite(spill, bytes + done, size - done, at) : pread(spill, bytes + done, size - done, at);

        if (moved > 0) done += (size_t)moved;
        if (moved > 0 || (moved < 0 && errno == EINTR)) continue;
        sim_say("cannot %s the file that holds device memory (TMPDIR chooses its folder): %s",
                writing ? "write" : "read", moved < 0 ? strerror(errno) : "it was cut short");
        _exit(1);
    }
}

static size_t rest_of_page(size_t offset, size_t left) {
    size_t rest = PAGE - offset % PAGE;
    return rest < left ? rest : left;
}

static bool is_written(const sim_store *store, size_t offset) {
    return atomic_load_explicit(&store->written[offset / PAGE], memory_order_relaxed);
}

static bool stays_a_hole(const sim_store *store, size_t offset, const char *from, size_t size) {
    return is_zero(from, size) && (store->bytes ? is_zero(store->bytes + offset, size) : !is_written(store, offset));
}

static void put(sim_store *store, size_t offset, const char *from, size_t size) {
    if (store->bytes) {
        memmove(store->bytes + offset, from, size);
        return;
    }
    move_file_bytes(store, offset, (char *)from, size, true);
    for (size_t done = 0; done < size; done += rest_of_page(offset + done, size - done))
        atomic_store_explicit(&store->written[(offset + done) / PAGE], 1, memory_order_relaxed);
}

void sim_store_write(sim_store *store, size_t offset, const char *from, size_t size) {
    size_t run = 0; /* where the bytes not yet put begin */

    for (size_t done = 0, piece; store->size > SMALL && done < size; done += piece) {
        piece = rest_of_page(offset + done, size - done);
        if (!stays_a_hole(store, offset + done, from + done, piece)) continue;
        if (done > run) put(store, offset + run, from + run, done - run);
        run = done + piece;
    }
    put(store, offset + run, from + run, size - run);
}

void sim_store_read(const sim_store *store, size_t offset, char *to, size_t size) {
    if (store->bytes) {
        memmove(to, store->bytes + offset, size);
        return;
    }
    for (size_t done = 0, end; done < size; done = end) {
        bool written = is_written(store, offset + done);

        end = done + rest_of_page(offset + done, size - done);
        while (end < size && is_written(store, offset + end) == written) end += rest_of_page(offset + end, size - end);
        if (written)
            move_file_bytes(store, offset + done, to + done, end - done, false);
        else if (!is_zero(to + done, end - done))
            memset(to + done, 0, end - done);
    }
}
