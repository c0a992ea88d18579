/* Finds a key by the outline of the JSON alone. No branch depends on the tokens that it passes, so its time does not.
 */
#include "format/json.h"
#include "format/names.h"

/* A state is the place in a row of the byte that holds the next state. */
enum { OUTSIDE = 0, INSIDE = 8, ESCAPED = 16 };
enum { LONGEST_ESCAPE = 6 };

#define ROW(outside, inside) ((outside) << OUTSIDE | (inside) << INSIDE | INSIDE << ESCAPED)

static const uint32_t
    rows[256] =
        {
            [0 ... '!'] = ROW(OUTSIDE, INSIDE),    ['"'] = ROW(INSIDE, OUTSIDE),
            ['#' ... '['] = ROW(OUTSIDE, INSIDE),  ['\\'] = ROW(OUTSIDE, ESCAPED),
            [']' ... 0xFF] = ROW(OUTSIDE, INSIDE),
};

static const int steps[256] = {['{'] = 1, ['['] = 1, ['}'] = -1, [']'] = -1};

/* Stops before the next string, directly in the current container, that could spell `size` characters. */
static bool pass_to_string(hr_json *json, size_t size) {
    const unsigned room = HR_JSON_MAX_DEPTH - json->depth;
    unsigned depth = 0; /* wraps when the container closes */
    uint32_t state = OUTSIDE;
    size_t run = 0; /* bytes of the current string, with its opening quote */

    for (char *at = json->at; at < json->end; at++) {
        unsigned char byte = (unsigned char)*at;

        state = rows[byte] >> state & 0xFF;
        size_t outside = -(size_t)(state == OUTSIDE);
        size_t ended = run & outside & -(size_t)(depth == 0);

        run = (run + 1) & ~outside;
        depth += (unsigned)steps[byte] & (unsigned)outside;
        if (ended - (size + 1) <= (LONGEST_ESCAPE - 1) * size) {
            json->at = at - ended;
            return true;
        }
        if (depth > room) {
            json->at = at + 1;
            return steps[byte] > 0 && hr_json_fail(json, hr_json_too_deep);
        }
    }
    json->at = json->end;
    return false;
}

bool hr_json_seek_key(hr_json *json, const char *key) {
    hr_text text;

    json->just_opened = false;
    while (pass_to_string(json, strlen(key)) && hr_json_string(json, &text)) {
        if (hr_text_is(text, key) && hr_json_peek(json) == ':') {
            json->at++;
            return true;
        }
    }
    return false;
}
