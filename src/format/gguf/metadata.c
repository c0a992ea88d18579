/* The keys and typed values of a GGUF file. */
#include <inttypes.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/gguf/gguf.h"
#include "format/metadata_text.h"

enum { SMALLEST_ENTRY = 13, SMALLEST_ARRAY = 12, SHORT_STRING = 32 };

typedef struct value_reader {
    hr_cursor *cursor;
    hr_arena *arena;
    bool skip_arrays;
    hr_text key; /* of the entry being read */
    char *spare; /* arena memory that short strings are packed into */
    size_t spare_size;
} value_reader;

/* By a type's number in the file. */
static const struct value_type {
    hr_metadata_type type;
    size_t stored; /* the least that an item takes in the file */
    size_t held;
} value_types[] = {
    {HR_METADATA_U8, 1, 1},
    {HR_METADATA_I8, 1, 1},
    {HR_METADATA_U16, 2, 2},
    {HR_METADATA_I16, 2, 2},
    {HR_METADATA_U32, 4, 4},
    {HR_METADATA_I32, 4, 4},
    {HR_METADATA_F32, 4, 4},
    {HR_METADATA_BOOL, 1, sizeof(bool)},
    {HR_METADATA_STRING, 8, sizeof(hr_text)},
    {HR_METADATA_ARRAY, SMALLEST_ARRAY, sizeof(hr_metadata_value)},
    {HR_METADATA_U64, 8, 8},
    {HR_METADATA_I64, 8, 8},
    {HR_METADATA_F64, 8, 8},
};

static hr_status read_size(hr_cursor *cursor, uint64_t *size) {
    HR_TRY(hr_cursor_read(cursor, size, sizeof *size));
    return hr_cursor_expect(cursor, *size, 1, "bytes of text");
}

static hr_status read_text(hr_cursor *cursor, hr_arena *arena, size_t size, hr_text *out) {
    char *text = hr_arena_allocate(arena, size + 1);

    if (!text) return hr_fail_memory(cursor->header->path);
    text[size] = '\0';
    *out = (hr_text){text, size};
    return hr_cursor_read(cursor, text, size);
}

static hr_status read_name_size(hr_cursor *cursor, const char *what, uint64_t *size) {
    HR_TRY(read_size(cursor, size));
    if (*size <= HR_MAX_GGUF_NAME_SIZE) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: %s has %" PRIu64 " bytes, over the limit of %d", cursor->header->path, what, *size,
                   HR_MAX_GGUF_NAME_SIZE);
}

hr_status hr_gguf_pass_name(hr_cursor *cursor, const char *what, hr_name_start *out) {
    uint64_t size;

    HR_TRY(read_name_size(cursor, what, &size));
    out->text = (hr_text){out->bytes, hr_min(size, sizeof out->bytes)};
    HR_TRY(hr_cursor_read(cursor, out->bytes, out->text.size));
    hr_cursor_skip(cursor, size - out->text.size);
    return HR_OK;
}

hr_status hr_gguf_read_name(hr_cursor *cursor, hr_arena *arena, const char *what, hr_text *out) {
    const char *path = cursor->header->path;
    uint64_t size;

    HR_TRY(read_name_size(cursor, what, &size));
    HR_TRY(read_text(cursor, arena, size, out));
    return hr_is_utf8(*out) ? HR_OK
                            : hr_fail(HR_BAD_FILE, "%s: %s, '%s', is not UTF-8", path, what, hr_shown(*out).text);
}

/* The loop that a vocabulary goes through. A copy of fixed size needs no call and no branch on the length. It stops
 * at whatever needs more care, and returns how many strings it took. */
static size_t take_short_strings(value_reader *reader, hr_text *strings, size_t count) {
    const char *at = reader->cursor->at;
    const char *end = reader->cursor->end;
    char *spare = reader->spare;
    size_t room = reader->spare_size;
    size_t taken = 0;
    uint64_t size;

    for (; taken < count && (size_t)(end - at) >= sizeof size + SHORT_STRING && room > SHORT_STRING; taken++) {
        memcpy(&size, at, sizeof size);
        if (size > SHORT_STRING) break;
        memcpy(spare, at + sizeof size, SHORT_STRING);
        spare[size] = '\0';
        strings[taken] = (hr_text){spare, size};
        at += sizeof size + size;
        spare += size + 1;
        room -= size + 1;
    }
    reader->cursor->at = at;
    reader->spare = spare;
    reader->spare_size = room;
    return taken;
}

