/* headrace run: runs a program with its pageable copies on headrace's routes. */
#include "command.h"
#include "interpose.h"
#include "json.h"
#include "wrapping.h"

static const char help[] = "usage: headrace run [--json] -- COMMAND...\n"
                           "       headrace run --env [--json]\n"
                           "\n"
                           "Runs a CUDA or HIP program, and its children, with their pageable copies on headrace's\n"
                           "routes. It works on Linux only.\n"
                           "\n"
                           "  --env           print the variables that do the same with no command\n"
                           "  --json          print one JSON object; the program's stdout goes to stderr\n"
                           "\n"
                           "The exit code is the program's.\n";

static void show_variable(const char *name, const char *value) {
    if (!*value) return;
    if (wants_json()) {
        json_string(name, value);
    } else {
        printf("%s=%s\n", name, value);
    }
}

static int show_variables(void) {
    mode_variables variables;

    int exit_code = find_mode("run", &variables);
    if (exit_code != EXIT_SUCCESS) return exit_code;
    if (wants_json()) {
        json_begin_object(NULL);
        json_bool("ok", true);
        json_begin_object("environment");
    }
    show_variable("LD_PRELOAD", variables.preload.text);
    show_variable("LD_LIBRARY_PATH", variables.library_path.text);
    if (wants_json()) {
        json_end_object();
        json_end_object();
    }
    return EXIT_SUCCESS;
}

/* In the program, a bad setting could only switch the routes off. */
static int check_settings(void) {
    hr_settings settings = {.struct_size = sizeof settings, .log = HR_OFF, .unified_memory = HR_OFF};
    hr_device *device = NULL;

    hr_status status = hr_device_open("cpu", &settings, &device);
    hr_device_close(device);
    return status == HR_OK ? EXIT_SUCCESS : fail_status(status);
}

static int run_and_tell(char **command) {
    ending end;

    if (!run_program(command, true, &end)) return fail_to_run(command[0]);
    json_begin_object(NULL);
    json_ending(end);
    if (end.signal || end.exit_code != 0) {
        fail_within("COMMAND_FAILED", "%s failed", command[0]);
    } else {
        json_bool("ok", true);
    }
    json_end_object();
    return end_likewise(end);
}

int run_run(int argc, char **argv) {
    char **command = split_off_command(&argc, argv);
    bool variables_only = false;
    const command_option options[] = {{.name = "--env", .flag = &variables_only}};
    const command_syntax syntax = {.help = help, .options = options, .option_count = COUNT(options)};
    int exit_code;

    if (argc > 1 && argv[1][0] != '-') return fail_usage("run needs '--' before its COMMAND");
    if (!parse_arguments(argc, argv, &syntax, &exit_code)) return exit_code;
    if (variables_only) return *command ? fail_usage("--env takes no COMMAND") : show_variables();
    if (!*command) return fail_usage("run needs a COMMAND after '--'");

    exit_code = switch_on("run");
    if (exit_code == EXIT_SUCCESS) exit_code = check_settings();
    if (exit_code != EXIT_SUCCESS) return exit_code;
    return wants_json() ? run_and_tell(command) : become_program(command);
}
