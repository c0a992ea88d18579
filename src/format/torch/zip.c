/* The zip archive that torch.save has written since PyTorch 1.6: FOLDER/data.pkl, and FOLDER/data/KEY for each storage.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/torch/opcodes.h"
#include "format/torch/torch.h"

/* The fixed parts of the format's records. */
enum { LOCAL_SIZE = 30, ENTRY_SIZE = 46, END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56 };
enum { ENCRYPTED = 1, HAS_DESCRIPTOR = 8 };

/* More than the longest comment, and enough for the directory of about 3,000 storages. */
enum { TAIL_SIZE = 256 * 1024 };

typedef struct member {
    hr_text name;    /* within the folder */
    uint64_t header; /* where its local header is */
    uint64_t limit;  /* where the next one is, or the directory */
    uint64_t size;
    size_t name_size; /* with the folder */
    uint16_t flags;
    bool compressed;
} member;

typedef struct archive {
    hr_torch_file *file;
    hr_text tail;
    uint64_t tail_offset;
    uint64_t directory_offset;
    uint64_t directory_size;
    uint64_t count;
    hr_list members;
    hr_names names;
} archive;

static hr_status damaged(const archive *zip, const char *cause) {
    return hr_fail(HR_BAD_FILE, "%s: its zip archive is damaged: %s; get the file again", zip->file->path, cause);
}

static bool is_record(const char *at, const char *signature) { return memcmp(at, signature, 4) == 0; }

static hr_status fetch(archive *zip, uint64_t offset, size_t size, hr_text *out) {
    if (offset < zip->tail_offset) return hr_torch_fetch(zip->file, offset, size, out);
    *out = (hr_text){zip->tail.data + (offset - zip->tail_offset), size};
    return HR_OK;
}

/* Its place in the tail. */
static hr_status find_end(archive *zip, size_t *out) {
    hr_torch_file *file = zip->file;
    size_t size = hr_min(file->header->size, TAIL_SIZE);

    zip->tail_offset = file->header->size - size;
    HR_TRY(hr_torch_fetch(file, zip->tail_offset, size, &zip->tail));
    for (size_t after = size; after >= END_SIZE; after--) {
        const char *end = zip->tail.data + after - END_SIZE;
        uint64_t comment = is_record(end, "PK\5\6") ? hr_little_endian(end + 20, 2) : UINT64_MAX;

        if (comment > size - after) continue;
        *out = after - END_SIZE;
        return hr_catalogue_check_surplus(file->checkpoint, file->path, size - after - comment);
    }
    return hr_fail(HR_BAD_FILE,
                   "%s: it is truncated: its zip archive has no end, so its download or save did not finish",
                   file->path);
}

static hr_status find_directory(archive *zip) {
    size_t at = 0;

    HR_TRY(find_end(zip, &at));

    const char *end = zip->tail.data + at;
    zip->count = hr_little_endian(end + 10, 2);
    zip->directory_size = hr_little_endian(end + 12, 4);
    zip->directory_offset = hr_little_endian(end + 16, 4);
    if (at >= LOCATOR_SIZE + END64_SIZE && is_record(end - LOCATOR_SIZE, "PK\6\7")) {
        at -= LOCATOR_SIZE + END64_SIZE;
        end = zip->tail.data + at;
        if (!is_record(end, "PK\6\6")) return damaged(zip, "its zip64 record is missing");
        zip->count = hr_little_endian(end + 32, 8);
        zip->directory_size = hr_little_endian(end + 40, 8);
        zip->directory_offset = hr_little_endian(end + 48, 8);
    }
    if (zip->count > HR_MAX_TENSORS || zip->directory_size > HR_MAX_ZIP_DIRECTORY_SIZE) {
        return hr_fail(HR_BAD_FILE, "%s: its zip directory is over the limit of %d entries or %d bytes",
                       zip->file->path, HR_MAX_TENSORS, HR_MAX_ZIP_DIRECTORY_SIZE);
    }
    uint64_t stop = zip->tail_offset + at;
    if (zip->directory_offset <= stop && zip->directory_size == stop - zip->directory_offset) return HR_OK;
    return damaged(zip, "its directory is not where it says, so its data has shifted, as after a restarted download");
}

