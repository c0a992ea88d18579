/* Text: comparing it, reading numbers from it, and showing bytes that cannot be trusted. */
#ifndef HR_BASE_TEXT_H
#define HR_BASE_TEXT_H

#include <string.h>

#include "headrace/checkpoint.h"

static inline hr_text hr_text_of(const char *string) { return (hr_text){string, strlen(string)}; }

static inline bool hr_text_equal(hr_text a, hr_text b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static inline bool hr_text_is(hr_text text, const char *string) { return hr_text_equal(text, hr_text_of(string)); }

static inline bool hr_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Each moves the text past what it takes. It gives false if that is not there, or if the number overflows. */
bool hr_take_prefix(hr_text *text, hr_text prefix);
bool hr_take_word(const char **text, const char *word);
bool hr_take_number(const char **text, uint64_t *out); /* decimal digits, with no sign or blank before them */

/* The length, 1 to 4, of the valid UTF-8 character that starts `text`, or 0. Overlong forms and surrogates are
 * invalid. */
size_t hr_utf8_decode(const char *text, size_t size, uint32_t *code_point);
bool hr_is_utf8(hr_text text);

typedef struct hr_short_text {
    char text[256];
} hr_short_text;

/* A name for a message: escaped, NULs too, and cut with "..." so that it cannot push the cause out.
 * Use it within one expression: hr_fail(..., "tensor '%s'", hr_shown(name).text). */
hr_short_text hr_shorten(const char *text, size_t size);
static inline hr_short_text hr_shown(hr_text text) { return hr_shorten(text.data, text.size); }

#endif
