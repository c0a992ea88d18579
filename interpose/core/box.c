#include "core/box.h"

#include "base/checked.h"

static hr_stated_direction direction_of(hr_side_kind to, hr_side_kind from) {
    if (to == HR_SIDE_UNKNOWN || from == HR_SIDE_UNKNOWN) return HR_STATED_NEITHER;
    if (from == HR_SIDE_HOST) return to == HR_SIDE_HOST ? HR_STATED_NEITHER : HR_STATED_UPLOAD;
    if (to == HR_SIDE_HOST) return HR_STATED_DOWNLOAD;
    return to == HR_SIDE_EITHER || from == HR_SIDE_EITHER ? HR_STATED_INFERRED : HR_STATED_NEITHER;
}

/* Returns whether the side is plain rows, within the limits of both vendors. */
static bool place(hr_box_side side, size_t width, size_t height, size_t depth, hr_copy_end *out) {
    bool has_planes = depth > 1 || side.z > 0;

    *out = (hr_copy_end){.pitch = hr_max(side.pitch, width)};
    if (side.kind == HR_SIDE_ARRAY || !side.base) return false;
    /* An offset that wraps gives the address that the vendor computes too. */
    uintptr_t start = side.base + (side.z * side.height + side.y) * side.pitch + side.x_bytes;
    out->address = (char *)start; /* NOLINT(*-int-to-ptr) */
    return side.pitch <= INT32_MAX && hr_fits(side.x_bytes, width, side.pitch) &&
           (!has_planes || (side.height == height && side.y == 0));
}

hr_copy_call hr_box(const hr_vendor_library *library, hr_box_side to, hr_box_side from, size_t width, size_t height,
                    size_t depth) {
    hr_copy_call call = {.library = library, .direction = direction_of(to.kind, from.kind), .width = width};

    if (!hr_multiply(height, depth, &call.rows)) return hr_no_copy(library);
    bool to_is_plain = place(to, width, height, depth, &call.to);
    bool from_is_plain = place(from, width, height, depth, &call.from);
    call.opaque = !to_is_plain || !from_is_plain;
    return call;
}

static hr_box_side flat_side(const hr_cu_copy_side *side, hr_side_kind kind) {
    return (hr_box_side){.kind = kind,
                         .base = kind == HR_SIDE_HOST ? (uintptr_t)side->host : side->device,
                         .x_bytes = side->x_bytes,
                         .y = side->y,
                         .pitch = side->pitch};
}

hr_copy_call hr_rectangle(const hr_vendor_library *library, const hr_cu_copy_2d *copy, hr_side_kind (*kind_of)(int)) {
    if (!copy) return hr_no_copy(library);
    return hr_box(library, flat_side(&copy->to, kind_of(copy->to.memory_type)),
                  flat_side(&copy->from, kind_of(copy->from.memory_type)), copy->width, copy->height, 1);
}
