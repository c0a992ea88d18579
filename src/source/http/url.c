#include "source/http/url.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "headrace/remote.h"

void hr_url_add(hr_url *url, const char *format, ...) {
    size_t room = sizeof url->text - url->size;
    va_list arguments;

    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(url->text + url->size, room, format, arguments);
    va_end(arguments);
    url->too_long |= size >= room;
    if (size < room) url->size += size;
}

static bool is_escape(const char *text) {
    return text[0] == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
}

void hr_url_encode(hr_url *url, const char *text, const char *spared) {

    for (; *text && !url->too_long; text++) {
        bool stays =
            strchr(HR_ALPHANUMERIC "-._~", *text) || (strchr(spared, *text) && (*text != '%' || is_escape(text)));

        hr_url_add(url, stays ? "%c" : "%%%02X", (unsigned char)*text);
    }
}

void hr_url_decode(char *text) {
    char *to = text;

    while (*text) {
        long value = is_escape(text) ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : 0;

        *to++ = (char)(value ? value : *text);
        text += value ? 3 : 1;
    }
    *to = '\0';
}

bool hr_url_has_scheme(const char *text, const char *scheme) { return strncasecmp(text, scheme, strlen(scheme)) == 0; }

bool hr_url_is_web(const char *text) {
    return hr_url_has_scheme(text, "http://") || hr_url_has_scheme(text, "https://");
}

size_t hr_url_origin_size(const char *text) {
    const char *mark = strstr(text, "://");
    size_t start = mark ? (size_t)(mark - text) + strlen("://") : 0;

    return start + strcspn(text + start, "/?#");
}

bool hr_url_same_origin(const char *a, const char *b) {
    size_t size = hr_url_origin_size(a);

    return size == hr_url_origin_size(b) && strncasecmp(a, b, size) == 0;
}

bool hr_is_address(const char *path) {
    return path && (hr_url_is_web(path) || hr_url_has_scheme(path, "hf://") || hr_url_has_scheme(path, "s3://") ||
                    hr_url_has_scheme(path, "gs://"));
}

void hr_redact(const char *path, char *out, size_t capacity) {
    if (!hr_is_address(path) || hr_url_has_scheme(path, "hf://")) {
        (void)snprintf(out, capacity, "%s", path ? path : "");
        return;
    }
    const char *start = strstr(path, "://") + strlen("://");
    const char *host = path + hr_url_origin_size(path);

    while (host > start && host[-1] != '@') host--;
    size_t size = hr_url_is_web(path) ? strcspn(host, "?#") : strlen(host);
    (void)snprintf(out, capacity, "%.*s%.*s", (int)(start - path), path, (int)size, host);
}
