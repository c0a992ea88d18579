/* A save whose tensors come from a checkpoint: which they are, and that it leaves that checkpoint alone. */
#include "headrace/convert.h"

#include <stdlib.h>

#include "base/sized.h"
#include "base/text.h"
#include "format/builder.h"
#include "format/entry.h"
#include "format/path.h"
#include "save/companions.h"
#include "save/readers.h"
#include "save/saver.h"

typedef struct conversion {
    hr_convert_options options;
    const char *destination;
    hr_checkpoint *checkpoint;
    hr_arena arena;
    hr_named_tensor *tensors;
    size_t *numbers;
    size_t count;
    hr_list stamps; /* of hr_text: those of the source's files */
    hr_names stamp_names;
} conversion;

static bool cut_prefix(hr_text *name, const char *prefix) {
    if (!prefix || !*prefix) return true;
    return hr_take_prefix(name, hr_text_of(prefix)) &&
           (prefix[strlen(prefix) - 1] == '.' || hr_take_prefix(name, hr_text_of(".")));
}

static hr_status check_fits(const conversion *self, const hr_tensor_info *tensor) {
    const char *path = hr_checkpoint_file(self->checkpoint, tensor->file)->path;

    if (tensor->obstacle) {
        return hr_fail(HR_UNSUPPORTED, "%s: tensor '%s' cannot be converted: %s", path, hr_shown(tensor->name).text,
                       tensor->obstacle);
    }
    if (tensor->dtype <= HR_DTYPE_U64) return HR_OK;
    return hr_fail(HR_UNSUPPORTED, "%s: tensor '%s' cannot be converted: safetensors has no type for %s", path,
                   hr_shown(tensor->name).text, hr_dtype_name(tensor->dtype));
}

static hr_status choose(conversion *self) {
    size_t most = hr_checkpoint_tensor_count(self->checkpoint);
    hr_dtype floats = self->options.float_dtype;

    if (most == 0) return hr_fail(HR_NOT_FOUND, "%s: it holds no tensors", self->checkpoint->path);
    self->tensors = hr_arena_allocate(&self->arena, most * sizeof *self->tensors);
    self->numbers = hr_arena_allocate(&self->arena, most * sizeof *self->numbers);
    if (!self->tensors || !self->numbers) return hr_fail_memory("the plan of a conversion");
    for (size_t i = 0; i < most; i++) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(self->checkpoint, i);
        hr_named_tensor named = {.name = tensor->name, .rank = tensor->rank, .shape = tensor->shape};

        if (!cut_prefix(&named.name, self->options.prefix)) continue;
        HR_TRY(check_fits(self, tensor));
        named.dtype = hr_dtype_can_cast(tensor->dtype, floats) ? floats : tensor->dtype;
        self->numbers[self->count] = i;
        self->tensors[self->count++] = named;
    }
    if (self->count > 0) return HR_OK;

    hr_text first = hr_checkpoint_tensor(self->checkpoint, 0)->name;
    return hr_fail(HR_NOT_FOUND, "%s: no tensor's name starts with '%s' and a dot; its first is '%s'",
                   self->checkpoint->path, self->options.prefix, hr_shown(first).text);
}

/* A safetensors file keeps its own. transformers wants to find a "format" there. */
static hr_status choose_metadata(conversion *self, hr_save_options *out) {
    const hr_file_info *file = hr_checkpoint_file(self->checkpoint, 0);
    size_t count = file->format == HR_FORMAT_SAFETENSORS ? file->metadata_count : 0;
    hr_text *keys = hr_arena_allocate(&self->arena, 2 * (count + 1) * sizeof *keys);
    bool has_format = false;

    if (!keys) return hr_fail_memory("the plan of a conversion");
    hr_text *values = keys + count + 1;
    for (size_t i = 0; i < count; i++) {
        keys[i] = file->metadata_keys[i];
        values[i] = file->metadata_values[i];
        has_format |= hr_text_is(keys[i], "format");
    }
    keys[count] = hr_text_of("format");
    values[count] = hr_text_of("pt");
    out->metadata_keys = keys;
    out->metadata_values = values;
    out->metadata_count = count + !has_format;
    return HR_OK;
}

static hr_status list_stamps(conversion *self) {
    const hr_file_info *file;

    for (size_t i = 0; (file = hr_checkpoint_file(self->checkpoint, i)); i++) {
        hr_text stamp = hr_text_of(file->stamp);

        HR_TRY(HR_APPEND(&self->stamps, stamp, "the plan of a conversion"));
    }
    return hr_names_build(&self->stamp_names, &self->stamps, sizeof(hr_text), 0);
}

/* Refuses a file or index that the save would replace, if it leads to a file of the source by any name or link. */
static hr_status spare(conversion *self, const char *path) {
    hr_checkpoint_options lenient = {
        .struct_size = sizeof lenient, .skip_arrays = true, .ignore_trailing_bytes = HR_ON};
    const hr_file_info *file;
    hr_checkpoint *doomed;
    bool is_source = false;
    hr_status status = hr_checkpoint_open(path, &lenient, &doomed);

    /* The source opened, so a file that is at fault itself is another. Any other failure leaves that unknown. */
    if (status == HR_OUT_OF_MEMORY || status == HR_IO_ERROR) return status;
    for (size_t i = 0; (file = hr_checkpoint_file(doomed, i)); i++) {
        is_source |= hr_names_find(&self->stamp_names, hr_text_of(file->stamp)) != HR_NO_ITEM;
    }
    hr_checkpoint_close(doomed);
    if (!is_source) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%s belongs to the source, and would be replaced; choose another destination",
                   path);
}

