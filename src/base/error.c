#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local hr_message current;

static void format_escaped(hr_message *out, const char *format, va_list arguments) HR_PRINTF(2, 0);

static void format_escaped(hr_message *out, const char *format, va_list arguments) {
    hr_message raw;

    if (vsnprintf(raw.text, sizeof raw.text, format, arguments) < 0) raw.text[0] = '\0';
    hr_escape(raw.text, strlen(raw.text), out->text, sizeof out->text);
}

void hr_message_set(const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    format_escaped(&current, format, arguments);
    va_end(arguments);
}

void hr_message_save(hr_message *out) { memcpy(out->text, current.text, strlen(current.text) + 1); }

void hr_message_restore(const hr_message *message) { memcpy(current.text, message->text, strlen(message->text) + 1); }

void hr_log(const char *format, ...) {
    hr_message line;
    va_list arguments;

    va_start(arguments, format);
    format_escaped(&line, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "headrace: %s\n", line.text);
}

const char *hr_last_error(void) { return current.text; }

const char *hr_status_name(hr_status status) {
    switch (status) {
    case HR_OK: return "HR_OK";
    case HR_INVALID_ARGUMENT: return "HR_INVALID_ARGUMENT";
    case HR_NOT_FOUND: return "HR_NOT_FOUND";
    case HR_BAD_FILE: return "HR_BAD_FILE";
    case HR_IO_ERROR: return "HR_IO_ERROR";
    case HR_OUT_OF_MEMORY: return "HR_OUT_OF_MEMORY";
    case HR_NO_DEVICE: return "HR_NO_DEVICE";
    case HR_UNSUPPORTED: return "HR_UNSUPPORTED";
    case HR_DRIVER_ERROR: return "HR_DRIVER_ERROR";
    case HR_CANCELLED: return "HR_CANCELLED";
    case HR_TIMED_OUT: return "HR_TIMED_OUT";
    }
    return "unknown status";
}

#define VERSION_TEXT(major, minor, patch) #major "." #minor "." #patch
#define VERSION(major, minor, patch) VERSION_TEXT(major, minor, patch)

const char *hr_version(void) { return VERSION(HR_VERSION_MAJOR, HR_VERSION_MINOR, HR_VERSION_PATCH); }
