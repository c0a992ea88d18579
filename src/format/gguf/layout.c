/* How large the tensors of a GGUF file are, and whether they lie where they can. */
#include <inttypes.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/gguf/gguf.h"

enum { DEFAULT_ALIGNMENT = 32 };

/* By a type's number in the file. The gaps are the types that ggml has retired. */
static const hr_dtype dtypes[] = {
    [0] = HR_DTYPE_F32,      [1] = HR_DTYPE_F16,     [2] = HR_DTYPE_Q4_0,     [3] = HR_DTYPE_Q4_1,
    [6] = HR_DTYPE_Q5_0,     [7] = HR_DTYPE_Q5_1,    [8] = HR_DTYPE_Q8_0,     [9] = HR_DTYPE_Q8_1,
    [10] = HR_DTYPE_Q2_K,    [11] = HR_DTYPE_Q3_K,   [12] = HR_DTYPE_Q4_K,    [13] = HR_DTYPE_Q5_K,
    [14] = HR_DTYPE_Q6_K,    [15] = HR_DTYPE_Q8_K,   [16] = HR_DTYPE_IQ2_XXS, [17] = HR_DTYPE_IQ2_XS,
    [18] = HR_DTYPE_IQ3_XXS, [19] = HR_DTYPE_IQ1_S,  [20] = HR_DTYPE_IQ4_NL,  [21] = HR_DTYPE_IQ3_S,
    [22] = HR_DTYPE_IQ2_S,   [23] = HR_DTYPE_IQ4_XS, [24] = HR_DTYPE_I8,      [25] = HR_DTYPE_I16,
    [26] = HR_DTYPE_I32,     [27] = HR_DTYPE_I64,    [28] = HR_DTYPE_F64,     [29] = HR_DTYPE_IQ1_M,
    [30] = HR_DTYPE_BF16,    [34] = HR_DTYPE_TQ1_0,  [35] = HR_DTYPE_TQ2_0,   [39] = HR_DTYPE_MXFP4,
    [40] = HR_DTYPE_NVFP4,   [41] = HR_DTYPE_Q1_0,   [42] = HR_DTYPE_Q2_0,
};

static hr_status set_dtype(const char *path, uint32_t type, hr_tensor_info *tensor) {
    if (type >= HR_COUNT(dtypes)) {
        return hr_fail(HR_BAD_FILE, "%s: tensor '%s' has the type %" PRIu32 ", which this release does not know", path,
                       hr_shown(tensor->name).text, type);
    }
    if (!hr_dtype_name(dtypes[type])) {
        return hr_fail(HR_BAD_FILE,
                       "%s: tensor '%s' has the type %" PRIu32 ", which ggml has retired; quantize the model again",
                       path, hr_shown(tensor->name).text, type);
    }
    tensor->dtype = dtypes[type];
    return HR_OK;
}

/* A zero excuses nothing, so that the strides of an empty tensor fit too. */
static bool count_bytes(const hr_tensor_info *tensor, uint64_t *out) {
    uint64_t elements = 1;
    bool empty = false;

    for (size_t i = 0; i < tensor->rank; i++) {
        if (tensor->shape[i] == 0) {
            empty = true;
        } else if (!hr_multiply(elements, tensor->shape[i], &elements)) {
            return false;
        }
    }
    if (elements > INT64_MAX ||
        !hr_multiply(elements / hr_dtype_block_size(tensor->dtype), hr_dtype_block_bytes(tensor->dtype), out) ||
        *out > INT64_MAX) {
        return false;
    }
    if (empty) *out = 0;
    return true;
}

hr_status hr_gguf_size_tensor(const char *path, uint32_t type, hr_tensor_info *tensor) {
    uint64_t row = tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;

    HR_TRY(set_dtype(path, type, tensor));
    if (row % hr_dtype_block_size(tensor->dtype) != 0) {
        return hr_fail(HR_BAD_FILE, "%s: tensor '%s' has rows of %" PRIu64 " elements, but a block of %s has %zu", path,
                       hr_shown(tensor->name).text, row, hr_dtype_name(tensor->dtype),
                       hr_dtype_block_size(tensor->dtype));
    }
    if (count_bytes(tensor, &tensor->size)) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: the shape of tensor '%s' overflows 63 bits", path, hr_shown(tensor->name).text);
}

/* The specification asks for a multiple of 8, and ggml for a power of two. */
static hr_status set_alignment(const char *path, hr_file_info *file) {
    const hr_metadata_value *value = hr_gguf_find(file, "general.alignment");

    if (value && (value->is_array || value->type != HR_METADATA_U32)) {
        return hr_fail(HR_BAD_FILE, "%s: its general.alignment is not a U32", path);
    }
    uint32_t alignment = value ? *value->items.u32 : DEFAULT_ALIGNMENT;
    if (alignment == 0 || (alignment % 8 != 0 && (alignment & (alignment - 1)) != 0)) {
        return hr_fail(HR_BAD_FILE, "%s: its alignment is %" PRIu32 ", and must be a power of two or a multiple of 8",
                       path, alignment);
    }
    file->alignment = alignment;
    return HR_OK;
}

