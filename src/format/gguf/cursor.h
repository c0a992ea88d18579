/* Reads a binary header, whose size is known only at its end, from front to back. */
#ifndef HR_FORMAT_CURSOR_H
#define HR_FORMAT_CURSOR_H

#include "format/header.h"

typedef hr_status hr_survey(const hr_header *header);

typedef struct hr_cursor {
    const hr_header *header; /* borrowed */
    hr_survey *survey;       /* if not NULL, it must pass before more than HR_SURVEY_SIZE bytes are read */
    const char *at;          /* the bytes from `at` to `end` are read from the file and not yet taken */
    const char *end;
    uint64_t end_offset; /* where `end` is in the file */
    uint64_t promised;   /* bytes that later items of the enclosing arrays need, which no other claim may count on */
    char *window;        /* owned */
} hr_cursor;

/* Close `cursor` whatever this returns. */
hr_status hr_cursor_open(const hr_header *header, hr_survey *survey, hr_cursor *cursor);
void hr_cursor_close(hr_cursor *cursor);

static inline uint64_t hr_cursor_offset(const hr_cursor *cursor) {
    return cursor->end_offset - (uint64_t)(cursor->end - cursor->at);
}

/* Fails unless `count` things of at least `size` bytes each can still follow, in the file and within the limit on a
 * header. Ask before allocating for them. `things` is a plural, for the message. */
hr_status hr_cursor_expect(const hr_cursor *cursor, uint64_t count, size_t size, const char *things);

hr_status hr_cursor_read_on(hr_cursor *cursor, void *to, size_t size);

static inline hr_status hr_cursor_read(hr_cursor *cursor, void *to, size_t size) {
    if (size > (size_t)(cursor->end - cursor->at)) return hr_cursor_read_on(cursor, to, size);
    memcpy(to, cursor->at, size);
    cursor->at += size;
    return HR_OK;
}

/* Passes over bytes that hr_cursor_expect() has vouched for. */
void hr_cursor_skip(hr_cursor *cursor, size_t size);

#endif
