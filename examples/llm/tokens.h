/* Sequences of token ids, and their text form: numbers with spaces between them, a sequence on each line. */
#ifndef LLM_TOKENS_H
#define LLM_TOKENS_H

#include "support.h"

typedef struct sequence {
    int *tokens;
    size_t length;
} sequence;

typedef struct sequence_list {
    sequence *items;
    size_t count;
    int *storage; /* that the items point into */
} sequence_list;

/* Makes `count` empty sequences, each with room for `room` tokens.
 * After either function, free `out` with sequences_free(), also after a failure. */
hr_status sequences_create(size_t count, size_t room, sequence_list *out);

/* Refuses an empty line, and a token that is not below `vocabulary`. */
hr_status sequences_parse(const char *text, size_t vocabulary, sequence_list *out);

void sequences_print(const sequence_list *list, FILE *file);
void sequences_free(sequence_list *list);

#endif