/* Each of `fields` that is too large for the entry itself stands in its zip64 field, in order. */
static bool widen(hr_text extra, uint64_t *const fields[3]) {
    hr_text wide = {extra.data, 0};

    for (size_t at = 0; at + 4 <= extra.size; at += 4 + hr_little_endian(extra.data + at + 2, 2)) {
        if (hr_little_endian(extra.data + at, 2) != 1) continue;
        wide = (hr_text){extra.data + at + 4, hr_min(hr_little_endian(extra.data + at + 2, 2), extra.size - at - 4)};
        break;
    }
    for (size_t i = 0, used = 0; i < 3; i++) {
        if (*fields[i] != UINT32_MAX) continue;
        if (used + 8 > wide.size) return false;
        *fields[i] = hr_little_endian(wide.data + used, 8);
        used += 8;
    }
    return true;
}

static hr_status read_entry(archive *zip, hr_text *rest, member *out) {
    const char *entry = rest->data;

    if (rest->size < ENTRY_SIZE || !is_record(entry, "PK\1\2")) return damaged(zip, "its directory lacks an entry");

    hr_text name = {entry + ENTRY_SIZE, hr_little_endian(entry + 28, 2)};
    size_t extra_size = hr_little_endian(entry + 30, 2);
    size_t size = ENTRY_SIZE + name.size + extra_size + hr_little_endian(entry + 32, 2);
    if (size > rest->size) return damaged(zip, "an entry leaves its directory");
    *rest = (hr_text){entry + size, rest->size - size};

    uint64_t stored_size = hr_little_endian(entry + 20, 4);
    *out = (member){.name = name,
                    .header = hr_little_endian(entry + 42, 4),
                    .size = hr_little_endian(entry + 24, 4),
                    .name_size = name.size,
                    .flags = (uint16_t)hr_little_endian(entry + 8, 2)};
    if (!widen((hr_text){name.data + name.size, extra_size}, (uint64_t *[]){&out->size, &stored_size, &out->header})) {
        return damaged(zip, "an entry lacks its zip64 field");
    }
    out->compressed = hr_little_endian(entry + 10, 2) != 0 || (out->flags & ENCRYPTED);
    if (!out->compressed && stored_size != out->size) return damaged(zip, "an entry has two sizes");
    return out->header < zip->directory_offset ? HR_OK : damaged(zip, "an entry lies past the data");
}

static int by_header(const void *left, const void *right) {
    uint64_t a = ((const member *)left)->header;
    uint64_t b = ((const member *)right)->header;

    return (a > b) - (a < b);
}

/* The folder is the first entry's, as PyTorch has it. Members of others, such as __MACOSX, are dropped. */
static hr_status name_members(archive *zip) {
    member *members = zip->members.items;
    size_t count = zip->members.count;

    if (count == 0) return HR_OK;
    const char *slash = memchr(members[0].name.data, '/', members[0].name.size);
    hr_text folder = {members[0].name.data, slash ? (size_t)(slash + 1 - members[0].name.data) : 0};

    qsort(members, count, sizeof *members, by_header);
    zip->members.count = 0;
    for (size_t i = 0; i < count; i++) {
        members[i].limit = i + 1 < count ? members[i + 1].header : zip->directory_offset;
        if (hr_take_prefix(&members[i].name, folder)) members[zip->members.count++] = members[i];
    }
    HR_TRY(hr_names_build(&zip->names, &zip->members, sizeof *members, 0));
    return zip->names.repeated.data ? damaged(zip, "two entries have one name") : HR_OK;
}

static hr_status read_directory(archive *zip) {
    hr_text rest;

    HR_TRY(find_directory(zip));
    HR_TRY(fetch(zip, zip->directory_offset, zip->directory_size, &rest));
    for (uint64_t i = 0; i < zip->count; i++) {
        member *next = hr_list_push(&zip->members, sizeof *next);

        if (!next) return hr_fail_memory(zip->file->path);
        HR_TRY(read_entry(zip, &rest, next));
    }
    return name_members(zip);
}

static const member *find(const archive *zip, hr_text name) {
    size_t place = hr_names_find(&zip->names, name);

    return place == HR_NO_ITEM ? NULL : (const member *)zip->members.items + place;
}

/* PyTorch pads each local header to a multiple of 64, and puts a descriptor after the data. Counting forwards from the
 * header and backwards from the next one gives the same place only in such an archive. */
static bool infer_start(const member *of, uint64_t *out) {
    enum { ALIGNMENT = 64, PADDING_FIELD = 4, MOST_ZIP64_FIELD = 28 };
    uint64_t descriptor = of->header >= UINT32_MAX || of->size >= UINT32_MAX ? 24 : 16;
    uint64_t earliest = of->header + LOCAL_SIZE + of->name_size + PADDING_FIELD;

    if (!(of->flags & HAS_DESCRIPTOR) || !hr_fits(earliest + descriptor, of->size, of->limit)) return false;
    *out = of->limit - descriptor - of->size;
    return *out % ALIGNMENT == 0 && *out - earliest < ALIGNMENT + (descriptor == 24 ? MOST_ZIP64_FIELD : 0);
}

