/* The bytes behind an allocation. Large ones keep blocks of zeros as holes, and past a budget live in a file. */
#include <stdatomic.h>

#include "reach.h"

/* Holes are kept track of by the block, whatever the size of a page. */
enum { BLOCK = 4096, JUNK = 0xa5, ALIGNMENT = 256 };

#define SMALL (4 * SIM_MIB)
#define RAM_BUDGET SIM_GIB

/* Live places in the spill file, in order. */
typedef struct sim_extent {
    uint64_t offset, size;
    char *window; /* a mapping of it, once a kernel has needed one */
    struct sim_extent *next;
} sim_extent;

static sim_extent *extents;
static size_t extents_in_use;
static uint64_t in_ram;

static sim_extent *take_extent(size_t size) {
    uint64_t rounded = (size + SIM_MIB - 1) / SIM_MIB * SIM_MIB;
    uint64_t offset = 0;
    sim_extent **link = &extents;

    for (; *link && (*link)->offset - offset < rounded; link = &(*link)->next) offset = (*link)->offset + (*link)->size;
    if (!*link && !sim_os_spill_grow(offset + rounded)) return NULL;
    sim_extent *extent = sim_new(sizeof *extent);
    *extent = (sim_extent){.offset = offset, .size = rounded, .next = *link};
    *link = extent;
    extents_in_use++;
    return extent;
}

static void forget_extent(sim_extent *extent) {
    sim_extent **link = &extents;

    while (*link != extent) link = &(*link)->next;
    *link = extent->next;
    free(extent);
}

/* Where the file system cannot punch holes, the place stays taken until the whole file can go: its next user would
 * not find zeros. */
static void give_extent(sim_extent *extent) {
    if (extent->window) sim_os_spill_unmap(extent->window, extent->size);
    if (sim_os_spill_punch(extent->offset, extent->size)) forget_extent(extent);
    if (--extents_in_use > 0 || !extents) return;
    while (extents) forget_extent(extents);
    sim_os_spill_close();
}

static bool place_in_file(sim_store *store, char *visible) {
    store->extent = sim_os_spill_open() ? take_extent(store->size) : NULL;
    if (!store->extent) return false;
    if (visible)
        store->bytes = sim_os_spill_map(visible, store->extent->offset, store->size);
    else
        store->written = calloc(store->size / BLOCK + 1, 1);
    if (store->bytes || store->written) return true;
    give_extent(store->extent);
    store->extent = NULL;
    return false;
}

static char *map_zeros(char *visible, size_t size, bool sparse) {
    char *start = visible ? visible : sim_os_reserve(size);

    if (!start || sim_os_commit(start, size, sparse)) return start;
    if (!visible) sim_os_unreserve(start, size);
    return NULL;
}

static bool place_in_ram(sim_store *store, char *visible, bool may_spill) {
    if (!visible && store->size <= SMALL)
        store->bytes = sim_os_new_aligned(ALIGNMENT, (store->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
    else
        store->bytes = map_zeros(visible, store->size, may_spill);
    if (!store->bytes) return false;
    if (store->size <= SMALL) memset(store->bytes, JUNK, store->size);
    in_ram += store->size;
    return true;
}

bool sim_store_create(sim_store *store, size_t size, char *visible, bool may_spill) {
    *store = (sim_store){.size = size, .visible = visible != NULL};
    if (may_spill && size > SMALL && in_ram + size > RAM_BUDGET && place_in_file(store, visible)) return true;
    return place_in_ram(store, visible, may_spill);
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
        sim_os_free_aligned(store->bytes);
    else
        sim_os_unreserve(store->bytes, store->size);
}

/* What a kernel writes through the window cannot be seen, so from then on no block counts as a hole. */
char *sim_store_expose(sim_store *store) {
    if (store->bytes) return store->bytes;
    sim_extent *extent = store->extent;
    if (extent->window) return extent->window;
    for (size_t block = 0; block <= store->size / BLOCK; block++)
        atomic_store_explicit(&store->written[block], 1, memory_order_relaxed);
    extent->window = sim_must(sim_os_spill_map(NULL, extent->offset, extent->size));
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
    const char *failure = sim_os_spill_move(store->extent->offset + offset, bytes, size, writing);

    if (!failure) return;
    sim_say("cannot %s the file that holds device memory (TMPDIR chooses its folder): %s", writing ? "write" : "read",
            failure);
    _Exit(1);
}

static size_t rest_of_block(size_t offset, size_t left) {
    size_t rest = BLOCK - offset % BLOCK;
    return rest < left ? rest : left;
}

static bool is_written(const sim_store *store, size_t offset) {
    return atomic_load_explicit(&store->written[offset / BLOCK], memory_order_relaxed);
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
    for (size_t done = 0; done < size; done += rest_of_block(offset + done, size - done))
        atomic_store_explicit(&store->written[(offset + done) / BLOCK], 1, memory_order_relaxed);
}

void sim_store_write(sim_store *store, size_t offset, const char *from, size_t size) {
    size_t run = 0; /* where the bytes not yet put begin */

    for (size_t done = 0, piece; store->size > SMALL && done < size; done += piece) {
        piece = rest_of_block(offset + done, size - done);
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

        end = done + rest_of_block(offset + done, size - done);
        while (end < size && is_written(store, offset + end) == written) end += rest_of_block(offset + end, size - end);
        if (written)
            move_file_bytes(store, offset + done, to + done, end - done, false);
        else if (!is_zero(to + done, end - done))
            memset(to + done, 0, end - done);
    }
}
