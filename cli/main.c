/* The headrace command: picks the subcommand, and sees that its output arrived. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "command.h"
#include "interrupt.h"
#include "json.h"
#include "system.h"
#include "text.h"

static const char help[] = "usage: headrace COMMAND [--json] ...\n"
                           "\n"
                           "  load PATH       load a checkpoint onto a device, and say how fast it went\n"
                           "  inspect PATH    list a checkpoint's files, metadata and tensors\n"
                           "  convert PATH DESTINATION\n"
                           "                  write a checkpoint as safetensors\n"
                           "  doctor          show drivers, devices and policies, and test every route\n"
                           "  bench           measure the link and each route by size\n"
                           "  run -- COMMAND...\n"
                           "                  run any CUDA or HIP program with its copies on headrace's routes\n"
                           "  check -- COMMAND...\n"
                           "                  run such a program, and report what would break on other GPUs\n"
                           "  simulate PROFILE -- COMMAND...\n"
                           "                  run a program on a simulated GPU\n"
                           "\n"
                           "  --json          print one JSON object, also on failure\n"
                           "  --help          describe headrace, or the command before it\n"
                           "  --version       print the version\n"
                           "\n"
                           "PATH is a safetensors, GGUF or PyTorch file, a shard index or a model folder.\n"
                           "The exit code is 0 for success, 1 for a failure and 2 for wrong usage.\n";

static int run_help(int argc, char **argv) {
    (void)argc;
    (void)argv;
    return print_help(help);
}

static int run_version(int argc, char **argv) {
    int exit_code;
    if (!parse_arguments(argc, argv, &(command_syntax){.help = help}, &exit_code)) return exit_code;
    if (wants_json()) {
        json_begin_object(NULL);
        json_bool("ok", true);
        json_string("version", hr_version());
        json_end_object();
    } else {
        printf("headrace %s\n", hr_version());
    }
    return EXIT_SUCCESS;
}

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} subcommands[] = {
    {"load", run_load},   {"inspect", run_inspect}, {"convert", run_convert},   {"doctor", run_doctor},
    {"bench", run_bench}, {"run", run_run},         {"check", run_check},       {"simulate", run_simulate},
    {"--help", run_help}, {"-h", run_help},         {"--version", run_version},
};

static int dispatch(int argc, char **argv) {
    for (int at = 1; at < argc && strcmp(argv[at], "--") != 0; at++) {
        if (strcmp(argv[at], "--json") == 0) choose_json();
    }
    int first = 1;
    while (first < argc && strcmp(argv[first], "--json") == 0) first++;
    if (first >= argc)
        return fail_usage("name a command: load, inspect, convert, doctor, bench, run, check or simulate");
    for (size_t i = 0; i < COUNT(subcommands); i++) {
        if (strcmp(argv[first], subcommands[i].name) == 0) return subcommands[i].run(argc - first, argv + first);
    }
    return fail_usage("there is no %s '%s'", argv[first][0] == '-' ? "option" : "command", redact(argv[first]).text);
}

static bool output_arrived(void) {
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout)) return true;
    fprintf(stderr, "headrace: cannot write to standard output%s%s\n", errno ? ": " : "", errno ? strerror(errno) : "");
    return false;
}

int run_command(int argc, char **argv) {
    int exit_code = dispatch(argc, argv);
    if (!output_arrived() && exit_code == EXIT_SUCCESS) exit_code = EXIT_FAILURE;
    interrupt_pass_on();
    return exit_code;
}
