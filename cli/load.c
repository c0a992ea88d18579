/* headrace load: puts a checkpoint on a device, and says how it went. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "command.h"
#include "devices.h"
#include "interrupt.h"
#include "json.h"
#include "progress.h"
#include "text.h"
#include "verify.h"

static const char help[] = "usage: headrace load PATH [--device D] [--verify] [--unlisted] [--only NAME]... [--json]\n"
                           "\n"
                           "Loads a safetensors, GGUF or PyTorch file, a shard index or a model folder onto a device.\n"
                           "The time covers parsing, allocation and the load. It covers opening the device only if\n"
                           "reading from a disk began meanwhile.\n"
                           "\n"
                           "  --device D      " DEVICE_CHOICES "; auto is the first GPU, else the CPU\n"
                           "  --verify        read every tensor back and compare it with the files\n"
                           "  --unlisted      also load the tensors that the shard index does not list\n"
                           "  --only NAME     load this tensor alone, listed or not; may be repeated\n";

typedef struct load_request {
    const char *path;
    const char *device;
    bool verify;
    bool unlisted;
    const char **only;
    size_t only_count;
} load_request;

/* Owns what it points to. */
typedef struct load_run {
    hr_checkpoint *checkpoint;
    selection chosen;
    size_t skipped; /* Unlisted tensors that were left out by default. */
    hr_device *device;
    hr_weights *weights;
    hr_load_report report;
    hr_memory_usage usage;
    uint64_t bytes_early; /* Read while the device opened. */
    double seconds;       /* NAN on a simulated device. */
} load_run;

static hr_status choose(const load_request *request, load_run *run) {
    size_t *tensors = run->chosen.tensors;
    hr_load_options options = {.struct_size = sizeof options,
                               .tensors = request->only_count ? tensors : NULL,
                               .tensor_count = request->only_count,
                               .include_unlisted = request->unlisted};
    for (size_t i = 0; i < request->only_count; i++) {
        hr_status status = hr_checkpoint_find(run->checkpoint, request->only[i], strlen(request->only[i]), &tensors[i]);
        if (status != HR_OK) return status;
    }
    hr_status status = hr_load_choose(run->checkpoint, &options, tensors, &run->chosen.count);
    if (!request->only_count) run->skipped = hr_checkpoint_tensor_count(run->checkpoint) - run->chosen.count;
    return status;
}

static int open_checkpoint(const load_request *request, load_run *run) {
    double started = now();
    hr_remote_options remote = {.struct_size = sizeof remote, .keep_waiting = uninterrupted};
    hr_checkpoint_options options = {.struct_size = sizeof options, .skip_arrays = true, .remote = &remote};
    hr_status status = hr_checkpoint_open(request->path, &options, &run->checkpoint);
    if (status != HR_OK) return fail_status(status);

    size_t most = request->only_count ? request->only_count : hr_checkpoint_tensor_count(run->checkpoint);
    run->chosen.tensors = new_array(most, sizeof *run->chosen.tensors);
    if (!run->chosen.tensors) return fail_memory();
    status = choose(request, run);
    if (status != HR_OK) return fail_status(status);
    for (size_t i = 0; i < run->chosen.count; i++)
        run->chosen.bytes += hr_checkpoint_tensor(run->checkpoint, run->chosen.tensors[i])->size;
    run->seconds = now() - started;
    return EXIT_SUCCESS;
}

/* A time that left out some of the reading would flatter the rate, so then it covers the opening too. */
static hr_status open_device(const load_request *request, load_run *run) {
    hr_load_options options = {
        .struct_size = sizeof options, .tensors = run->chosen.tensors, .tensor_count = run->chosen.count};
    double started = now();
    hr_status status =
        hr_load_open_device(run->checkpoint, &options, request->device, NULL, &run->bytes_early, &run->device);
    if (run->bytes_early) run->seconds += now() - started;
    return status;
}

static hr_status load_weights(load_run *run) {
    bool simulated = is_simulated(run->device);
    progress_bar bar = progress_begin(simulated ? "loading (simulated)" : "loading", !simulated);
    hr_load_options options = {
        .struct_size = sizeof options,
        .progress = progress_update,
        .user = &bar,
        .report = &run->report,
        .tensors = run->chosen.tensors,
        .tensor_count = run->chosen.count,
    };
    hr_status status = hr_load(run->checkpoint, run->device, &options, &run->weights);
    run->seconds = simulated ? (double)NAN : run->seconds + (now() - bar.started);
    progress_end(&bar);
    return status == HR_OK ? hr_device_usage(run->device, &run->usage) : status;
}

static void print_warnings(const load_run *run) {
    const char *warning;
    for (size_t i = 0; (warning = hr_checkpoint_warning(run->checkpoint, i)); i++) print_warning("%s", warning);
}

