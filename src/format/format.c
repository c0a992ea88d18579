#include "format/format.h"

#include "base/checked.h"

static const hr_format_kind *const formats[] = {&hr_gguf_format, &hr_torch_format, &hr_safetensors_format};

const hr_format_kind *hr_format_of(const hr_header *header) {
    size_t i = 0;

    while (i + 1 < HR_COUNT(formats) && !formats[i]->matches(header)) i++;
    return formats[i];
}

const char *hr_format_name(hr_format format) {
    for (size_t i = 0; i < HR_COUNT(formats); i++) {
        if (formats[i]->format == format) return formats[i]->key;
    }
    return NULL;
}

hr_status hr_format_read_file(hr_checkpoint *checkpoint, hr_header *header) {
    const hr_format_kind *found = hr_format_of(header);

    if (!checkpoint->format) checkpoint->format = found;
    if (found != checkpoint->format) {
        if (!found->matches) return hr_header_refuse_as(header, checkpoint->format->name);
        return hr_fail(HR_BAD_FILE, "%s: it is a %s file, and only %s will do here", header->path, found->name,
                       checkpoint->format->name);
    }
    HR_TRY(hr_catalogue_add_file(checkpoint, header, found->format));
    HR_TRY(found->read(checkpoint, header));
    return hr_reader_check(&header->reader);
}

hr_status hr_format_read_path(hr_checkpoint *checkpoint, const char *path) {
    hr_header header;
    hr_status status = hr_header_open_in(checkpoint->store, path, &header);

    if (status == HR_OK) status = hr_format_read_file(checkpoint, &header);
    hr_header_close(&header);
    return status;
}

hr_status hr_format_join(hr_checkpoint *checkpoint) {
    if (checkpoint->format->check_whole) HR_TRY(checkpoint->format->check_whole(checkpoint));
    return checkpoint->files.count > 1 ? hr_catalogue_name_uniquely(checkpoint, 0, checkpoint->path) : HR_OK;
}

hr_status hr_format_add_other_parts(hr_checkpoint *checkpoint, const char *path) {
    if (!checkpoint->format->add_other_parts) return HR_OK;
    HR_TRY(checkpoint->format->add_other_parts(checkpoint, path));
    return hr_format_join(checkpoint);
}
