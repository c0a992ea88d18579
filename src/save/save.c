/* Saving to one file or to memory, and the steps that a sharded save shares with those. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "device/await.h"
#include "device/capture.h"
#include "device/memory.h"
#include "format/path.h"
#include "save/readers.h"
#include "save/saver.h"

enum { REPORT_GAP_NS = 40000000 };

/* So that filling a folder with small files does not take time as the square of their number. */
enum { MOST_SWEPT_ENTRIES = 1000 };

static hr_status note_device(hr_saver *saver, hr_device *device) {
    HR_EACH(hr_device *, known, saver->devices) {
        if (*known == device) return HR_OK;
    }
    return hr_list_append(&saver->devices, &device, sizeof(hr_device *), "the plan of a save");
}

static hr_status check_span(hr_saver *saver, hr_span span, size_t size) {
    hr_status status;

    if (!span.device && !saver->host) HR_TRY(hr_device_open("cpu", NULL, &saver->host));
    if (!span.device) span.device = saver->host;
    HR_TRY(hr_span_check(span, size));
    HR_ON_DEVICE(status, span.device, hr_span_check_known(span, size));
    return status == HR_OK ? note_device(saver, span.device) : status;
}

static hr_status gather(hr_saver *saver, const hr_named_tensor *tensors, size_t count, const hr_save_options *options) {
    *saver = (hr_saver){0};
    HR_TRY(hr_sized_read(options, "hr_save_options", &saver->options, sizeof saver->options));
    return hr_contents_gather(tensors, count, &saver->options, &saver->contents);
}

hr_status hr_saver_init(hr_saver *saver, const hr_named_tensor *tensors, size_t count, const hr_save_options *options) {
    HR_TRY(gather(saver, tensors, count, options));
    HR_TRY(hr_capture_forbid("a save", "save before the capture begins"));
    for (size_t i = 0; i < saver->options.stream_count; i++) {
        if (!saver->options.streams || !saver->options.streams[i]) return hr_fail_null("one of the streams");
    }
    for (size_t i = 0; i < count; i++) {
        const hr_written_tensor *tensor = &saver->contents.tensors[i];
        hr_status status = tensor->size > 0 ? check_span(saver, tensor->given->span, tensor->size) : HR_OK;

        if (status == HR_OK) continue;
        return hr_fail(status, "tensor '%s': %s", hr_shown(tensor->name).text, hr_last_error());
    }
    return HR_OK;
}

hr_status hr_saver_init_from(hr_saver *saver, const hr_save_origin *origin, size_t count,
                             const hr_save_options *options) {
    HR_TRY(gather(saver, origin->tensors, count, options));
    saver->origin = origin;
    HR_TRY(hr_device_open("cpu", NULL, &saver->host));
    saver->host->policy.no_mappings = true;
    return HR_OK;
}

void hr_saver_destroy(hr_saver *saver) {
    hr_device_close(saver->host);
    hr_list_free(&saver->devices);
    hr_contents_free(&saver->contents);
}

static hr_status report(hr_saver *saver, uint64_t done) {
    uint64_t total = saver->contents.bytes;

    saver->reported_ns = hr_now_ns();
    if (!saver->options.progress || saver->options.progress(saver->options.user, done, total)) return HR_OK;
    return hr_fail(HR_CANCELLED, "the save was cancelled after %" PRIu64 " of %" PRIu64 " bytes", done, total);
}

/* The last byte is held back, since `done` equal to the total promises that all is stored. */
hr_status hr_saver_report(hr_saver *saver) {
    return report(saver, hr_min(saver->done, hr_max(saver->contents.bytes, 1) - 1));
}

hr_status hr_saver_tick(hr_saver *saver) {
    if (saver->contents.bytes == 0 || hr_now_ns() - saver->reported_ns < REPORT_GAP_NS) return HR_OK;
    return hr_saver_report(saver);
}

hr_status hr_saver_last_call(hr_saver *saver) { return report(saver, saver->contents.bytes); }

static hr_status tick(void *saver) { return hr_saver_tick(saver); }

static bool has_stream_on(const hr_save_options *options, const hr_device *device) {
    for (size_t i = 0; i < options->stream_count; i++) {
        if (hr_same_gpu(options->streams[i]->device, device)) return true;
    }
    return false;
}

hr_status hr_saver_begin(hr_saver *saver) {
    const hr_save_options *options = &saver->options;
    hr_device *const *devices = saver->devices.items;

    saver->done = 0;
    for (size_t i = 0; i < options->stream_count; i++)
        HR_TRY(hr_stream_await_turn(options->streams[i], options->progress ? tick : NULL, saver));
    for (size_t i = 0; i < saver->devices.count; i++) {
        if (has_stream_on(options, devices[i])) continue;
        HR_TRY(hr_default_stream_await(devices[i], options->progress ? tick : NULL, saver));
    }
    return hr_saver_tick(saver);
}

/* Fills in `header` and `size`. Free `header.data` whatever this returns. */
static hr_status plan_file(const hr_contents *contents, hr_save_file *file) {
    HR_TRY(hr_write_header(contents, file->first, file->count, &file->header));
    file->size = file->header.size;
    for (size_t i = 0; i < file->count; i++) file->size += contents->tensors[file->first + i].size;
    return HR_OK;
}

hr_status hr_saver_draft(hr_saver *saver, size_t first, size_t count, hr_output_folder *folder, const char *target,
                         hr_draft *out) {
    hr_save_file file = {.first = first, .count = count, .draft = out};
    hr_status status = plan_file(&saver->contents, &file);

    if (status == HR_OK) status = hr_draft_create(folder, target, file.size, &saver->access, out);
    if (status == HR_OK) status = (saver->origin ? hr_saver_relay : hr_saver_move)(saver, &file);
    free(file.header.data);
    return status == HR_OK ? hr_draft_sync(out) : status;
}

