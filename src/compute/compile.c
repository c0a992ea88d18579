/* The job that a compiler gets, its key in the cache, and the calling thread's log. */
#include "compute/compile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/os_file.h"
#include "base/os_library.h"
#include "base/os_path.h"
#include "base/os_thread.h"
#include "base/sized.h"
#include "base/text.h"
#include "compute/cache.h"

/* Raise it when the same key would give other code, as when a compiler's fixed flags change. */
enum { RECIPE = 1 };

extern const char hr_device_code_text[];

typedef struct file_name {
    char text[128];
} file_name;

static _Thread_local char *thread_log;

static void free_log(void *log) {
    free(log);
    thread_log = NULL;
}

/* Takes `log`, which may be NULL. Without a key to free it by, it is left when the thread ends. */
static void keep_log(char *log) {
    static hr_thread_key key;
    static bool have_key;

    free(thread_log);
    thread_log = log;
    hr_lock(hr_state_lock());
    if (!have_key) have_key = hr_thread_key_create(&key, free_log);
    if (have_key) (void)hr_thread_key_set(key, log);
    hr_unlock(hr_state_lock());
}

void hr_compile_log_clear(void) { keep_log(NULL); }

const char *hr_compile_log(void) { return thread_log ? thread_log : ""; }

/* Compilers make a file of that name. */
static file_name tame(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    file_name out;

    if (name) name += hr_path_folder_size(name);
    (void)snprintf(out.text, sizeof out.text, "%s", name && *name ? name : "kernel");
    for (char *c = out.text; *c; c++) {
        if (!strchr(allowed, *c) || (c == out.text && (*c == '.' || *c == '-'))) *c = '_';
    }
    if (hr_name_fault(out.text, strlen(out.text))) out.text[0] = out.text[strlen(out.text) - 1] = '_';
    return out;
}

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

/* Whether what follows an #include may find a file with no search path: an absolute or upward name, or a macro. */
static bool needs_no_path(const char *name) {
    return (*name != '<' && *name != '"') || hr_is_separator(name[1]) || name[1] == '.' ||
           hr_path_is_absolute(name + 1);
}

static bool is_our_header(const char *name) {
    return starts_with(name, "<" HR_HEADER_NAME ">") || starts_with(name, "\"" HR_HEADER_NAME "\"");
}

/* What follows the next #include, or NULL. */
static const char *next_included(const char *at) {
    while ((at = strchr(at, '#'))) {
        at += 1 + strspn(at + 1, " \t");
        if (!starts_with(at, "include")) continue;
        at += strlen("include");
        return at + strspn(at, " \t");
    }
    return NULL;
}

/* gcc and clang add these to the search path. */
static bool environment_has_path(void) {
    return hr_library_folder_variable("CPATH") || hr_library_folder_variable("C_INCLUDE_PATH") ||
           hr_library_folder_variable("CPLUS_INCLUDE_PATH");
}

/* The key cannot hold what another file says, so a source that may read one is compiled every time. */
static bool reads_other_files(const hr_compile_job *job) {
    for (const char *at = job->source; (at = next_included(at));) {
        if (needs_no_path(at) || (!is_our_header(at) && environment_has_path())) return true;
    }
    for (size_t i = 0; i < job->flag_count; i++) {
        const char *flag = job->flags[i];

        if (starts_with(flag, "-I") || starts_with(flag, "-i") || starts_with(flag, "@") || strstr(flag, "-include"))
            return true;
    }
    return false;
}

/* Adds `text` and its NUL to the key, or only its size to a key that has no memory yet. */
static void put(hr_bytes *key, const char *text) {
    size_t size = strlen(text) + 1;

    if (key->data) memcpy(key->data + key->size, text, size);
    key->size += size;
}

static void put_all(hr_bytes *key, const char *head, const hr_path *compiler, const hr_compile_job *job) {
    key->size = 0;
    put(key, head);
    put(key, compiler->text);
    put(key, job->architecture);
    put(key, job->name);
    for (size_t i = 0; i < job->flag_count; i++) put(key, job->flags[i]);
    put(key, job->header);
    put(key, job->source);
}

/* A compiler is known by its file: hipRTC gives one version number for many releases. */
static hr_status make_key(const hr_path *compiler, const hr_compile_job *job, hr_bytes *out) {
    hr_file_identity file;
    int descriptor = -1;

    HR_TRY(hr_file_open(compiler->text, &descriptor, &file));
    hr_file_close(descriptor);

    char head[160];
    (void)snprintf(head, sizeof head, "%d %s %llu %lld.%lld %d %zu", RECIPE, hr_version(),
                   (unsigned long long)file.size, (long long)file.modified_seconds,
                   (long long)file.modified_nanoseconds, job->no_fma, job->flag_count);
    put_all(out, head, compiler, job);
    out->data = calloc(out->size + 1, 1);
    if (!out->data) return hr_fail_memory("a cache key");
    put_all(out, head, compiler, job);
    return HR_OK;
}

