/* The hooks of batches of copies. The driver gets a batch first, so only lists that it has accepted are read. */
#include "core/described.h"

static hr_copy_call of_bytes(const hr_vendor_library *library, void *to, void *from, size_t size) {
    return hr_bytes(library, HR_STATED_INFERRED, to, from, size);
}

/* Beside an array the unit is its element, whose size is not known here, so the extent is the least it can be. */
static hr_box_side side_of(const hr_batched_side *side, const hr_batched_box *box) {
    if (side->type != HR_BATCHED_SIDE_IS_POINTER) return (hr_box_side){.kind = HR_SIDE_ARRAY};
    return (hr_box_side){.kind = HR_SIDE_EITHER,
                         .base = side->address,
                         .pitch = side->pitch ? side->pitch : box->width,
                         .height = side->height ? side->height : box->height};
}

static hr_copy_call of_box(const hr_vendor_library *library, const hr_batched_box *box) {
    return hr_box(library, side_of(&box->to, box), side_of(&box->from, box), box->width, box->height, box->depth);
}

static void show(const char *name, hr_copy_call call) {
    call.name = name;
    call.opaque = call.in_batch = true;
    (void)hr_before_copy(&call);
    hr_after_copy(&call);
}

#define BATCH(library, name, variant, parameters, arguments, copy)                                                     \
    HR_RECENT_HOOK(library, name, (HR_LIST parameters, void *stream)) {                                                \
        int code = HR_REAL(name)(HR_LIST arguments, stream);                                                           \
        for (size_t i = 0; code == 0 && i < count; i++) show(#name, hr_queued_on(stream, variant, copy));              \
        return code;                                                                                                   \
    }

#define CUDA_BATCH(name, ...)                                                                                          \
    BATCH(hr_cuda_library, name, HR_LEGACY_DEFAULT, __VA_ARGS__)                                                       \
    BATCH(hr_cuda_library, name##_ptsz, HR_PER_THREAD_DEFAULT, __VA_ARGS__)

#define LISTS void **to, void **from, size_t *sizes, size_t count, void *attributes, size_t *firsts, size_t kinds
#define PASSED to, from, sizes, count, attributes, firsts, kinds

/* clang-format off */
CUDA_BATCH(cuMemcpyBatchAsync, (LISTS, size_t *failed), (PASSED, failed),
           of_bytes(&hr_cuda_library, to[i], from[i], sizes[i]))
CUDA_BATCH(cuMemcpyBatchAsync_v2, (LISTS), (PASSED), of_bytes(&hr_cuda_library, to[i], from[i], sizes[i]))
CUDA_BATCH(cuMemcpy3DBatchAsync, (size_t count, hr_batched_box *boxes, size_t *failed, unsigned long long flags),
           (count, boxes, failed, flags), of_box(&hr_cuda_library, &boxes[i]))
CUDA_BATCH(cuMemcpy3DBatchAsync_v2, (size_t count, hr_batched_box *boxes, unsigned long long flags),
           (count, boxes, flags), of_box(&hr_cuda_library, &boxes[i]))
BATCH(hr_hip_library, hipMemcpyBatchAsync, HR_LEGACY_DEFAULT, (LISTS, size_t *failed), (PASSED, failed),
      of_bytes(&hr_hip_library, to[i], from[i], sizes[i]))
BATCH(hr_hip_library, hipMemcpy3DBatchAsync, HR_LEGACY_DEFAULT,
      (size_t count, hr_batched_box *boxes, size_t *failed, unsigned long long flags), (count, boxes, failed, flags),
      of_box(&hr_hip_library, &boxes[i]))
/* clang-format on */
