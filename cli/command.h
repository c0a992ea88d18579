/* What the subcommands share: entry points, exit codes, arguments and the way a failure is told. */
#ifndef HR_CLI_COMMAND_H
#define HR_CLI_COMMAND_H

#include <stdlib.h>

#include "headrace/headrace.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#if defined(__MINGW32__) && !defined(__clang__)
#define PRINTF(format_at, first_at) __attribute__((format(gnu_printf, format_at, first_at)))
#else
#define PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#endif

enum { EXIT_USAGE = 2 };

/* argv[0] is the subcommand's name. Each returns the exit code, and main() then checks that stdout was written. */
int run_load(int argc, char **argv);
int run_inspect(int argc, char **argv);
int run_convert(int argc, char **argv);
int run_doctor(int argc, char **argv);
int run_bench(int argc, char **argv);
int run_run(int argc, char **argv);
int run_check(int argc, char **argv);
int run_simulate(int argc, char **argv);

/* Whether --json stands anywhere before "--". Stdout then gets exactly one JSON object, whatever happens. */
bool wants_json(void);
void choose_json(void);

/* Each prints one escaped line on stderr, and the error object under --json, and returns the exit code.
 * `code` is a status's name or one of the command's own; see docs/reference/command.md. */
int fail(const char *code, const char *format, ...) PRINTF(2, 3);
int fail_status(hr_status status);
int fail_memory(void);
int fail_usage(const char *format, ...) PRINTF(1, 2);

/* The same for a subcommand that has begun its JSON object: this adds "ok" and "error", and leaves it open. */
int fail_within(const char *code, const char *format, ...) PRINTF(2, 3);

void print_warning(const char *format, ...) PRINTF(1, 2);
int print_help(const char *text);

/* Starts a part of a report: under --json by `begin`, such as json_begin_array, and otherwise with `heading`. */
void begin_section(void (*begin)(const char *key), const char *key, const char *heading);

/* Zeroed memory for `count` items; NULL only when memory has run out, even for none. */
static inline void *new_array(size_t count, size_t size) { return calloc(count ? count : 1, size); }

/* Exactly one of `flag` and `value` is set. With `count`, the option may repeat, and `value` has room for argc. */
typedef struct command_option {
    const char *name;
    bool *flag;
    const char **value;
    size_t *count;
} command_option;

typedef struct command_syntax {
    const char *help;
    const command_option *options;
    size_t option_count;
    const char **path;        /* If set, one PATH is required. */
    const char **destination; /* If set, so is a second. */
    const char **word;        /* If set in place of those, it takes one word, which may be missing. */
} command_syntax;

#define OPTIONS(array) .options = (array), .option_count = COUNT(array)

/* Knows --help and --json by itself. Returns false if the subcommand is over, and `*exit_code` then says how. */
bool parse_arguments(int argc, char **argv, const command_syntax *syntax, int *exit_code);

#endif
