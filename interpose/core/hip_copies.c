/* The hooks of HIP's copies. */
#include "core/described.h"

static hr_stated_direction direction_of(hr_hip_copy_kind kind) {
    switch (kind) {
    case HR_hipMemcpyHostToDevice: return HR_STATED_UPLOAD;
    case HR_hipMemcpyDeviceToHost: return HR_STATED_DOWNLOAD;
    case HR_hipMemcpyDefault: return HR_STATED_INFERRED;
    default: return HR_STATED_NEITHER;
    }
}

hr_copy_call hr_hip_bytes(const void *to, const void *from, size_t size, hr_hip_copy_kind kind) {
    return hr_bytes(&hr_hip_library, direction_of(kind), to, from, size);
}

static hr_side_kind kind_of(int type) {
    switch (type) {
    case HR_hipMemoryTypeHost: return HR_SIDE_HOST;
    case HR_hipMemoryTypeDevice: return HR_SIDE_DEVICE;
    case HR_HIP_SIDE_IS_ARRAY: return HR_SIDE_ARRAY;
    case HR_HIP_SIDE_IS_UNIFIED: return HR_SIDE_EITHER;
    default: return HR_SIDE_UNKNOWN;
    }
}

static hr_box_side side_of(const hr_hip_copy_3d_side *side) {
    return (hr_box_side){.kind = side->array ? HR_SIDE_ARRAY : HR_SIDE_EITHER,
                         .base = (uintptr_t)side->address,
                         .x_bytes = side->x_bytes,
                         .y = side->y,
                         .z = side->z,
                         .pitch = side->pitch,
                         .height = side->height};
}

hr_copy_call hr_hip_box(const hr_hip_copy_3d *copy) {
    if (!copy) return hr_no_copy(&hr_hip_library);
    hr_copy_call call =
        hr_box(&hr_hip_library, side_of(&copy->to), side_of(&copy->from), copy->width, copy->height, copy->depth);
    call.direction = direction_of(copy->kind);
    return call;
}

static hr_box_side driver_side_of(const hr_hip_driver_copy_3d_side *side) {
    hr_side_kind kind = kind_of(side->memory_type);

    return (hr_box_side){.kind = kind,
                         .base = (uintptr_t)(kind == HR_SIDE_HOST ? side->host : side->device),
                         .x_bytes = side->x_bytes,
                         .y = side->y,
                         .z = side->z,
                         .pitch = side->pitch,
                         .height = side->height};
}

hr_copy_call hr_hip_driver_box(const hr_hip_driver_copy_3d *copy) {
    if (!copy) return hr_no_copy(&hr_hip_library);
    return hr_box(&hr_hip_library, driver_side_of(&copy->to), driver_side_of(&copy->from), copy->width, copy->height,
                  copy->depth);
}

static hr_copy_call rows(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                         hr_hip_copy_kind kind) {
    return hr_hip_box(&(hr_hip_copy_3d){.from = {.address = (void *)from, .pitch = from_pitch},
                                        .to = {.address = to, .pitch = to_pitch},
                                        .width = width,
                                        .height = height,
                                        .depth = 1,
                                        .kind = kind});
}

static hr_copy_call waited_for(hr_copy_call call) {
    call.synchronous = true;
    return call;
}

#define SYNCHRONOUS(variant, name, parameters, arguments, copy)                                                        \
    HR_HOOK(hr_hip_library, name, parameters) { HR_FORWARD_COPY(hr_synchronous(variant, copy), name, arguments); }

/* The asynchronous form has a stream after the same parameters. */
#define BOTH_FORMS_OF(variant, synchronous, asynchronous, parameters, arguments, copy)                                 \
    SYNCHRONOUS(variant, synchronous, parameters, arguments, copy)                                                     \
    HR_HOOK(hr_hip_library, asynchronous, (HR_LIST parameters, hr_hip_stream stream)) {                                \
        HR_FORWARD_COPY(hr_queued_on(stream, variant, copy), asynchronous, (HR_LIST arguments, stream));               \
    }

#define BOTH_FORMS(name, ...) BOTH_FORMS_OF(HR_LEGACY_DEFAULT, name, name##Async, __VA_ARGS__)

