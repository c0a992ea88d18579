/* The findings of `headrace check`, in words and in JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "check.h"
#include "command.h"
#include "json.h"
#include "system.h"
#include "text.h"

/* JSON has them all, and in full. */
enum { MOST_EXPOSURES_SHOWN = 5, LONGEST_NAME_SHOWN = 160 };

typedef struct explanation {
    unsigned hazard;
    bool is_fault;
    const char *what, *consequence, *cure;
} explanation;

#define RACE_CONSEQUENCE "On any GPU that falls behind the host, the work reads the next input in place of its own."
#define RACE_CURE "Wait for an event recorded after the work before writing there again, or use a ring of buffers."
#define RUN_CURE "Start the program with `headrace run`, or "
#define DOWNLOAD_CONSEQUENCE "On an integrated GPU such as GB10, the copy can succeed and leave pages unwritten."

static const explanation explanations[HR_CAUSE_COUNT] = {
    [HR_CAUSE_COPY_RACE] = {5, true, "pinned bytes changed while a queued copy had still to read them",
                            RACE_CONSEQUENCE, RACE_CURE},
    [HR_CAUSE_GRAPH_RACE] = {5, true, "pinned bytes changed while a launched graph had still to copy them",
                             RACE_CONSEQUENCE, RACE_CURE},
    [HR_CAUSE_LARGE_LAUNCH] = {4, true, "a launch has 2^32 threads or more in one dimension",
                               "On AMD GPUs such as MI300 and Strix Halo, HIP refuses the launch.",
                               "Clamp the grid, and let the kernel stride over the rest with 64-bit indices."},
    [HR_CAUSE_WORKSPACES] = {3, true, "each captured graph keeps a BLASLt workspace of its own",
                             "On every GPU, memory grows with each graph until it runs out.",
                             "Keep one workspace for each pair of handle and stream, and give it to every product."},
    [HR_CAUSE_KERNEL_RACE] = {5, false, "pinned bytes changed while a queued kernel had a pointer to their allocation",
                              "If the kernel reads those bytes, as it may on GB10 and Strix Halo, it gets the next "
                              "input in place of its own.",
                              RACE_CURE},
    [HR_CAUSE_LARGE_UPLOAD] =
        {1, false, "an upload has more than 64 MiB of pageable source",
         "HIP pins the whole source. On Strix Halo that fails for several gigabytes, and so does the copy.",
         RUN_CURE "upload in windows of 64 MiB."},
    [HR_CAUSE_PAGEABLE_DOWNLOAD] = {2, false, "a download goes into pageable memory", DOWNLOAD_CONSEQUENCE,
                                    RUN_CURE "download into pinned memory that the driver allocated."},
    [HR_CAUSE_REGISTERED_DOWNLOAD] = {2, false, "a download goes into memory that is only registered",
                                      DOWNLOAD_CONSEQUENCE,
                                      RUN_CURE "download into pinned memory that the driver allocated."},
};

bool is_fault(const hr_journal_entry *finding) { return explanations[finding->cause].is_fault; }

static const char *kind_of(const hr_journal_entry *finding) { return is_fault(finding) ? "fault" : "exposure"; }

/* ---- Names ---- */

typedef struct sentence {
    char text[4 * HR_SYMBOL_SIZE];
} sentence;

