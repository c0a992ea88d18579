/* headrace simulate: runs a program with the simulator's libraries in place of the vendors'. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../sim/profiles.h"
#include "command.h"
#include "json.h"
#include "text.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_BY_SIGNAL = 128 };

static const char help[] = "usage: headrace simulate PROFILE [--devices N] [--json] -- COMMAND...\n"
                           "\n"
                           "Runs a program that reaches the GPU through headrace alone on a simulated device.\n"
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
    size_t count;
    return parse_size(word, &count) && count >= 1 && count <= SIM_MAX_DEVICES;
}

static int check_request(const request *asked) {
    if (!*asked->profile) return fail_usage("simulate needs a PROFILE: " SIM_PROFILE_CHOICES);
    if (!is_profile(asked->profile))
        return fail_usage("there is no profile '%s'; choose " SIM_PROFILE_CHOICES, asked->profile);
    if (asked->devices && !is_device_count(asked->devices))
        return fail_usage("--devices takes a number from 1 to %d, not '%s'", SIM_MAX_DEVICES, asked->devices);
    if (!*asked->command) return fail_usage("simulate needs a COMMAND after '--'");
    return EXIT_SUCCESS;
}

static bool parse_request(int argc, char **argv, request *asked, int *exit_code) {
    int ours = 1;
    while (ours < argc && strcmp(argv[ours], "--") != 0) ours++;
    *asked = (request){.command = argv + (ours < argc ? ours + 1 : argc)};

    /* The shared parser would call a missing profile a missing PATH, so the profile is taken out first. */
    int kept = 1;
    for (int at = 1; at < ours; at++) {
        bool is_value = strcmp(argv[kept - 1], "--devices") == 0;
        if (!asked->profile && argv[at][0] != '-' && !is_value)
            asked->profile = argv[at];
        else
            argv[kept++] = argv[at];
    }
    if (!asked->profile) asked->profile = "";

    const command_option options[] = {{.name = "--devices", .value = &asked->devices}};
    const command_syntax syntax = {.help = help, .options = options, .option_count = COUNT(options)};
    if (!parse_arguments(kept, argv, &syntax, exit_code)) return false;
    *exit_code = check_request(asked);
    return *exit_code == EXIT_SUCCESS;
}

/* ---- The program's environment ---- */

static bool holds_simulator(const char *home, const char *place, char folder[PATH_MAX]) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s/" SIM_CORE_LIBRARY, home, place);
    if (access(path, R_OK) != 0) return false;
    *strrchr(path, '/') = '\0';
    return realpath(path, folder) != NULL;
}

static int find_simulator(char folder[PATH_MAX]) {
    /* A build tree, an installed prefix, and the Python package. */
    static const char *const places[] = {"sim/lib", SIM_INSTALLED_PLACE, "../sim"};
    char home[PATH_MAX];

    if (!realpath("/proc/self/exe", home))
        return fail("HR_NOT_FOUND", "cannot tell where the headrace command is: %s", strerror(errno));
    *strrchr(home, '/') = '\0';
    for (size_t i = 0; i < COUNT(places); i++) {
        if (!holds_simulator(home, places[i], folder)) continue;
        if (!strpbrk(folder, ":;")) return EXIT_SUCCESS;
        return fail("HR_UNSUPPORTED", "LD_LIBRARY_PATH cannot name %s, because of its ':' or ';'", folder);
    }
    return fail("HR_NOT_FOUND", "the simulator is not in %s, %s or %s, seen from %s", places[0], places[1], places[2],
                home);
}

/* Reports are found by a path and not an inherited descriptor, which a process on the way might close. */
static bool set_environment(const request *asked, const char *folder, int reports) {
    const char *before = getenv("LD_LIBRARY_PATH");
    bool had_path = before && *before;
    char reports_path[64];
    char *search_path;

    snprintf(reports_path, sizeof reports_path, "/proc/%d/fd/%d", (int)getpid(), reports);
    if (asprintf(&search_path, "%s%s%s", folder, had_path ? ":" : "", had_path ? before : "") < 0) return false;
    bool done = setenv("LD_LIBRARY_PATH", search_path, 1) == 0 &&
                setenv("HEADRACE_SIM_PROFILE", asked->profile, 1) == 0 &&
                setenv(SIM_REPORTS_VARIABLE, reports_path, 1) == 0 &&
                (!asked->devices || setenv("HEADRACE_SIM_DEVICES", asked->devices, 1) == 0);
    free(search_path);
    return done;
}

