/* Checks what is to be saved, and decides where each tensor goes. */
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/dtype.h"
#include "format/names.h"
#include "format/writer.h"

/* Leaves room for a header within what a file offset can hold. */
static const uint64_t most_bytes = INT64_MAX - HR_GIB;

static hr_status take_text(hr_text given, const char *what, size_t number, hr_text *out) {

    if (!given.data && given.size > 0) return hr_fail(HR_INVALID_ARGUMENT, "%s %zu is NULL", what, number);
    if (given.size > HR_MAX_HEADER_SIZE) {
        return hr_fail(HR_INVALID_ARGUMENT, "%s %zu is over the limit of %d bytes for a header", what, number,
                       HR_MAX_HEADER_SIZE);
    }
    if (!hr_is_utf8(given))
        return hr_fail(HR_INVALID_ARGUMENT, "%s %zu, '%s', is not UTF-8", what, number, hr_shown(given).text);
    *out = given.data ? given : hr_text_of("");
    return HR_OK;
}

/* Returns what is wrong with the tensor, or NULL. It multiplies in the order that readers do. */
static const char *measure(hr_written_tensor *tensor) {
    const hr_named_tensor *given = tensor->given;
    uint64_t bits = 1;

    if (hr_text_is(tensor->name, "__metadata__")) return "has the name that the format keeps for metadata";
    if (!hr_dtype_name(given->dtype)) return "has an unknown dtype";
    if (hr_dtype_is_quantized(given->dtype)) return "has a quantized dtype, which safetensors lacks";
    if (given->dtype > HR_DTYPE_U64) return "has a dtype that safetensors lacks";
    if (given->rank > HR_MAX_RANK) return "has too many dimensions";
    if (given->rank > 0 && !given->shape) return "has a NULL shape";
    for (size_t i = 0; i < given->rank; i++) {
        if (!hr_multiply(bits, given->shape[i], &bits)) return "has a shape whose size overflows";
    }
    if (!hr_multiply(bits, hr_dtype_bits(given->dtype), &bits)) return "has a shape whose size overflows";
    if (bits % 8 != 0) return "does not fill whole bytes";
    tensor->size = bits / 8;
    return NULL;
}

static hr_status gather_tensors(const hr_named_tensor *tensors, hr_contents *out) {
    for (size_t i = 0; i < out->count; i++) {
        hr_written_tensor *tensor = &out->tensors[i];

        tensor->given = &tensors[i];
        HR_TRY(take_text(tensors[i].name, "the name of tensor", i, &tensor->name));
        const char *fault = measure(tensor);
        if (fault) return hr_fail(HR_INVALID_ARGUMENT, "tensor '%s' %s", hr_shown(tensor->name).text, fault);
        if (!hr_fits(out->bytes, tensor->size, most_bytes)) {
            return hr_fail(HR_INVALID_ARGUMENT, "the tensors' sizes overflow");
        }
        out->bytes += tensor->size;
    }
    return HR_OK;
}

/* Sorts items that start with their names. */
static hr_status sort_unique(void *items, size_t count, size_t item_size, const char *what) {
    qsort(items, count, item_size, hr_compare_names);
    for (size_t i = 1; i < count; i++) {
        const void *item = (const char *)items + i * item_size;

        if (hr_compare_names((const char *)item - item_size, item) != 0) continue;
        return hr_fail(HR_INVALID_ARGUMENT, "%s '%s' is given twice", what, hr_shown(*(const hr_text *)item).text);
    }
    return HR_OK;
}

static int compare(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

static int as_given(const void *left, const void *right) {
    return compare((uintptr_t)((const hr_written_tensor *)left)->given,
                   (uintptr_t)((const hr_written_tensor *)right)->given);
}

static hr_status gather_metadata(const hr_save_options *options, hr_contents *out) {
    for (size_t i = 0; i < out->metadata_count; i++) {
        HR_TRY(take_text(options->metadata_keys[i], "metadata key", i, &out->metadata[i].key));
        HR_TRY(take_text(options->metadata_values[i], "metadata value", i, &out->metadata[i].value));
    }
    return sort_unique(out->metadata, out->metadata_count, sizeof *out->metadata, "metadata key");
}

hr_status hr_contents_gather(const hr_named_tensor *tensors, size_t count, const hr_save_options *options,
                             hr_contents *out) {
    size_t pairs = options->metadata_count;

    *out = (hr_contents){.count = count, .metadata_count = pairs, .has_metadata = options->has_metadata || pairs > 0};
    if (count > 0 && !tensors) return hr_fail_null("tensors");
    if (pairs > 0 && !options->metadata_keys) return hr_fail_null("metadata_keys");
    if (pairs > 0 && !options->metadata_values) return hr_fail_null("metadata_values");
    if (count > HR_MAX_TENSORS) return hr_fail(HR_INVALID_ARGUMENT, "the limit is %d tensors", HR_MAX_TENSORS);
    if (pairs > HR_MAX_METADATA) return hr_fail(HR_INVALID_ARGUMENT, "the limit is %d metadata keys", HR_MAX_METADATA);

    out->tensors = calloc(hr_max(count, 1), sizeof *out->tensors);
    out->metadata = calloc(hr_max(pairs, 1), sizeof *out->metadata);
    if (!out->tensors || !out->metadata) return hr_fail_memory("the plan of a save");
    HR_TRY(gather_tensors(tensors, out));
    HR_TRY(sort_unique(out->tensors, count, sizeof *out->tensors, "tensor"));
    qsort(out->tensors, count, sizeof *out->tensors, as_given);
    return gather_metadata(options, out);
}

void hr_contents_free(hr_contents *contents) {
    free(contents->tensors);
    free(contents->metadata);
}

static size_t close_shard(hr_written_tensor *first, const hr_written_tensor *end, uint64_t limit, size_t shard) {
    bool any = false;

    for (; first < end; first++) {
        if (first->size > limit) continue;
        first->shard = shard;
        any = true;
    }
    return shard + any;
}

/* A tensor over the limit is numbered at once, so it comes before the shard that is still being filled. */
size_t hr_contents_split(hr_contents *contents, uint64_t max_shard_size) {
    hr_written_tensor *first = contents->tensors;
    hr_written_tensor *end = first + contents->count;
    uint64_t filled = 0;
    size_t shards = 0;

    for (hr_written_tensor *tensor = first; tensor < end; tensor++) {
        if (tensor->size > max_shard_size) {
            tensor->shard = shards++;
            continue;
        }
        if (!hr_fits(filled, tensor->size, max_shard_size)) {
            shards = close_shard(first, tensor, max_shard_size, shards);
            first = tensor;
            filled = 0;
        }
        filled += tensor->size;
    }
    return hr_max(close_shard(first, end, max_shard_size, shards), 1);
}

/* The widest types come first, which keeps every tensor aligned. hr_dtype has the reference's order. */
static int as_stored(const void *left, const void *right) {
    const hr_written_tensor *a = left;
    const hr_written_tensor *b = right;

    if (a->shard != b->shard) return compare(a->shard, b->shard);
    if (a->given->dtype != b->given->dtype) return compare(b->given->dtype, a->given->dtype);
    return hr_compare_names(a, b);
}

void hr_contents_arrange(hr_contents *contents) {
    hr_written_tensor *tensors = contents->tensors;

    qsort(tensors, contents->count, sizeof *tensors, as_stored);
    for (size_t i = 1; i < contents->count; i++) {
        if (tensors[i].shard == tensors[i - 1].shard) tensors[i].offset = tensors[i - 1].offset + tensors[i - 1].size;
    }
}