static hr_status find_start(const archive *zip, const member *of, uint64_t *out) {
    char local[LOCAL_SIZE];

    if (of->compressed) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it is a PyTorch checkpoint whose zip archive was compressed or encrypted after it was "
                       "saved; unpack it, and pack its folder again with 'zip -0 -r'",
                       zip->file->path);
    }
    if (!hr_fits(of->header + LOCAL_SIZE, of->size, of->limit)) return damaged(zip, "an entry runs into the next");
    *out = of->limit;
    if (of->size == 0 || (!hr_torch_can_probe(zip->file) && infer_start(of, out))) return HR_OK;
    HR_TRY(hr_reader_read(&zip->file->header->reader, of->header, local, sizeof local));
    if (!is_record(local, "PK\3\4") || hr_little_endian(local + 26, 2) != of->name_size) {
        return damaged(zip, "an entry is not where its directory says");
    }
    *out = of->header + LOCAL_SIZE + of->name_size + hr_little_endian(local + 28, 2);
    return hr_fits(*out, of->size, of->limit) ? HR_OK : damaged(zip, "an entry runs into the next");
}

static hr_status check_byte_order(archive *zip) {
    const member *record = find(zip, hr_text_of("byteorder"));
    uint64_t start;
    hr_text order;

    if (!record) return HR_OK;
    HR_TRY(find_start(zip, record, &start));
    HR_TRY(fetch(zip, start, hr_min(record->size, sizeof "little"), &order));
    if (hr_text_is(order, "little")) return HR_OK;
    if (!hr_text_is(order, "big")) return damaged(zip, "its byte order is unknown");
    return hr_fail(HR_BAD_FILE, "%s: it was saved on a big-endian machine; read it with torch.load and save it again",
                   zip->file->path);
}

static hr_status read_pickle(archive *zip) {
    const member *record = find(zip, hr_text_of("data.pkl"));
    hr_torch_file *file = zip->file;
    hr_text bytes;

    if (find(zip, hr_text_of("constants.pkl"))) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it is a TorchScript archive, which is a program; if you trust it, save its weights with "
                       "torch.save(torch.jit.load(PATH).state_dict(), NEW_PATH)",
                       file->path);
    }
    if (!record) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it is a zip archive with no data.pkl, so torch.save did not write it; if it holds a "
                       "checkpoint, unpack that",
                       file->path);
    }
    if (record->size > HR_MAX_PICKLE_SIZE) {
        return hr_fail(HR_BAD_FILE, "%s: its pickle has %" PRIu64 " bytes, over the limit of %d", file->path,
                       record->size, HR_MAX_PICKLE_SIZE);
    }
    HR_TRY(find_start(zip, record, &file->pickle_offset));
    HR_TRY(check_byte_order(zip));
    HR_TRY(fetch(zip, file->pickle_offset, record->size, &bytes));
    return hr_pickle_read(file->path, bytes, &file->pickle);
}

static hr_status place_storage(const archive *zip, hr_torch_storage *storage) {
    char name[sizeof "data/" + HR_MAX_STORAGE_KEY_SIZE] = "data/";
    size_t size = strlen(name);

    memcpy(name + size, storage->key.data, storage->key.size);

    const member *record = find(zip, (hr_text){name, size + storage->key.size});
    if (record && record->size == storage->size) return find_start(zip, record, &storage->offset);
    return hr_fail(HR_BAD_FILE,
                   "%s: its pickle gives storage '%s' %" PRIu64 " bytes, but the archive has %" PRIu64 "%s",
                   zip->file->path, hr_shown(storage->key).text, storage->size, record ? record->size : 0,
                   record ? "" : ": the storage is missing");
}

hr_status hr_torch_read_zip(hr_torch_file *file) {
    archive zip = {.file = file};
    hr_status status = read_directory(&zip);

    if (status == HR_OK) status = read_pickle(&zip);
    if (status == HR_OK) status = hr_torch_find_storages(file);
    for (size_t i = 0; status == HR_OK && i < file->storages.count; i++) {
        status = place_storage(&zip, (hr_torch_storage *)file->storages.items + i);
    }
    hr_names_free(&zip.names);
    hr_list_free(&zip.members);
    return status;
}
