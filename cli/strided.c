#include "strided.h"

#include <string.h>

enum { WINDOW_SIZE = 8192 };

/* These count blocks, which for 4-bit values are pairs along the last dimension. */
static uint64_t length_of(const hr_tensor_info *tensor, size_t dimension) {
    return tensor->shape[dimension] / (dimension + 1 == tensor->rank ? hr_dtype_block_size(tensor->dtype) : 1);
}

static uint64_t stride_of(const hr_tensor_info *tensor, size_t dimension) {
    return tensor->strides[dimension] / (dimension + 1 == tensor->rank ? 1 : hr_dtype_block_size(tensor->dtype));
}

static uint64_t distance_of(const hr_tensor_info *tensor, uint64_t number) {
    uint64_t distance = 0;
    for (size_t i = tensor->rank; i-- > 0; number /= length_of(tensor, i))
        distance += number % length_of(tensor, i) * stride_of(tensor, i);
    return distance;
}

/* The dimension whose elements lie closest in the file. */
typedef struct line {
    uint64_t length;
    uint64_t stride; /* in the file */
    uint64_t step;   /* in row-major order */
} line;

static line closest_line(const hr_tensor_info *tensor) {
    line best = {1, UINT64_MAX, 1};
    uint64_t step = 1;
    for (size_t i = tensor->rank; i-- > 0; step *= length_of(tensor, i)) {
        line next = {length_of(tensor, i), stride_of(tensor, i), step};
        if (next.length > 1 && next.stride < best.stride) best = next;
    }
    return best;
}

hr_status read_strided(const hr_checkpoint *checkpoint, const hr_tensor_info *tensor, uint64_t begin, size_t size,
                       unsigned char *to) {
    uint64_t file_size = hr_checkpoint_file(checkpoint, tensor->file)->size;
    size_t width = hr_dtype_block_bytes(tensor->dtype);
    uint64_t first = begin / width;
    uint64_t end = first + size / width;
    line along = closest_line(tensor);
    unsigned char window[WINDOW_SIZE];
    uint64_t window_begin = 0;
    uint64_t window_end = 0;

    for (uint64_t head = first; head < end; head++) {
        uint64_t index = head / along.step % along.length;
        if (index > 0 && head - first >= along.step) continue; /* an earlier head's line has passed through it */

        uint64_t at = tensor->origin + distance_of(tensor, head) * width;
        for (uint64_t number = head; number < end && index < along.length; number += along.step, index++) {
            if (at < window_begin || at + width > window_end) {
                window_begin = at;
                window_end = file_size - at < WINDOW_SIZE ? file_size : at + WINDOW_SIZE;
                hr_status status = hr_checkpoint_read(checkpoint, tensor->file, at, window, window_end - at);
                if (status != HR_OK) return status;
            }
            memcpy(to + (number - first) * width, window + (at - window_begin), width);
            at += along.stride * width;
        }
    }
    return HR_OK;
}