static hr_status read_strings(value_reader *reader, hr_text *strings, size_t count) {
    for (size_t done = 0; done < count;) {
        uint64_t size;

        if (reader->spare_size <= SHORT_STRING) {
            reader->spare_size = hr_min((count - done) * (SHORT_STRING + 1), 32 * HR_KIB);
            reader->spare = hr_arena_allocate(reader->arena, reader->spare_size);
            if (!reader->spare) return hr_fail_memory(reader->cursor->header->path);
        }
        done += take_short_strings(reader, strings + done, count - done);
        if (done == count) break;
        HR_TRY(read_size(reader->cursor, &size));
        HR_TRY(read_text(reader->cursor, reader->arena, size, &strings[done++]));
    }
    return HR_OK;
}

/* Returns how many strings it passed, all of which lay whole in the window. */
static size_t pass_whole_strings(hr_cursor *cursor, size_t count) {
    const char *at = cursor->at;
    size_t passed = 0;
    uint64_t size;

    for (; passed < count && (size_t)(cursor->end - at) >= sizeof size; passed++) {
        memcpy(&size, at, sizeof size);
        if (size > (size_t)(cursor->end - at) - sizeof size) break;
        at += sizeof size + size;
    }
    cursor->at = at;
    return passed;
}

static hr_status skip_strings(hr_cursor *cursor, size_t count) {
    uint64_t size;

    while ((count -= pass_whole_strings(cursor, count)) > 0) {
        HR_TRY(read_size(cursor, &size));
        hr_cursor_skip(cursor, size);
        count--;
    }
    return HR_OK;
}

/* Any byte but 0 is true, as in ggml, and a C bool may hold only 0 or 1. */
static hr_status read_bools(hr_cursor *cursor, uint8_t *bytes, size_t count) {
    HR_TRY(hr_cursor_read(cursor, bytes, count));
    for (size_t i = 0; i < count; i++) bytes[i] = bytes[i] != 0;
    return HR_OK;
}

static hr_status read_type(value_reader *reader, const struct value_type **out) {
    uint32_t number;

    HR_TRY(hr_cursor_read(reader->cursor, &number, sizeof number));
    if (number >= HR_COUNT(value_types)) {
        return hr_fail(HR_BAD_FILE, "%s: metadata '%s' has the unknown type %" PRIu32, reader->cursor->header->path,
                       hr_shown(reader->key).text, number);
    }
    *out = &value_types[number];
    return HR_OK;
}

static hr_status read_array(value_reader *reader, unsigned depth, hr_metadata_value *out);

