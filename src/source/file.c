/* A source that is a file. It keeps its descriptor, so it stays the version that was opened whatever becomes of its
 * name. Once the process holds too many, each reader opens the path again and must find the same file there.
 *
 * A write is seen by the file's size and times, and on Linux by a watch. No reader can see a write through a shared
 * mapping, one that was under way or in the same tick of the clock as the opening, or another machine's until the
 * mount refreshes the file's attributes. Without a watch, as on Windows, on a network mount or past 1,024 files, a
 * chmod or chown counts as a write. A rewrite that restores the size, the time and the permissions is then missed if
 * the file is also renamed, linked or removed before the next read. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "source/source.h"

enum { MOST_HELD = 512, FOR_READERS = 64 };

/* What a file was at one moment. */
typedef struct sighting {
    hr_file_identity identity;
    uint64_t place;
    bool had_links; /* more than one name, then or before */
} sighting;

typedef struct file_source {
    hr_source source;
    int held;      /* or -1; owned if the source has an address */
    sighting last; /* under hr_state_lock(): the latest in which it had its first contents */
    hr_watch watch;
    atomic_bool written_to;
} file_source;

static atomic_size_t held_count;

/* The host program keeps most of its descriptors. A new one has the lowest free number, so a high number means that
 * few are left. */
static bool has_spare_descriptors(int newest) {
    size_t limit = hr_descriptor_limit();

    return limit >= FOR_READERS && (size_t)newest < limit / 2;
}

static bool start_holding(int descriptor) {
    if (!has_spare_descriptors(descriptor) || !hr_file_may_be_held(descriptor)) return false;
    if (held_count++ < hr_min((hr_descriptor_limit() - FOR_READERS) / 4, MOST_HELD)) return true;
    held_count--;
    return false;
}

static sighting last_seen(const file_source *file) {
    hr_lock(hr_state_lock());
    sighting last = file->last;
    hr_unlock(hr_state_lock());
    return last;
}

static bool same_size_and_time(const hr_file_identity *a, const hr_file_identity *b) {
    return a->size == b->size && a->modified_seconds == b->modified_seconds &&
           a->modified_nanoseconds == b->modified_nanoseconds;
}

static bool same_access(const hr_file_identity *a, const hr_file_identity *b) {
    return a->mode == b->mode && a->owners == b->owners;
}

/* Whether a path that was opened again gave the same file. Where inodes may be renumbered, all else must agree. */
static bool is_same_file(const file_source *file, int descriptor, const hr_file_identity *now) {
    sighting before = last_seen(file);

    if (!same_size_and_time(&before.identity, now)) return false;
    if (before.identity.volume == now->volume && before.identity.node == now->node) return true;
    return hr_file_may_be_renumbered(descriptor) && before.identity.touched == now->touched &&
           before.place == hr_file_place(descriptor);
}

static hr_status fail_changed(const file_source *file, const hr_file_identity *now) {
    sighting before = last_seen(file);
    const char *change = now->size < file->source.size ? "truncated"
                         : same_access(&before.identity, now)
                             ? "replaced or written to"
                             : "given other permissions, and perhaps replaced or written to";

    return hr_fail(HR_BAD_FILE, "%s: it was %s after it was validated; open it again", file->source.address, change);
}

/* A writer can put the size and the time of modification back, as cp -p does, but not the time of the last change of
 * any kind. That also moves when the file is renamed, linked, unlinked or given permissions. A watch tells which it
 * was. Where there is none, or another machine may have written, a change of its names must be there to see. A change
 * of permissions is then no excuse, since cp -p makes that too. */
static bool is_unwritten(const file_source *file, int descriptor, const sighting *before, const sighting *now) {
    bool watched = file->watch && (now->identity.links > 0 || !now->had_links);

    if (watched && !hr_watch_stands(file->watch, descriptor)) return false;
    if (watched && hr_file_is_local(descriptor)) return true;
    return same_access(&before->identity, &now->identity) &&
           (now->identity.links != before->identity.links || now->place != before->place);
}

/* The system moves the time a moment before it shows the change, so that gets a few looks. */
static hr_status check_file(const hr_reader *reader) {
    enum { LOOKS = 4, PAUSE_MS = 5 };
    file_source *file = (file_source *)reader->source;
    sighting now;

    for (int look = 0; look < LOOKS; look++) {
        if (look > 0) hr_sleep(PAUSE_MS);

        sighting before = last_seen(file);
        HR_TRY(hr_file_identify(reader->cached, file->source.address, &now.identity));
        if (file->written_to || !same_size_and_time(&before.identity, &now.identity)) break;
        if (now.identity.touched == before.identity.touched) return HR_OK;

        now.place = hr_file_place(reader->cached);
        now.had_links = before.had_links || now.identity.links > 1;
        if (!is_unwritten(file, reader->cached, &before, &now)) continue;
        hr_lock(hr_state_lock());
        if (file->last.identity.touched == before.identity.touched) file->last = now;
        hr_unlock(hr_state_lock());
        return HR_OK;
    }
    file->written_to = true;
    return fail_changed(file, &now.identity);
}

