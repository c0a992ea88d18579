/* One run of cc in a scratch folder, with no shell. */
#include "cc.h"

#include <stdlib.h>
#include <string.h>

#include "launch.h"
#include "os/os.h"

/* Too long a path comes back empty, and then fails to open. */
static sim_path inside(const sim_path *folder, const char *name) {
    sim_path out;

    if (snprintf(out.text, sizeof out.text, "%s/%s", folder->text, name) >= (int)sizeof out.text) out.text[0] = '\0';
    return out;
}

static bool write_source(const sim_path *folder, const sim_source *source, const char *architecture) {
    sim_path file = inside(folder, source->name);

    if (!file.text[0] || strstr(source->name, "../") || strstr(source->name, "..\\")) return false;
    for (char *slash = file.text + strlen(folder->text); (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        sim_os_make_folder(&file);
    }
    FILE *stream = sim_os_open(&file, true);
    if (!stream) return false;
    bool written = fputs(source->text, stream) >= 0;
    if (architecture)
        written &= fprintf(stream, "\n\nconst char " SIM_ARCHITECTURE_SYMBOL "[] = \"%s\";\n", architecture) > 0;
    return fclose(stream) == 0 && written;
}

static void read_file(const sim_path *file, sim_text *out) {
    FILE *stream = sim_os_open(file, false);

    if (!stream) return;
    long size = fseek(stream, 0, SEEK_END) == 0 ? ftell(stream) : -1;
    if (size >= 0 && fseek(stream, 0, SEEK_SET) == 0) out->data = calloc((size_t)size + 1, 1);
    if (out->data) out->size = fread(out->data, 1, (size_t)size, stream);
    (void)fclose(stream);
}

static bool run_a_compiler(const char **arguments, const sim_path *log) {
    static const char *const compilers[] = {"cc", "gcc", "clang"};

    for (size_t i = 0; i < sizeof compilers / sizeof *compilers; i++) {
        arguments[0] = compilers[i];
        if (sim_os_run(arguments, log)) return true;
    }
    return false;
}

/* The real compilers find no system header either. */
static bool compile_in(const sim_path *folder, const char *name, const char *const *flags, size_t flag_count,
                       sim_text *image, sim_text *log) {
    const sim_path sources = inside(folder, "sources");
    const sim_path source = inside(&sources, name);
    const sim_path image_file = inside(folder, "image.bin");
    const sim_path log_file = inside(folder, "log");
    const char *const fixed[] = {"cc",
                                 "-std=gnu11",
                                 "-O2",
                                 sim_os_library_flags[0],
                                 "-shared",
                                 "-nostdinc",
                                 "-fno-strict-aliasing",
                                 "-fno-math-errno",
                                 "-ffp-contract=off",
                                 "-Werror=implicit-function-declaration",
                                 sim_os_library_flags[1],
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
    bool ran = run_a_compiler(arguments, &log_file);
    free((void *)arguments);
    if (ran) read_file(&log_file, log);
    if (ran) read_file(&image_file, image);
    return ran;
}

void sim_cc(const sim_source *sources, size_t source_count, const char *architecture, const char *const *flags,
            size_t flag_count, sim_text *image, sim_text *log) {
    sim_path folder = {""};
    bool made = sim_os_scratch_create(&folder);
    bool ready = made;
    const sim_path sources_folder = inside(&folder, "sources");

    *image = *log = (sim_text){0};
    for (size_t i = 0; ready && i < source_count; i++)
        ready = write_source(&sources_folder, &sources[i], i == 0 ? architecture : NULL);
    if (!ready || !compile_in(&folder, sources[0].name, flags, flag_count, image, log)) {
        log->data =
            strdup(ready ? "error: the simulator compiles kernels with cc, and cannot run it; install a C compiler"
                         : "error: the simulator cannot write the source under TMPDIR");
        log->size = log->data ? strlen(log->data) : 0;
    }
    if (made) sim_os_scratch_remove(&folder);
}