/* ---- Running it ---- */

static _Noreturn void become(char **command, const sigset_t *mask, int errors) {
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that we cannot pass on */
    if (wants_json()) dup2(STDERR_FILENO, STDOUT_FILENO);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    int error = errno;
    _exit(write(errors, &error, sizeof error) > 0 ? EXIT_FAILURE : EXIT_CANNOT_RUN);
}

/* Returns 0 or an errno value. */
static int start(char **command, const sigset_t *mask, pid_t *child) {
    int errors[2];

    if (pipe2(errors, O_CLOEXEC) != 0) return errno;
    *child = fork();
    if (*child == 0) become(command, mask, errors[1]);
    int error = *child < 0 ? errno : 0;
    close(errors[1]);
    if (*child > 0 && read(errors[0], &error, sizeof error) > 0) waitpid(*child, NULL, 0);
    close(errors[0]);
    return error;
}

static int await(pid_t child, const sigset_t *signals) {
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        if (number < 0 || number == SIGCHLD) continue;
        /* The terminal has sent its keys' signals to the program too. */
        if (info.si_code != SI_KERNEL || number == SIGHUP) kill(child, number);
    }
    return status;
}

/* Returns 0 or an errno value. The signals stay blocked, so that a late one cannot replace the program's status. */
static int run(char **command, int *status) {
    static const int watched[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigset_t before;
    pid_t child = 0;

    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT(watched); i++) sigaddset(&signals, watched[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    int error = start(command, &before, &child);
    if (error == 0) *status = await(child, &signals);
    return error;
}

/* ---- The outcome ---- */

static void end_by_signal(int number) {
    sigset_t one;

    fflush(stdout);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* ours would overwrite the program's */
    signal(number, SIG_DFL);
    sigemptyset(&one);
    sigaddset(&one, number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(number);
}

static void json_run(const request *asked, int status, FILE *reports) {
    char line[1024];

    json_bool("simulated", true);
    json_string("profile", asked->profile);
    if (WIFEXITED(status)) {
        json_integer("exit_code", (uint64_t)WEXITSTATUS(status));
        json_null("signal");
    } else {
        json_null("exit_code");
        json_integer("signal", (uint64_t)WTERMSIG(status));
    }
    json_begin_array("reports");
    while (fgets(line, sizeof line, reports)) json_text(NULL, (hr_text){line, strcspn(line, "\n")});
    json_end_array();
}

static int conclude(const request *asked, int status, FILE *reports) {
    bool reported = ungetc(getc(reports), reports) != EOF;

    if (wants_json()) {
        json_begin_object(NULL);
        json_run(asked, status, reports);
    }
    if (reported)
        fail_within("SIMULATOR_REPORT", "the simulator reported a fault in %s", asked->command[0]);
    else if (wants_json() && status != 0)
        fail_within("COMMAND_FAILED", "%s failed", asked->command[0]);
    else if (wants_json())
        json_bool("ok", true);
    if (wants_json()) json_end_object();

    if (WIFEXITED(status)) return reported && status == 0 ? EXIT_FAILURE : WEXITSTATUS(status);
    end_by_signal(WTERMSIG(status));
    return EXIT_BY_SIGNAL + WTERMSIG(status);
}

static int simulate(const request *asked, const char *folder, FILE *reports) {
    int status = 0;

    if (!set_environment(asked, folder, fileno(reports))) return fail_memory();
    fprintf(stderr, "headrace: simulating %s: the results are simulated, and no time taken here is a speed\n",
            asked->profile);
    int error = run(asked->command, &status);
    if (error == 0) return conclude(asked, status, reports);
    fail(error == ENOENT ? "HR_NOT_FOUND" : "HR_IO_ERROR", "cannot run %s: %s", asked->command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int run_simulate(int argc, char **argv) {
    char folder[PATH_MAX];
    request asked;
    int exit_code;

    if (!parse_request(argc, argv, &asked, &exit_code)) return exit_code;
    exit_code = find_simulator(folder);
    if (exit_code != EXIT_SUCCESS) return exit_code;

    int descriptor = memfd_create("headrace-sim-reports", MFD_CLOEXEC);
    FILE *reports = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!reports) return fail("HR_IO_ERROR", "cannot make a file for the simulator's reports: %s", strerror(errno));
    exit_code = simulate(&asked, folder, reports);
    fclose(reports);
    return exit_code;
}
