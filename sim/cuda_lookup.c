/* The stand-in for libcuda.so.1: cuGetProcAddress, and the entries for per-thread default streams. */
#include <ctype.h>

#include "cuda_front.h"

/* clang-format off */
#define TWINS(X)                                                                                                       \
    X(cuMemcpy, _ptds, (hr_cu_address to, hr_cu_address from, size_t size), (to, from, size))                          \
    X(cuMemcpyAsync, _ptsz,                                                                                            \
      (hr_cu_address to, hr_cu_address from, size_t size, hr_cu_stream stream), (to, from, size, stream))              \
    X(cuMemcpyHtoD_v2, _ptds, (hr_cu_address to, const void *from, size_t size), (to, from, size))                     \
    X(cuMemcpyDtoH_v2, _ptds, (void *to, hr_cu_address from, size_t size), (to, from, size))                           \
    X(cuMemcpyDtoD_v2, _ptds, (hr_cu_address to, hr_cu_address from, size_t size), (to, from, size))                   \
    X(cuMemcpyHtoDAsync_v2, _ptsz,                                                                                     \
      (hr_cu_address to, const void *from, size_t size, hr_cu_stream stream), (to, from, size, stream))                \
    X(cuMemcpyDtoHAsync_v2, _ptsz,                                                                                     \
      (void *to, hr_cu_address from, size_t size, hr_cu_stream stream), (to, from, size, stream))                      \
    X(cuMemcpyDtoDAsync_v2, _ptsz,                                                                                     \
      (hr_cu_address to, hr_cu_address from, size_t size, hr_cu_stream stream), (to, from, size, stream))              \
    X(cuMemcpy2D_v2, _ptds, (const hr_cu_copy_2d *copy), (copy))                                                       \
    X(cuMemcpy2DUnaligned_v2, _ptds, (const hr_cu_copy_2d *copy), (copy))                                              \
    X(cuMemcpy2DAsync_v2, _ptsz, (const hr_cu_copy_2d *copy, hr_cu_stream stream), (copy, stream))                     \
    X(cuMemcpyBatchAsync_v2, _ptsz,                                                                                    \
      (hr_cu_address *to, hr_cu_address *from, size_t *sizes, size_t count, hr_cu_copy_attributes *attributes,         \
       size_t *first_copies, size_t attribute_count, hr_cu_stream stream), (to, from, sizes, count, attributes,        \
       first_copies, attribute_count, stream))                                                                         \
    X(cuMemcpy3D_v2, _ptds, (const hr_cu_copy_3d *copy), (copy))                                                       \
    X(cuMemcpy3DAsync_v2, _ptsz, (const hr_cu_copy_3d *copy, hr_cu_stream stream), (copy, stream))                     \
    X(cuMemcpyPeer, _ptds,                                                                                             \
      (hr_cu_address to, hr_cu_context to_context, hr_cu_address from, hr_cu_context from_context, size_t size), (to,  \
       to_context, from, from_context, size))                                                                          \
    X(cuMemcpyPeerAsync, _ptsz,                                                                                        \
      (hr_cu_address to, hr_cu_context to_context, hr_cu_address from, hr_cu_context from_context, size_t size,        \
       hr_cu_stream stream), (to, to_context, from, from_context, size, stream))                                       \
    X(cuMemsetD8_v2, _ptds, (hr_cu_address to, unsigned char value, size_t count), (to, value, count))                 \
    X(cuMemsetD16_v2, _ptds, (hr_cu_address to, unsigned short value, size_t count), (to, value, count))               \
    X(cuMemsetD32_v2, _ptds, (hr_cu_address to, unsigned value, size_t count), (to, value, count))                     \
    X(cuMemsetD2D8_v2, _ptds,                                                                                          \
      (hr_cu_address to, size_t pitch, unsigned char value, size_t width, size_t rows), (to, pitch, value, width,      \
       rows))                                                                                                          \
    X(cuMemsetD8Async, _ptsz,                                                                                          \
      (hr_cu_address to, unsigned char value, size_t size, hr_cu_stream stream), (to, value, size, stream))            \
    X(cuMemsetD16Async, _ptsz,                                                                                         \
      (hr_cu_address to, unsigned short value, size_t count, hr_cu_stream stream), (to, value, count, stream))         \
    X(cuMemsetD32Async, _ptsz,                                                                                         \
      (hr_cu_address to, unsigned value, size_t count, hr_cu_stream stream), (to, value, count, stream))               \
    X(cuMemsetD2D8Async, _ptsz,                                                                                        \
      (hr_cu_address to, size_t pitch, unsigned char value, size_t width, size_t rows, hr_cu_stream stream), (to,      \
       pitch, value, width, rows, stream))                                                                             \
    X(cuStreamGetFlags, _ptsz, (hr_cu_stream stream, unsigned *flags), (stream, flags))                                \
    X(cuStreamGetCtx, _ptsz, (hr_cu_stream stream, hr_cu_context *context), (stream, context))                         \
    X(cuStreamGetCtx_v2, _ptsz,                                                                                        \
      (hr_cu_stream stream, hr_cu_context *context, hr_cu_green_context *green), (stream, context, green))             \
    X(cuStreamSynchronize, _ptsz, (hr_cu_stream stream), (stream))                                                     \
    X(cuStreamQuery, _ptsz, (hr_cu_stream stream), (stream))                                                           \
    X(cuStreamWaitEvent, _ptsz, (hr_cu_stream stream, hr_cu_event event, unsigned flags), (stream, event, flags))      \
    X(cuEventRecord, _ptsz, (hr_cu_event event, hr_cu_stream stream), (event, stream))                                 \
    X(cuStreamIsCapturing, _ptsz, (hr_cu_stream stream, hr_cu_capture_status *status), (stream, status))               \
    X(cuStreamBeginCapture_v2, _ptsz, (hr_cu_stream stream, hr_cu_capture_mode mode), (stream, mode))                  \
    X(cuStreamEndCapture, _ptsz, (hr_cu_stream stream, hr_cu_graph *graph), (stream, graph))                           \
    X(cuStreamGetCaptureInfo_v2, _ptsz,                                                                                \
      (hr_cu_stream stream, hr_cu_capture_status *status, uint64_t *id, hr_cu_graph *graph,                            \
       const hr_cu_graph_node **last_nodes, size_t *last_node_count), (stream, status, id, graph, last_nodes,          \
       last_node_count))                                                                                               \
    X(cuStreamGetCaptureInfo_v3, _ptsz,                                                                                \
      (hr_cu_stream stream, hr_cu_capture_status *status, uint64_t *id, hr_cu_graph *graph,                            \
       const hr_cu_graph_node **last_nodes, const hr_cu_edge **edges, size_t *last_node_count), (stream, status, id,   \
       graph, last_nodes, edges, last_node_count))                                                                     \
    X(cuLaunchHostFunc, _ptsz,                                                                                         \
      (hr_cu_stream stream, hr_cu_host_function function, void *user), (stream, function, user))                       \
    X(cuLaunchKernel, _ptsz,                                                                                           \
      (hr_cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, \
       unsigned block_z, unsigned shared_bytes, hr_cu_stream stream, void **arguments, void **extra), (function,       \
       grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, arguments, extra))                     \
    X(cuLaunchKernelEx, _ptsz,                                                                                         \
      (const hr_cu_launch *launch, hr_cu_function function, void **arguments, void **extra), (launch, function,        \
       arguments, extra))                                                                                              \
    X(cuGraphLaunch, _ptsz, (hr_cu_executable executable, hr_cu_stream stream), (executable, stream))