typedef struct layout {
    const char *path;
    const hr_tensor_info *tensors; /* of this file, sorted */
    size_t count;
    uint64_t header_size;
    uint64_t data_size; /* up to the end of the last tensor */
} layout;

static uint64_t pad(uint64_t size, uint32_t alignment) { return (size + alignment - 1) / alignment * alignment; }

static hr_status measure(layout *laid) {
    for (size_t i = 0; i < laid->count; i++) {
        const hr_tensor_info *tensor = &laid->tensors[i];

        if (tensor->offset < laid->data_size) {
            return hr_fail(HR_BAD_FILE, "%s: tensors '%s' and '%s' overlap", laid->path, hr_shown(tensor[-1].name).text,
                           hr_shown(tensor->name).text);
        }
        if (!hr_fits(tensor->offset, tensor->size, INT64_MAX)) {
            return hr_fail(HR_BAD_FILE, "%s: the range of tensor '%s' overflows 63 bits", laid->path,
                           hr_shown(tensor->name).text);
        }
        laid->data_size = tensor->offset + tensor->size;
    }
    return HR_OK;
}

static const hr_tensor_info *find_misaligned(const layout *laid, uint32_t alignment) {
    for (size_t i = 0; i < laid->count; i++) {
        if (laid->tensors[i].offset % alignment != 0) return &laid->tensors[i];
    }
    return NULL;
}

static bool is_padded_to(const layout *laid, const hr_file_info *file, uint32_t alignment) {
    return pad(laid->header_size, alignment) + pad(laid->data_size, alignment) == file->size &&
           !find_misaligned(laid, alignment);
}

/* The gguf package pads every part to a custom alignment but records it in the first alone. Such a part can look
 * valid, and would give the wrong bytes. Its size gives it away. */
static hr_status check_recorded(const layout *laid, const hr_file_info *file, uint32_t first_alignment) {
    bool same_bytes = pad(laid->header_size, first_alignment) == pad(laid->header_size, file->alignment) &&
                      !find_misaligned(laid, file->alignment);

    if (same_bytes || hr_gguf_find(file, "general.alignment") || is_padded_to(laid, file, file->alignment) ||
        !is_padded_to(laid, file, first_alignment)) {
        return HR_OK;
    }
    return hr_fail(HR_BAD_FILE,
                   "%s: it is padded to the first part's alignment of %" PRIu32
                   " but lacks general.alignment; write the model again, with that key in every part",
                   laid->path, first_alignment);
}

static hr_status check_placed(const layout *laid, const hr_file_info *file) {
    const hr_tensor_info *misaligned = find_misaligned(laid, file->alignment);
    uint64_t needed = pad(laid->header_size, file->alignment) + laid->data_size;

    if (misaligned) {
        return hr_fail(HR_BAD_FILE,
                       "%s: the offset of tensor '%s', %" PRIu64 ", is no multiple of the alignment, %" PRIu32,
                       laid->path, hr_shown(misaligned->name).text, misaligned->offset, file->alignment);
    }
    if (needed <= file->size) return HR_OK;
    return hr_fail(HR_BAD_FILE,
                   "%s: it is truncated: it has %" PRIu64 " of the %" PRIu64 " bytes that its header describes",
                   laid->path, file->size, needed);
}

/* Gaps between tensors count too: they are the only trace of a writer that takes a block to be larger. */
static uint64_t surplus_of(const layout *laid, const hr_file_info *file, uint32_t first_alignment) {
    bool as_first = !hr_gguf_find(file, "general.alignment") && is_padded_to(laid, file, first_alignment);
    uint32_t alignment = as_first ? first_alignment : file->alignment;
    uint64_t used = pad(laid->header_size, alignment);

    for (size_t i = 0; i < laid->count; i++) used += pad(laid->tensors[i].size, alignment);
    return file->size - hr_min(used, file->size);
}

hr_status hr_gguf_lay_out(hr_checkpoint *checkpoint, size_t first, const char *path, uint64_t header_size) {
    hr_file_info *file = hr_catalogue_newest_file(checkpoint);
    layout laid = {.path = path, .count = checkpoint->tensors.count - first, .header_size = header_size};

    HR_TRY(set_alignment(path, file));
    if (laid.count > 0) {
        hr_tensor_info *tensors = (hr_tensor_info *)checkpoint->tensors.items + first;

        laid.tensors = tensors;
        HR_TRY(hr_catalogue_sort_tensors(checkpoint, first));
        HR_TRY(measure(&laid));
        HR_TRY(check_recorded(&laid, file, hr_checkpoint_file(checkpoint, 0)->alignment));
        HR_TRY(check_placed(&laid, file));
        for (size_t i = 0; i < laid.count; i++) tensors[i].offset += pad(header_size, file->alignment);
    }
    return hr_catalogue_check_surplus(checkpoint, path,
                                      surplus_of(&laid, file, hr_checkpoint_file(checkpoint, 0)->alignment));
}
