/* headrace bench: the link, and each route's rate by size. */
#include <math.h>
#include <stdio.h>

#include "command.h"
#include "devices.h"
#include "interrupt.h"
#include "json.h"
#include "progress.h"
#include "text.h"
#include "trial.h"

static const char help[] = "usage: headrace bench [--device D] [--max-size SIZE] [--json]\n"
                           "\n"
                           "Measures the link, which is a copy of pinned memory, and each route for pageable memory,\n"
                           "in both directions and by size. The bytes are checked.\n"
                           "\n"
                           "  --device D       " DEVICE_CHOICES "; auto is the first GPU, else the CPU\n"
                           "  --max-size SIZE  the largest copy, such as 16M or 1GiB; the default is 256MiB\n";

#define DEFAULT_MAX_SIZE "256MiB"
#define SMALLEST_SIZE (4 * KIB)

/* A sample repeats a small copy, so that it is long beside the clock's own cost. */
#define SAMPLE_BYTES (8 * MIB)
enum { MOST_REPEATS = 64 };

/* A row's copies are visited forwards and then backwards, so that drift favours none of them. */
enum { VISITS = 2, SAMPLES_PER_VISIT = 3, SAMPLES = VISITS * SAMPLES_PER_VISIT };
enum { MOST_COLUMNS = 6, MOST_SIZES = 32, LINK_COLUMN = 0, AUTO_COLUMN = 1, CELL_WIDTH = 12 };

typedef struct cell {
    trial copy;
    trial_outcome outcome;
    double seconds[SAMPLES]; /* For one copy. Sorted once the row is measured. */
} cell;

/* One size in one direction. */
typedef struct row {
    cell cells[MOST_COLUMNS];
    size_t count;
} row;

/* The uploads by rising size, then the downloads. */
typedef struct table {
    row rows[2 * MOST_SIZES];
    size_t sizes;
    bool simulated;
} table;

static void plan_row(hr_direction direction, size_t size, row *out) {
    out->cells[out->count++].copy = (trial){direction, HR_ROUTE_AUTO, true, size};
    for (hr_route route = HR_ROUTE_AUTO; route <= HR_ROUTE_STAGED; route++) {
        if (route != HR_ROUTE_BOUNCE || direction == HR_DOWNLOAD)
            out->cells[out->count++].copy = (trial){direction, route, false, size};
    }
}

static void plan_table(size_t max_size, table *out) {
    size_t sizes[MOST_SIZES] = {0};
    for (size_t size = SMALLEST_SIZE; size < max_size && size <= SIZE_MAX / 4; size *= size < MIB ? 16 : 4)
        sizes[out->sizes++] = size;
    sizes[out->sizes++] = max_size;
    for (size_t i = 0; i < out->sizes; i++) {
        plan_row(HR_UPLOAD, sizes[i], &out->rows[i]);
        plan_row(HR_DOWNLOAD, sizes[i], &out->rows[out->sizes + i]);
    }
}

static void visit_cell(trial_rig *rig, cell *entry, size_t visit, bool timed) {
    trial copy = entry->copy;
    trial_outcome *outcome = &entry->outcome;
    if (copy.pinned && !rig->pinned) {
        *outcome = (trial_outcome){.result = TRIAL_REFUSED, .reason = "host memory cannot be pinned"};
        return;
    }
    size_t repeats = copy.size >= SAMPLE_BYTES ? 1 : SAMPLE_BYTES / copy.size;
    if (repeats > MOST_REPEATS) repeats = MOST_REPEATS;

    /* The first copy starts workers and pins slots, and finds a refusal before any bytes are prepared. */
    if (visit == 0 && !trial_copy(rig, copy, 1, outcome)) return;
    if (!trial_prepare(rig, copy, outcome)) return;
    for (size_t i = 0; i < (timed ? SAMPLES_PER_VISIT : 1); i++) {
        double started = now();
        if (!trial_copy(rig, copy, timed ? repeats : 1, outcome)) return;
        entry->seconds[visit * SAMPLES_PER_VISIT + i] = (now() - started) / (double)repeats;
    }
    trial_check(rig, copy, outcome);
}

