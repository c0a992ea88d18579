/* The stand-in for libamdhip64.so.7: its copies and fills. */
#include "hip_front.h"

/* ---- Copies ---- */

static int copy(sim_transfer transfer, hr_hip_copy_kind kind, bool synchronous, void *stream) {
    if (kind < HR_hipMemcpyHostToHost || kind > HR_hipMemcpyDefault) return HR_hipErrorInvalidMemcpyDirection;
    transfer.synchronous = synchronous;
    transfer.direction = sim_infer_direction(transfer.to, transfer.from);
    if (kind == HR_hipMemcpyHostToDevice) transfer.direction = SIM_UPLOAD;
    if (kind == HR_hipMemcpyDeviceToHost) transfer.direction = SIM_DOWNLOAD;
    return (int)sim_copy(transfer, stream);
}

static int copy_2d(sim_transfer transfer, hr_hip_copy_kind kind, bool synchronous, void *stream) {
    if (transfer.width > transfer.to_pitch || transfer.width > transfer.from_pitch) return HR_hipErrorInvalidPitchValue;
    if (transfer.to_pitch > SIM_MAX_PITCH || transfer.from_pitch > SIM_MAX_PITCH) return HR_hipErrorInvalidPitchValue;
    return copy(transfer, kind, synchronous, stream);
}

static int copy_and_wait(sim_transfer transfer, hr_hip_copy_kind kind, void *stream) {
    int result = copy(transfer, kind, false, stream);

    return result == SIM_OK ? (int)sim_stream_synchronize(stream) : result;
}

static bool are_devices(int one, int other) {
    return sim_device_check(one) == SIM_OK && sim_device_check(other) == SIM_OK;
}

#define BYTES sim_linear(SIM_NO_COPY, to, from, size)
#define ROWS                                                                                                           \
    (sim_transfer) {                                                                                                   \
        .to = to, .from = from, .width = width, .rows = height, .to_pitch = to_pitch, .from_pitch = from_pitch         \
    }

hr_hip_result hipMemcpy(void *to, const void *from, size_t size, hr_hip_copy_kind kind) {
    return CALL(SIM_COPY, copy(BYTES, kind, true, NULL));
}

hr_hip_result hipMemcpyAsync(void *to, const void *from, size_t size, hr_hip_copy_kind kind, hr_hip_stream stream) {
    return CALL(SIM_COPY, copy(BYTES, kind, false, stream));
}

hr_hip_result hipMemcpyWithStream(void *to, const void *from, size_t size, hr_hip_copy_kind kind,
                                  hr_hip_stream stream) {
    return CALL(SIM_COPY, copy_and_wait(BYTES, kind, stream));
}

hr_hip_result hipMemcpy2D(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                          hr_hip_copy_kind kind) {
    return CALL(SIM_COPY, copy_2d(ROWS, kind, true, NULL));
}

hr_hip_result hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                               size_t height, hr_hip_copy_kind kind, hr_hip_stream stream) {
    return CALL(SIM_COPY, copy_2d(ROWS, kind, false, stream));
}

hr_hip_result hipMemcpyHtoD(void *to, hr_hip_source from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(sim_linear(SIM_UPLOAD, to, from, size)));
}

hr_hip_result hipMemcpyHtoDAsync(void *to, hr_hip_source from, size_t size, hr_hip_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_UPLOAD, to, from, size), stream));
}

hr_hip_result hipMemcpyDtoH(void *to, void *from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(sim_linear(SIM_DOWNLOAD, to, from, size)));
}

hr_hip_result hipMemcpyDtoHAsync(void *to, void *from, size_t size, hr_hip_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_DOWNLOAD, to, from, size), stream));
}

hr_hip_result hipMemcpyDtoD(void *to, void *from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(sim_linear(SIM_ON_DEVICE, to, from, size)));
}

hr_hip_result hipMemcpyDtoDAsync(void *to, void *from, size_t size, hr_hip_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_ON_DEVICE, to, from, size), stream));
}

hr_hip_result hipMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t size) {
    return CALL(SIM_COPY,
                are_devices(to_device, from_device) ? sim_copy_between_devices(to, from, size) : SIM_INVALID_DEVICE);
}

hr_hip_result hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t size,
                                 hr_hip_stream stream) {
    return CALL(SIM_COPY, are_devices(to_device, from_device)
                              ? sim_copy(sim_linear(SIM_ON_DEVICE, to, from, size), stream)
                              : SIM_INVALID_DEVICE);
}

/* ---- Fills ---- */

static sim_result fill(sim_filling filling, bool synchronous, void *stream) {
    filling.synchronous = synchronous;
    return sim_fill_rows(filling, stream);
}

#define LINE(value_size, count)                                                                                        \
    (sim_filling) { to, (uint32_t)value, value_size, count, .rows = 1 }
#define PLANE                                                                                                          \
    (sim_filling) { to, (uint32_t)value, 1, width, .rows = rows, .pitch = pitch }

hr_hip_result hipMemset(void *to, int value, size_t size) { return CALL(SIM_COPY, fill(LINE(1, size), true, NULL)); }

hr_hip_result hipMemsetAsync(void *to, int value, size_t size, hr_hip_stream stream) {
    return CALL(SIM_COPY, fill(LINE(1, size), false, stream));
}

hr_hip_result hipMemsetD8(void *to, unsigned char value, size_t count) {
    return CALL(SIM_COPY, fill(LINE(1, count), true, NULL));
}

hr_hip_result hipMemsetD8Async(void *to, unsigned char value, size_t size, hr_hip_stream stream) {
    return CALL(SIM_COPY, fill(LINE(1, size), false, stream));
}

hr_hip_result hipMemsetD32(void *to, int value, size_t count) {
    return CALL(SIM_COPY, fill(LINE(4, count), true, NULL));
}

hr_hip_result hipMemsetD32Async(void *to, int value, size_t count, hr_hip_stream stream) {
    return CALL(SIM_COPY, fill(LINE(4, count), false, stream));
}

hr_hip_result hipMemset2D(void *to, size_t pitch, int value, size_t width, size_t rows) {
    return CALL(SIM_COPY, fill(PLANE, true, NULL));
}

hr_hip_result hipMemset2DAsync(void *to, size_t pitch, int value, size_t width, size_t rows, hr_hip_stream stream) {
    return CALL(SIM_COPY, fill(PLANE, false, stream));
}