hr_status hr_save_check_path(const char *path) {
    if (!hr_is_address(path)) return path[0] ? HR_OK : hr_fail(HR_NOT_FOUND, "the path is empty");
    return hr_fail(HR_UNSUPPORTED, "a save cannot go to an address; save to a folder, and upload that");
}

hr_status hr_save_check_target(const hr_output_folder *folder, const char *name, bool *exists) {
    hr_path_kind kind = HR_PATH_FOLDER;

    if (name[0]) HR_TRY(hr_output_examine(folder, name, &kind));
    *exists = kind == HR_PATH_FILE;
    if (*exists && folder->no_rename) {
        return hr_fail(HR_IO_ERROR,
                       "%s: it exists, and this file system has no rename to replace it safely; save under a new name, "
                       "or remove the old checkpoint first",
                       hr_output_path(folder, name).text);
    }
    if (kind == HR_PATH_FILE || kind == HR_PATH_ABSENT) return HR_OK;
    return hr_fail(HR_IO_ERROR, "%s: it is a %s, not a file", hr_output_path(folder, name).text,
                   kind == HR_PATH_FOLDER ? "folder" : "pipe, socket or device");
}

hr_status hr_save_after_replacing(hr_status status) {
    return status == HR_OK ? HR_OK : hr_fail(status, "the new checkpoint is in place, but: %s", hr_last_error());
}

typedef struct single_file {
    hr_saver *saver;
    hr_output_folder folder;
    const char *name;
} single_file;

static hr_status replace_file(hr_saver *saver, hr_output_folder *folder, const char *name, hr_draft *draft) {
    bool exists;

    HR_TRY(hr_save_check_target(folder, name, &exists));
    if (exists) HR_TRY(hr_access_include(&saver->access, folder, name));
    HR_TRY(hr_saver_begin(saver));
    hr_output_sweep(folder, MOST_SWEPT_ENTRIES);
    HR_TRY(hr_saver_draft(saver, 0, saver->contents.count, folder, name, draft));
    HR_TRY(hr_saver_last_call(saver));
    HR_TRY(hr_draft_place(draft, name));
    return hr_save_after_replacing(hr_output_sync(folder));
}

static hr_status attempt_file(void *context) {
    single_file *file = context;
    hr_draft draft = {0};
    hr_status status = replace_file(file->saver, &file->folder, file->name, &draft);

    hr_draft_discard(&draft);
    return status;
}

hr_status hr_saver_to_file(hr_saver *saver, const char *path) {
    size_t folder_size = hr_path_folder(path).size;
    single_file file = {.saver = saver, .name = path + folder_size};
    hr_status status = hr_output_open(path, folder_size, false, &file.folder);

    hr_contents_arrange(&saver->contents);
    if (status == HR_OK) status = hr_save_check_readers(&file.folder, file.name, NULL);
    if (status == HR_OK) status = hr_output_persist(&file.folder, attempt_file, &file);
    hr_output_close(&file.folder);
    return status;
}

static hr_status save(hr_status (*put)(hr_saver *, const char *), const char *path, const hr_named_tensor *tensors,
                      size_t count, const hr_save_options *options) {
    hr_saver saver;

    HR_TRY(hr_save_check_path(path));
    hr_status status = hr_saver_init(&saver, tensors, count, options);
    if (status == HR_OK) status = put(&saver, path);
    hr_saver_destroy(&saver);
    return status;
}

hr_status hr_save(const char *path, const hr_named_tensor *tensors, size_t count, const hr_save_options *options) {
    return path ? save(hr_saver_to_file, path, tensors, count, options) : hr_fail_null("path");
}

hr_status hr_save_sharded(const char *folder, const hr_named_tensor *tensors, size_t count,
                          const hr_save_options *options) {
    return folder ? save(hr_saver_to_folder, folder, tensors, count, options) : hr_fail_null("folder");
}

static hr_status plan_whole(hr_saver *saver, hr_save_file *file) {
    hr_contents_arrange(&saver->contents);
    file->count = saver->contents.count;
    return plan_file(&saver->contents, file);
}

hr_status hr_save_size(const hr_named_tensor *tensors, size_t count, const hr_save_options *options, uint64_t *out) {
    hr_save_file file = {0};
    hr_saver saver;

    if (!out) return hr_fail_null("out");
    hr_status status = gather(&saver, tensors, count, options);
    if (status == HR_OK) status = plan_whole(&saver, &file);
    *out = status == HR_OK ? file.size : 0;
    free(file.header.data);
    hr_saver_destroy(&saver);
    return status;
}

static hr_status fill_memory(hr_saver *saver, hr_save_file *file, size_t capacity) {
    HR_TRY(plan_whole(saver, file));
    if (file->size > capacity) {
        return hr_fail(HR_INVALID_ARGUMENT, "the %" PRIu64 " bytes to save do not fit in %zu", file->size, capacity);
    }
    HR_TRY(hr_saver_begin(saver));
    HR_TRY(hr_saver_move(saver, file));
    return hr_saver_last_call(saver);
}

hr_status hr_save_to_memory(void *to, size_t capacity, const hr_named_tensor *tensors, size_t count,
                            const hr_save_options *options) {
    hr_save_file file = {.memory = to};
    hr_saver saver;

    if (!to) return hr_fail_null("to");
    hr_status status = hr_saver_init(&saver, tensors, count, options);
    if (status == HR_OK) status = fill_memory(&saver, &file, capacity);
    free(file.header.data);
    hr_saver_destroy(&saver);
    return status;
}
