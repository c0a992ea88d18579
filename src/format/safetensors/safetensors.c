/* Parses a safetensors header. It takes what the reference reader takes, the forms that no writer uses included. */
#include "format/safetensors/safetensors.h"

#include <inttypes.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/dtype.h"

enum { LENGTH_SIZE = sizeof(uint64_t), USUAL_RANK = 8, USUAL_ENTRY_SIZE = 100 };

/* In the order that an entry written as an array has them. */
typedef enum entry_field { DTYPE, SHAPE, DATA_OFFSETS, FIELD_COUNT } entry_field;

static const char *const field_names[FIELD_COUNT] = {"dtype", "shape", "data_offsets"};

typedef struct header_parser {
    hr_checkpoint *checkpoint;
    const char *path;
    hr_json json;
    hr_tensor_info tensor;            /* the one being read */
    hr_list shape;                    /* its dimensions */
    uint64_t usual_shape[USUAL_RANK]; /* or these */
    hr_text dtype;                    /* the name of its type, or of the last one's */
    hr_list metadata;
    bool seen_metadata;
    bool surveying; /* entries are counted and not kept */
} header_parser;

static hr_short_text tensor_name(const header_parser *parser) {
    return hr_shorten(parser->tensor.name.data, parser->tensor.name.size);
}

static hr_status fail_in_tensor(const header_parser *parser, const char *part) {
    return hr_fail(HR_BAD_FILE, "%s: the header is invalid at byte %zu, in the %s of tensor '%s': %s", parser->path,
                   LENGTH_SIZE + parser->json.fault_offset, part, tensor_name(parser).text, parser->json.fault);
}

static hr_status read_dtype(header_parser *parser) {
    hr_json *json = &parser->json;
    hr_text name = {"", 0};
    hr_text extra;

    if (hr_json_peek(json) != '{') {
        hr_json_string(json, &name);
    } else if (!hr_json_enter_object(json) || !hr_json_next_key(json, &name) || !hr_json_take_null(json) ||
               hr_json_next_key(json, &extra)) { /* {"F32":null} means "F32" */
        hr_json_fail(json, "expected a string");
    }
    parser->dtype = name;
    if (json->fault || hr_dtype_parse(name, &parser->tensor.dtype)) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: tensor '%s' has the unknown dtype '%s'", parser->path, tensor_name(parser).text,
                   hr_shorten(name.data, name.size).text);
}

static hr_status read_shape(header_parser *parser) {
    parser->shape.count = 0;
    hr_json_enter_array(&parser->json);
    while (hr_json_next_item(&parser->json)) {
        if (parser->shape.count == HR_MAX_RANK) {
            return hr_fail(HR_BAD_FILE, "%s: the rank of tensor '%s' is over the limit of %d dimensions", parser->path,
                           tensor_name(parser).text, HR_MAX_RANK);
        }
        uint64_t *dimension = hr_list_push(&parser->shape, sizeof *dimension);
        if (!dimension) return hr_fail_memory("a shape");
        hr_json_unsigned(&parser->json, dimension);
    }
    parser->tensor.rank = parser->shape.count;
    parser->tensor.shape = parser->shape.items;
    return HR_OK;
}

static void read_offsets(header_parser *parser) {
    hr_json *json = &parser->json;
    uint64_t begin = 0;
    uint64_t end = 0;

    if (!hr_json_enter_array(json) || !hr_json_next_item(json) || !hr_json_unsigned(json, &begin) ||
        !hr_json_next_item(json) || !hr_json_unsigned(json, &end) || hr_json_next_item(json)) {
        hr_json_fail(json, "expected two numbers");
    }
    /* A backward range wraps. It is refused later, as an entry that another replaces may have one. */
    parser->tensor.offset = begin;
    parser->tensor.size = end - begin;
}

static hr_status read_field(header_parser *parser, entry_field field) {
    if (field == DTYPE) HR_TRY(read_dtype(parser));
    if (field == SHAPE) HR_TRY(read_shape(parser));
    if (field == DATA_OFFSETS) read_offsets(parser);
    return parser->json.fault ? fail_in_tensor(parser, field_names[field]) : HR_OK;
}

