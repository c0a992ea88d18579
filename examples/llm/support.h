/* What every part of the engine needs: errors, files and device memory. */
#ifndef LLM_SUPPORT_H
#define LLM_SUPPORT_H

#include <stdio.h>

#include <headrace/headrace.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        hr_status tried = (call);                                                                                      \
        if (tried != HR_OK) return tried;                                                                              \
    } while (0)

/* Fails with a message of the engine's own. */
#define REFUSE(...) (set_error(__VA_ARGS__), (hr_status)HR_INVALID_ARGUMENT)
#ifdef __MINGW32__
#define PRINTF_FORMAT __MINGW_PRINTF_FORMAT
#else
#define PRINTF_FORMAT printf
#endif
__attribute__((format(PRINTF_FORMAT, 1, 2))) void set_error(const char *format, ...);

/* The cause of the failure that ends the run, whether the engine or headrace found it. */
const char *error_message(void);

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* The path is in UTF-8 on every system. */
FILE *open_to_read(const char *path);

/* Reads a text file to its end. Free `*out` with free(), also after a failure. */
hr_status read_text(FILE *file, const char *name, char **out);

/* Device buffers that are freed together. NULL is an empty list. */
typedef struct buffer_list buffer_list;

hr_status allocate(buffer_list **list, hr_device *device, size_t rows, size_t row_size, hr_span *out);
void free_buffers(buffer_list *list);

#endif
