#include "tokens.h"

#include <stdlib.h>
#include <string.h>

#define BLANK " \t\r"

hr_status sequences_create(size_t count, size_t room, sequence_list *out) {
    *out = (sequence_list){calloc(count, sizeof(sequence)), count, calloc(count, room * sizeof(int))};
    if (!out->items || !out->storage) return REFUSE("out of memory");
    for (size_t i = 0; i < count; i++) out->items[i].tokens = out->storage + i * room;
    return HR_OK;
}

/* Moves `*at` to the next line. */
static hr_status parse_line(const char **at, size_t line, size_t vocabulary, sequence *out) {
    for (*at += strspn(*at, BLANK); **at && **at != '\n'; *at += strspn(*at, BLANK)) {
        size_t length = strcspn(*at, BLANK "\n");
        unsigned long long token = strtoull(*at, NULL, 10);

        if (strspn(*at, "0123456789") < length || token >= vocabulary) {
            return REFUSE("line %zu: '%.*s' is no token of this model, whose ids go from 0 to %zu", line,
                          (int)smaller(length, 40), *at, vocabulary - 1);
        }
        out->tokens[out->length++] = (int)token;
        *at += length;
    }
    if (**at) ++*at;
    return out->length > 0 ? HR_OK : REFUSE("line %zu has no tokens", line);
}

hr_status sequences_parse(const char *text, size_t vocabulary, sequence_list *out) {
    size_t most = strlen(text) / 2 + 1; /* of tokens, and of lines */

    *out = (sequence_list){.items = calloc(most, sizeof(sequence)), .storage = calloc(most, sizeof(int))};
    if (!out->items || !out->storage) return REFUSE("out of memory");
    int *unused = out->storage;
    do {
        sequence *item = &out->items[out->count++];

        item->tokens = unused;
        TRY(parse_line(&text, out->count, vocabulary, item));
        unused += item->length;
    } while (*text);
    return HR_OK;
}

void sequences_print(const sequence_list *list, FILE *file) {
    for (const sequence *item = list->items; item < list->items + list->count; item++) {
        for (size_t i = 0; i < item->length; i++) fprintf(file, "%s%d", i ? " " : "", item->tokens[i]);
        fputc('\n', file);
    }
}

void sequences_free(sequence_list *list) {
    free(list->items);
    free(list->storage);
}
