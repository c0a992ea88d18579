/* Filling a catalogue, within the limits. */
#include "format/builder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "format/bounds.h"

_Static_assert(offsetof(hr_tensor_info, name) == 0, "hr_names needs the name first");

static const char contents[] = "the list of a checkpoint's contents";

hr_file_info *hr_catalogue_newest_file(hr_checkpoint *checkpoint) {
    return &((hr_catalogue_file *)checkpoint->files.items)[checkpoint->files.count - 1].info;
}

hr_status hr_catalogue_create(const char *path, hr_checkpoint **out) {
    hr_checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    hr_text text = hr_text_of(path);

    if (!checkpoint || !hr_arena_keep(&checkpoint->arena, &text)) {
        free(checkpoint);
        return hr_fail_memory(contents);
    }
    checkpoint->path = text.data;
    *out = checkpoint;
    return HR_OK;
}

hr_status hr_catalogue_add_file(hr_checkpoint *checkpoint, hr_header *header, hr_format format) {
    hr_catalogue_file *file = hr_list_push(&checkpoint->files, sizeof *file);

    if (!file) return hr_fail_memory(contents);
    if (checkpoint->files.count == 1) checkpoint->earlier_warnings = checkpoint->warnings.count;
    file->source = hr_header_take_source(header);
    file->info = (hr_file_info){.path = file->source->address,
                                .size = header->size,
                                .format = format,
                                .alignment = 1,
                                .stamp = file->source->version};
    return HR_OK;
}

void hr_catalogue_forget_files(hr_checkpoint *checkpoint) {
    for (size_t i = 0; i < checkpoint->files.count; i++) hr_source_close(hr_checkpoint_source(checkpoint, i));
    hr_names_free(&checkpoint->names);
    checkpoint->files.count = 0;
    checkpoint->tensors.count = 0;
    checkpoint->warnings.count = checkpoint->earlier_warnings;
    checkpoint->tensors_read = 0;
    checkpoint->metadata_read = 0;
}

static hr_status count_up(hr_checkpoint *checkpoint, size_t *total, uint64_t count, size_t limit, const char *things) {
    if (count > limit - *total) {
        return hr_fail(HR_BAD_FILE, "%s: it takes the checkpoint over the limit of %zu %s",
                       hr_catalogue_newest_file(checkpoint)->path, limit, things);
    }
    *total += count;
    return HR_OK;
}

hr_status hr_catalogue_count_tensors(hr_checkpoint *checkpoint, uint64_t count) {
    return count_up(checkpoint, &checkpoint->tensors_read, count, HR_MAX_TENSORS, "tensors");
}

hr_status hr_catalogue_count_metadata(hr_checkpoint *checkpoint, uint64_t count) {
    return count_up(checkpoint, &checkpoint->metadata_read, count, HR_MAX_METADATA, "metadata entries");
}

hr_status hr_catalogue_adopt_tensor(hr_checkpoint *checkpoint, const hr_tensor_info *tensor) {
    hr_tensor_info *place = hr_list_push(&checkpoint->tensors, sizeof *place);

    if (!place) return hr_fail_memory(contents);
    *place = *tensor;
    place->file = checkpoint->files.count - 1;
    return HR_OK;
}

hr_status hr_catalogue_add_tensor(hr_checkpoint *checkpoint, const hr_tensor_info *tensor) {
    hr_tensor_info copy = *tensor;

    HR_TRY(hr_catalogue_count_tensors(checkpoint, 1));

    uint64_t *shape = hr_arena_allocate(&checkpoint->arena, tensor->rank * sizeof *shape);
    if (!shape || !hr_arena_keep(&checkpoint->arena, &copy.name)) return hr_fail_memory(contents);
    for (size_t i = 0; i < tensor->rank; i++) shape[i] = tensor->shape[i];
    copy.shape = shape;
    return hr_catalogue_adopt_tensor(checkpoint, &copy);
}

hr_status hr_catalogue_gather_metadata(hr_checkpoint *checkpoint, hr_list *entries, hr_metadata_entry entry) {
    HR_TRY(hr_catalogue_count_metadata(checkpoint, 1));

    return HR_APPEND(entries, entry, contents);
}

