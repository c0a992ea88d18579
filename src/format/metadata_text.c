/* Writes metadata's numbers and the summary of its arrays. */
#include "format/metadata_text.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { TEXT_SIZE = 48 };

static bool as_unsigned(const hr_metadata_value *value, uint64_t *out) {
    switch (value->type) {
    case HR_METADATA_U8: *out = *value->items.u8; return true;
    case HR_METADATA_U16: *out = *value->items.u16; return true;
    case HR_METADATA_U32: *out = *value->items.u32; return true;
    case HR_METADATA_U64: *out = *value->items.u64; return true;
    default: return false;
    }
}

static bool as_signed(const hr_metadata_value *value, int64_t *out) {
    switch (value->type) {
    case HR_METADATA_I8: *out = (int64_t)*value->items.i8; return true;
    case HR_METADATA_I16: *out = *value->items.i16; return true;
    case HR_METADATA_I32: *out = *value->items.i32; return true;
    case HR_METADATA_I64: *out = *value->items.i64; return true;
    default: return false;
    }
}

bool hr_metadata_natural(const hr_metadata_value *value, uint64_t *out) {
    int64_t number;

    if (value->is_array) return false;
    if (as_unsigned(value, out)) return true;
    if (!as_signed(value, &number) || number < 0) return false;
    *out = (uint64_t)number;
    return true;
}

/* A locale's decimal point may be any character, and of several bytes. */
static void use_a_period(char *text) {
    char *point = text + strspn(text, "+-0123456789aefin");
    const char *fraction = point + strcspn(point, "0123456789");

    if (*point == '\0') return;
    *point = '.';
    memmove(point + 1, fraction, strlen(fraction) + 1);
}

/* With no more digits than it takes to read back the same. */
static void write_real(char text[TEXT_SIZE], double number, bool single) {
    int most = single ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;

    for (int digits = single ? FLT_DIG : DBL_DIG; digits <= most; digits++) {
        (void)snprintf(text, TEXT_SIZE, "%.*g", digits, number);
        if ((single ? (double)strtof(text, NULL) : strtod(text, NULL)) == number) break;
    }
    use_a_period(text);
}

bool hr_metadata_text(hr_arena *arena, const hr_metadata_value *value, hr_text *out) {
    char text[TEXT_SIZE];
    uint64_t natural;
    int64_t integer;

    if (value->is_array) {
        (void)snprintf(text, sizeof text, "%s[%zu]", hr_metadata_type_name(value->type), value->count);
    } else if (value->type == HR_METADATA_STRING) {
        *out = *value->items.string;
        return true;
    } else if (value->type == HR_METADATA_BOOL) {
        *out = hr_text_of(*value->items.boolean ? "true" : "false");
        return true;
    } else if (as_unsigned(value, &natural)) {
        (void)snprintf(text, sizeof text, "%" PRIu64, natural);
    } else if (as_signed(value, &integer)) {
        (void)snprintf(text, sizeof text, "%" PRId64, integer);
    } else {
        bool single = value->type == HR_METADATA_F32;

        write_real(text, single ? (double)*value->items.f32 : *value->items.f64, single);
    }
    *out = hr_text_of(text);
    return hr_arena_keep(arena, out);
}
