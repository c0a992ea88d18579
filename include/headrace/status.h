/* Results, error messages and the library's version. */
#ifndef HEADRACE_STATUS_H
#define HEADRACE_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(_WIN32)
#define HR_API __attribute__((visibility("default")))
#else
#define HR_API
#endif

#ifdef __cplusplus
#define HR_BEGIN_DECLS extern "C" {
#define HR_END_DECLS }
#else
#define HR_BEGIN_DECLS
#define HR_END_DECLS
#endif

#define HR_VERSION_MAJOR 0
#define HR_VERSION_MINOR 2
#define HR_VERSION_PATCH 0

HR_BEGIN_DECLS

/** Statuses differ by what the caller should do next. Later releases may add more. */
typedef enum hr_status {
    HR_OK = 0,
    HR_INVALID_ARGUMENT = 1, /**< Mend the call or the setting. */
    HR_NOT_FOUND = 2,        /**< No such file or tensor. */
    HR_BAD_FILE = 3,         /**< The file is damaged, changed while in use, or is no checkpoint. */
    HR_IO_ERROR = 4,         /**< The system could not open or read a file. */
    HR_OUT_OF_MEMORY = 5,    /**< Free host or device memory and try again. */
    HR_NO_DEVICE = 6,        /**< The device or its driver is absent. */
    HR_UNSUPPORTED = 7,      /**< The device, its settings or this release cannot do that. */
    HR_DRIVER_ERROR = 8,     /**< The driver failed, and the device may be unusable. */
    HR_CANCELLED = 9,        /**< The caller asked to stop. */
    HR_TIMED_OUT = 10,       /**< Nothing was ready in time. Try again later. */
} hr_status;

/** Timeouts are in nanoseconds. */
#define HR_NO_WAIT ((uint64_t)0)
#define HR_FOREVER UINT64_MAX

/** The message of the last call that failed on this thread, or "" if none has.
 *  It is one line of valid UTF-8 with no control characters, valid until this thread's next call.
 *  Thread-safe. Does not block. */
HR_API const char *hr_last_error(void);

/** The errno behind that message, such as EACCES, or 0 if the system gave none. Thread-safe. Does not block. */
HR_API int hr_last_errno(void);

/** The constant's name, such as "HR_BAD_FILE". Thread-safe. Does not block. */
HR_API const char *hr_status_name(hr_status status);

/** The version of the library in use, such as "0.1.0". Thread-safe. Does not block. */
HR_API const char *hr_version(void);

/** Makes `size` untrusted bytes, such as a tensor's name, safe to print: control characters, marks that reorder
 *  text and invalid UTF-8 become `\xNN`. Writes at most `capacity` bytes, a NUL included, and never half a character.
 *  Returns the length of the whole result, which is at most 4 * `size`. Thread-safe. Does not block. */
HR_API size_t hr_escape(const char *text, size_t size, char *out, size_t capacity);

HR_END_DECLS

#endif