static int compare_seconds(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Returns the cell that failed, if one did. */
static const cell *measure_row(trial_rig *rig, row *line, bool timed) {
    for (size_t visit = 0; visit < (timed ? VISITS : 1); visit++) {
        for (size_t i = 0; i < line->count && !interrupted(); i++) {
            cell *entry = &line->cells[visit % 2 ? line->count - 1 - i : i];
            if (entry->outcome.result == TRIAL_PASSED) visit_cell(rig, entry, visit, timed);
            if (entry->outcome.result == TRIAL_FAILED) return entry;
        }
    }
    for (size_t i = 0; i < line->count; i++) qsort(line->cells[i].seconds, SAMPLES, sizeof(double), compare_seconds);
    return NULL;
}

static int measure_table(trial_rig *rig, table *results) {
    progress_bar bar = progress_begin("measuring", false);
    const cell *failed = NULL;
    for (size_t i = 0; !failed && progress_update(&bar, i, 2 * results->sizes) && i < 2 * results->sizes; i++)
        failed = measure_row(rig, &results->rows[i], !results->simulated);
    progress_end(&bar);
    if (failed) {
        return fail(failed->outcome.code, "the %s %s of %s of %s memory failed: %s", hr_route_name(failed->copy.route),
                    direction_name(failed->copy.direction), format_size(failed->copy.size).text,
                    memory_name(failed->copy.pinned), failed->outcome.reason);
    }
    return interrupted() ? fail(hr_status_name(HR_CANCELLED), "the benchmark was cancelled") : EXIT_SUCCESS;
}

/* Bytes a second, all NAN for a copy that was simulated or whose bytes were not checked. */
typedef struct rate {
    double median, least, most;
} rate;

static rate rate_of(const table *results, const cell *entry) {
    if (results->simulated || entry->outcome.result != TRIAL_PASSED) return (rate){NAN, NAN, NAN};
    const double *seconds = entry->seconds;
    double bytes = (double)entry->copy.size;
    return (rate){2 * bytes / (seconds[(SAMPLES - 1) / 2] + seconds[SAMPLES / 2]), bytes / seconds[SAMPLES - 1],
                  bytes / seconds[0]};
}

static const cell *link_cell(const table *results, hr_direction direction) {
    return &results->rows[(direction == HR_UPLOAD ? 1 : 2) * results->sizes - 1].cells[LINK_COLUMN];
}

static void print_cell(const table *results, const cell *entry) {
    rate found = rate_of(results, entry);
    char text[64];
    if (isnan(found.median)) {
        snprintf(text, sizeof text, "%s", result_name(entry->outcome.result));
    } else {
        snprintf(text, sizeof text, "%.2f %3.0f%%", found.median / 1e9,
                 100 * (found.most - found.least) / found.median);
    }
    bool fell_back = entry->outcome.result == TRIAL_PASSED && entry->copy.route != HR_ROUTE_AUTO &&
                     entry->outcome.route_taken != entry->copy.route;
    printf("%*s", CELL_WIDTH, fell_back ? "fell back" : text);
}

static void print_direction(const table *results, const row *rows) {
    printf("\n%-9s", direction_name(rows->cells->copy.direction));
    for (size_t i = 0; i < rows->count; i++)
        printf("%*s", CELL_WIDTH, i == LINK_COLUMN ? "pinned" : hr_route_name(rows->cells[i].copy.route));
    puts("  auto took");
    for (const row *line = rows; line < rows + results->sizes; line++) {
        const trial_outcome *automatic = &line->cells[AUTO_COLUMN].outcome;
        printf("%9s", format_size(line->cells->copy.size).text);
        for (size_t i = 0; i < line->count; i++) print_cell(results, &line->cells[i]);
        printf("  %s\n", automatic->result == TRIAL_REFUSED ? "none" : hr_route_name(automatic->route_taken));
    }
}

static void print_text(const hr_device *device, const table *results) {
    const cell *up = link_cell(results, HR_UPLOAD), *down = link_cell(results, HR_DOWNLOAD);
    fputs("device    ", stdout);
    print_device(device);
    if (results->simulated) {
        puts("\nlink      not shown, since the device is simulated; the copies were only checked");
    } else if (up->outcome.result != TRIAL_PASSED) {
        printf("\nlink      not measured: %s\n", up->outcome.reason);
    } else {
        printf("\nlink      %s/s up and %s/s down, for a pinned copy of %s\n",
               format_bytes(rate_of(results, up).median).text, format_bytes(rate_of(results, down).median).text,
               format_size(up->copy.size).text);
    }
    print_direction(results, results->rows);
    print_direction(results, results->rows + results->sizes);
    if (!results->simulated)
        printf("\nEach figure is the median of %d samples in GB/s, then their range as a share of it.\n", SAMPLES);
}

static void json_cell(const table *results, const cell *entry) {
    rate found = rate_of(results, entry);
    json_begin_object(NULL);
    json_trial(entry->copy, &entry->outcome);
    json_number("seconds", (double)entry->copy.size / found.median);
    json_number("bytes_per_second", found.median);
    json_number("min_bytes_per_second", found.least);
    json_number("max_bytes_per_second", found.most);
    json_end_object();
}

static void print_json(const hr_device *device, const table *results) {
    json_begin_object(NULL);
    json_bool("ok", true);
    json_begin_object("device");
    json_device(device);
    json_end_object();
    json_integer("samples", results->simulated ? 0 : SAMPLES);
    json_begin_object("link");
    json_integer("bytes", link_cell(results, HR_UPLOAD)->copy.size);
    json_number("upload_bytes_per_second", rate_of(results, link_cell(results, HR_UPLOAD)).median);
    json_number("download_bytes_per_second", rate_of(results, link_cell(results, HR_DOWNLOAD)).median);
    json_end_object();
    json_begin_array("copies");
    for (const row *line = results->rows; line < results->rows + 2 * results->sizes; line++) {
        for (size_t i = 0; i < line->count; i++) json_cell(results, &line->cells[i]);
    }
    json_end_array();
    json_end_object();
}

static int bench_device(hr_device *device, size_t max_size, table *results) {
    trial_rig rig;
    trial_outcome outcome = {0};
    results->simulated = is_simulated(device);
    plan_table(max_size, results);
    int exit_code = trial_rig_open(device, max_size, &rig, &outcome)
                        ? measure_table(&rig, results)
                        : fail(outcome.code, "%s; try a smaller --max-size", outcome.reason);
    trial_rig_close(&rig);
    if (exit_code == EXIT_SUCCESS) (wants_json() ? print_json : print_text)(device, results);
    return exit_code;
}

static int bench(const char *name, size_t max_size) {
    table *results = new_array(1, sizeof *results);
    if (!results) return fail_memory();
    interrupt_catch();
    hr_device *device;
    hr_status status = hr_device_open(name, NULL, &device);
    int exit_code = status == HR_OK ? bench_device(device, max_size, results) : fail_status(status);
    hr_device_close(device);
    free(results);
    return exit_code;
}

int run_bench(int argc, char **argv) {
    const char *device = NULL, *size_text = DEFAULT_MAX_SIZE;
    const command_option options[] = {{.name = "--device", .value = &device},
                                      {.name = "--max-size", .value = &size_text}};
    int exit_code;
    if (!parse_arguments(argc, argv, &(command_syntax){.help = help, OPTIONS(options)}, &exit_code)) return exit_code;
    uint64_t max_size;
    if (hr_parse_size("--max-size", size_text, &max_size) != HR_OK || max_size == 0)
        return fail_usage("--max-size takes a size such as 4096, 64M or 1GiB, not '%s'", size_text);
    exit_code = check_device_name(device);
    return exit_code == EXIT_SUCCESS ? bench(device, max_size) : exit_code;
}
