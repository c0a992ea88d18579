/* Untrusted bytes as text. */
#ifndef HR_BASE_TEXT_H
#define HR_BASE_TEXT_H

#include "headrace/status.h"

/* The length, 1 to 4, of the valid UTF-8 character that starts `text`, or 0. Overlong forms and surrogates are
 * invalid. */
size_t hr_utf8_decode(const char *text, size_t size, uint32_t *code_point);

typedef struct hr_short_text {
    char text[256];
} hr_short_text;

/* A name for a message: escaped, NULs too, and cut with "..." so that it cannot push the cause out.
 * Use it within one expression: hr_fail(..., "tensor '%s'", hr_shorten(name, size).text). */
hr_short_text hr_shorten(const char *text, size_t size);

#endif
