/* The JSON writer. */
#include "json.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "text.h"

static size_t depth;
static bool needs_comma;

/* The length of the valid character that starts `at`, or 0. */
static size_t decode(const unsigned char *at, size_t size, uint32_t *code_point) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code_point = at[0];
    if (at[0] < 0x80) return 1;
    size_t length = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    if (at[0] < 0xc0 || at[0] >= 0xf8 || length > size) return 0;
    uint32_t value = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) return 0;
        value = value << 6 | (at[i] & 0x3fU);
    }
    *code_point = value;
    return value < least[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000) ? 0 : length;
}

static void write_character(uint32_t character) {
    if (character == '"' || character == '\\') {
        printf("\\%c", (int)character);
    } else if (character >= ' ' && character <= '~') {
        putchar((int)character);
    } else if (character < 0x10000) {
        printf("\\u%04x", character);
    } else {
        printf("\\u%04x\\u%04x", 0xd800 + ((character - 0x10000) >> 10), 0xdc00 + (character & 0x3ff));
    }
}

static void write_text(hr_text text) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    putchar('"');
    for (size_t at = 0; at < text.size;) {
        uint32_t character;
        size_t length = decode(bytes + at, text.size - at, &character);
        if (length) {
            write_character(character);
            at += length;
        } else {
            printf("\\\\x%02x", bytes[at++]);
        }
    }
    putchar('"');
}

void json_key(hr_text key) {
    if (needs_comma) putchar(',');
    write_text(key);
    putchar(':');
    needs_comma = false;
}

static void begin_value(const char *key) {
    if (key) json_key(text_of(key));
    if (needs_comma) putchar(',');
    needs_comma = true;
}

static void begin_group(const char *key, char bracket) {
    begin_value(key);
    putchar(bracket);
    needs_comma = false;
    depth++;
}

static void end_group(char bracket) {
    putchar(bracket);
    needs_comma = true;
    if (--depth == 0) putchar('\n');
}

void json_begin_object(const char *key) { begin_group(key, '{'); }
void json_end_object(void) { end_group('}'); }
void json_begin_array(const char *key) { begin_group(key, '['); }
void json_end_array(void) { end_group(']'); }

void json_null(const char *key) {
    begin_value(key);
    fputs("null", stdout);
}

void json_text(const char *key, hr_text value) {
    begin_value(key);
    write_text(value);
}

void json_string(const char *key, const char *value) {
    if (value) {
        json_text(key, text_of(value));
    } else {
        json_null(key);
    }
}

void json_number(const char *key, double value) {
    if (isfinite(value)) {
        begin_value(key);
        printf("%.6g", value);
    } else {
        json_null(key);
    }
}

void json_exact(const char *key, double value, bool single) {
    if (isfinite(value)) {
        begin_value(key);
        /* Many readers take "-0" for an integer, which has no sign. */
        printf(value == 0 ? "%.*f" : "%.*g", value == 0 ? 1 : single ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG, value);
    } else {
        json_string(key, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    }
}

void json_signed(const char *key, int64_t value) {
    begin_value(key);
    printf("%" PRId64, value);
}

void json_integer(const char *key, uint64_t value) {
    begin_value(key);
    printf("%" PRIu64, value);
}

void json_bool(const char *key, bool value) {
    begin_value(key);
    fputs(value ? "true" : "false", stdout);
}