#define ALL_VARIANTS(name, ...)                                                                                        \
    BOTH_FORMS(name, __VA_ARGS__)                                                                                      \
    BOTH_FORMS_OF(HR_PER_THREAD_DEFAULT, name##_spt, name##Async_spt, __VA_ARGS__)

/* clang-format off */
BOTH_FORMS(hipMemcpyHtoD, (void *to, hr_hip_source from, size_t size), (to, from, size),
           hr_hip_bytes(to, from, size, HR_hipMemcpyHostToDevice))
BOTH_FORMS(hipMemcpyDtoH, (void *to, void *from, size_t size), (to, from, size),
           hr_hip_bytes(to, from, size, HR_hipMemcpyDeviceToHost))
BOTH_FORMS(hipMemcpyParam2D, (const hr_cu_copy_2d *copy), (copy), hr_rectangle(&hr_hip_library, copy, kind_of))
ALL_VARIANTS(hipMemcpy, (void *to, const void *from, size_t size, hr_hip_copy_kind kind), (to, from, size, kind),
             hr_hip_bytes(to, from, size, kind))
ALL_VARIANTS(hipMemcpy2D,
             (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
              hr_hip_copy_kind kind),
             (to, to_pitch, from, from_pitch, width, height, kind),
             rows(to, to_pitch, from, from_pitch, width, height, kind))
ALL_VARIANTS(hipMemcpy3D, (const hr_hip_copy_3d *copy), (copy), hr_hip_box(copy))
ALL_VARIANTS(hipMemcpyToSymbol, (const void *to, const void *from, size_t size, size_t offset, hr_hip_copy_kind kind),
             (to, from, size, offset, kind), hr_opaque(hr_hip_bytes(NULL, from, size, kind)))
ALL_VARIANTS(hipMemcpyFromSymbol, (void *to, const void *from, size_t size, size_t offset, hr_hip_copy_kind kind),
             (to, from, size, offset, kind), hr_opaque(hr_hip_bytes(to, NULL, size, kind)))
ALL_VARIANTS(hipMemcpy2DToArray,
             (void *to, size_t x, size_t y, const void *from, size_t pitch, size_t width, size_t height,
              hr_hip_copy_kind kind),
             (to, x, y, from, pitch, width, height, kind), rows(NULL, 0, from, pitch, width, height, kind))
ALL_VARIANTS(hipMemcpy2DFromArray,
             (void *to, size_t pitch, const void *from, size_t x, size_t y, size_t width, size_t height,
              hr_hip_copy_kind kind),
             (to, pitch, from, x, y, width, height, kind), rows(to, pitch, NULL, 0, width, height, kind))
BOTH_FORMS(hipDrvMemcpy3D, (const hr_hip_driver_copy_3d *copy), (copy), hr_hip_driver_box(copy))
BOTH_FORMS(hipMemcpyHtoA, (void *to, size_t offset, const void *from, size_t size), (to, offset, from, size),
           hr_opaque(hr_hip_bytes(NULL, from, size, HR_hipMemcpyHostToDevice)))
BOTH_FORMS(hipMemcpyAtoH, (void *to, void *from, size_t offset, size_t size), (to, from, offset, size),
           hr_opaque(hr_hip_bytes(to, NULL, size, HR_hipMemcpyDeviceToHost)))
SYNCHRONOUS(HR_LEGACY_DEFAULT, hipDrvMemcpy2DUnaligned, (const hr_cu_copy_2d *copy), (copy),
            hr_rectangle(&hr_hip_library, copy, kind_of))
SYNCHRONOUS(HR_LEGACY_DEFAULT, hipMemcpyToArray,
            (void *to, size_t x, size_t y, const void *from, size_t size, hr_hip_copy_kind kind),
            (to, x, y, from, size, kind), hr_opaque(hr_hip_bytes(NULL, from, size, kind)))
#define FROM_ARRAY(variant, name)                                                                                      \
    SYNCHRONOUS(variant, name, (void *to, const void *from, size_t x, size_t y, size_t size, hr_hip_copy_kind kind),   \
                (to, from, x, y, size, kind), hr_opaque(hr_hip_bytes(to, NULL, size, kind)))
FROM_ARRAY(HR_LEGACY_DEFAULT, hipMemcpyFromArray)
FROM_ARRAY(HR_PER_THREAD_DEFAULT, hipMemcpyFromArray_spt)
/* clang-format on */

HR_HOOK(hr_hip_library, hipMemcpyWithStream,
        (void *to, const void *from, size_t size, hr_hip_copy_kind kind, hr_hip_stream stream)) {
    HR_FORWARD_COPY(waited_for(hr_queued_on(stream, HR_LEGACY_DEFAULT, hr_hip_bytes(to, from, size, kind))),
                    hipMemcpyWithStream, (to, from, size, kind, stream));
}
