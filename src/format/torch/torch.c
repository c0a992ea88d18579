/* The entry of torch.save's files in the table of formats. */
#include "format/torch/torch.h"

hr_status hr_torch_fetch(hr_torch_file *file, uint64_t offset, size_t size, hr_text *out) {
    char *bytes = hr_arena_allocate(&file->arena, size);

    if (!bytes) return hr_fail_memory(file->path);
    *out = (hr_text){bytes, size};
    return hr_reader_read(&file->header->reader, offset, bytes, size);
}

bool hr_torch_can_probe(const hr_torch_file *file) {
    const hr_source *source = file->header->reader.source;

    return source->traits.storage == HR_STORAGE_MEMORY || (source->has_address && source->traits.longest_request == 0);
}

static hr_status add_bytes(hr_torch_file *file, hr_text name, uint64_t offset, uint64_t size) {
    hr_tensor_info bytes = {
        .name = name, .dtype = HR_DTYPE_U8, .rank = 1, .shape = &size, .offset = offset, .size = size};

    return hr_catalogue_add_tensor(file->checkpoint, &bytes);
}

/* As hr_checkpoint_options.torch_storages describes. No storage's key is empty. */
static hr_status list_storages(hr_torch_file *file, hr_list *metadata) {
    const char *kind = hr_torch_is_legacy(file->header) ? "legacy" : file->has_objects ? "objects" : "tensors";
    hr_metadata_entry contents = {hr_text_of(""), hr_text_of(kind)};

    HR_TRY(add_bytes(file, contents.key, file->pickle_offset, file->pickle.bytes.size));
    HR_TRY(hr_catalogue_gather_metadata(file->checkpoint, metadata, contents));
    HR_EACH(const hr_torch_storage, storage, file->storages) {
        hr_metadata_entry location = {storage->key, storage->location};

        HR_TRY(add_bytes(file, storage->key, storage->offset, storage->size));
        HR_TRY(hr_catalogue_gather_metadata(file->checkpoint, metadata, location));
    }
    return hr_catalogue_set_metadata(file->checkpoint, metadata);
}

static hr_status put_in_order(hr_checkpoint *checkpoint, size_t first) {
    HR_TRY(hr_catalogue_name_tensors(checkpoint, first));
    HR_TRY(hr_catalogue_sort_tensors(checkpoint, first));
    for (size_t i = first; i < checkpoint->tensors.count; i++) {
        hr_tensor_info *tensor = (hr_tensor_info *)checkpoint->tensors.items + i;

        if (tensor->strides) tensor->offset = HR_NO_OFFSET;
    }
    return HR_OK;
}

static hr_status read_file(hr_checkpoint *checkpoint, hr_header *header) {
    hr_torch_file file = {.checkpoint = checkpoint, .header = header, .path = header->path};
    size_t first = checkpoint->tensors.count;
    hr_list metadata = {0};
    hr_status status = hr_torch_is_legacy(header) ? hr_torch_read_legacy(&file) : hr_torch_read_zip(&file);

    if (status == HR_OK) status = hr_torch_find_tensors(&file);
    if (status == HR_OK)
        status = checkpoint->torch_storages ? list_storages(&file, &metadata) : hr_torch_list_nest(&file);
    if (status == HR_OK) status = put_in_order(checkpoint, first);
    hr_list_free(&metadata);
    hr_names_free(&file.storage_names);
    hr_list_free(&file.storages);
    hr_pickle_free(&file.pickle);
    hr_arena_free(&file.arena);
    return status;
}

/* A zip's first four bytes are also a valid length of a safetensors header, whose next four are zero. */
static bool matches(const hr_header *header) {
    return hr_torch_is_legacy(header) ||
           (hr_starts_with(header->head, "PK\3\4") && memcmp(header->head + 4, "\0\0\0\0", 4) != 0);
}

const hr_format_kind hr_torch_format = {
    .format = HR_FORMAT_TORCH, .name = "PyTorch", .key = "torch", .matches = matches, .read = read_file};