static hr_status spare_in_folder(void *context, const char *name) {
    conversion *self = context;
    const char *path;
    hr_entry entry;

    HR_TRY(hr_entry_describe(&self->arena, name, &entry));
    /* Some publishers put the suffix before a shard's number too. */
    bool is_own = strcmp(entry.stem, HR_DEFAULT_STEM) == 0 || strcmp(entry.stem, HR_DEFAULT_STEM ".safetensors") == 0;
    if (entry.kind > HR_ENTRY_SHARD || !is_own) return HR_OK;
    HR_TRY(hr_path_join(&self->arena, hr_text_of(self->destination), name, &path));
    return spare(self, path);
}

static hr_status spare_source(conversion *self, bool to_file) {
    hr_path_kind kind;

    HR_TRY(list_stamps(self));
    HR_TRY(hr_path_examine(self->destination, &kind));
    if (to_file) return kind == HR_PATH_FILE ? spare(self, self->destination) : HR_OK;
    if (kind == HR_PATH_FILE) {
        return hr_fail(HR_INVALID_ARGUMENT, "%s is a file; the destination is a folder, or ends in .safetensors",
                       self->destination);
    }
    return kind == HR_PATH_FOLDER ? hr_folder_list(self->destination, spare_in_folder, self) : HR_OK;
}

static hr_status save(conversion *self, bool to_file) {
    hr_save_origin origin = {self->checkpoint, self->tensors, self->numbers};
    hr_save_options options = {.struct_size = sizeof options,
                               .progress = self->options.progress,
                               .user = self->options.user,
                               .max_shard_size = self->options.max_shard_size};
    hr_saver saver;

    HR_TRY(choose_metadata(self, &options));

    hr_status status = hr_saver_init_from(&saver, &origin, self->count, &options);
    if (status == HR_OK) status = (to_file ? hr_saver_to_file : hr_saver_to_folder)(&saver, self->destination);

    hr_convert_report report = {.tensors = self->count, .bytes = saver.contents.bytes};
    if (status == HR_OK && self->options.report) hr_sized_write(self->options.report, &report, sizeof report);
    hr_saver_destroy(&saver);
    return status;
}

/* A copied configuration may name the source's file of weights. */
static hr_status check_readers(const char *destination) {
    static const char single[] = HR_DEFAULT_STEM ".safetensors", index[] = HR_DEFAULT_STEM ".safetensors.index.json";
    hr_path_kind kind = HR_PATH_ABSENT;
    hr_output_folder folder;
    hr_status status = hr_output_open(destination, strlen(destination), false, &folder);

    if (status == HR_OK) status = hr_output_examine(&folder, single, &kind);
    if (status == HR_OK) status = hr_save_check_readers(&folder, kind == HR_PATH_FILE ? single : index, NULL);
    hr_output_close(&folder);
    return status;
}

static hr_status convert(conversion *self, const char *source) {
    static const char suffix[] = ".safetensors";
    const hr_convert_options *options = &self->options;
    size_t size = strlen(self->destination);
    bool to_file = size >= strlen(suffix) && hr_equal_but_for_case(self->destination + size - strlen(suffix), suffix);
    const char *warning;

    if (options->report) HR_TRY(hr_sized_check(options->report, "hr_convert_report"));
    if (options->float_dtype && !hr_dtype_can_cast(HR_DTYPE_F32, options->float_dtype)) {
        return hr_fail(HR_INVALID_ARGUMENT, "hr_convert_options.float_dtype must be F64, F32, F16, BF16 or 0");
    }
    if (to_file && options->max_shard_size > 0) {
        return hr_fail(HR_INVALID_ARGUMENT, "%s is one file, so it has no shards; name a folder", self->destination);
    }
    HR_TRY(hr_checkpoint_open(source, options->opening, &self->checkpoint));
    for (size_t i = 0; options->warn && (warning = hr_checkpoint_warning(self->checkpoint, i)); i++) {
        options->warn(options->user, warning);
    }
    HR_TRY(choose(self));
    HR_TRY(spare_source(self, to_file));
    HR_TRY(save(self, to_file));
    if (to_file) return HR_OK;
    HR_TRY(hr_save_after_replacing(hr_copy_companions(source, self->checkpoint, self->destination, options)));
    return hr_save_after_replacing(check_readers(self->destination));
}

hr_status hr_convert(const char *source, const char *destination, const hr_convert_options *options) {
    conversion self = {.destination = destination};

    if (!source || !destination) return hr_fail_null(!source ? "source" : "destination");
    HR_TRY(hr_sized_read(options, "hr_convert_options", &self.options, sizeof self.options));
    HR_TRY(hr_save_check_path(destination));

    hr_status status = convert(&self, source);
    hr_names_free(&self.stamp_names);
    hr_list_free(&self.stamps);
    hr_arena_free(&self.arena);
    hr_checkpoint_close(self.checkpoint);
    return status;
}
