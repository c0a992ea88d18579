/* The header of one GGUF file. */
#include "format/gguf/gguf.h"

#include <inttypes.h>

#include "base/text.h"
#include "format/bounds.h"

typedef struct preamble {
    char magic[4];
    uint32_t version;
    uint64_t tensor_count;
    uint64_t metadata_count;
} preamble;

enum { SMALLEST_TENSOR_ENTRY = 24 };

static hr_status check_version(const char *path, uint32_t version) {
    if (version == 2 || version == 3) return HR_OK;
    if (version == 1) {
        return hr_fail(HR_BAD_FILE, "%s: it is GGUF version 1, which is obsolete; convert the model again", path);
    }
    if (__builtin_bswap32(version) >= 1 && __builtin_bswap32(version) <= 3) {
        return hr_fail(HR_BAD_FILE, "%s: it is a big-endian GGUF file; convert it with gguf-convert-endian", path);
    }
    return hr_fail(HR_BAD_FILE, "%s: it is GGUF version %" PRIu32 ", and only versions 2 and 3 are supported", path,
                   version);
}

/* The version comes before anything else is read, as it decides how wide the counts are. */
static hr_status read_preamble(hr_cursor *cursor, preamble *out) {
    HR_TRY(hr_cursor_read(cursor, out->magic, sizeof out->magic));
    HR_TRY(hr_cursor_read(cursor, &out->version, sizeof out->version));
    HR_TRY(check_version(cursor->header->path, out->version));
    HR_TRY(hr_cursor_read(cursor, &out->tensor_count, sizeof out->tensor_count));
    return hr_cursor_read(cursor, &out->metadata_count, sizeof out->metadata_count);
}

static hr_status read_rank(hr_cursor *cursor, hr_text name, uint32_t *rank) {
    HR_TRY(hr_cursor_read(cursor, rank, sizeof *rank));
    if (*rank <= HR_MAX_RANK) return hr_cursor_expect(cursor, *rank, sizeof(uint64_t), "dimensions");
    return hr_fail(HR_BAD_FILE, "%s: tensor '%s' has %" PRIu32 " dimensions, over the limit of %d",
                   cursor->header->path, hr_shown(name).text, *rank, HR_MAX_RANK);
}

/* The file has the innermost dimension first. */
static hr_status read_shape(hr_cursor *cursor, hr_arena *arena, hr_tensor_info *tensor) {
    uint32_t rank;

    HR_TRY(read_rank(cursor, tensor->name, &rank));

    uint64_t *shape = hr_arena_allocate(arena, rank * sizeof *shape);
    if (!shape) return hr_fail_memory(cursor->header->path);
    for (size_t i = rank; i > 0; i--) HR_TRY(hr_cursor_read(cursor, &shape[i - 1], sizeof *shape));
    tensor->rank = rank;
    tensor->shape = shape;
    return HR_OK;
}

static hr_status read_tensor(hr_checkpoint *checkpoint, hr_cursor *cursor) {
    hr_tensor_info tensor = {0};
    uint32_t type;

    HR_TRY(hr_gguf_read_name(cursor, &checkpoint->arena, "a tensor's name", &tensor.name));
    HR_TRY(read_shape(cursor, &checkpoint->arena, &tensor));
    HR_TRY(hr_cursor_read(cursor, &type, sizeof type));
    HR_TRY(hr_cursor_read(cursor, &tensor.offset, sizeof tensor.offset));
    HR_TRY(hr_gguf_size_tensor(cursor->header->path, type, &tensor));
    return hr_catalogue_adopt_tensor(checkpoint, &tensor);
}

static hr_status read_header(hr_checkpoint *checkpoint, hr_cursor *cursor) {
    const char *path = cursor->header->path;
    size_t first = checkpoint->tensors.count;
    preamble start;

    HR_TRY(read_preamble(cursor, &start));
    hr_catalogue_newest_file(checkpoint)->version = start.version;
    HR_TRY(hr_cursor_expect(cursor, start.tensor_count, SMALLEST_TENSOR_ENTRY, "tensors"));
    HR_TRY(hr_catalogue_count_tensors(checkpoint, start.tensor_count));
    HR_TRY(hr_gguf_read_metadata(checkpoint, cursor, start.metadata_count));
    for (uint64_t i = 0; i < start.tensor_count; i++) HR_TRY(read_tensor(checkpoint, cursor));
    HR_TRY(hr_catalogue_name_uniquely(checkpoint, first, path));
    return hr_gguf_lay_out(checkpoint, first, path, hr_cursor_offset(cursor));
}

static hr_status survey_header(hr_cursor *cursor) {
    struct {
        char type[4], offset[8];
    } place;
    preamble start;
    hr_name_start name;
    uint32_t rank;

    HR_TRY(read_preamble(cursor, &start));
    HR_TRY(hr_gguf_survey_metadata(cursor, start.metadata_count));
    for (uint64_t i = 0; i < start.tensor_count; i++) {
        HR_TRY(hr_gguf_pass_name(cursor, "a tensor's name", &name));
        HR_TRY(read_rank(cursor, name.text, &rank));
        hr_cursor_skip(cursor, rank * sizeof(uint64_t));
        HR_TRY(hr_cursor_read(cursor, &place, sizeof place));
    }
    return HR_OK;
}

static hr_status survey(const hr_header *header) {
    hr_cursor cursor;
    hr_status status = hr_cursor_open(header, NULL, &cursor);

    if (status == HR_OK) status = survey_header(&cursor);
    hr_cursor_close(&cursor);
    return status;
}

static hr_status read_file(hr_checkpoint *checkpoint, hr_header *header) {
    hr_file_info *file = hr_catalogue_newest_file(checkpoint);
    hr_gguf_part part;
    hr_cursor cursor;
    hr_status status = hr_cursor_open(header, survey, &cursor);

    if (status == HR_OK) status = read_header(checkpoint, &cursor);
    hr_cursor_close(&cursor);
    if (status == HR_OK) status = hr_gguf_part_of(file, header->path, &part);
    return status == HR_OK ? hr_gguf_spell_metadata(&checkpoint->arena, file) : status;
}

static bool matches(const hr_header *header) { return hr_starts_with(header->head, "GGUF"); }

const hr_format_kind hr_gguf_format = {.format = HR_FORMAT_GGUF,
                                       .name = "GGUF",
                                       .key = "gguf",
                                       .matches = matches,
                                       .read = read_file,
                                       .add_other_parts = hr_gguf_add_other_parts,
                                       .check_whole = hr_gguf_check_whole};
