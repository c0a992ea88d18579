#include "support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#endif

struct buffer_list {
    hr_buffer *buffer;
    buffer_list *next;
};

static char own_error[1024];

void set_error(const char *format, ...) {
    char raw[sizeof own_error];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    hr_escape(raw, strlen(raw), own_error, sizeof own_error); /* it may quote a file */
}

const char *error_message(void) { return own_error[0] ? own_error : hr_last_error(); }

FILE *open_to_read(const char *path) {
#ifdef _WIN32
    wchar_t wide[4096];

    errno = ENAMETOOLONG;
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, COUNT(wide)) ? _wfopen(wide, L"rb") : NULL;
#else
    return fopen(path, "rb");
#endif
}

hr_status read_text(FILE *file, const char *name, char **out) {
    size_t size = 0;

    *out = NULL;
    for (size_t capacity = 4096;; capacity *= 2) {
        char *grown = realloc(*out, capacity + 1);

        if (!grown) return REFUSE("out of memory for %s", name);
        *out = grown;
        size += fread(grown + size, 1, capacity - size, file);
        grown[size] = '\0';
        if (ferror(file)) return REFUSE("cannot read %s: %s", name, strerror(errno));
        if (strlen(grown) < size) return REFUSE("%s is not text", name);
        if (size < capacity) return HR_OK;
    }
}

hr_status allocate(buffer_list **list, hr_device *device, size_t rows, size_t row_size, hr_span *out) {
    if (row_size > 0 && rows > SIZE_MAX / row_size) return REFUSE("%zu rows of %zu bytes are too many", rows, row_size);
    buffer_list *entry = malloc(sizeof *entry);

    if (!entry) return REFUSE("out of memory");
    *entry = (buffer_list){.next = *list};
    *list = entry;
    TRY(hr_buffer_create(device, rows * row_size, &entry->buffer));
    *out = hr_buffer_span(entry->buffer);
    return HR_OK;
}

void free_buffers(buffer_list *list) {
    for (buffer_list *next; list; list = next) {
        next = list->next;
        hr_buffer_destroy(list->buffer);
        free(list);
    }
}
