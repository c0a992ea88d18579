/* A pull reader for JSON. It builds no tree and allocates nothing: strings are decoded where they lie.
 * After the first fault every call fails, so a caller may read on and look at `fault` once. */
#ifndef HR_FORMAT_JSON_H
#define HR_FORMAT_JSON_H

#include <string.h>

#include "headrace/checkpoint.h"

#define HR_JSON_MAX_DEPTH 127 /* as in the reference safetensors reader */

enum { HR_JSON_PADDING = 32 };

typedef enum hr_json_dialect {
    HR_JSON_STRICT, /* RFC 8259, with no lone surrogate and no number too large for a double */
    HR_JSON_PYTHON, /* also those two, NaN, Infinity and a byte order mark; a lone surrogate reads as U+FFFD */
} hr_json_dialect;

typedef struct hr_json {
    char *start;
    char *at;
    char *end;
    hr_json_dialect dialect;
    unsigned depth;
    bool just_opened;  /* no comma is due before the next member */
    const char *fault; /* NULL, or a phrase such as "expected a string" */
    size_t fault_offset;
} hr_json;

extern const char hr_json_too_deep[]; /* the one fault that is a limit */

/* `text` is overwritten as it is read, and must have room for HR_JSON_PADDING bytes after its `size`. */
hr_json hr_json_begin(char *text, size_t size, hr_json_dialect dialect);

/* Checks that only whitespace is left. */
bool hr_json_finish(hr_json *json);

/* Records a fault at the current place, unless there is one already, and returns false. */
bool hr_json_fail(hr_json *json, const char *fault);

/* Likewise, but at the end of the text the fault is that it ends early. */
bool hr_json_fail_expecting(hr_json *json, const char *fault);

/* The first character of the next value. */
char hr_json_peek(hr_json *json);

/* Enter a container, then read one value each time that its `next` call gives true. That gives false once the
 * container has closed, or on a fault. */
bool hr_json_enter_object(hr_json *json);
bool hr_json_next_key(hr_json *json, hr_text *key);
bool hr_json_enter_array(hr_json *json);
bool hr_json_next_item(hr_json *json);

/* A shortcut for hr_json_next_key(), for a key that is likely next: takes it if it is written with no whitespace or
 * escape. Anything else is left, and is no fault. */
static inline bool hr_json_take_key(hr_json *json, const char *key) {
    size_t size = strlen(key);
    char *at = json->just_opened ? json->at : json->at + 1;

    if (!json->just_opened && *json->at != ',') return false;
    if ((size_t)(json->end - at) < size + 3 || at[0] != '"' || memcmp(at + 1, key, size) != 0 ||
        memcmp(at + 1 + size, "\":", 2) != 0) {
        return false;
    }
    json->at = at + size + 3;
    json->just_opened = false;
    return true;
}

/* Moves to the value of the current object's next member with this ASCII key. Of what it passes it checks only the
 * nesting, so on invalid text it may miss the fault or the key. After it gives false, only `fault` is of use. */
bool hr_json_seek_key(hr_json *json, const char *key);

/* `out` points into the text, and a NUL follows it. */
bool hr_json_string(hr_json *json, hr_text *out);

/* For hr_json_string(): decodes up to the closing quote. No character grows, so `*to` never overtakes the reader. */
bool hr_json_decode_rest(hr_json *json, char **to);

/* Digits only: no sign, fraction or exponent. */
bool hr_json_unsigned(hr_json *json, uint64_t *out);

/* Takes a null if one is next. Anything else is left, and is no fault. */
bool hr_json_take_null(hr_json *json);

/* Checks any value and passes over it. */
bool hr_json_skip(hr_json *json);

#endif
