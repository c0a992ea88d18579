/* The JSON reader. The NULs after the text stop every scan, so none compares against the end. */
#include "format/json.h"

#include <string.h>

#define QUOTE(value) #value
#define NUMBER_TEXT(macro) QUOTE(macro)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headrace needs a little-endian platform");

const char hr_json_too_deep[] = "nesting is deeper than the limit of " NUMBER_TEXT(HR_JSON_MAX_DEPTH);

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* No word is longer than the padding. */
static inline bool take_word(hr_json *json, const char *word) {
    if (memcmp(json->at, word, strlen(word)) != 0) return false;
    json->at += strlen(word);
    return true;
}

hr_json hr_json_begin(char *text, size_t size, hr_json_dialect dialect) {
    hr_json json = {.start = text, .at = text, .end = text + size, .dialect = dialect};

    memset(text + size, 0, HR_JSON_PADDING);
    if (dialect == HR_JSON_PYTHON) take_word(&json, "\xEF\xBB\xBF");
    return json;
}

bool hr_json_fail(hr_json *json, const char *fault) {
    if (!json->fault) {
        json->fault = fault;
        json->fault_offset = (size_t)(json->at - json->start);
    }
    json->at = json->end;
    return false;
}

bool hr_json_fail_expecting(hr_json *json, const char *fault) {
    return hr_json_fail(json, json->at == json->end ? "the JSON ends early" : fault);
}

