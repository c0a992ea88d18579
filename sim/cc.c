/* One run of cc in a scratch folder, with no shell. */
#include "cc.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch.h"

typedef struct path {
    char text[PATH_MAX];
} path;

/* Too long a path comes back empty, and then fails to open. */
static path inside(const char *folder, const char *name) {
    path out;

    if (snprintf(out.text, sizeof out.text, "%s/%s", folder, name) >= (int)sizeof out.text) out.text[0] = '\0';
    return out;
}

static bool write_source(const char *folder, const sim_source *source, const char *architecture) {
    path file = inside(folder, source->name);

    if (!file.text[0] || strstr(source->name, "../")) return false;
    for (char *slash = file.text + strlen(folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(file.text, 0700);
    }
    FILE *stream = fopen(file.text, "we");
    if (!stream) return false;
    bool written = fputs(source->text, stream) >= 0;
    if (architecture)
        written &= fprintf(stream, "\n\nconst char " SIM_ARCHITECTURE_SYMBOL "[] = \"%s\";\n", architecture) > 0;
    return fclose(stream) == 0 && written;
}

static void read_file(const char *file, sim_text *out) {
    FILE *stream = fopen(file, "re");
    struct stat facts;

    if (!stream) return;
    if (fstat(fileno(stream), &facts) == 0) out->data = calloc((size_t)facts.st_size + 1, 1);
    if (out->data) out->size = fread(out->data, 1, (size_t)facts.st_size, stream);
    (void)fclose(stream);
}

static bool run(const char **arguments, const char *log) {
    posix_spawn_file_actions_t actions;
    pid_t child = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    bool started = posix_spawnp(&child, "cc", &actions, NULL, (char *const *)arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    while (started && waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
    return started;
}

/* The real compilers find no system header either. */
static bool compile_in(const char *folder, const char *name, const char *const *flags, size_t flag_count,
                       sim_text *image, sim_text *log) {
    const path sources = inside(folder, "sources");
    const path source = inside(sources.text, name);
    const path image_file = inside(folder, "image");
    const path log_file = inside(folder, "log");
    const char *const fixed[] = {"cc",
                                 "-std=gnu11",
                                 "-O2",
                                 "-fPIC",
                                 "-shared",
                                 "-nostdinc",
                                 "-fno-strict-aliasing",
                                 "-fno-math-errno",
                                 "-ffp-contract=off",
                                 "-Werror=implicit-function-declaration",
                                 "-Wl,-z,defs",
                                 "-I",
                                 sources.text,
                                 "-o",
                                 image_file.text,
                                 "-x",
                                 "c",
                                 source.text,
                                 "-lm"};
    const size_t fixed_count = sizeof fixed / sizeof *fixed;
    const char **arguments = (const char **)calloc(fixed_count + flag_count + 1, sizeof *arguments);

    if (!arguments) return false;
    for (size_t i = 0; i < fixed_count + flag_count; i++)
        arguments[i] = i < fixed_count ? fixed[i] : flags[i - fixed_count];
    bool ran = run(arguments, log_file.text);
    free((void *)arguments);
    if (ran) read_file(log_file.text, log);
    if (ran) read_file(image_file.text, image);
    return ran;
}

static int remove_entry(const char *name, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    (void)remove(name);
    return 0;
}

void sim_cc(const sim_source *sources, size_t source_count, const char *architecture, const char *const *flags,
            size_t flag_count, sim_text *image, sim_text *log) {
    const char *base = getenv("TMPDIR");
    path folder = inside(base && *base ? base : "/tmp", "headrace-sim-XXXXXX");
    bool made = mkdtemp(folder.text) != NULL;
    bool ready = made && mkdir(inside(folder.text, "sources").text, 0700) == 0;

    *image = *log = (sim_text){0};
    for (size_t i = 0; ready && i < source_count; i++)
        ready = write_source(inside(folder.text, "sources").text, &sources[i], i == 0 ? architecture : NULL);
    if (!ready || !compile_in(folder.text, sources[0].name, flags, flag_count, image, log)) {
        log->data =
            strdup(ready ? "error: the simulator compiles kernels with cc, and cannot run it; install a C compiler"
                         : "error: the simulator cannot write the source under TMPDIR");
        log->size = log->data ? strlen(log->data) : 0;
    }
    if (made) (void)nftw(folder.text, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
