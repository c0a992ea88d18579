/* Compiling for the CPU device: the system's C compiler makes a shared object in a scratch folder. */
#include "driver/compiler.h"

#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_file.h"
#include "base/os_program.h"

#define SOURCES "source"

/* GPU code reads one type as another freely, and sets no errno. */
static const char *const fixed_flags[] = {
    "-std=gnu11",  "-O3", "-fno-strict-aliasing", "-fno-math-errno", "-Werror=implicit-function-declaration",
    HR_CODE_FLAGS,
};

typedef struct files {
    hr_path source, image, log;
} files;

static hr_status find(const char *driver_version, hr_path *out) {
    (void)driver_version;
    if (hr_program_find("cc", out) || hr_program_find("gcc", out) || hr_program_find("clang", out)) return HR_OK;
    return hr_fail(
        HR_UNSUPPORTED,
        "the CPU device needs a C compiler for your kernels, and PATH has none of cc, gcc and clang; install one");
}

static hr_status lay_out(const hr_private_folder *scratch, const hr_compile_job *job, files *out) {
    hr_path source;

    (void)snprintf(source.text, sizeof source.text, SOURCES "/%s", job->name);
    HR_TRY(hr_private_add_folder(scratch, HR_HEADER_FOLDER));
    HR_TRY(hr_private_add_folder(scratch, SOURCES));
    HR_TRY(hr_private_write(scratch, HR_HEADER_NAME, job->header, strlen(job->header)));
    HR_TRY(hr_private_write(scratch, source.text, job->source, strlen(job->source)));
    HR_TRY(hr_private_path(scratch, source.text, &out->source));
    HR_TRY(hr_private_path(scratch, HR_CODE_FILE, &out->image));
    return hr_private_path(scratch, "log", &out->log);
}

static hr_status run(const hr_path *compiler, const hr_private_folder *scratch, const files *paths,
                     const hr_compile_job *job, bool *succeeded) {
    const char *const last[] = {"-I", scratch->path.text, "-o", paths->image.text, "-x", "c", paths->source.text, "-lm",
                                NULL};
    const char *arguments[2 + HR_COUNT(fixed_flags) + HR_MOST_FLAGS + HR_COUNT(last)];
    size_t count = 0;

    arguments[count++] = compiler->text;
    for (size_t i = 0; i < HR_COUNT(fixed_flags); i++) arguments[count++] = fixed_flags[i];
    if (job->no_fma) arguments[count++] = "-ffp-contract=off";
    for (size_t i = 0; i < job->flag_count; i++) arguments[count++] = job->flags[i];
    for (size_t i = 0; i < HR_COUNT(last); i++) arguments[count++] = last[i];
    return hr_program_run(arguments, paths->log.text, succeeded);
}

/* Leaves the source's bare name in the log, as the other compilers do. */
static void drop_folder(hr_bytes *log, const char *path) {
    size_t length = (size_t)(strrchr(path, '/') + 1 - path);
    size_t kept = 0;

    for (size_t at = 0; at < log->size;) {
        if (strncmp(log->data + at, path, length) == 0) {
            at += length;
        } else {
            log->data[kept++] = log->data[at++];
        }
    }
    log->data[kept] = '\0';
    log->size = kept;
}

static hr_status compile_in(const hr_private_folder *scratch, const hr_path *compiler, const hr_compile_job *job,
                            hr_compiled *out) {
    bool succeeded = false;
    hr_path_kind made;
    files paths;

    HR_TRY(lay_out(scratch, job, &paths));
    HR_TRY(run(compiler, scratch, &paths, job, &succeeded));
    HR_TRY(hr_private_read(scratch, "log", &out->log));
    drop_folder(&out->log, paths.source.text);
    if (!succeeded) return HR_OK;
    HR_TRY(hr_path_examine(paths.image.text, &made));
    return made == HR_PATH_FILE ? hr_private_read(scratch, HR_CODE_FILE, &out->image) : HR_OK;
}

static hr_status compile(const hr_path *compiler, const hr_compile_job *job, hr_compiled *out) {
    hr_private_folder scratch;

    HR_TRY(hr_private_create_scratch(&scratch));
    hr_status status = compile_in(&scratch, compiler, job, out);
    hr_private_remove_scratch(&scratch);
    return status;
}

const hr_compiler hr_cpu_compiler = {.title = "the C compiler", .find = find, .compile = compile};
