#include "base/error.h"

#include <stdio.h>
#include <string.h>

static _Thread_local hr_message current;

void hr_message_format(hr_message *out, const char *format, va_list arguments) {
    hr_message raw;

    if (vsnprintf(raw.text, sizeof raw.text, format, arguments) < 0) raw.text[0] = '\0';
    if (out->system_code != 0 && !strstr(raw.text, out->text)) out->system_code = 0;
    hr_escape(raw.text, strlen(raw.text), out->text, sizeof out->text);
}

void hr_message_set(const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    hr_message_format(&current, format, arguments);
    va_end(arguments);
}

void hr_message_set_errno(int code) { current.system_code = code; }

static void copy_message(hr_message *to, const hr_message *from) {
    memcpy(to->text, from->text, strlen(from->text) + 1);
    to->system_code = from->system_code;
}

void hr_message_save(hr_message *out) { copy_message(out, &current); }

void hr_message_restore(const hr_message *message) { copy_message(&current, message); }

void hr_log(const char *format, ...) {
    hr_message line = {0};
    va_list arguments;

    va_start(arguments, format);
    hr_message_format(&line, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "headrace: %s\n", line.text);
}

const char *hr_last_error(void) { return current.text; }

int hr_last_errno(void) { return current.system_code; }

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
