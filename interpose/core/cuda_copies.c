/* The hooks of CUDA's copies. */
#include "core/described.h"

static void *pointer(hr_cu_address address) { return (void *)(uintptr_t)address; } /* NOLINT(*-int-to-ptr) */

static hr_copy_call bytes(hr_stated_direction direction, const void *to, const void *from, size_t size) {
    return hr_bytes(&hr_cuda_library, direction, to, from, size);
}

static hr_side_kind kind_of(int type) {
    switch (type) {
    case HR_CU_MEMORYTYPE_HOST: return HR_SIDE_HOST;
    case HR_CU_MEMORYTYPE_DEVICE: return HR_SIDE_DEVICE;
    case HR_CU_SIDE_IS_ARRAY: return HR_SIDE_ARRAY;
    case HR_CU_MEMORYTYPE_UNIFIED: return HR_SIDE_EITHER;
    default: return HR_SIDE_UNKNOWN;
    }
}

static hr_box_side side_of(const hr_cu_copy_3d_side *side) {
    hr_side_kind kind = kind_of(side->memory_type);

    return (hr_box_side){.kind = side->level != 0 || side->reserved ? HR_SIDE_UNKNOWN : kind,
                         .base = kind == HR_SIDE_HOST ? (uintptr_t)side->host : side->device,
                         .x_bytes = side->x_bytes,
                         .y = side->y,
                         .z = side->z,
                         .pitch = side->pitch,
                         .height = side->height};
}

hr_copy_call hr_cuda_box(const hr_cu_copy_3d *copy) {
    if (!copy) return hr_no_copy(&hr_cuda_library);
    return hr_box(&hr_cuda_library, side_of(&copy->to), side_of(&copy->from), copy->width, copy->height, copy->depth);
}

/* CUDA_MEMCPY3D_PEER has each side's context where CUDA_MEMCPY3D has nothing. */
static hr_copy_call peer_box(const hr_cu_copy_3d *copy) {
    hr_cu_copy_3d plain = copy ? *copy : (hr_cu_copy_3d){0};

    plain.to.reserved = plain.from.reserved = NULL;
    return hr_opaque(hr_cuda_box(&plain));
}

#define SYNCHRONOUS_VARIANT(name, variant, parameters, arguments, copy)                                                \
    HR_HOOK(hr_cuda_library, name, parameters) { HR_FORWARD_COPY(hr_synchronous(variant, copy), name, arguments); }

#define QUEUED_VARIANT(name, variant, parameters, arguments, copy)                                                     \
    HR_HOOK(hr_cuda_library, name, (HR_LIST parameters, hr_cu_stream stream)) {                                        \
        HR_FORWARD_COPY(hr_queued_on(stream, variant, copy), name, (HR_LIST arguments, stream));                       \
    }

#define SYNCHRONOUS(name, ...)                                                                                         \
    SYNCHRONOUS_VARIANT(name, HR_LEGACY_DEFAULT, __VA_ARGS__)                                                          \
    SYNCHRONOUS_VARIANT(name##_ptds, HR_PER_THREAD_DEFAULT, __VA_ARGS__)

/* The asynchronous form has a stream after the same parameters. */
#define BOTH_FORMS(synchronous, asynchronous, ...)                                                                     \
    SYNCHRONOUS(synchronous, __VA_ARGS__)                                                                              \
    QUEUED_VARIANT(asynchronous, HR_LEGACY_DEFAULT, __VA_ARGS__)                                                       \
    QUEUED_VARIANT(asynchronous##_ptsz, HR_PER_THREAD_DEFAULT, __VA_ARGS__)

/* clang-format off */
BOTH_FORMS(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, (hr_cu_address to, const void *from, size_t size), (to, from, size),
           bytes(HR_STATED_UPLOAD, pointer(to), from, size))
BOTH_FORMS(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, (void *to, hr_cu_address from, size_t size), (to, from, size),
           bytes(HR_STATED_DOWNLOAD, to, pointer(from), size))
BOTH_FORMS(cuMemcpy, cuMemcpyAsync, (hr_cu_address to, hr_cu_address from, size_t size), (to, from, size),
           bytes(HR_STATED_INFERRED, pointer(to), pointer(from), size))
BOTH_FORMS(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, (const hr_cu_copy_2d *copy), (copy),
           hr_rectangle(&hr_cuda_library, copy, kind_of))
SYNCHRONOUS(cuMemcpy2DUnaligned_v2, (const hr_cu_copy_2d *copy), (copy), hr_rectangle(&hr_cuda_library, copy, kind_of))
BOTH_FORMS(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, (const hr_cu_copy_3d *copy), (copy), hr_cuda_box(copy))
BOTH_FORMS(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, (const hr_cu_copy_3d *copy), (copy), peer_box(copy))
BOTH_FORMS(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, (hr_cu_array to, size_t offset, const void *from, size_t size),
           (to, offset, from, size), hr_opaque(bytes(HR_STATED_UPLOAD, NULL, from, size)))
BOTH_FORMS(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, (void *to, hr_cu_array from, size_t offset, size_t size),
           (to, from, offset, size), hr_opaque(bytes(HR_STATED_DOWNLOAD, to, NULL, size)))
/* clang-format on */