static void print_summary(const load_run *run) {
    const hr_load_report *report = &run->report;
    printf("loaded    %zu tensor%s, %s", run->chosen.count, plural(run->chosen.count),
           format_bytes((double)report->bytes).text);
    if (run->skipped) printf("; --unlisted would add %zu", run->skipped);
    fputs("\ndevice    ", stdout);
    print_device(run->device);
    if (isnan(run->seconds)) {
        puts("\ntime      not shown, since the device is simulated");
    } else {
        printf("\ntime      %.3f s, %s/s%s\n", run->seconds, format_bytes((double)report->bytes / run->seconds).text,
               run->bytes_early ? ", with the opening of the device, during which reading began" : "");
    }
    printf("route     %s, %" PRIu64 " reader%s", hr_route_name(report->route), report->readers,
           plural(report->readers));
    if (report->bytes_past_cache)
        printf(", %s read past the page cache", format_bytes((double)report->bytes_past_cache).text);
    printf("\nmemory    at most %s on the device and %s pinned\n", format_size(run->usage.device_peak).text,
           format_size(run->usage.pinned_peak).text);
    fflush(stdout);
}

/* Leaves the object open for the verdict. */
static void json_summary(const load_request *request, const load_run *run) {
    const char *warning;
    json_begin_object(NULL);
    json_string("path", redact(request->path).text);
    json_begin_object("device");
    json_device(run->device);
    json_end_object();
    json_integer("tensors", run->chosen.count);
    json_integer("unlisted_skipped", run->skipped);
    json_integer("bytes", run->report.bytes);
    json_integer("bytes_past_cache", run->report.bytes_past_cache);
    json_integer("bytes_read_while_opening", run->bytes_early);
    json_number("seconds", run->seconds);
    json_number("bytes_per_second", (double)run->report.bytes / run->seconds);
    json_string("route", hr_route_name(run->report.route));
    json_integer("readers", run->report.readers);
    json_integer("peak_device_bytes", run->usage.device_peak);
    json_integer("peak_pinned_bytes", run->usage.pinned_peak);
    json_begin_array("warnings");
    for (size_t i = 0; (warning = hr_checkpoint_warning(run->checkpoint, i)); i++) json_string(NULL, warning);
    json_end_array();
}

static void json_verdict(const load_request *request, const load_run *run, const verdict *found) {
    json_bool("verified", request->verify && !found->code);
    if (found->differs) {
        json_begin_object("mismatch");
        json_text("tensor", hr_checkpoint_tensor(run->checkpoint, found->tensor)->name);
        json_integer("byte", found->byte);
        json_end_object();
    }
    if (!found->code) json_bool("ok", true);
}

static int conclude(const load_request *request, const load_run *run) {
    verdict found = {0};
    if (!wants_json()) print_summary(run);
    if (request->verify) verify_weights(run->checkpoint, &run->chosen, run->weights, run->device, &found);
    if (wants_json()) {
        json_summary(request, run);
        json_verdict(request, run, &found);
    } else if (request->verify && !found.code) {
        puts("verified  every byte on the device matches the files");
    }
    int exit_code = found.code ? fail_within(found.code, "%s", found.message) : EXIT_SUCCESS;
    if (wants_json()) json_end_object();
    return exit_code;
}

static int load(const load_request *request) {
    load_run run = {.report.struct_size = sizeof run.report, .usage.struct_size = sizeof run.usage};
    interrupt_catch();
    int exit_code = open_checkpoint(request, &run);
    if (exit_code == EXIT_SUCCESS) {
        if (!wants_json()) print_warnings(&run);
        hr_status status = open_device(request, &run);
        if (status == HR_OK) status = load_weights(&run);
        exit_code = status == HR_OK ? conclude(request, &run) : fail_status(status);
    }
    hr_weights_destroy(run.weights);
    hr_device_close(run.device);
    free(run.chosen.tensors);
    hr_checkpoint_close(run.checkpoint);
    return exit_code;
}

int run_load(int argc, char **argv) {
    load_request request = {.only = new_array((size_t)argc, sizeof *request.only)};
    if (!request.only) return fail_memory();
    const command_option options[] = {
        {.name = "--device", .value = &request.device},
        {.name = "--verify", .flag = &request.verify},
        {.name = "--unlisted", .flag = &request.unlisted},
        {.name = "--only", .value = request.only, .count = &request.only_count},
    };
    int exit_code;
    if (parse_arguments(argc, argv, &(command_syntax){.help = help, OPTIONS(options), .path = &request.path},
                        &exit_code)) {
        exit_code = check_device_name(request.device);
        if (exit_code == EXIT_SUCCESS) exit_code = load(&request);
    }
    free(request.only);
    return exit_code;
}
