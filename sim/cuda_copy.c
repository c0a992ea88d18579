/* The stand-in for libcuda.so.1: its copies and fills. */
#include "cuda_front.h"

/* ---- Copies ---- */

static bool is_on_host(const void *address) { return sim_infer_direction(address, address) == SIM_ON_HOST; }

static sim_transfer between(hr_cu_address to, hr_cu_address from, size_t size) {
    return sim_linear(sim_infer_direction(pointer(to), pointer(from)), pointer(to), pointer(from), size);
}

static bool resolve(const hr_cu_copy_side *side, size_t width, char **start, bool *on_host) {
    bool by_host_field = side->memory_type == HR_CU_MEMORYTYPE_HOST;
    bool unified = side->memory_type == HR_CU_MEMORYTYPE_UNIFIED;

    if (!by_host_field && !unified && side->memory_type != HR_CU_MEMORYTYPE_DEVICE) return false;
    if (side->pitch > SIM_MAX_PITCH || side->x_bytes > side->pitch || width > side->pitch - side->x_bytes) return false;
    if (side->y > UINT32_MAX) return false;
    *start = pointer((by_host_field ? (uintptr_t)side->host : side->device) + side->y * side->pitch + side->x_bytes);
    *on_host = by_host_field || (unified && is_on_host(*start));
    return true;
}

static sim_result copy_2d(const hr_cu_copy_2d *copy, bool synchronous, void *stream) {
    char *to;
    char *from;
    bool to_host;
    bool from_host;

    if (!copy || !resolve(&copy->to, copy->width, &to, &to_host)) return SIM_INVALID_VALUE;
    if (!resolve(&copy->from, copy->width, &from, &from_host)) return SIM_INVALID_VALUE;
    sim_transfer transfer = sim_linear(from_host ? SIM_UPLOAD : SIM_ON_DEVICE, to, from, copy->width);
    if (to_host) transfer.direction = from_host ? SIM_ON_HOST : SIM_DOWNLOAD;
    transfer.synchronous = synchronous;
    transfer.rows = copy->height;
    transfer.to_pitch = copy->to.pitch;
    transfer.from_pitch = copy->from.pitch;
    return sim_copy(transfer, stream);
}

hr_cu_result cuMemcpyHtoDAsync_v2(hr_cu_address to, const void *from, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_UPLOAD, pointer(to), from, size), stream));
}

/* CUDA promises no order within a batch, so the last goes first. */
static sim_result copy_batch(const hr_cu_address *to, const hr_cu_address *from, const size_t *sizes, size_t count,
                             void *stream) {
    if (!to || !from || !sizes || !stream || stream == HR_CU_STREAM_LEGACY) return SIM_INVALID_VALUE;
    while (count-- > 0) {
        sim_result result = sim_copy(between(to[count], from[count], sizes[count]), stream);
        if (result != SIM_OK) return result;
    }
    return SIM_OK;
}

static bool covers_batch(const hr_cu_copy_attributes *attributes, const size_t *first, size_t count, size_t copies) {
    if (!attributes || !first || count == 0 || first[0] != 0 || first[count - 1] >= copies) return false;
    for (size_t i = 0; i < count; i++) {
        if (attributes[i].source_order == 0 || (i > 0 && first[i] <= first[i - 1])) return false;
    }
    return true;
}

/* NOLINTBEGIN(readability-non-const-parameter): CUDA's own prototype */
hr_cu_result cuMemcpyBatchAsync_v2(hr_cu_address *to, hr_cu_address *from, size_t *sizes, size_t count,
                                   hr_cu_copy_attributes *attributes, size_t *first_copies, size_t attribute_count,
                                   hr_cu_stream stream) {
    bool covered = covers_batch(attributes, first_copies, attribute_count, count);

    return CALL(SIM_COPY, covered ? copy_batch(to, from, sizes, count, stream) : SIM_INVALID_VALUE);
}
/* NOLINTEND(readability-non-const-parameter) */

hr_cu_result cuMemcpyDtoHAsync_v2(void *to, hr_cu_address from, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_DOWNLOAD, to, pointer(from), size), stream));
}

hr_cu_result cuMemcpyDtoDAsync_v2(hr_cu_address to, hr_cu_address from, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_ON_DEVICE, pointer(to), pointer(from), size), stream));
}

hr_cu_result cuMemcpy2DAsync_v2(const hr_cu_copy_2d *copy, hr_cu_stream stream) {
    return CALL(SIM_COPY, copy_2d(copy, false, stream));
}

hr_cu_result cuMemcpyHtoD_v2(hr_cu_address to, const void *from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(sim_linear(SIM_UPLOAD, pointer(to), from, size)));
}

hr_cu_result cuMemcpyDtoH_v2(void *to, hr_cu_address from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(sim_linear(SIM_DOWNLOAD, to, pointer(from), size)));
}