hr_status hr_catalogue_set_metadata(hr_checkpoint *checkpoint, hr_list *entries) {
    hr_file_info *file = hr_catalogue_newest_file(checkpoint);
    hr_names unique = {0};

    HR_TRY(hr_names_build(&unique, entries, sizeof(hr_metadata_entry), 0));
    hr_names_free(&unique);

    hr_text *keys = hr_arena_allocate(&checkpoint->arena, 2 * entries->count * sizeof *keys);
    hr_metadata_value *typed = hr_arena_allocate(&checkpoint->arena, entries->count * sizeof *typed);
    if (!keys || !typed) return hr_fail_memory(contents);
    hr_text *values = keys + entries->count;
    for (size_t i = 0; i < entries->count; i++) {
        const hr_metadata_entry *entry = (const hr_metadata_entry *)entries->items + i;

        keys[i] = entry->key;
        values[i] = entry->value;
        typed[i] = (hr_metadata_value){.type = HR_METADATA_STRING, .count = 1, .items.string = &values[i]};
        if (!hr_arena_keep(&checkpoint->arena, &keys[i]) || !hr_arena_keep(&checkpoint->arena, &values[i])) {
            return hr_fail_memory(contents);
        }
    }
    file->has_metadata = true;
    file->metadata_count = entries->count;
    file->metadata_keys = keys;
    file->metadata_values = values;
    file->metadata_typed = typed;
    return HR_OK;
}

hr_status hr_catalogue_name_tensors(hr_checkpoint *checkpoint, size_t first) {
    return hr_names_build(&checkpoint->names, &checkpoint->tensors, sizeof(hr_tensor_info), first);
}

hr_status hr_catalogue_name_uniquely(hr_checkpoint *checkpoint, size_t first, const char *path) {
    HR_TRY(hr_catalogue_name_tensors(checkpoint, first));

    hr_text repeated = checkpoint->names.repeated;
    if (!repeated.data) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: the model has two tensors named '%s'", path, hr_shown(repeated).text);
}

static int compare_ranges(const hr_tensor_info *a, const hr_tensor_info *b) {
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static int compare_tensors(const void *a, const void *b) {
    int order = compare_ranges(a, b);

    return order != 0 ? order : hr_compare_names(a, b);
}

hr_status hr_catalogue_sort_tensors(hr_checkpoint *checkpoint, size_t first) {
    hr_tensor_info *tensors = checkpoint->tensors.items;

    for (size_t i = first + 1; i < checkpoint->tensors.count; i++) {
        if (compare_ranges(&tensors[i - 1], &tensors[i]) > 0) {
            qsort(tensors + first, checkpoint->tensors.count - first, sizeof *tensors, compare_tensors);
            return hr_catalogue_name_tensors(checkpoint, first);
        }
    }
    return HR_OK;
}

hr_status hr_catalogue_check_surplus(hr_checkpoint *checkpoint, const char *path, uint64_t surplus) {
    if (surplus == 0) return HR_OK;
    if (checkpoint->ignore_trailing_bytes) {
        return hr_catalogue_warn(checkpoint, "%s: %" PRIu64 " bytes that belong to no tensor are ignored", path,
                                 surplus);
    }
    return hr_fail(
        HR_BAD_FILE,
        "%s: it has %" PRIu64 " bytes that belong to no tensor, so its data may have shifted, as after a "
        "restarted download; get it again, or set HEADRACE_IGNORE_TRAILING_BYTES=1 if you know that it is sound",
        path, surplus);
}

hr_status hr_catalogue_warn(hr_checkpoint *checkpoint, const char *format, ...) {
    hr_message message = {0};
    va_list arguments;

    va_start(arguments, format);
    hr_message_format(&message, format, arguments);
    va_end(arguments);

    hr_text warning = hr_text_of(message.text);
    if (!hr_arena_keep(&checkpoint->arena, &warning)) return hr_fail_memory(contents);
    return HR_APPEND(&checkpoint->warnings, warning, contents);
}
