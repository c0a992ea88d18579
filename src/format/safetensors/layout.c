/* Checks that the tensors of a safetensors file match their shapes and leave no hole in its data. */
#include <inttypes.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/dtype.h"
#include "format/safetensors/safetensors.h"

static hr_short_text name_of(const hr_tensor_info *tensor) { return hr_shorten(tensor->name.data, tensor->name.size); }

/* Left to right, as the reference does: a zero excuses only the dimensions after it. */
static bool count_bits(const hr_tensor_info *tensor, uint64_t *bits) {
    uint64_t elements = 1;

    for (size_t i = 0; i < tensor->rank; i++) {
        if (!hr_multiply(elements, tensor->shape[i], &elements)) return false;
    }
    return hr_multiply(elements, hr_dtype_bits(tensor->dtype), bits);
}

static hr_status check_size(const char *path, const hr_tensor_info *tensor) {
    uint64_t end;
    uint64_t bits;

    if (!hr_add(tensor->offset, tensor->size, &end)) {
        return hr_fail(HR_BAD_FILE, "%s: the range of tensor '%s' ends at %" PRIu64 ", before it begins at %" PRIu64,
                       path, name_of(tensor).text, end, tensor->offset);
    }
    if (!count_bits(tensor, &bits)) {
        return hr_fail(HR_BAD_FILE, "%s: the shape of tensor '%s' overflows 64 bits", path, name_of(tensor).text);
    }
    if (bits % 8 != 0) {
        return hr_fail(HR_BAD_FILE, "%s: tensor '%s' has %" PRIu64 " bits of %s, which is no whole number of bytes",
                       path, name_of(tensor).text, bits, hr_dtype_name(tensor->dtype));
    }
    if (bits / 8 != tensor->size) {
        return hr_fail(HR_BAD_FILE, "%s: the shape of tensor '%s' needs %" PRIu64 " bytes, but its range has %" PRIu64,
                       path, name_of(tensor).text, bits / 8, tensor->size);
    }
    return HR_OK;
}

static hr_status fail_outside(const char *path, const hr_tensor_info *tensor, uint64_t data_size) {
    return hr_fail(HR_BAD_FILE,
                   "%s: the range of tensor '%s' leaves the file: it ends at %" PRIu64 ", and the data has %" PRIu64
                   " bytes",
                   path, name_of(tensor).text, tensor->offset + tensor->size, data_size);
}

static hr_status check_tiling(hr_checkpoint *checkpoint, size_t first, const hr_header *header, uint64_t data_start) {
    const hr_list *list = &checkpoint->tensors;
    const hr_tensor_info *tensors = list->items;
    const char *path = header->path;
    uint64_t size = header->size;
    uint64_t end = 0;
    uint64_t expected = data_start;

    for (size_t i = first; i < list->count; i++) {
        const hr_tensor_info *tensor = &tensors[i];

        if (tensor->offset < end) {
            return hr_fail(HR_BAD_FILE, "%s: tensors '%s' and '%s' overlap", path, name_of(tensor - 1).text,
                           name_of(tensor).text);
        }
        if (tensor->offset > end && hr_fits(tensor->offset, tensor->size, size - data_start)) {
            return hr_fail(HR_BAD_FILE, "%s: there is a hole of %" PRIu64 " bytes before tensor '%s'", path,
                           tensor->offset - end, name_of(tensor).text);
        }
        if (tensor->offset > end || !hr_add(expected, tensor->size, &expected)) {
            return fail_outside(path, tensor, size - data_start);
        }
        end += tensor->size;
    }
    if (expected > size) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it is truncated: it has %" PRIu64 " of the %" PRIu64 " bytes that its header describes",
                       path, size, expected);
    }
    return hr_catalogue_check_surplus(checkpoint, path, size - expected);
}

hr_status hr_safetensors_lay_out(hr_checkpoint *checkpoint, size_t first, const hr_header *header,
                                 uint64_t data_start) {
    hr_tensor_info *tensors = checkpoint->tensors.items;
    size_t count = checkpoint->tensors.count;

    for (size_t i = first; i < count; i++) HR_TRY(check_size(header->path, &tensors[i]));
    HR_TRY(hr_catalogue_sort_tensors(checkpoint, first));
    HR_TRY(check_tiling(checkpoint, first, header, data_start));
    for (size_t i = first; i < count; i++) tensors[i].offset += data_start;
    return HR_OK;
}