/* `arrays` may be NULL, to keep none. NOLINTNEXTLINE(misc-no-recursion): read_array() bounds the depth. */
static hr_status read_arrays(value_reader *reader, unsigned depth, hr_metadata_value *arrays, size_t count) {
    hr_metadata_value dropped;

    reader->cursor->promised += count * SMALLEST_ARRAY;
    for (size_t i = 0; i < count; i++) {
        reader->cursor->promised -= SMALLEST_ARRAY;
        HR_TRY(read_array(reader, depth + 1, arrays ? &arrays[i] : &dropped));
    }
    return HR_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static hr_status skip_items(value_reader *reader, const struct value_type *type, unsigned depth, size_t count) {
    if (type->type == HR_METADATA_STRING) return skip_strings(reader->cursor, count);
    if (type->type == HR_METADATA_ARRAY) return read_arrays(reader, depth, NULL, count);
    hr_cursor_skip(reader->cursor, count * type->stored);
    return HR_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static hr_status read_items(value_reader *reader, const struct value_type *type, unsigned depth,
                            hr_metadata_value *value) {
    void *items = hr_arena_allocate(reader->arena, value->count * type->held);

    if (!items) return hr_fail_memory(reader->cursor->header->path);
    value->items.any = items;
    if (type->type == HR_METADATA_STRING) return read_strings(reader, items, value->count);
    if (type->type == HR_METADATA_BOOL) return read_bools(reader->cursor, items, value->count);
    if (type->type == HR_METADATA_ARRAY) return read_arrays(reader, depth, items, value->count);
    return hr_cursor_read(reader->cursor, items, value->count * type->stored);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static hr_status read_array(value_reader *reader, unsigned depth, hr_metadata_value *out) {
    const struct value_type *type;
    uint64_t count;

    if (depth > HR_MAX_GGUF_DEPTH) {
        return hr_fail(HR_BAD_FILE, "%s: metadata '%s' nests arrays over the limit of %d levels",
                       reader->cursor->header->path, hr_shown(reader->key).text, HR_MAX_GGUF_DEPTH);
    }
    HR_TRY(read_type(reader, &type));
    HR_TRY(hr_cursor_read(reader->cursor, &count, sizeof count));
    HR_TRY(hr_cursor_expect(reader->cursor, count, type->stored, "items of an array"));
    *out = (hr_metadata_value){.type = type->type, .is_array = true, .count = count};
    return reader->skip_arrays ? skip_items(reader, type, depth, count) : read_items(reader, type, depth, out);
}

static hr_status read_value(value_reader *reader, hr_metadata_value *out) {
    const struct value_type *type;

    HR_TRY(read_type(reader, &type));
    if (type->type == HR_METADATA_ARRAY) return read_array(reader, 1, out);
    *out = (hr_metadata_value){.type = type->type, .count = 1};
    return read_items(reader, type, 0, out);
}

static hr_status survey_value(value_reader *reader) {
    const struct value_type *type;
    hr_metadata_value value;
    uint64_t scalar;

    HR_TRY(read_type(reader, &type));
    if (type->type == HR_METADATA_ARRAY) return read_array(reader, 1, &value);
    if (type->type == HR_METADATA_STRING) return skip_strings(reader->cursor, 1);
    HR_TRY(hr_cursor_read(reader->cursor, &scalar, type->stored));
    value = (hr_metadata_value){.type = type->type, .count = 1, .items.any = &scalar};
    return hr_gguf_check_claim(reader->cursor->header->path, reader->key, &value);
}

hr_status hr_gguf_survey_metadata(hr_cursor *cursor, uint64_t count) {
    value_reader reader = {.cursor = cursor, .skip_arrays = true};
    hr_name_start key;

    for (uint64_t i = 0; i < count; i++) {
        HR_TRY(hr_gguf_pass_name(cursor, "a metadata key", &key));
        reader.key = key.text;
        HR_TRY(survey_value(&reader));
    }
    return HR_OK;
}

static hr_status check_unique(const char *path, hr_text *keys, size_t count) {
    hr_names names = {0};

    HR_TRY(hr_names_build(&names, &(hr_list){.items = keys, .count = count}, sizeof *keys, 0));
    hr_text repeated = names.repeated;
    hr_names_free(&names);
    if (!repeated.data) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: it has the metadata key '%s' twice", path, hr_shown(repeated).text);
}

hr_status hr_gguf_read_metadata(hr_checkpoint *checkpoint, hr_cursor *cursor, uint64_t count) {
    value_reader reader = {.cursor = cursor, .arena = &checkpoint->arena, .skip_arrays = checkpoint->skip_arrays};
    hr_file_info *file = hr_catalogue_newest_file(checkpoint);

    HR_TRY(hr_cursor_expect(cursor, count, SMALLEST_ENTRY, "metadata entries"));
    HR_TRY(hr_catalogue_count_metadata(checkpoint, count));

    hr_text *keys = hr_arena_allocate(reader.arena, count * sizeof *keys);
    hr_metadata_value *values = hr_arena_allocate(reader.arena, count * sizeof *values);
    if (!keys || !values) return hr_fail_memory(cursor->header->path);
    for (size_t i = 0; i < count; i++) {
        HR_TRY(hr_gguf_read_name(cursor, reader.arena, "a metadata key", &keys[i]));
        reader.key = keys[i];
        HR_TRY(read_value(&reader, &values[i]));
        HR_TRY(hr_gguf_check_claim(cursor->header->path, keys[i], &values[i]));
    }
    file->has_metadata = true;
    file->metadata_count = count;
    file->metadata_keys = keys;
    file->metadata_typed = values;
    return check_unique(cursor->header->path, keys, count);
}

hr_status hr_gguf_spell_metadata(hr_arena *arena, hr_file_info *file) {
    hr_text *texts = hr_arena_allocate(arena, file->metadata_count * sizeof *texts);

    if (!texts) return hr_fail_memory(file->path);
    for (size_t i = 0; i < file->metadata_count; i++) {
        if (!hr_metadata_text(arena, &file->metadata_typed[i], &texts[i])) return hr_fail_memory(file->path);
    }
    file->metadata_values = texts;
    return HR_OK;
}

const hr_metadata_value *hr_gguf_find(const hr_file_info *file, const char *key) {
    for (size_t i = 0; i < file->metadata_count; i++) {
        if (hr_text_is(file->metadata_keys[i], key)) return &file->metadata_typed[i];
    }
    return NULL;
}
