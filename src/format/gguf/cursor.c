/* A window that slides over a file. */
#include "format/gguf/cursor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "format/bounds.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are taken as the file has them");

static uint64_t limit_of(const hr_cursor *cursor) { return hr_min(cursor->header->size, HR_MAX_GGUF_HEADER_SIZE); }

hr_status hr_cursor_open(const hr_header *header, hr_survey *survey, hr_cursor *cursor) {
    char *window = malloc(HR_WINDOW_SIZE);

    *cursor = (hr_cursor){.header = header, .survey = survey, .at = window, .end = window, .window = window};
    return window ? HR_OK : hr_fail_memory(header->path);
}

void hr_cursor_close(hr_cursor *cursor) {
    free(cursor->window);
    *cursor = (hr_cursor){0};
}

static hr_status fail_limit(const hr_cursor *cursor) {
    return hr_fail(HR_BAD_FILE, "%s: its header is over the limit of %d bytes", cursor->header->path,
                   HR_MAX_GGUF_HEADER_SIZE);
}

hr_status hr_cursor_expect(const hr_cursor *cursor, uint64_t count, size_t size, const char *things) {
    uint64_t offset = hr_cursor_offset(cursor);
    uint64_t size_of_file = cursor->header->size;
    uint64_t left = size_of_file - hr_min(offset + cursor->promised, size_of_file);
    uint64_t needed;

    if (!hr_multiply(count, size, &needed) || needed > left) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it is truncated or damaged: at byte %" PRIu64 " its header announces %" PRIu64
                       " %s, and only %" PRIu64 " bytes are left for them",
                       cursor->header->path, offset, count, things, left);
    }
    return hr_fits(offset + cursor->promised, needed, limit_of(cursor)) ? HR_OK : fail_limit(cursor);
}

static hr_status slide(hr_cursor *cursor) {
    size_t size = hr_min(HR_WINDOW_SIZE, limit_of(cursor) - cursor->end_offset);

    if (cursor->end_offset == cursor->header->size) {
        return hr_fail(HR_BAD_FILE, "%s: it is truncated: it ends within its header, after %" PRIu64 " bytes",
                       cursor->header->path, cursor->end_offset);
    }
    if (size == 0) return fail_limit(cursor);
    if (cursor->survey && cursor->end_offset >= HR_SURVEY_SIZE) {
        HR_TRY(cursor->survey(cursor->header));
        cursor->survey = NULL;
    }
    HR_TRY(hr_reader_read(&cursor->header->reader, cursor->end_offset, cursor->window, size));
    cursor->at = cursor->window;
    cursor->end = cursor->window + size;
    cursor->end_offset += size;
    return HR_OK;
}

hr_status hr_cursor_read_on(hr_cursor *cursor, void *to, size_t size) {
    for (size_t done = 0; done < size;) {
        if (cursor->at == cursor->end) HR_TRY(slide(cursor));

        size_t piece = hr_min(size - done, (size_t)(cursor->end - cursor->at));
        memcpy((char *)to + done, cursor->at, piece);
        cursor->at += piece;
        done += piece;
    }
    return HR_OK;
}

void hr_cursor_skip(hr_cursor *cursor, size_t size) {
    size_t in_window = hr_min(size, (size_t)(cursor->end - cursor->at));

    cursor->at += in_window;
    cursor->end_offset += size - in_window;
}
