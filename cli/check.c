/* headrace check: runs a program, and reports what in it would break on other devices. */
#include "check.h"

#include <signal.h>
#include <string.h>

#include "command.h"
#include "interpose.h"
#include "json.h"
#include "system.h"
#include "text.h"
#include "wrapping.h"

static const char help[] =
    "usage: headrace check [--strict] [--json] -- COMMAND...\n"
    "\n"
    "Runs a CUDA or HIP program, and its children, on the GPU that is here. It reports on stderr\n"
    "what would break on other GPUs, and the time lost in pageable copies. It works on Linux only.\n"
    "\n"
    "  --strict        fail for exposures too, and not only for faults\n"
    "  --json          print one JSON object; the program's stdout goes to stderr\n"
    "\n"
    "The exit code is 1 for a fault, or if no driver call was seen. Otherwise it is the program's.\n";

/* ---- The journal ---- */

#define END_TEXT(array) ((array)[sizeof(array) - 1] = '\0')

/* The program could write anywhere in the journal. */
static bool accept_finding(hr_journal_entry *entry) {
    hr_place *place = &entry->place;

    END_TEXT(entry->kernel);
    END_TEXT(place->library);
    END_TEXT(place->function);
    END_TEXT(place->python.file);
    END_TEXT(place->python.function);
    END_TEXT(place->script.file);
    END_TEXT(place->script.function);
    return entry->count > 0 && entry->cause < HR_CAUSE_COUNT;
}

static int by_importance(const void *left, const void *right) {
    const hr_journal_entry *a = left;
    const hr_journal_entry *b = right;

    if (a->cause != b->cause) return a->cause < b->cause ? -1 : 1;
    if (a->count != b->count) return a->count > b->count ? -1 : 1;
    return memcmp(&a->place, &b->place, sizeof a->place);
}

/* A journal that no process opened is empty. False if memory ran out. */
static bool read_journal(FILE *journal, check_report *report) {
    if (fread(&report->totals, sizeof report->totals, 1, journal) != 1) return true;
    size_t count = report->totals.entries < HR_JOURNAL_ENTRIES ? report->totals.entries : HR_JOURNAL_ENTRIES;

    report->findings = new_array(count, sizeof *report->findings);
    if (!report->findings) return false;
    for (; count > 0 && fread(&report->findings[report->count], sizeof *report->findings, 1, journal) == 1; count--) {
        if (!accept_finding(&report->findings[report->count])) continue;
        report->faults += is_fault(&report->findings[report->count++]);
    }
    qsort(report->findings, report->count, sizeof *report->findings, by_importance);
    return true;
}

/* ---- The outcome ---- */

/* Tells why the run fails the check, if it does. */
static bool tell_objection(const check_report *report, bool strict, const char *program) {
    size_t exposures = report->count - report->faults;

    if (report->faults > 0)
        return fail_within("FAULT_FOUND", "found %zu fault%s in %s", report->faults, plural(report->faults), program);
    if (strict && exposures > 0)
        return fail_within("EXPOSURE_FOUND", "found %zu exposure%s in %s", exposures, plural(exposures), program);
    if (report->totals.lost > 0)
        return fail_within("CHECK_INCOMPLETE", "%s has findings at more than %d places, and the rest were lost",
                           program, HR_JOURNAL_ENTRIES);
    return false;
}

static int conclude(const check_report *report, bool strict, const char *program, ending end) {
    bool succeeded = !end.signal && end.exit_code == 0;
    bool seen = report->totals.calls > 0;

    if (wants_json()) {
        json_begin_object(NULL);
        json_ending(end);
        json_report(report);
    } else if (seen) {
        print_report(report);
    }
    bool objected = tell_objection(report, strict, program);
    if (!objected && !seen) {
        fail_within("NOTHING_SEEN", "no driver call was seen, so nothing in %s was checked", program);
    } else if (!objected && !succeeded) {
        fail_within("COMMAND_FAILED", "%s failed, and was checked only as far as it ran", program);
    } else if (!objected && wants_json()) {
        json_bool("ok", true);
    }
    if (wants_json()) json_end_object();
    return (objected && end.signal != SIGINT) || (!seen && succeeded) ? EXIT_FAILURE : end_likewise(end);
}

static int check_program(char **command, bool strict, FILE *journal) {
    check_report report = {0};
    ending end;

    if (!run_program(command, wants_json(), &end)) return fail_to_run(command[0]);
    if (!read_journal(journal, &report)) return fail_memory();
    report.saved_seconds = estimate_saving(&report.totals);
    int exit_code = conclude(&report, strict, command[0], end);
    free(report.findings);
    return exit_code;
}

int run_check(int argc, char **argv) {
    char **command = split_off_command(&argc, argv);
    bool strict = false;
    const command_option options[] = {{.name = "--strict", .flag = &strict}};
    const command_syntax syntax = {.help = help, .options = options, .option_count = COUNT(options)};
    full_path path;
    int exit_code;

    if (argc > 1 && argv[1][0] != '-') return fail_usage("check needs '--' before its COMMAND");
    if (!parse_arguments(argc, argv, &syntax, &exit_code)) return exit_code;
    if (!*command) return fail_usage("check needs a COMMAND after '--'");
    exit_code = switch_on("check");
    if (exit_code != EXIT_SUCCESS) return exit_code;

    FILE *journal = open_shared_file(&path);
    if (!journal) return fail("HR_IO_ERROR", "cannot make a file for the findings: %s", last_system_error().text);
    exit_code = set_variable(HR_JOURNAL_VARIABLE, path.text) ? check_program(command, strict, journal) : fail_memory();
    fclose(journal);
    return exit_code;
}