/* clang-format on */

TWINS(SIM_PER_THREAD_TWIN)

static const sim_export exports[] = {SIM_CUDA_FUNCTIONS(SIM_EXPORTED){0}};
static const sim_export twins[] = {TWINS(SIM_EXPORTED_TWIN){0}};

/* The version from which a name means that entry. Any other with a suffix is as old as 64-bit sizes. */
static int first_version(const char *exported, bool has_suffix) {
    static const sim_constant later[] = {
        {"cuStreamBeginCapture_v2", 10010}, {"cuStreamGetCaptureInfo_v2", 11030}, {"cuCtxCreate_v3", 11040},
        {"cuGetProcAddress_v2", 12000},     {"cuStreamGetCaptureInfo_v3", 12030}, {"cuCtxCreate_v4", 12050},
        {"cuStreamGetCtx_v2", 12050},       {"cuEventElapsedTime_v2", 12080},     {"cuCtxGetDevice_v2", 13000},
        {"cuCtxSynchronize_v2", 13000},     {"cuMemcpyBatchAsync_v2", 13000},
    };

    for (size_t i = 0; i < sizeof later / sizeof *later; i++)
        if (strcmp(later[i].name, exported) == 0) return later[i].value;
    return has_suffix ? 3020 : 0;
}

static const sim_export *newest(const char *name, int version) {
    const sim_export *best = NULL;
    size_t length = strlen(name);
    int best_version = -1;

    for (const sim_export *at = exports; at->name; at++) {
        if (strncmp(at->name, name, length) != 0 || (at->name[length] && at->name[length] != '_')) continue;
        int first = first_version(at->name, at->name[length]);
        if (first <= version && first > best_version) best = at, best_version = first;
    }
    return best;
}

static sim_entry find(const char *name, int version, uint64_t flags) {
    if (strncmp(name, "cu", 2) != 0 || !isupper((unsigned char)name[2]) || strchr(name, '_')) return NULL;
    const sim_export *found = newest(name, version);
    if (!found) return sim_lacking_entry(name);
    sim_entry twin =
        flags == HR_CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? sim_export_named(twins, found->name) : NULL;
    return twin ? twin : found->entry;
}

hr_cu_result cuGetProcAddress_v2(const char *name, void **entry, int version, uint64_t flags,
                                 hr_cu_lookup_status *status) {
    if (!name || !entry || flags > HR_CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) return SIM_INVALID_VALUE;
    *entry = (void *)find(name, version, flags);
    if (status) *status = *entry ? HR_CU_GET_PROC_ADDRESS_SUCCESS : HR_CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return SIM_OK;
}

hr_cu_result cuGetProcAddress(const char *name, void **entry, int version, uint64_t flags) {
    int result = cuGetProcAddress_v2(name, entry, version, flags, NULL);

    return result == SIM_OK && !*entry ? SIM_NOT_FOUND : result;
}
