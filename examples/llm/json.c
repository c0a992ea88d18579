#include "json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SPACE " \t\r\n"

/* Each skip returns what follows, or NULL if the text is broken. */
static const char *skip_space(const char *at) { return at ? at + strspn(at, SPACE) : NULL; }

static const char *skip_mark(const char *at, char mark) {
    at = skip_space(at);
    return at && *at == mark ? skip_space(at + 1) : NULL;
}

static const char *skip_string(const char *at) {
    if (!at || *at != '"') return NULL;
    for (at++; *at && *at != '"'; at++)
        if (*at == '\\' && at[1]) at++;
    return *at ? at + 1 : NULL;
}

static const char *skip_value(const char *at) {
    size_t depth = 0;

    if (!at || strchr(",:]}", *at)) return NULL;
    if (!strchr("\"[{", *at)) return at + strcspn(at, SPACE ",]}");
    do {
        if (*at == '[' || *at == '{') depth++;
        if (*at == ']' || *at == '}') depth--;
        at = *at == '"' ? skip_string(at) : *at ? at + 1 : NULL;
    } while (at && depth > 0);
    return at;
}

/* Skips an object, and notes the last value that `key` has in it. */
static const char *search_object(const char *at, const char *key, const char **found) {
    size_t length = strlen(key);

    at = skip_mark(at, '{');
    while (at && *at != '}') {
        const char *name_end = skip_string(at);
        const char *value = skip_mark(name_end, ':');

        if (value && (size_t)(name_end - at) == length + 2 && memcmp(at + 1, key, length) == 0) *found = value;
        at = skip_space(skip_value(value));
        if (at && *at != '}') at = skip_mark(at, ',');
    }
    return skip_mark(at, '}');
}

bool json_is_object(const char *text) {
    const char *unused = NULL;
    const char *end = search_object(text, "", &unused);

    return end && *end == '\0';
}

const char *json_find(const char *object, const char *key) {
    const char *found = NULL;

    return search_object(object, key, &found) && found && !json_equals(found, "null") ? found : NULL;
}

bool json_equals(const char *value, const char *literal) {
    return strncmp(value, literal, strlen(literal)) == 0 && skip_value(value) == value + strlen(literal);
}

int json_length(const char *value) { return (int)(skip_value(value) - value); }

double json_number(const char *value) {
    char *end = NULL;
    double number = strtod(value, &end);

    return end == skip_value(value) ? number : NAN;
}