static void let_go(const hr_reader *reader, int descriptor) {
    if (descriptor != ((const file_source *)reader->source)->held) hr_file_close(descriptor);
}

static hr_status open_reader(hr_reader *reader, bool spare_cache) {
    const file_source *file = (const file_source *)reader->source;
    const hr_source_traits *traits = &file->source.traits;
    hr_file_identity now;

    reader->cached = file->held;
    if (reader->cached < 0) {
        HR_TRY(hr_file_open(file->source.address, &reader->cached, &now));
        if (!is_same_file(file, reader->cached, &now)) return fail_changed(file, &now);
    }
    HR_TRY(check_file(reader));
    reader->spares_cache = traits->only_direct || (spare_cache && traits->storage != HR_STORAGE_MEMORY);
    if (!reader->spares_cache) return HR_OK;

    reader->direct = traits->only_direct ? file->held : hr_file_reopen_direct(reader->cached);
    /* Read-ahead would cache bytes that no chunk then evicts. A held descriptor has other readers. */
    int exact = hr_file_reopen_exact(reader->cached);
    if (exact >= 0) {
        let_go(reader, reader->cached);
        reader->cached = exact;
    }
    return HR_OK;
}

static void close_reader(hr_reader *reader) {
    hr_mapping_close(&reader->mapping);
    let_go(reader, reader->cached);
    let_go(reader, reader->direct);
}

static hr_status read_file(const hr_reader *reader, uint64_t offset, hr_io_part *parts, size_t count) {
    return hr_file_read_parts(reader->cached, reader->source->address, offset, parts, count);
}

static hr_status is_replaced(hr_source *source, bool *out) {
    hr_file_identity now;
    int descriptor;

    if (!source->has_address) return HR_OK;
    hr_status status = hr_file_open(source->address, &descriptor, &now);
    *out = status == HR_NOT_FOUND || (status == HR_OK && !is_same_file((file_source *)source, descriptor, &now));
    hr_file_close(descriptor);
    return status == HR_NOT_FOUND ? HR_OK : status;
}

static void close_file(hr_source *source) {
    const file_source *file = (const file_source *)source;

    hr_watch_end(file->watch);
    if (!source->has_address || file->held < 0) return;
    hr_file_close(file->held);
    held_count--;
}

static hr_status create(const char *name, const char *address, int descriptor, hr_source **out) {
    static const hr_source_kind kind = {.open_reader = open_reader,
                                        .close_reader = close_reader,
                                        .read = read_file,
                                        .check = check_file,
                                        .is_replaced = is_replaced,
                                        .close = close_file};
    /* The place comes first, so that it explains a rename between the two. */
    sighting first = {.place = hr_file_place(descriptor)};

    HR_TRY(hr_file_identify(descriptor, name, &first.identity));
    HR_TRY(hr_source_create(&kind, sizeof(file_source), name, address, out));

    file_source *file = (file_source *)*out;
    file->source.size = first.identity.size;
    file->source.traits = (hr_source_traits){.storage = hr_file_storage(descriptor),
                                             .only_direct = !address && hr_file_is_direct(descriptor),
                                             .skip_gap = HR_STORAGE_GAP};
    file->held = !address || start_holding(descriptor) ? descriptor : -1;
    /* Nothing has been read yet, so a write that came before the watch mixes nothing. */
    file->watch = has_spare_descriptors(descriptor) ? hr_watch_begin(descriptor) : 0;
    file->last = first;
    file->last.had_links = first.identity.links > 1;
    (void)snprintf(file->source.version, sizeof file->source.version,
                   "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".%" PRIx64 "-%" PRIx64, first.identity.volume,
                   first.identity.node, first.identity.size, (uint64_t)first.identity.modified_seconds,
                   (uint64_t)first.identity.modified_nanoseconds, first.identity.touched);
    return HR_OK;
}

hr_status hr_source_from_descriptor(int descriptor, hr_source **out) {
    char name[32];

    *out = NULL;
    (void)snprintf(name, sizeof name, "descriptor %d", descriptor);
    return create(name, NULL, descriptor, out);
}

hr_status hr_source_from_file(const char *path, hr_source **out) {
    hr_file_identity identity;
    hr_path_kind kind;
    char *address = NULL;
    int descriptor;

    if (out) *out = NULL;
    if (!path || !out) return hr_fail_null(!path ? "path" : "out");
    hr_status status = hr_file_open(path, &descriptor, &identity);
    if (status == HR_NOT_FOUND && hr_path_examine(path, &kind) == HR_OK && kind == HR_PATH_BROKEN_LINK) {
        return hr_fail(status, "%s: it links to a file that is missing, so the download is incomplete", path);
    }
    if (status == HR_OK) status = hr_path_absolute(path, &address);
    if (status == HR_OK) status = create(path, address, descriptor, out);
    if (!*out || ((file_source *)*out)->held < 0) hr_file_close(descriptor);
    free(address);
    return status;
}