/* Gives FIELD_COUNT for an unknown field. */
static bool next_field(hr_json *json, entry_field *field) {
    hr_text key;

    *field = hr_json_take_key(json, field_names[DTYPE])          ? DTYPE
             : hr_json_take_key(json, field_names[SHAPE])        ? SHAPE
             : hr_json_take_key(json, field_names[DATA_OFFSETS]) ? DATA_OFFSETS
                                                                 : FIELD_COUNT;
    if (*field != FIELD_COUNT) return true;
    if (!hr_json_next_key(json, &key)) return false;
    *field = DTYPE;
    while (*field != FIELD_COUNT && !hr_text_is(key, field_names[*field])) ++*field;
    return true;
}

static hr_status read_object_entry(header_parser *parser, bool seen[FIELD_COUNT]) {
    entry_field field;

    hr_json_enter_object(&parser->json);
    while (next_field(&parser->json, &field)) {
        if (field == FIELD_COUNT) {
            hr_json_skip(&parser->json);
            continue;
        }
        if (seen[field]) {
            return hr_fail(HR_BAD_FILE, "%s: tensor '%s' has its %s twice", parser->path, tensor_name(parser).text,
                           field_names[field]);
        }
        seen[field] = true;
        HR_TRY(read_field(parser, field));
    }
    return HR_OK;
}

static hr_status read_array_entry(header_parser *parser, bool seen[FIELD_COUNT]) {
    hr_json_enter_array(&parser->json);
    for (entry_field field = DTYPE; hr_json_next_item(&parser->json); field++) {
        if (field == FIELD_COUNT) {
            hr_json_fail(&parser->json, "expected three items");
            break;
        }
        seen[field] = true;
        HR_TRY(read_field(parser, field));
    }
    return HR_OK;
}

/* No text is longer than the padding. */
static inline bool take_text(char **at, const char *text) {
    if (memcmp(*at, text, strlen(text)) != 0) return false;
    *at += strlen(text);
    return true;
}

/* Of up to 19 digits, which cannot overflow. */
static inline bool take_number(char **at, uint64_t *out) {
    char *first = *at;
    uint64_t value = 0;

    for (; **at >= '0' && **at <= '9'; ++*at) value = value * 10 + (uint64_t)(**at - '0');
    *out = value;
    return *at - first == 1 || (*at > first && *at - first <= 19 && *first != '0');
}

/* An entry as the reference writer spells it, with the dtype of the one before, takes half the time this way. Any
 * other is left to read_entry(). */
static bool take_usual_entry(header_parser *parser) {
    hr_tensor_info *tensor = &parser->tensor;
    char *at = parser->json.at;
    uint64_t end;

    if (!parser->dtype.data || !take_text(&at, "{\"dtype\":\"")) return false;
    for (size_t i = 0; i < parser->dtype.size; i++) {
        if (*at++ != parser->dtype.data[i]) return false;
    }
    if (!take_text(&at, "\",\"shape\":[")) return false;
    tensor->shape = parser->usual_shape;
    tensor->rank = 0;
    do {
        if (tensor->rank == USUAL_RANK || !take_number(&at, &parser->usual_shape[tensor->rank++])) return false;
    } while (take_text(&at, ","));
    if (!take_text(&at, "],\"data_offsets\":[") || !take_number(&at, &tensor->offset) || !take_text(&at, ",") ||
        !take_number(&at, &end) || !take_text(&at, "]}")) {
        return false;
    }
    tensor->size = end - tensor->offset;
    parser->json.at = at;
    return true;
}

static hr_status read_entry(header_parser *parser) {
    bool seen[FIELD_COUNT] = {false};

    HR_TRY(hr_json_peek(&parser->json) == '[' ? read_array_entry(parser, seen) : read_object_entry(parser, seen));
    if (parser->json.fault) return fail_in_tensor(parser, "entry");
    for (size_t field = 0; field < FIELD_COUNT; field++) {
        if (seen[field]) continue;
        return hr_fail(HR_BAD_FILE, "%s: tensor '%s' has no %s", parser->path, tensor_name(parser).text,
                       field_names[field]);
    }
    return HR_OK;
}

static hr_status read_tensor(header_parser *parser, hr_text name) {
    parser->tensor.name = name;
    if (!take_usual_entry(parser)) HR_TRY(read_entry(parser));
    if (parser->surveying) return hr_catalogue_count_tensors(parser->checkpoint, 1);
    return hr_catalogue_add_tensor(parser->checkpoint, &parser->tensor);
}

