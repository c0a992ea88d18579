/* headrace doctor: what this machine has, what headrace would do with it, and whether that works. */
#include <stdarg.h>
#include <stdio.h>

#include "command.h"
#include "devices.h"
#include "json.h"
#include "policy.h"
#include "text.h"
#include "trial.h"

static const char help[] = "usage: headrace doctor [--device D] [--json]\n"
                           "\n"
                           "Shows the drivers and devices found, each device's traits, settings and policy, and tests\n"
                           "every route. Having no GPU is no failure; a bad setting or a failed test is.\n"
                           "\n"
                           "  --device D      " DEVICE_CHOICES "; the default is every device\n";

/* Odd sizes, so that every route ends on a short piece. Only the windowed one needs more than a window for that. */
#define SEVERAL_PIECES (9 * MIB + 4099)
#define TWO_WINDOWS (HR_WINDOW + 4099)

static const trial self_tests[] = {
    {HR_UPLOAD, HR_ROUTE_DIRECT, true, SEVERAL_PIECES},    {HR_UPLOAD, HR_ROUTE_DIRECT, false, SEVERAL_PIECES},
    {HR_UPLOAD, HR_ROUTE_WINDOWED, false, TWO_WINDOWS},    {HR_UPLOAD, HR_ROUTE_STAGED, false, SEVERAL_PIECES},
    {HR_DOWNLOAD, HR_ROUTE_DIRECT, true, SEVERAL_PIECES},  {HR_DOWNLOAD, HR_ROUTE_DIRECT, false, SEVERAL_PIECES},
    {HR_DOWNLOAD, HR_ROUTE_WINDOWED, false, TWO_WINDOWS},  {HR_DOWNLOAD, HR_ROUTE_BOUNCE, false, SEVERAL_PIECES},
    {HR_DOWNLOAD, HR_ROUTE_STAGED, false, SEVERAL_PIECES},
};

/* The first problem found. The examination goes on after it. */
typedef struct problem {
    const char *code;
    char message[2560];
} problem;

static PRINTF(3, 4) void note_problem(problem *first, const char *code, const char *format, ...) {
    if (first->code) return;
    first->code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(first->message, sizeof first->message, format, arguments);
    va_end(arguments);
}

static void show_driver(const char *name, const hr_driver_info *driver) {
    if (wants_json()) {
        json_begin_object(name);
        json_bool("available", driver);
        json_string("library", driver && *driver->library ? driver->library : NULL);
        json_string("version", driver ? driver->version : NULL);
        json_integer("devices", driver ? (uint64_t)driver->device_count : 0);
        json_string("reason", driver ? NULL : hr_last_error());
        json_end_object();
    } else if (!driver) {
        printf("  %-5s not available: %s\n", name, hr_last_error());
    } else if (!*driver->library) {
        printf("  %-5s built in\n", name);
    } else {
        printf("  %-5s %d device%s, version %s, from ", name, driver->device_count,
               plural((uint64_t)driver->device_count), driver->version);
        print_escaped(text_of(driver->library));
        putchar('\n');
    }
}

static void show_drivers(int device_counts[DRIVER_COUNT], problem *first) {
    begin_section(json_begin_object, "drivers", "\ndrivers");
    for (size_t i = 0; i < DRIVER_COUNT; i++) {
        const hr_driver_info *driver = NULL;
        hr_status status = hr_driver_probe(driver_names[i].kind, &driver);
        if (status != HR_OK && status != HR_NO_DEVICE)
            note_problem(first, hr_status_name(status), "%s", hr_last_error());
        show_driver(driver_names[i].name, status == HR_OK ? driver : NULL);
        device_counts[i] = status == HR_OK ? driver->device_count : 0;
    }
    if (wants_json()) json_end_object();
}

static void show_self_test(trial copy, const trial_outcome *outcome) {
    if (wants_json()) {
        json_begin_object(NULL);
        json_trial(copy, outcome);
        json_end_object();
        return;
    }
    printf("    %-8s %-8s %-9s %s", direction_name(copy.direction), memory_name(copy.pinned), hr_route_name(copy.route),
           result_name(outcome->result));
    if (outcome->result != TRIAL_PASSED) {
        printf(": %s", outcome->reason);
    } else if (outcome->route_taken != copy.route) {
        printf(", but by the %s route", hr_route_name(outcome->route_taken));
    }
    putchar('\n');
}

