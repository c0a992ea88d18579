/* The stand-in for libamdhip64.so.7: hipGetProcAddress, and the entries for per-thread default streams. */
#include "hip_front.h"

/* clang-format off */
#define TWINS(X)                                                                                                       \
    X(hipMemcpy, _spt, (void *to, const void *from, size_t size, hr_hip_copy_kind kind), (to, from, size, kind))       \
    X(hipMemcpyAsync, _spt,                                                                                            \
      (void *to, const void *from, size_t size, hr_hip_copy_kind kind, hr_hip_stream stream), (to, from, size, kind,   \
       stream))                                                                                                        \
    X(hipMemcpy2D, _spt,                                                                                               \
      (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,                    \
       hr_hip_copy_kind kind), (to, to_pitch, from, from_pitch, width, height, kind))                                  \
    X(hipMemcpy2DAsync, _spt,                                                                                          \
      (void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,                    \
       hr_hip_copy_kind kind, hr_hip_stream stream), (to, to_pitch, from, from_pitch, width, height, kind, stream))    \
    X(hipMemset, _spt, (void *to, int value, size_t size), (to, value, size))                                          \
    X(hipMemsetAsync, _spt, (void *to, int value, size_t size, hr_hip_stream stream), (to, value, size, stream))       \
    X(hipMemset2D, _spt,                                                                                               \
      (void *to, size_t pitch, int value, size_t width, size_t rows), (to, pitch, value, width, rows))                 \
    X(hipMemset2DAsync, _spt,                                                                                          \
      (void *to, size_t pitch, int value, size_t width, size_t rows, hr_hip_stream stream), (to, pitch, value, width,  \
       rows, stream))                                                                                                  \
    X(hipStreamGetFlags, _spt, (hr_hip_stream stream, unsigned *flags), (stream, flags))                               \
    X(hipStreamSynchronize, _spt, (hr_hip_stream stream), (stream))                                                    \
    X(hipStreamQuery, _spt, (hr_hip_stream stream), (stream))                                                          \
    X(hipStreamWaitEvent, _spt, (hr_hip_stream stream, hr_hip_event event, unsigned flags), (stream, event, flags))    \
    X(hipEventRecord, _spt, (hr_hip_event event, hr_hip_stream stream), (event, stream))                               \
    X(hipStreamIsCapturing, _spt, (hr_hip_stream stream, hr_hip_capture_status *status), (stream, status))             \
    X(hipStreamBeginCapture, _spt, (hr_hip_stream stream, hr_hip_capture_mode mode), (stream, mode))                   \
    X(hipStreamEndCapture, _spt, (hr_hip_stream stream, hr_hip_graph *graph), (stream, graph))                         \
    X(hipStreamGetCaptureInfo_v2, _spt,                                                                                \
      (hr_hip_stream stream, hr_hip_capture_status *status, unsigned long long *id, hr_hip_graph *graph,               \
       const hr_hip_graph_node **last_nodes, size_t *last_node_count), (stream, status, id, graph, last_nodes,         \
       last_node_count))                                                                                               \
    X(hipLaunchHostFunc, _spt,                                                                                         \
      (hr_hip_stream stream, hr_hip_host_function function, void *user), (stream, function, user))                     \
    X(hipGraphLaunch, _spt, (hr_hip_executable executable, hr_hip_stream stream), (executable, stream))
/* clang-format on */

TWINS(SIM_PER_THREAD_TWIN)

static sim_entry find(const char *name) {
    static const sim_export exports[] = {SIM_HIP_FUNCTIONS(SIM_EXPORTED){0}};

    if (strncmp(name, "hip", 3) != 0) return NULL;
    if (strcmp(name, "hipGetDeviceProperties") == 0) return (sim_entry)hipGetDevicePropertiesR0600;
    sim_entry found = sim_export_named(exports, name);
    return found ? found : sim_lacking_entry(name);
}

hr_hip_result hipGetProcAddress(const char *name, void **entry, int version, uint64_t flags,
                                hr_hip_lookup_status *status) {
    (void)version, (void)flags;
    if (!name || !entry) return sim_hip_keep(SIM_INVALID_VALUE);
    *entry = (void *)find(name);
    if (status) *status = *entry ? HR_HIP_GET_PROC_ADDRESS_SUCCESS : HR_HIP_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return sim_hip_keep(*entry ? SIM_OK : SIM_INVALID_VALUE);
}
