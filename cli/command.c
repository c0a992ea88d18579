/* Failures, warnings and help, in text and in JSON. */
#include "command.h"

#include <stdarg.h>
#include <stdio.h>

#include "json.h"
#include "text.h"

enum { MESSAGE_SIZE = 4096 };

static bool json_chosen;

bool wants_json(void) { return json_chosen; }
void choose_json(void) { json_chosen = true; }

/* Arguments may hold any bytes, so the whole message is escaped. */
static PRINTF(3, 0) void tell(char message[MESSAGE_SIZE], const char *prefix, const char *format, va_list arguments) {
    char raw[MESSAGE_SIZE];
    vsnprintf(raw, sizeof raw, format, arguments);
    hr_escape(raw, text_of(raw).size, message, MESSAGE_SIZE);
    if (!json_chosen) fflush(stdout);
    fprintf(stderr, "headrace: %s%s\n", prefix, message);
}

static PRINTF(3, 0) void tell_failure(const char *code, bool within, const char *format, va_list arguments) {
    char message[MESSAGE_SIZE];
    tell(message, "", format, arguments);
    if (!json_chosen) return;
    if (!within) json_begin_object(NULL);
    json_bool("ok", false);
    json_begin_object("error");
    json_string("code", code);
    json_string("message", message);
    json_end_object();
    if (!within) json_end_object();
}

int fail(const char *code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell_failure(code, false, format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int fail_within(const char *code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell_failure(code, true, format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int fail_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell_failure("USAGE", false, format, arguments);
    va_end(arguments);
    fputs("Try 'headrace --help'.\n", stderr);
    return EXIT_USAGE;
}

int fail_status(hr_status status) { return fail(hr_status_name(status), "%s", hr_last_error()); }
int fail_memory(void) { return fail(hr_status_name(HR_OUT_OF_MEMORY), "out of host memory"); }

void print_warning(const char *format, ...) {
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    tell(message, "warning: ", format, arguments);
    va_end(arguments);
}

int print_help(const char *text) {
    if (json_chosen) {
        json_begin_object(NULL);
        json_bool("ok", true);
        json_string("help", text);
        json_end_object();
    } else {
        fputs(text, stdout);
    }
    return EXIT_SUCCESS;
}

void begin_section(void (*begin)(const char *key), const char *key, const char *heading) {
    if (json_chosen) {
        begin(key);
    } else {
        puts(heading);
    }
}