char hr_json_peek(hr_json *json) {
    for (;; json->at++) {
        char c = *json->at;

        if ((unsigned char)c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t')) return c;
    }
}

static inline bool take(hr_json *json, char wanted) {
    if (*json->at != wanted && hr_json_peek(json) != wanted) return false;
    json->at++;
    return true;
}

bool hr_json_finish(hr_json *json) {
    hr_json_peek(json);
    return json->at == json->end ? !json->fault : hr_json_fail(json, "something follows the JSON");
}

static inline bool enter(hr_json *json, char opener, const char *fault) {
    if (!take(json, opener)) return hr_json_fail_expecting(json, fault);
    if (++json->depth > HR_JSON_MAX_DEPTH) return hr_json_fail(json, hr_json_too_deep);
    json->just_opened = true;
    return true;
}

static inline bool next(hr_json *json, char closer, const char *fault) {
    bool first = json->just_opened;

    json->just_opened = false;
    if (take(json, closer)) {
        json->depth--;
        return false;
    }
    return first ? !json->fault : take(json, ',') || hr_json_fail_expecting(json, fault);
}

bool hr_json_enter_object(hr_json *json) { return enter(json, '{', "expected an object"); }
bool hr_json_enter_array(hr_json *json) { return enter(json, '[', "expected an array"); }
bool hr_json_next_item(hr_json *json) { return next(json, ']', "expected ',' or ']'"); }

bool hr_json_next_key(hr_json *json, hr_text *key) {
    return next(json, '}', "expected ',' or '}'") && hr_json_string(json, key) &&
           (take(json, ':') || hr_json_fail_expecting(json, "expected ':'"));
}

/* Finds the first quote, backslash, control character or byte outside ASCII, eight bytes at a time. A borrow can
 * flag a byte wrongly, but only above one that is flagged rightly. */
static char *pass_plain(char *at) {
    const uint64_t ones = 0x0101010101010101U;

    for (;; at += sizeof ones) {
        uint64_t word;

        memcpy(&word, at, sizeof word);
        uint64_t flags = word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        flags &= ones << 7;
        if (flags != 0) return at + __builtin_ctzll(flags) / 8;
    }
}

bool hr_json_string(hr_json *json, hr_text *out) {
    if (!take(json, '"')) return hr_json_fail_expecting(json, "expected a string");

    char *first = json->at;
    char *to = pass_plain(first);
    json->at = to;
    if (*to != '"' && !hr_json_decode_rest(json, &to)) return false;
    json->at++;
    *to = '\0';
    *out = (hr_text){first, (size_t)(to - first)};
    return true;
}

bool hr_json_unsigned(hr_json *json, uint64_t *out) {
    static const char fault[] = "expected a whole number from 0 to 2^64 - 1";
    static const char largest[] = "18446744073709551615";
    uint64_t value = 0;

    if (!is_digit(hr_json_peek(json))) return hr_json_fail_expecting(json, fault);
    char *at = json->at;
    if (at[0] == '0' && is_digit(at[1])) return hr_json_fail(json, fault);
    for (; is_digit(*at); at++) value = value * 10 + (uint64_t)(*at - '0');

    size_t digits = (size_t)(at - json->at);
    if (digits > strlen(largest) || (digits == strlen(largest) && memcmp(json->at, largest, digits) > 0)) {
        return hr_json_fail(json, fault);
    }
    if (*at == '.' || *at == 'e' || *at == 'E') return hr_json_fail(json, fault);
    json->at = at;
    *out = value;
    return true;
}

bool hr_json_take_null(hr_json *json) { return hr_json_peek(json) == 'n' && take_word(json, "null"); }

static bool take_digits(hr_json *json) {
    char *first = json->at;
    char *at = first;

    while (is_digit(*at)) at++;
    json->at = at;
    return at != first;
}

/* Whether `digits` (which may hold a point), read as 0.DIGITS times 10 to the `power`, would round to infinity. */
static bool overflows_double(const char *digits, int64_t power) {
    static const char threshold[] = "17976931348623158079";
    const int64_t threshold_power = 309;

    for (; *digits == '0' || *digits == '.'; digits++) power -= *digits == '0';
    if (!is_digit(*digits)) return false;
    if (power != threshold_power) return power > threshold_power;
    for (const char *limit = threshold; *limit; limit++, digits++) {
        if (*digits == '.') digits++;
        if (*digits != *limit) return is_digit(*digits) && *digits > *limit;
    }
    return true;
}

static bool take_exponent(hr_json *json, int64_t *exponent) {
    const int64_t beyond_any_text = (int64_t)1 << 40;

    if (!take_word(json, "e") && !take_word(json, "E")) return true;
    bool negative = !take_word(json, "+") && take_word(json, "-");
    const char *digit = json->at;
    if (!take_digits(json)) return false;
    for (; digit < json->at && *exponent < beyond_any_text; digit++) *exponent = *exponent * 10 + (*digit - '0');
    if (negative) *exponent = -*exponent;
    return true;
}

static bool skip_number(hr_json *json) {
    int64_t exponent = 0;

    take_word(json, "-");
    const char *digits = json->at;
    if (!take_word(json, "0") && !take_digits(json)) {
        return (json->dialect == HR_JSON_PYTHON && take_word(json, "Infinity")) ||
               hr_json_fail_expecting(json, "expected a value");
    }

    int64_t whole_digits = json->at - digits;
    if ((take_word(json, ".") && !take_digits(json)) || !take_exponent(json, &exponent)) {
        return hr_json_fail_expecting(json, "expected a digit");
    }
    if (json->dialect == HR_JSON_STRICT && overflows_double(digits, whole_digits + exponent)) {
        return hr_json_fail(json, "a number is out of range");
    }
    return true;
}

bool hr_json_skip(hr_json *json) { // NOLINT(misc-no-recursion): HR_JSON_MAX_DEPTH bounds it
    hr_text text;

    switch (hr_json_peek(json)) {
    case '"': return hr_json_string(json, &text);
    case '{':
        hr_json_enter_object(json);
        while (hr_json_next_key(json, &text)) hr_json_skip(json);
        return !json->fault;
    case '[':
        hr_json_enter_array(json);
        while (hr_json_next_item(json)) hr_json_skip(json);
        return !json->fault;
    case 'n':
    case 't':
    case 'f':
    case 'N':
        return take_word(json, "null") || take_word(json, "true") || take_word(json, "false") ||
               (json->dialect == HR_JSON_PYTHON && take_word(json, "NaN")) ||
               hr_json_fail_expecting(json, "expected a value");
    default: return skip_number(json);
    }
}
