/* Joins the parts of a split GGUF model, which find each other by name. */
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/checked.h"
#include "format/bounds.h"
#include "format/folder.h"
#include "format/gguf/gguf.h"
#include "format/metadata_text.h"
#include "format/path.h"
#include "format/store/store.h"

static const char numbered[] = "-[0-9][0-9][0-9][0-9][0-9]-[oO][fF]-[0-9][0-9][0-9][0-9][0-9]*";
enum { NUMBERING_SIZE = sizeof "-00000-of-00000" - 1, NUMBER_SIZE = sizeof "-00000" - 1 };

/* The last "-00001-of-00003" in a file's name, or NULL. */
static const char *find_numbering(const char *name) {
    for (size_t end = strlen(name); end >= NUMBERING_SIZE; end--) {
        if (fnmatch(numbered, name + end - NUMBERING_SIZE, 0) == 0) return name + end - NUMBERING_SIZE;
    }
    return NULL;
}

/* Leaves `out` alone if the key is absent. */
static hr_status read_number(const hr_file_info *file, const char *path, const char *key, uint64_t *out) {
    const hr_metadata_value *value = hr_gguf_find(file, key);

    if (!value || hr_metadata_natural(value, out)) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: its %s is not a whole number", path, key);
}

hr_status hr_gguf_check_claim(const char *path, hr_text key, const hr_metadata_value *value) {
    bool of_parts = hr_text_is(key, "split.count");
    int limit = of_parts ? HR_MAX_GGUF_PARTS : HR_MAX_TENSORS;
    uint64_t count;

    if (!of_parts && !hr_text_is(key, "split.tensors.count")) return HR_OK;
    if (!hr_metadata_natural(value, &count) || count <= (uint64_t)limit) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: it is %s %" PRIu64 " %s, over the limit of %d", path,
                   of_parts ? "one of" : "part of a model of", count, of_parts ? "parts" : "tensors", limit);
}

hr_status hr_gguf_part_of(const hr_file_info *file, const char *path, hr_gguf_part *out) {
    *out = (hr_gguf_part){0};
    HR_TRY(read_number(file, path, "split.no", &out->number));
    HR_TRY(read_number(file, path, "split.count", &out->count));
    if (out->number > 0 && out->number >= out->count) {
        return hr_fail(HR_BAD_FILE, "%s: its split.no, %" PRIu64 ", is not below its split.count, %" PRIu64, path,
                       out->number, out->count);
    }
    out->count = hr_max(out->count, 1);
    return HR_OK;
}

/* `how` says what made it the `wanted` part. */
static hr_status check_part(const hr_file_info *file, const char *path, hr_gguf_part wanted, const char *how) {
    hr_gguf_part found;

    HR_TRY(hr_gguf_part_of(file, path, &found));
    if (found.number == wanted.number && found.count == wanted.count) return HR_OK;
    return hr_fail(HR_BAD_FILE,
                   "%s: it is %s as part %" PRIu64 " of %" PRIu64 ", but it is part %" PRIu64 " of %" PRIu64, path, how,
                   wanted.number + 1, wanted.count, found.number + 1, found.count);
}

/* The path of one part after another. */
typedef struct part_path {
    char *path; /* in the catalogue's arena */
    char *numbering;
} part_path;

static void write_numbering(char *to, hr_gguf_part which, size_t size) {
    char text[64];

    (void)snprintf(text, sizeof text, "-%05" PRIu64 "-of-%05" PRIu64, which.number + 1, which.count);
    memcpy(to, text, size);
}

static hr_status start_paths(hr_checkpoint *checkpoint, const char *path, hr_gguf_part named, part_path *out) {
    const char *numbering = find_numbering(path + hr_path_folder(path).size);
    char expected[NUMBERING_SIZE + 1] = {0};

    write_numbering(expected, named, NUMBERING_SIZE);
    if (!numbering || strncasecmp(numbering, expected, NUMBERING_SIZE) != 0) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it is part %" PRIu64 " of %" PRIu64 ", so its name needs '%s' for the others to be found",
                       path, named.number + 1, named.count, expected);
    }
    out->path = hr_arena_allocate(&checkpoint->arena, strlen(path) + 1);
    if (!out->path) return hr_fail_memory("a path");
    memcpy(out->path, path, strlen(path) + 1);
    out->numbering = out->path + (numbering - path);
    return HR_OK;
}

static hr_status add_part(hr_checkpoint *checkpoint, const char *path, hr_gguf_part wanted) {
    hr_status status = hr_format_read_path(checkpoint, path);

    if (status == HR_NOT_FOUND && hr_store_lacks(checkpoint->store, path)) {
        return hr_fail(status, "%s: part %" PRIu64 " of %" PRIu64 " is missing, so the download is incomplete", path,
                       wanted.number + 1, wanted.count);
    }
    return status == HR_OK ? check_part(hr_catalogue_newest_file(checkpoint), path, wanted, "named") : status;
}

hr_status hr_gguf_check_whole(const hr_checkpoint *checkpoint) {
    const hr_file_info *file;

    for (size_t i = 0; (file = hr_checkpoint_file(checkpoint, i)); i++) {
        uint64_t total = checkpoint->tensors.count;

        HR_TRY(check_part(file, file->path, (hr_gguf_part){i, checkpoint->files.count}, "given"));
        if (checkpoint->files.count > 1) HR_TRY(read_number(file, file->path, "split.tensors.count", &total));
        if (total == checkpoint->tensors.count) continue;
        return hr_fail(HR_BAD_FILE, "%s: it is part of a model of %" PRIu64 " tensors, but the parts hold %zu",
                       file->path, total, checkpoint->tensors.count);
    }
    return HR_OK;
}

hr_status hr_gguf_add_other_parts(hr_checkpoint *checkpoint, const char *path) {
    hr_gguf_part named;
    part_path paths;

    HR_TRY(hr_gguf_part_of(hr_catalogue_newest_file(checkpoint), path, &named));
    if (named.count == 1) return HR_OK;
    HR_TRY(start_paths(checkpoint, path, named, &paths));

    /* Files are numbered as the parts are, so a later part is read again in its turn. Its header is small. */
    if (named.number > 0) hr_catalogue_forget_files(checkpoint);
    for (hr_gguf_part next = {checkpoint->files.count, named.count}; next.number < next.count; next.number++) {
        write_numbering(paths.numbering, next, NUMBER_SIZE);
        if (!checkpoint->store) HR_TRY(hr_folder_match_case(paths.path));
        HR_TRY(add_part(checkpoint, paths.path, next));
    }
    return HR_OK;
}
