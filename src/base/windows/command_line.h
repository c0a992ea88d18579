/* Windows gives a program one line of text, which its C runtime splits. The headrace command uses this too. */
#ifndef HR_BASE_WINDOWS_COMMAND_LINE_H
#define HR_BASE_WINDOWS_COMMAND_LINE_H

#include <stdlib.h>
#include <string.h>

/* Backslashes are doubled only where a quote follows them. */
static inline char *hr_quote_word(const char *word, char *to) {
    size_t backslashes = 0;

    if (*word && !strpbrk(word, " \t\n\v\"*?")) return mempcpy(to, word, strlen(word));
    for (*to++ = '"';; word++) {
        if (!*word || *word == '"') to = (char *)memset(to, '\\', backslashes) + backslashes;
        if (!*word) break;
        if (*word == '"') *to++ = '\\';
        backslashes = *word == '\\' ? backslashes + 1 : 0;
        *to++ = *word;
    }
    *to++ = '"';
    return to;
}

/* The line that splits into `words`, which end with NULL. Free it with free(). NULL if there is no memory. */
static inline char *hr_command_line(const char *const *words) {
    size_t room = 1;

    for (const char *const *word = words; *word; word++) room += 2 * strlen(*word) + sizeof "\"\"";
    char *line = calloc(room, 1);
    for (char *end = line; line && *words; words++) {
        end = hr_quote_word(*words, end);
        if (words[1]) *end++ = ' ';
    }
    return line;
}

#endif
