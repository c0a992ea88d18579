/* Decodes a JSON string that has an escape or a byte outside ASCII. A branch on each character's kind would be
 * mispredicted so often that a file of them took seconds, so an automaton reads all but the \u escapes. */
#include "format/json.h"

/* A state is the place in a row of the 6 bits that hold the next state. */
enum {
    STOP = 0,
    BETWEEN = 6, /* two characters */
    ESCAPED = 12,
    ONE_MORE = 18, /* byte of UTF-8 */
    TWO_MORE = 24,
    THREE_MORE = 30,
    AFTER_E0 = 36, /* these four leads narrow the range of the byte after them */
    AFTER_ED = 42,
    AFTER_F0 = 48,
    AFTER_F4 = 54,
    STATE_MASK = 63,
};

#define GO(from, to) ((uint64_t)(to) << (from))
#define PLAIN (GO(BETWEEN, BETWEEN) | GO(ESCAPED, BETWEEN))
#define CONTINUES (GO(ONE_MORE, BETWEEN) | GO(TWO_MORE, ONE_MORE) | GO(THREE_MORE, TWO_MORE))

static const uint64_t rows[256] = {
    [' ' ... '!'] = PLAIN,
    ['"'] = GO(ESCAPED, BETWEEN),
    ['#' ... '['] = PLAIN,
    ['\\'] = GO(BETWEEN, ESCAPED) | GO(ESCAPED, BETWEEN),
    [']' ... 0x7F] = PLAIN,
    [0x80 ... 0x8F] = CONTINUES | GO(AFTER_ED, ONE_MORE) | GO(AFTER_F4, TWO_MORE),
    [0x90 ... 0x9F] = CONTINUES | GO(AFTER_ED, ONE_MORE) | GO(AFTER_F0, TWO_MORE),
    [0xA0 ... 0xBF] = CONTINUES | GO(AFTER_E0, ONE_MORE) | GO(AFTER_F0, TWO_MORE),
    [0xC2 ... 0xDF] = GO(BETWEEN, ONE_MORE),
    [0xE0] = GO(BETWEEN, AFTER_E0),
    [0xE1 ... 0xEC] = GO(BETWEEN, TWO_MORE),
    [0xED] = GO(BETWEEN, AFTER_ED),
    [0xEE ... 0xEF] = GO(BETWEEN, TWO_MORE),
    [0xF0] = GO(BETWEEN, AFTER_F0),
    [0xF1 ... 0xF3] = GO(BETWEEN, THREE_MORE),
    [0xF4] = GO(BETWEEN, AFTER_F4),
};

static const char meanings[256] = {
    ['"'] = '"', ['\\'] = '\\', ['/'] = '/', ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t'};

/* Stops at the start of the first character that the automaton does not take. Returns whether it lay in the middle of
 * a UTF-8 sequence, whose bytes may then be overwritten. */
static bool decode_simple(hr_json *json, char **out) {
    char *at = json->at;
    char *to = *out;
    size_t begun = 0; /* bytes of the current character */
    uint64_t state = BETWEEN;

    for (;; at++) {
        unsigned char byte = (unsigned char)*at;
        uint64_t next = rows[byte] >> state & STATE_MASK;
        char decoded = (char)(byte ^ ((byte ^ meanings[byte]) & -(state == ESCAPED)));

        if (next == STOP || decoded == '\0') break;
        *to = decoded;
        to += next != ESCAPED;
        begun = (begun + 1) * (next != BETWEEN);
        state = next;
    }
    json->at = at - begun;
    *out = to;
    return state > ESCAPED;
}

/* Reads \uXXXX. */
static bool read_code_unit(const char *at, uint32_t *unit) {
    if (at[0] != '\\' || at[1] != 'u') return false;
    *unit = 0;
    for (int i = 2; i < 6; i++) {
        unsigned byte = (unsigned char)at[i];

        if ((byte - '0' < 10) + ((byte | ('a' - 'A')) - 'a' < 6) == 0) return false;
        *unit = *unit << 4 | ((byte & 0xF) + (byte >= 'A') * 9U);
    }
    return true;
}

/* Always writes four bytes, which an escape's six have room for. */
static char *write_utf8(char *to, uint64_t code_point) {
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);

    to[0] = (char)(leads[more] | code_point >> 6 * more);
    for (int i = 1; i < 4; i++) to[i] = (char)(0x80 | (code_point << 6 * i >> 6 * more & 0x3F));
    return to + more + 1;
}

static bool decode_code_point(hr_json *json, char **to) {
    uint32_t value;
    uint32_t low;

    if (!read_code_unit(json->at, &value)) return hr_json_fail(json, "a string has an invalid escape");
    json->at += 6;
    if (value >= 0xD800 && value < 0xDC00 && read_code_unit(json->at, &low) && low >= 0xDC00 && low < 0xE000) {
        value = 0x10000 + ((value - 0xD800) << 10) + (low - 0xDC00);
        json->at += 6;
    } else if (value >= 0xD800 && value < 0xE000) {
        if (json->dialect == HR_JSON_STRICT) return hr_json_fail(json, "a string has a lone surrogate");
        value = 0xFFFD;
    }
    *to = write_utf8(*to, value);
    return true;
}

/* Inlined, this rare path would have every plain string save and restore its registers. */
__attribute__((noinline)) bool hr_json_decode_rest(hr_json *json, char **to) {
    for (;;) {
        bool in_sequence = decode_simple(json, to);

        if (in_sequence || (unsigned char)*json->at >= 0x80) return hr_json_fail(json, "a string is not valid UTF-8");
        if (*json->at == '"') return true;
        if (*json->at != '\\') return hr_json_fail_expecting(json, "a string has a raw control character");
        if (!decode_code_point(json, to)) return false;
    }
}