hr_cu_result cuMemcpyDtoD_v2(hr_cu_address to, hr_cu_address from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(sim_linear(SIM_ON_DEVICE, pointer(to), pointer(from), size)));
}

hr_cu_result cuMemcpy(hr_cu_address to, hr_cu_address from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(between(to, from, size)));
}

hr_cu_result cuMemcpyAsync(hr_cu_address to, hr_cu_address from, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_copy(between(to, from, size), stream));
}

hr_cu_result cuMemcpy2D_v2(const hr_cu_copy_2d *copy) { return CALL(SIM_COPY, copy_2d(copy, true, NULL)); }

hr_cu_result cuMemcpy2DUnaligned_v2(const hr_cu_copy_2d *copy) { return CALL(SIM_COPY, copy_2d(copy, true, NULL)); }

static hr_cu_copy_side slice_of(const hr_cu_copy_3d_side *side, size_t z) {
    return (hr_cu_copy_side){
        side->x_bytes, (side->z + z) * side->height + side->y, side->memory_type, side->host, side->device, side->array,
        side->pitch};
}

static sim_result copy_3d(const hr_cu_copy_3d *copy, bool synchronous, void *stream) {
    sim_result result = copy ? SIM_OK : SIM_INVALID_VALUE;

    for (size_t z = 0; result == SIM_OK && z < copy->depth; z++) {
        hr_cu_copy_2d slice = {slice_of(&copy->from, z), slice_of(&copy->to, z), copy->width, copy->height};

        result = copy_2d(&slice, synchronous, stream);
    }
    return result;
}

hr_cu_result cuMemcpy3D_v2(const hr_cu_copy_3d *copy) { return CALL(SIM_COPY, copy_3d(copy, true, NULL)); }

hr_cu_result cuMemcpy3DAsync_v2(const hr_cu_copy_3d *copy, hr_cu_stream stream) {
    return CALL(SIM_COPY, copy_3d(copy, false, stream));
}

static bool are_contexts(const void *one, const void *other) {
    int device;

    return sim_context_device(one, &device) == SIM_OK && sim_context_device(other, &device) == SIM_OK;
}

hr_cu_result cuMemcpyPeer(hr_cu_address to, hr_cu_context to_context, hr_cu_address from, hr_cu_context from_context,
                          size_t size) {
    return CALL(SIM_COPY, are_contexts(to_context, from_context)
                              ? sim_copy_between_devices(pointer(to), pointer(from), size)
                              : SIM_INVALID_CONTEXT);
}

hr_cu_result cuMemcpyPeerAsync(hr_cu_address to, hr_cu_context to_context, hr_cu_address from,
                               hr_cu_context from_context, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, are_contexts(to_context, from_context)
                              ? sim_copy(sim_linear(SIM_ON_DEVICE, pointer(to), pointer(from), size), stream)
                              : SIM_INVALID_CONTEXT);
}

/* ---- Fills ---- */

#define LINE(wait)                                                                                                     \
    (sim_filling) { pointer(to), value, sizeof value, count, .rows = 1, .synchronous = (wait) }
#define ROWS(wait)                                                                                                     \
    (sim_filling) { pointer(to), value, sizeof value, width, rows, pitch, .synchronous = (wait) }

hr_cu_result cuMemsetD8_v2(hr_cu_address to, unsigned char value, size_t count) {
    return CALL(SIM_COPY, sim_fill_rows(LINE(true), NULL));
}

hr_cu_result cuMemsetD8Async(hr_cu_address to, unsigned char value, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_fill(pointer(to), value, size, stream));
}

hr_cu_result cuMemsetD16_v2(hr_cu_address to, unsigned short value, size_t count) {
    return CALL(SIM_COPY, sim_fill_rows(LINE(true), NULL));
}

hr_cu_result cuMemsetD16Async(hr_cu_address to, unsigned short value, size_t count, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_fill_rows(LINE(false), stream));
}

hr_cu_result cuMemsetD32_v2(hr_cu_address to, unsigned value, size_t count) {
    return CALL(SIM_COPY, sim_fill_rows(LINE(true), NULL));
}

hr_cu_result cuMemsetD32Async(hr_cu_address to, unsigned value, size_t count, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_fill_rows(LINE(false), stream));
}

hr_cu_result cuMemsetD2D8_v2(hr_cu_address to, size_t pitch, unsigned char value, size_t width, size_t rows) {
    return CALL(SIM_COPY, sim_fill_rows(ROWS(true), NULL));
}

hr_cu_result cuMemsetD2D8Async(hr_cu_address to, size_t pitch, unsigned char value, size_t width, size_t rows,
                               hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_fill_rows(ROWS(false), stream));
}
