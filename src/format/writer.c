/* Writes the JSON of headers, as Rust's serde does, and of indexes, as Python does. */
#include "format/writer.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/names.h"

enum { LENGTH_SIZE = 8 };

static void put_bytes(hr_document *out, const char *bytes, size_t size) {
    /* Past the largest limit, the size is all that the error needs. */
    if (out->failed || size == 0 || out->size > HR_MAX_INDEX_SIZE) return;
    if (size > out->capacity - out->size) {
        size_t capacity = hr_max(2 * (out->size + size), 4 * HR_KIB);
        char *data = realloc(out->data, capacity);

        out->failed = !data;
        if (!data) return;
        out->data = data;
        out->capacity = capacity;
    }
    memcpy(out->data + out->size, bytes, size);
    out->size += size;
}

static void put(hr_document *out, const char *text) { put_bytes(out, text, strlen(text)); }

static void put_number(hr_document *out, uint64_t value) {
    char digits[20];
    size_t at = sizeof digits;

    do digits[--at] = (char)('0' + value % 10);
    while (value /= 10);
    put_bytes(out, digits + at, sizeof digits - at);
}

static void put_unit(hr_document *out, uint32_t unit) {
    char escape[16];

    (void)snprintf(escape, sizeof escape, "\\u%04x", unit);
    put(out, escape);
}

static void put_escape(hr_document *out, uint32_t code_point) {
    static const char characters[] = "\"\\\b\f\n\r\t";
    const char *brief = code_point < 0x80 ? memchr(characters, (int)code_point, sizeof characters - 1) : NULL;

    if (brief) {
        put_bytes(out, (char[]){'\\', "\"\\bfnrt"[brief - characters]}, 2);
    } else if (code_point < 0x10000) {
        put_unit(out, code_point);
    } else {
        put_unit(out, 0xd800 + ((code_point - 0x10000) >> 10));
        put_unit(out, 0xdc00 + (code_point & 0x3ff));
    }
}

/* `text` is valid UTF-8. */
static void put_string(hr_document *out, hr_text text, bool ascii) {
    size_t plain = 0;

    put(out, "\"");
    for (size_t at = 0; at < text.size;) {
        unsigned char byte = (unsigned char)text.data[at];
        uint32_t code_point = 0;

        if (byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x7f || !ascii)) {
            at++;
            continue;
        }
        put_bytes(out, text.data + plain, at - plain);
        plain = at += hr_utf8_decode(text.data + at, text.size - at, &code_point);
        put_escape(out, code_point);
    }
    put_bytes(out, text.data + plain, text.size - plain);
    put(out, "\"");
}

static void put_metadata(hr_document *out, const hr_contents *contents) {
    put(out, "\"__metadata__\":{");
    for (size_t i = 0; i < contents->metadata_count; i++) {
        if (i > 0) put(out, ",");
        put_string(out, contents->metadata[i].key, false);
        put(out, ":");
        put_string(out, contents->metadata[i].value, false);
    }
    put(out, "}");
}

static void put_tensor(hr_document *out, const hr_written_tensor *tensor) {
    put_string(out, tensor->name, false);
    put(out, ":{\"dtype\":\"");
    put(out, hr_dtype_name(tensor->given->dtype));
    put(out, "\",\"shape\":[");
    for (size_t i = 0; i < tensor->given->rank; i++) {
        if (i > 0) put(out, ",");
        put_number(out, tensor->given->shape[i]);
    }
    put(out, "],\"data_offsets\":[");
    put_number(out, tensor->offset);
    put(out, ",");
    put_number(out, tensor->offset + tensor->size);
    put(out, "]}");
}

static hr_status check(const hr_document *document, const char *what, size_t start, size_t limit) {
    if (document->failed) return hr_fail_memory(what);
    if (document->size - start <= limit) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%s would be over the limit of %zu bytes", what, limit);
}

hr_status hr_write_header(const hr_contents *contents, size_t first, size_t count, hr_document *out) {
    static const char spaces[LENGTH_SIZE + 1] = "        ";

    put_bytes(out, spaces, LENGTH_SIZE);
    put(out, "{");
    if (contents->has_metadata) put_metadata(out, contents);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 || contents->has_metadata) put(out, ",");
        put_tensor(out, &contents->tensors[first + i]);
    }
    put(out, "}");
    put_bytes(out, spaces, hr_round_up(out->size, LENGTH_SIZE) - out->size);
    HR_TRY(check(out, "the header", LENGTH_SIZE, HR_MAX_HEADER_SIZE));
    for (size_t i = 0; i < LENGTH_SIZE; i++) out->data[i] = (char)((out->size - LENGTH_SIZE) >> 8 * i);
    return HR_OK;
}

hr_status hr_write_index(const hr_contents *contents, const hr_file_name *shards, hr_document *out) {
    hr_written_tensor *sorted = malloc(contents->count * sizeof *sorted);

    if (!sorted) return hr_fail_memory("the index");
    memcpy(sorted, contents->tensors, contents->count * sizeof *sorted);
    qsort(sorted, contents->count, sizeof *sorted, hr_compare_names);

    put(out, "{\n  \"metadata\": {\n    \"total_size\": ");
    put_number(out, contents->bytes);
    put(out, "\n  },\n  \"weight_map\": {");
    for (size_t i = 0; i < contents->count; i++) {
        put(out, i > 0 ? ",\n    " : "\n    ");
        put_string(out, sorted[i].name, true);
        put(out, ": ");
        put_string(out, hr_text_of(shards[sorted[i].shard].text), true);
    }
    put(out, "\n  }\n}\n");
    free(sorted);
    return check(out, "the index", 0, HR_MAX_INDEX_SIZE);
}
