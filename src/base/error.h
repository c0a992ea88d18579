/* The calling thread's error message. Every message is escaped as it is stored, so paths may be passed as they are. */
#ifndef HR_BASE_ERROR_H
#define HR_BASE_ERROR_H

#include <stdarg.h>

#include "headrace/status.h"

/* To GCC for Windows, plain "printf" means Microsoft's old formats. */
#ifdef __clang__
#define HR_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#else
#define HR_PRINTF(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#endif

/* Returns from the calling function if `call` fails. Only for functions with nothing to clean up. */
#define HR_TRY(call)                                                                                                   \
    do {                                                                                                               \
        hr_status tried_ = (call);                                                                                     \
        if (tried_ != HR_OK) return tried_;                                                                            \
    } while (0)

enum { HR_MESSAGE_SIZE = 2048 };

/* A copy of a message, to carry it from a worker to the caller or past a failure that is survived. */
typedef struct hr_message {
    char text[HR_MESSAGE_SIZE];
    int system_code; /* for hr_last_errno() */
} hr_message;

/* Formats and escapes, as for the current message. `out` starts zeroed, or as a message. */
void hr_message_format(hr_message *out, const char *format, va_list arguments) HR_PRINTF(2, 0);

/* Arguments may include hr_last_error(), to add context to the current message. */
void hr_message_set(const char *format, ...) HR_PRINTF(1, 2);
/* Gives the current message its errno. A later message that quotes this one keeps it. */
void hr_message_set_errno(int code);
void hr_message_save(hr_message *out);
void hr_message_restore(const hr_message *message);

/* Runs a statement, and leaves the current message as it was. */
#define HR_QUIETLY(...)                                                                                                \
    do {                                                                                                               \
        hr_message kept_;                                                                                              \
        hr_message_save(&kept_);                                                                                       \
        __VA_ARGS__;                                                                                                   \
        hr_message_restore(&kept_);                                                                                    \
    } while (0)

/* Sets the message and gives `status`. Macros, so that static analysis sees which status comes back. */
#define hr_fail(status, ...) (hr_message_set(__VA_ARGS__), (hr_status)(status))
#define hr_fail_errno(status, code, ...) (hr_message_set(__VA_ARGS__), hr_message_set_errno(code), (hr_status)(status))
#define hr_fail_null(name) hr_fail(HR_INVALID_ARGUMENT, "%s is NULL", name)
#define hr_fail_memory(what) hr_fail(HR_OUT_OF_MEMORY, "out of host memory for %s", what)

/* One line on stderr, for HEADRACE_LOG. */
void hr_log(const char *format, ...) HR_PRINTF(1, 2);

#endif
