/* headrace simulate: runs a program with the simulator's libraries in place of the vendors'. */
#include <stdio.h>

#include "../sim/profiles.h"
#include "command.h"
#include "json.h"
#include "program.h"
#include "system.h"
#include "text.h"
#include "wrapping.h"

static const char help[] = "usage: headrace simulate PROFILE [--devices N] [--json] -- COMMAND...\n"
                           "\n"
                           "Runs a program that uses headrace, CUDA's driver API or HIP on a simulated device.\n"
                           "PROFILE is " SIM_PROFILE_CHOICES ".\n"
                           "\n"
                           "  --devices N     simulate N devices, up to 16\n"
                           "  --json          print one JSON object; the program's stdout goes to stderr\n"
                           "\n"
                           "The exit code is the program's, or 1 if that is 0 and the simulator reported a fault.\n";

typedef struct request {
    const char *profile;
    const char *devices; /* NULL leaves it to the environment. */
    char **command;
} request;

/* ---- Arguments ---- */

static bool is_profile(const char *word) {
    static const char *const profiles[] = {SIM_PROFILE_NAMES};
    for (size_t i = 0; i < COUNT(profiles); i++) {
        if (strcmp(word, profiles[i]) == 0) return true;
    }
    return false;
}

static bool is_device_count(const char *word) {
    uint64_t count;
    return hr_parse_size("--devices", word, &count) == HR_OK && count >= 1 && count <= SIM_MAX_DEVICES;
}

static int check_request(const request *asked) {
    if (!asked->profile || !*asked->profile) return fail_usage("simulate needs a PROFILE: " SIM_PROFILE_CHOICES);
    if (!is_profile(asked->profile))
        return fail_usage("there is no profile '%s'; choose " SIM_PROFILE_CHOICES, asked->profile);
    if (asked->devices && !is_device_count(asked->devices))
        return fail_usage("--devices takes a number from 1 to %d, not '%s'", SIM_MAX_DEVICES, asked->devices);
    if (!*asked->command) return fail_usage("simulate needs a COMMAND after '--'");
    return EXIT_SUCCESS;
}

static bool parse_request(int argc, char **argv, request *asked, int *exit_code) {
    const command_option options[] = {{.name = "--devices", .value = &asked->devices}};
    const command_syntax syntax = {.help = help, OPTIONS(options), .word = &asked->profile};

    *asked = (request){.command = split_off_command(&argc, argv)};
    if (!parse_arguments(argc, argv, &syntax, exit_code)) return false;
    *exit_code = check_request(asked);
    return *exit_code == EXIT_SUCCESS;
}

/* ---- The program's environment ---- */

/* Reports are found by a path and not an inherited descriptor, which a process on the way might close. */
static bool set_environment(const request *asked, const full_path *folder, const full_path *reports) {
    return put_first_on_library_path(folder->text) && set_variable("HEADRACE_SIM_PROFILE", asked->profile) &&
           set_variable(SIM_REPORTS_VARIABLE, reports->text) &&
           (!asked->devices || set_variable("HEADRACE_SIM_DEVICES", asked->devices));
}

/* ---- The outcome ---- */

static void json_run(const request *asked, ending end, FILE *reports) {
    char line[1024];

    json_bool("simulated", true);
    json_string("profile", asked->profile);
    json_ending(end);
    json_begin_array("reports");
    while (fgets(line, sizeof line, reports)) json_text(NULL, (hr_text){line, strcspn(line, "\n")});
    json_end_array();
}

static int conclude(const request *asked, ending end, FILE *reports) {
    bool reported = ungetc(getc(reports), reports) != EOF;
    bool succeeded = !end.signal && end.exit_code == 0;

    if (wants_json()) {
        json_begin_object(NULL);
        json_run(asked, end, reports);
    }
    if (reported)
        fail_within("SIMULATOR_REPORT", "the simulator reported a fault in %s", asked->command[0]);
    else if (wants_json() && !succeeded)
        fail_within("COMMAND_FAILED", "%s failed", asked->command[0]);
    else if (wants_json())
        json_bool("ok", true);
    if (wants_json()) json_end_object();

    return reported && succeeded ? EXIT_FAILURE : end_likewise(end);
}

static int simulate(const request *asked, FILE *reports) {
    ending end;

    fprintf(stderr, "headrace: simulating %s: the results are simulated, and no time taken here is a speed\n",
            asked->profile);
    if (run_program(asked->command, wants_json(), &end)) return conclude(asked, end, reports);
    return fail_to_run(asked->command[0]);
}

int run_simulate(int argc, char **argv) {
    /* A build tree, an installed prefix, and the Python package. */
    static const char *const places[COMPANION_PLACES] = {"sim/lib", SIM_INSTALLED_PLACE, "../sim"};
    full_path folder;
    full_path reports_path;
    request asked;
    int exit_code;

    if (!parse_request(argc, argv, &asked, &exit_code)) return exit_code;
    exit_code = find_companion(SIM_CORE_LIBRARY, places, &folder);
    if (exit_code != EXIT_SUCCESS) return exit_code;

    FILE *reports = open_shared_file(&reports_path);
    if (!reports)
        return fail("HR_IO_ERROR", "cannot make a file for the simulator's reports: %s", last_system_error().text);
    exit_code = set_environment(&asked, &folder, &reports_path) ? simulate(&asked, reports) : fail_memory();
    fclose(reports);
    return exit_code;
}