static hr_status read_metadata(header_parser *parser) {
    hr_json *json = &parser->json;
    hr_metadata_entry entry;

    if (parser->seen_metadata) return hr_fail(HR_BAD_FILE, "%s: the header has __metadata__ twice", parser->path);
    parser->seen_metadata = true;
    if (hr_json_take_null(json)) return HR_OK;

    hr_json_enter_object(json);
    while (hr_json_next_key(json, &entry.key) && hr_json_string(json, &entry.value)) {
        HR_TRY(parser->surveying ? hr_catalogue_count_metadata(parser->checkpoint, 1)
                                 : hr_catalogue_gather_metadata(parser->checkpoint, &parser->metadata, entry));
    }
    if (json->fault) {
        return hr_fail(HR_BAD_FILE, "%s: the header is invalid at byte %zu, in __metadata__: %s", parser->path,
                       LENGTH_SIZE + json->fault_offset, json->fault);
    }
    return parser->surveying ? HR_OK : hr_catalogue_set_metadata(parser->checkpoint, &parser->metadata);
}

static hr_status read_header(header_parser *parser) {
    hr_text key;

    hr_json_enter_object(&parser->json);
    while (hr_json_next_key(&parser->json, &key)) {
        HR_TRY(hr_text_is(key, "__metadata__") ? read_metadata(parser) : read_tensor(parser, key));
    }
    if (hr_json_finish(&parser->json)) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: the header is invalid at byte %zu: %s", parser->path,
                   LENGTH_SIZE + parser->json.fault_offset, parser->json.fault);
}

static hr_status check_length(const hr_header *header, uint64_t length) {
    uint64_t size = header->size;
    bool plausible = length > 0 && length <= HR_MAX_HEADER_SIZE;

    if (plausible && hr_fits(LENGTH_SIZE, length, size)) return HR_OK;

    bool opens_object = header->head[LENGTH_SIZE] == '{';
    if (!plausible || !opens_object) HR_TRY(hr_header_refuse_foreign(header));
    if (size < LENGTH_SIZE) {
        return hr_fail(HR_BAD_FILE, "%s: it is truncated: it has %" PRIu64 " of the %d bytes of a header's length",
                       header->path, size, LENGTH_SIZE);
    }
    if (length == 0) return hr_fail(HR_BAD_FILE, "%s: its header is empty", header->path);
    if (!plausible) {
        return hr_fail(HR_BAD_FILE, "%s: %sit gives its header %" PRIu64 " bytes, over the limit of %d", header->path,
                       opens_object ? "" : "it is not a safetensors file: ", length, HR_MAX_HEADER_SIZE);
    }
    return hr_fail(HR_BAD_FILE, "%s: it is truncated: it has %" PRIu64 " bytes, and its header alone needs %" PRIu64,
                   header->path, size, LENGTH_SIZE + length);
}

static hr_status parse(hr_checkpoint *checkpoint, hr_header *header, size_t length, bool surveying) {
    header_parser parser = {.checkpoint = checkpoint, .path = header->path, .surveying = surveying};

    HR_TRY(hr_header_read_json(header, LENGTH_SIZE, length, HR_JSON_STRICT, &parser.json));

    hr_status status = read_header(&parser);
    hr_list_free(&parser.shape);
    hr_list_free(&parser.metadata);
    return status;
}

static hr_status read_file(hr_checkpoint *checkpoint, hr_header *header) {
    size_t first = checkpoint->tensors.count;
    uint64_t length;

    memcpy(&length, header->head, sizeof length);
    HR_TRY(check_length(header, length));
    if (length > HR_SURVEY_SIZE) {
        hr_checkpoint tally = *checkpoint;

        HR_TRY(parse(&tally, header, length, true));
    }
    if (!hr_list_reserve(&checkpoint->tensors, sizeof(hr_tensor_info),
                         hr_min(length, HR_SURVEY_SIZE) / USUAL_ENTRY_SIZE))
        return hr_fail_memory(header->path);
    HR_TRY(parse(checkpoint, header, length, false));
    HR_TRY(hr_catalogue_name_tensors(checkpoint, first));
    return hr_safetensors_lay_out(checkpoint, first, header, LENGTH_SIZE + length);
}

/* It has no magic, and no file of it starts with what another format matches. */
const hr_format_kind hr_safetensors_format = {
    .format = HR_FORMAT_SAFETENSORS, .name = "safetensors", .key = "safetensors", .read = read_file};