static hr_status fail_with_log(const hr_compiler *compiler, const hr_compile_job *job, const char *log) {
    const char *line = strstr(log, "error");

    if (!line) line = log;
    while (line > log && line[-1] != '\n') line--;
    return hr_fail(HR_INVALID_ARGUMENT, "%s cannot compile '%s' for %s: %s (hr_compile_log() has all that it said)",
                   compiler->title, job->name, job->architecture, hr_shorten(line, strcspn(line, "\n")).text);
}

static bool survived(const hr_target *target, const hr_compile_job *job, const char *outcome, hr_status status) {
    if (status != HR_OK && target->log) hr_log("'%s' %s: %s", job->name, outcome, hr_last_error());
    return status == HR_OK;
}

static hr_status obtain(const hr_target *target, const hr_compile_job *job, hr_bytes *key, hr_compiled *out,
                        bool *from_cache) {
    const hr_compiler *compiler = hr_compiler_of(target->kind);
    const char *folder = target->cache_folder;
    hr_path path;

    HR_TRY(compiler->find(target->driver_version, &path));
    bool cached = folder && *folder && !reads_other_files(job) &&
                  survived(target, job, "is not cached", make_key(&path, job, key));
    *from_cache = cached && survived(target, job, "is not in the cache", hr_cache_read(folder, key, out));
    if (*from_cache) return HR_OK;

    HR_TRY(compiler->compile(&path, job, out));
    if (out->image.size == 0) return fail_with_log(compiler, job, out->log.data);
    if (cached) survived(target, job, "is not cached", hr_cache_write(folder, key, out));
    return HR_OK;
}

/* NVRTC cannot watch a name as hipRTC does below, so there any mention of it counts, and so does any other header. */
static bool may_read_block_index(hr_device_kind kind, const hr_compile_job *job) {
    const char *source = job->source;

    if (kind == HR_DEVICE_HIP) return strstr(source, "amdgcn_workgroup_id") || strstr(source, "ockl_get_group_id");
    if (kind != HR_DEVICE_CUDA) return false;
    const char *other = next_included(source);
    while (other && is_our_header(other)) other = next_included(other);
    return (other && reads_other_files(job)) || strstr(source, "blockIdx") || strstr(source, "%ctaid");
}

/* The last tally tells where the last kernel ends. A source that reads the block's index in the vendor's way gets none,
 * as a function that does so may serve any kernel. NULL if there is no memory. */
static char *with_last_tally(hr_device_kind kind, const hr_compile_job *job) {
    /* The name becomes a macro that its first use undefines. */
    static const char watch[] = "#pragma push_macro(\"blockIdx\")\n"
                                "#define blockIdx _Pragma(\"pop_macro(\\\"blockIdx\\\")\") blockIdx\n"
                                "#line 1\n";
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *source = job->source;
    bool watches = kind == HR_DEVICE_HIP;
    const char *unused = watches ? "defined(blockIdx)" : "1";
    char *whole = NULL;

    if (starts_with(source, byte_order_mark)) source += strlen(byte_order_mark);
    int size = asprintf(&whole, "%s%s\n\n#if defined(HR_LAST_TALLY_) && %s\nHR_LAST_TALLY_\n#endif\n",
                        watches ? watch : "", source, may_read_block_index(kind, job) ? "0" : unused);
    return size < 0 ? NULL : whole;
}

hr_status hr_compile(const hr_target *target, const char *source, const hr_compile_options *options, hr_bytes *image,
                     bool *from_cache) {
    hr_compile_options chosen;
    hr_compiled compiled = {0};
    hr_bytes key = {0};
    hr_message before;

    *image = (hr_bytes){0};
    HR_TRY(hr_sized_read(options, "hr_compile_options", &chosen, sizeof chosen));
    const file_name name = tame(chosen.name);
    hr_compile_job job = {.name = name.text,
                          .source = source,
                          .header = hr_device_code_text,
                          .architecture = target->architecture,
                          .flags = chosen.flags,
                          .no_fma = chosen.no_fma};
    while (job.flags && job.flags[job.flag_count]) {
        if (++job.flag_count > HR_MOST_FLAGS)
            return hr_fail(HR_INVALID_ARGUMENT, "there are more than %d flags", HR_MOST_FLAGS);
    }

    char *whole = with_last_tally(target->kind, &job);
    if (!whole) return hr_fail_memory("a kernel's source");
    job.source = whole;

    hr_message_save(&before);
    hr_status status = obtain(target, &job, &key, &compiled, from_cache);
    free(whole);
    free(key.data);
    keep_log(compiled.log.data);
    if (status != HR_OK) {
        free(compiled.image.data);
        return status;
    }
    hr_message_restore(&before);
    *image = compiled.image;
    return HR_OK;
}
