/* Reports of misuses and leaks, which go to stderr and to the command that started the run. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"

#define PREFIX "headrace simulator: "

enum { MOST_MISUSES_SHOWN = 100, LINE = 512 };

static uint64_t untaken;

void sim_say(const char *format, ...) {
    char text[LINE];
    char line[sizeof PREFIX + LINE];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if (*c < ' ' || *c > '~') *c = '?';
    (void)snprintf(line, sizeof line, PREFIX "%s\n", text);
    sim_os_tell_user(line);
    sim_os_tell_file(SIM_REPORTS_VARIABLE, line + strlen(PREFIX));
}

void sim_report_fault(const char *what, const char *detail) {
    if (sim_process_phase == SIM_FORKED || sim_process_phase == SIM_ENDED) return;
    sim_totals.misuses++;
    if (++untaken <= MOST_MISUSES_SHOWN) sim_say("%s: %s", what, detail);
    if (untaken == MOST_MISUSES_SHOWN + 1) sim_say("further reports are left out");
}

void sim_misuse(const char *format, ...) {
    char text[LINE];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sim_report_fault(sim_this_call.record.name, text);
}

static void report_leak(const char *when, uint64_t count, const char *noun, uint64_t bytes) {
    char what[64];
    char size[48] = "";
    char detail[128];

    if (count == 0) return;
    if (bytes) (void)snprintf(size, sizeof size, " (%" PRIu64 " bytes)", bytes);
    (void)snprintf(what, sizeof what, "leak %s", when);
    (void)snprintf(detail, sizeof detail, "%" PRIu64 " %s%s%s", count, noun, count == 1 ? "" : "s", size);
    sim_report_fault(what, detail);
}

void sim_report_leaks(const char *when, const sim_objects *objects) {
    if (sim_the_settings()->ignore_leaks) return;
    report_leak(when, objects->device_allocations, "device allocation", objects->device_bytes);
    report_leak(when, objects->pinned_allocations, "pinned allocation", objects->pinned_bytes);
    report_leak(when, objects->streams, "stream", 0);
    report_leak(when, objects->events, "event", 0);
    report_leak(when, objects->graphs, "graph", 0);
    report_leak(when, objects->context_references, "context reference", 0);
}

bool sim_run_has_failed(void) { return untaken > 0; }

uint64_t sim_take_misuses(void) {
    sim_lock();
    uint64_t count = untaken;
    untaken = 0;
    sim_unlock();
    return count;
}