static void run_self_tests(trial_rig *rig, problem *first) {
    for (size_t i = 0; i < COUNT(self_tests); i++) {
        trial copy = self_tests[i];
        if (copy.pinned && !rig->pinned) continue;
        trial_outcome outcome = {0};
        if (trial_prepare(rig, copy, &outcome) && trial_copy(rig, copy, 1, &outcome)) trial_check(rig, copy, &outcome);
        show_self_test(copy, &outcome);
        if (outcome.result == TRIAL_FAILED) {
            note_problem(first, outcome.code, "on %s, the %s %s of %s memory failed its self-test: %s",
                         hr_device_describe(rig->device)->name, hr_route_name(copy.route),
                         direction_name(copy.direction), memory_name(copy.pinned), outcome.reason);
        }
    }
}

static void test_device(hr_device *device, problem *first) {
    begin_section(json_begin_array, "self_tests", "  self-test");
    trial_rig rig;
    trial_outcome outcome = {0};
    if (trial_rig_open(device, TWO_WINDOWS, &rig, &outcome)) {
        run_self_tests(&rig, first);
    } else {
        if (!wants_json()) printf("    cannot start: %s\n", outcome.reason);
        note_problem(first, outcome.code, "on %s, the self-test cannot start: %s", hr_device_describe(device)->name,
                     outcome.reason);
    }
    trial_rig_close(&rig);
    if (wants_json()) json_end_array();
}

static void examine_open_device(hr_device *device, problem *first) {
    const hr_device_info *info = hr_device_describe(device);
    if (wants_json()) {
        json_device(device);
    } else {
        putchar('\n');
        print_device(device);
        printf(", %s, %s\n", shorten(text_of(info->architecture)).text, format_size(info->total_memory).text);
    }
    show_traits(device);
    show_settings(device);
    show_policy(device);
    test_device(device, first);
}

static void examine_device(const char *name, problem *first) {
    hr_device *device;
    hr_status status = hr_device_open(name, NULL, &device);
    if (wants_json()) json_begin_object(NULL);
    if (status == HR_OK) {
        examine_open_device(device, first);
    } else if (wants_json()) {
        json_string("name", name);
        json_string("error", hr_last_error());
    } else {
        printf("\n%s cannot be opened: %s\n", name, hr_last_error());
    }
    if (status != HR_OK) note_problem(first, hr_status_name(status), "%s", hr_last_error());
    if (wants_json()) json_end_object();
    hr_device_close(device);
}

static void examine_all_devices(const int device_counts[DRIVER_COUNT], problem *first) {
    for (size_t i = 0; i < DRIVER_COUNT; i++) {
        for (int index = 0; index < device_counts[i]; index++) {
            char name[32];
            snprintf(name, sizeof name, "%s:%d", driver_names[i].name, index);
            examine_device(driver_names[i].kind == HR_DEVICE_CPU ? driver_names[i].name : name, first);
        }
    }
}

static int examine(const char *only_device) {
    problem first = {0};
    int device_counts[DRIVER_COUNT];
    if (wants_json()) {
        json_begin_object(NULL);
        json_string("version", hr_version());
    } else {
        printf("headrace %s\n", hr_version());
    }
    show_drivers(device_counts, &first);

    if (wants_json()) json_begin_array("devices");
    if (only_device) {
        first.code = NULL; /* If the device needs a broken driver, opening it says so again. */
        examine_device(only_device, &first);
    } else {
        examine_all_devices(device_counts, &first);
    }
    if (wants_json()) json_end_array();

    if (first.code) {
        fail_within(first.code, "%s", first.message);
    } else if (wants_json()) {
        json_bool("ok", true);
    } else {
        puts("\nNo problem found.");
    }
    if (wants_json()) json_end_object();
    return first.code ? EXIT_FAILURE : EXIT_SUCCESS;
}

int run_doctor(int argc, char **argv) {
    const char *device = NULL;
    const command_option options[] = {{.name = "--device", .value = &device}};
    int exit_code;
    if (!parse_arguments(argc, argv, &(command_syntax){.help = help, OPTIONS(options)}, &exit_code)) return exit_code;
    exit_code = check_device_name(device);
    return exit_code == EXIT_SUCCESS ? examine(device) : exit_code;
}