static PRINTF(2, 3) void append(sentence *to, const char *format, ...) {
    size_t used = strlen(to->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(to->text + used, sizeof to->text - used, format, arguments);
    va_end(arguments);
}

static sentence readable(const char *symbol) {
    sentence name = {""};
    char *demangled = demangle(symbol);

    append(&name, "%s", demangled ? demangled : symbol);
    free(demangled);
    return name;
}

/* With no parameters and no template arguments, which can fill a screen. */
static sentence brief(const char *symbol) {
    static const char anonymous[] = "(anonymous namespace)::";
    sentence full = readable(symbol);
    sentence name = {""};
    size_t used = 0;
    int depth = 0;

    for (const char *at = full.text; *at && strncmp(at, " [clone", 7) != 0 && used < LONGEST_NAME_SHOWN; at++) {
        if (strncmp(at, anonymous, strlen(anonymous)) == 0) {
            at += strlen(anonymous) - 1;
        } else if (strchr("<(", *at)) {
            depth++;
        } else if (strchr(">)", *at)) {
            depth -= depth > 0;
        } else if (depth == 0 && (at != full.text || strncmp(at, "void ", 5) != 0)) {
            name.text[used++] = *at;
        } else if (depth == 0) {
            at += 4;
        }
    }
    return name;
}

static sentence name_code(const hr_place *place) {
    const char *slash = strrchr(place->library, '/');
    const char *library = slash ? slash + 1 : place->library;
    sentence text = {""};

    if (*place->function) {
        append(&text, "%s+0x%" PRIx64 " in %s", brief(place->function).text, place->offset, library);
    } else if (*library) {
        append(&text, "%s+0x%" PRIx64, library, place->offset);
    } else {
        append(&text, "code that is in no library");
    }
    return text;
}

/* A package's file goes by its path in the package. */
static sentence name_line(const hr_python_line *line) {
    static const char packages[] = "-packages/";
    const char *installed = strstr(line->file, packages);
    sentence text = {""};

    append(&text, "%s:%" PRIu32 " in %s", installed ? installed + strlen(packages) : line->file, line->line,
           line->function);
    return text;
}

/* From the outermost to the innermost. */
typedef struct trail {
    size_t count;
    sentence steps[3];
} trail;

static trail trail_to(const hr_place *place) {
    trail found = {0};

    if (*place->script.file) found.steps[found.count++] = name_line(&place->script);
    if (*place->python.file) found.steps[found.count++] = name_line(&place->python);
    found.steps[found.count++] = name_code(place);
    return found;
}

/* ---- Text ---- */

static void print_row(const char *label, const char *text) {
    sentence escaped;

    hr_escape(text, strlen(text), escaped.text, sizeof escaped.text);
    fprintf(stderr, "  %-7s%s\n", label, escaped.text);
}

static void print_finding(const hr_journal_entry *finding) {
    uint64_t count = finding->count;
    uint64_t largest = finding->largest;
    trail where = trail_to(&finding->place);
    sentence how_often = {""};

    append(&how_often, "%" PRIu64 " %s%s", count, finding->cause == HR_CAUSE_WORKSPACES ? "workspace" : "time",
           plural(count));
    if (finding->cause == HR_CAUSE_LARGE_LAUNCH) {
        append(&how_often, ", up to %" PRIu64 " threads", largest);
    } else if (largest > 0) {
        append(&how_often, ", up to %s", format_size(largest).text);
    }
    for (size_t i = 0; i < where.count; i++) print_row(i == 0 ? "where" : "via", where.steps[i].text);
    if (*finding->kernel) print_row("kernel", brief(finding->kernel).text);
    print_row("count", how_often.text);
}

/* Gives how many findings have the cause of the first. */
static size_t print_cause(const hr_journal_entry *findings, size_t most) {
    const explanation *told = &explanations[findings->cause];
    size_t count = 0;

    fprintf(stderr, "\n%s, hazard %u: %s\n", kind_of(findings), told->hazard, told->what);
    for (; count < most && findings[count].cause == findings->cause; count++) {
        if (told->is_fault || count < MOST_EXPOSURES_SHOWN) print_finding(&findings[count]);
    }
    if (!told->is_fault && count > MOST_EXPOSURES_SHOWN)
        fprintf(stderr, "  and at %zu more, which --json lists\n", count - MOST_EXPOSURES_SHOWN);
    print_row("effect", told->consequence);
    print_row("cure", told->cure);
    return count;
}

static void print_time(const check_report *report) {
    const hr_slow_copies *slow = report->totals.slow;
    uint64_t count = slow[HR_UPLOAD].count + slow[HR_DOWNLOAD].count;

    if (count == 0) return;
    fprintf(stderr, "\n%" PRIu64 " large pageable cop%s moved %s in %.2f s.", count, count == 1 ? "y" : "ies",
            format_bytes((double)(slow[HR_UPLOAD].bytes + slow[HR_DOWNLOAD].bytes)).text,
            slow_seconds(&report->totals));
    if (!isnan(report->saved_seconds))
        fprintf(stderr, " `headrace run` would save up to %.2f s of that.", report->saved_seconds);
    fputc('\n', stderr);
}

void print_report(const check_report *report) {
    const hr_journal_totals *totals = &report->totals;
    size_t exposures = report->count - report->faults;

    for (size_t at = 0; at < report->count;) at += print_cause(&report->findings[at], report->count - at);
    print_time(report);
    fprintf(stderr,
            "\nheadrace check: %zu fault%s and %zu exposure%s. Copies: %" PRIu64 ". Launches: %" PRIu64
            ". Graph launches: %" PRIu64 ".\n",
            report->faults, plural(report->faults), exposures, plural(exposures), (uint64_t)totals->copies,
            (uint64_t)totals->launches, (uint64_t)totals->graph_launches);
    if (totals->unwatched > 0)
        fprintf(stderr,
                "Of %" PRIu64 " queued reads of pinned memory, %" PRIu64 " were held back and tested for a race.\n",
                totals->watched + totals->unwatched, (uint64_t)totals->watched);
}

/* ---- JSON ---- */

static void json_name(const char *key, const char *symbol) { json_string(key, *symbol ? readable(symbol).text : NULL); }

static void json_line(const char *key, const hr_python_line *line) {
    if (!*line->file) {
        json_null(key);
        return;
    }
    json_begin_object(key);
    json_string("file", line->file);
    json_integer("line", line->line);
    json_string("function", line->function);
    json_end_object();
}

static void json_finding(const hr_journal_entry *finding) {
    const explanation *told = &explanations[finding->cause];
    const hr_place *place = &finding->place;
    trail steps = trail_to(place);
    sentence where = {""};

    for (size_t i = 0; i < steps.count; i++) append(&where, "%s%s", i == 0 ? "" : ", via ", steps.steps[i].text);
    json_begin_object(NULL);
    json_integer("hazard", told->hazard);
    json_string("kind", kind_of(finding));
    json_integer("count", finding->count);
    json_string("where", where.text);
    json_string("what", told->what);
    json_string("effect", told->consequence);
    json_string("cure", told->cure);
    json_integer("largest", finding->largest);
    json_name("kernel", finding->kernel);
    json_string("library", *place->library ? place->library : NULL);
    json_name("function", place->function);
    json_line("python", &place->python);
    json_line("script", *place->script.file ? &place->script : &place->python);
    json_end_object();
}

void json_report(const check_report *report) {
    const hr_journal_totals *totals = &report->totals;

    json_begin_array("findings");
    for (size_t i = 0; i < report->count; i++) json_finding(&report->findings[i]);
    json_end_array();

    json_begin_object("seen");
    json_integer("calls", totals->calls);
    json_integer("copies", totals->copies);
    json_integer("launches", totals->launches);
    json_integer("graph_launches", totals->graph_launches);
    json_integer("pinned_reads", totals->watched + totals->unwatched);
    json_integer("pinned_reads_held", totals->watched);
    json_end_object();

    json_begin_object("pageable");
    json_integer("copies", totals->slow[HR_UPLOAD].count + totals->slow[HR_DOWNLOAD].count);
    json_integer("bytes", totals->slow[HR_UPLOAD].bytes + totals->slow[HR_DOWNLOAD].bytes);
    json_number("seconds", slow_seconds(totals));
    json_number("run_would_save_seconds", report->saved_seconds);
    json_end_object();
}
