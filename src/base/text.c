#include "base/text.h"

#include "base/checked.h"

bool hr_take_prefix(hr_text *text, hr_text prefix) {
    if (text->size < prefix.size || memcmp(text->data, prefix.data, prefix.size) != 0) return false;
    *text = (hr_text){text->data + prefix.size, text->size - prefix.size};
    return true;
}

bool hr_take_word(const char **text, const char *word) {
    if (!hr_starts_with(*text, word)) return false;
    *text += strlen(word);
    return true;
}

bool hr_take_number(const char **text, uint64_t *out) {
    const char *start = *text;
    uint64_t value = 0;

    for (; **text >= '0' && **text <= '9'; ++*text) {
        if (!hr_multiply(value, 10, &value) || !hr_add(value, **text - '0', &value)) return false;
    }
    if (*text > start) *out = value;
    return *text > start;
}

size_t hr_utf8_decode(const char *text, size_t size, uint32_t *code_point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;

    if (size == 0) return 0;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) return 0;
    size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    if (length > size) return 0;

    uint32_t value = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    if (value < smallest[length] || value > 0x10FFFF || (value >= 0xD800 && value <= 0xDFFF)) return 0;
    *code_point = value;
    return length;
}

bool hr_is_utf8(hr_text text) {
    uint32_t code_point;

    for (size_t at = 0, length; at < text.size; at += length) {
        length = hr_utf8_decode(text.data + at, text.size - at, &code_point);
        if (length == 0) return false;
    }
    return true;
}

static bool is_printable(uint32_t code_point) {
    bool control = code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0);
    bool breaks_or_reorders =
        (code_point >= 0x2028 && code_point <= 0x202E) || (code_point >= 0x2066 && code_point <= 0x2069);
    bool marks_direction = code_point == 0x061C || code_point == 0x200E || code_point == 0x200F;
    return !control && !breaks_or_reorders && !marks_direction;
}

size_t hr_escape(const char *text, size_t size, char *out, size_t capacity) {
    static const char digits[] = "0123456789abcdef";
    size_t needed = 0;
    size_t written = 0;

    if (!out) capacity = 0;
    for (size_t at = 0; text && at < size;) {
        unsigned char byte = (unsigned char)text[at];
        char escaped[] = {'\\', 'x', digits[byte >> 4], digits[byte & 0xF]};
        uint32_t code_point = 0;
        size_t length = hr_utf8_decode(text + at, size - at, &code_point);
        bool plain = length > 0 && is_printable(code_point);
        size_t piece = plain ? length : sizeof escaped;

        if (needed + piece < capacity) {
            memcpy(out + needed, plain ? text + at : escaped, piece);
            written = needed + piece;
        }
        needed += piece;
        at += plain ? length : 1;
    }
    if (capacity > 0) out[written] = '\0';
    return needed;
}

hr_short_text hr_shorten(const char *text, size_t size) {
    static const char dots[] = "...";
    hr_short_text out;
    size_t room = sizeof out.text - strlen(dots);

    if (hr_escape(text, size < sizeof out.text ? size : sizeof out.text, out.text, room) >= room) {
        memcpy(out.text + strlen(out.text), dots, sizeof dots);
    }
    return out;
}
