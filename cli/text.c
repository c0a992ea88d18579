/* Names and quantities for people to read. */
#include "text.h"

#include <stdio.h>

#include "command.h"

static bool continues_character(char byte) { return ((unsigned char)byte & 0xc0) == 0x80; }

void print_escaped(hr_text text) {
    enum { PIECE = 1024, MOST_CONTINUATIONS = 3 };
    char escaped[4 * PIECE + 1];
    while (text.size > 0) {
        size_t size = text.size < PIECE ? text.size : PIECE;
        while (size < text.size && size > PIECE - MOST_CONTINUATIONS && continues_character(text.data[size])) size--;
        hr_escape(text.data, size, escaped, sizeof escaped);
        fputs(escaped, stdout);
        text = (hr_text){text.data + size, text.size - size};
    }
}

phrase shorten(hr_text text) {
    static const char dots[] = "...";
    phrase out;
    size_t room = sizeof out.text - strlen(dots);
    if (hr_escape(text.data, text.size, out.text, room) >= room) memcpy(strchr(out.text, '\0'), dots, sizeof dots);
    return out;
}

phrase format_bytes(double bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT(units); unit++) bytes /= 1000;
    int decimals = unit == 0 || bytes >= 99.95 ? 0 : bytes >= 9.995 ? 1 : 2;
    phrase out;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, bytes, units[unit]);
    return out;
}

phrase format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    uint64_t scale = 1;
    for (; bytes / scale >= KIB && unit + 1 < COUNT(units); unit++) scale *= KIB;
    phrase out;
    snprintf(out.text, sizeof out.text, "%.*f %s", bytes % scale != 0, (double)bytes / (double)scale, units[unit]);
    return out;
}

shown_path redact(const char *path) {
    shown_path out;
    hr_redact(path, out.text, sizeof out.text);
    return out;
}
