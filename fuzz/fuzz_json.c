/* The JSON reader stays within its text. Reading a value agrees with skipping it, and its numbers agree with the C
 * library's. What it read, written out plainly, reads the same. The Python dialect takes all that the strict one does.
 */
#include <errno.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "format/json.h"
#include "format/names.h"
#include "harness.h"

static hr_json begin(const void *data, size_t size, hr_json_dialect dialect) {
    char *text = malloc(size + HR_JSON_PADDING);

    REQUIRE(text);
    memcpy(text, data, size);
    return hr_json_begin(text, size, dialect);
}

static bool finish(hr_json *json) {
    bool valid = hr_json_finish(json);

    REQUIRE(json->at == json->end);
    REQUIRE(valid ? json->depth == 0 : json->fault && json->fault_offset <= (size_t)(json->end - json->start));
    free(json->start);
    return valid;
}

static void copy_text(hr_text text, FILE *out) {
    uint32_t code_point;

    REQUIRE(text.data[text.size] == '\0');
    (void)fputc('"', out);
    for (size_t at = 0, length; at < text.size; at += length) {
        length = hr_utf8_decode(text.data + at, text.size - at, &code_point);
        REQUIRE(length > 0);
        if (code_point > 0xFFFF) (void)fprintf(out, "\\u%04x", 0xD800 + ((code_point - 0x10000) >> 10));
        (void)fprintf(out, "\\u%04x", code_point > 0xFFFF ? 0xDC00 + (code_point & 0x3FF) : code_point);
    }
    (void)fputc('"', out);
}

static void copy_scalar(hr_json *json, FILE *out) {
    hr_json attempt = *json;
    char *start = json->at;
    uint64_t number;
    bool is_unsigned = hr_json_unsigned(&attempt, &number);

    if (!hr_json_skip(json)) return;

    char *word = strndup(start, (size_t)(json->at - start));
    char *rest;
    REQUIRE(word);
    errno = 0;
    uint64_t expected = strtoull(word, &rest, 10);
    REQUIRE(!is_unsigned || (attempt.at == json->at && number == expected && errno == 0));
    REQUIRE(is_unsigned || *word == '-' || *rest || errno != 0 || (*json->at >= '0' && *json->at <= '9'));
    REQUIRE(json->dialect == HR_JSON_PYTHON || isfinite(strtod(word, NULL)));
    (void)fputs(word, out);
    free(word);
}

static void copy_value(hr_json *json, FILE *out) { // NOLINT(misc-no-recursion): HR_JSON_MAX_DEPTH bounds it
    char first = hr_json_peek(json);
    hr_text text;

    if (first == '{' || first == '[') {
        (void)fputc(first, out);
        (first == '{' ? hr_json_enter_object : hr_json_enter_array)(json);
        for (const char *comma = ""; first == '{' ? hr_json_next_key(json, &text) : hr_json_next_item(json);
             comma = ",") {
            (void)fputs(comma, out);
            if (first == '{') copy_text(text, out), (void)fputc(':', out);
            copy_value(json, out);
        }
        (void)fputc(first == '{' ? '}' : ']', out);
    } else if (first != '"') {
        copy_scalar(json, out);
    } else if (hr_json_string(json, &text)) {
        copy_text(text, out);
    }
}

/* The text in its plain form, to be freed; NULL if it is invalid. */
static char *rewrite(const void *data, size_t size, hr_json_dialect dialect) {
    hr_json skipped = begin(data, size, dialect);
    hr_json read = begin(data, size, dialect);
    char *plain;
    size_t plain_size;
    FILE *out = open_memstream(&plain, &plain_size);

    REQUIRE(out);
    hr_json_skip(&skipped);
    copy_value(&read, out);
    REQUIRE(fclose(out) == 0);

    bool valid = finish(&read);
    REQUIRE(finish(&skipped) == valid && skipped.fault_offset == read.fault_offset);
    if (valid) return plain;
    free(plain);
    return NULL;
}

/* Of valid text. Seeking stops at the values that reading every key does. */
static void check_seeking(const void *data, size_t size, const char *wanted) {
    hr_json read = begin(data, size, HR_JSON_PYTHON);
    hr_json sought = begin(data, size, HR_JSON_PYTHON);
    hr_text key;

    if (hr_json_enter_object(&read) && hr_json_enter_object(&sought)) {
        for (; hr_json_next_key(&read, &key); hr_json_skip(&read)) {
            if (!hr_text_is(key, wanted)) continue;
            REQUIRE(hr_json_seek_key(&sought, wanted) && sought.at - sought.start == read.at - read.start);
            hr_json_skip(&sought);
        }
        REQUIRE(!hr_json_seek_key(&sought, wanted) && !sought.fault);
    }
    free(read.start);
    free(sought.start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *strict = rewrite(data, size, HR_JSON_STRICT);
    char *python = rewrite(data, size, HR_JSON_PYTHON);
    char *again = python ? rewrite(python, strlen(python), HR_JSON_PYTHON) : NULL;

    REQUIRE(!strict || (python && strcmp(strict, python) == 0));
    REQUIRE(!python || (again && strcmp(python, again) == 0));
    if (python) check_seeking(data, size, "a"), check_seeking(python, strlen(python), "a");
    free(strict);
    free(python);
    free(again);
    return 0;
}
