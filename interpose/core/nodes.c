/* The hooks that give a graph's node a copy. */
#include "core/described.h"

static hr_copy_call changing(void *executable, hr_copy_call call) {
    call.executable = executable;
    return hr_in_graph(call);
}

#define ADDED void *node, void *graph, const void *after, size_t count

/* `more` is what follows a copy's own parameters in the first and the last. */
#define NODE_FORMS(hook, library, add, set, set_in_executable, parameters, arguments, more, passed, copy)              \
    hook(library, add, (ADDED, HR_LIST parameters HR_LIST more)) {                                                     \
        HR_FORWARD_COPY(hr_in_graph(copy), add, (node, graph, after, count, HR_LIST arguments HR_LIST passed));        \
    }                                                                                                                  \
    hook(library, set, (void *node, HR_LIST parameters)) {                                                             \
        HR_FORWARD_COPY(hr_in_graph(copy), set, (node, HR_LIST arguments));                                            \
    }                                                                                                                  \
    hook(library, set_in_executable, (void *executable, void *node, HR_LIST parameters HR_LIST more)) {                \
        HR_FORWARD_COPY(changing(executable, copy), set_in_executable,                                                 \
                        (executable, node, HR_LIST arguments HR_LIST passed));                                         \
    }

#define HIP_FORMS(suffix, parameters, arguments, copy)                                                                 \
    NODE_FORMS(HR_HOOK, hr_hip_library, hipGraphAddMemcpyNode##suffix, hipGraphMemcpyNodeSetParams##suffix,            \
               hipGraphExecMemcpyNodeSetParams##suffix, parameters, arguments, (), (), copy)

static hr_copy_call of_any_node(const hr_vendor_library *library, const hr_any_node *node) {
    if (node && node->type == HR_NODE_IS_KERNEL) hr_before_kernel_node(library, &node->kernel);
    if (!node || node->type != HR_NODE_IS_COPY) return hr_no_copy(library);
    return library->kind == HR_DEVICE_CUDA ? hr_cuda_box(&node->copy.cuda) : hr_hip_box(&node->copy.hip);
}

#define ANY_NODE_FORMS(library, vendor)                                                                                \
    NODE_FORMS(HR_RECENT_HOOK, library, vendor##GraphAddNode, vendor##GraphNodeSetParams,                              \
               vendor##GraphExecNodeSetParams, (hr_any_node * how), (how), (), (), of_any_node(&(library), how))

/* clang-format off */
NODE_FORMS(HR_HOOK, hr_cuda_library, cuGraphAddMemcpyNode, cuGraphMemcpyNodeSetParams, cuGraphExecMemcpyNodeSetParams,
           (const hr_cu_copy_3d *copy), (copy), (, void *context), (, context), hr_cuda_box(copy))
NODE_FORMS(HR_RECENT_HOOK, hr_hip_library, hipDrvGraphAddMemcpyNode, hipDrvGraphMemcpyNodeSetParams,
           hipDrvGraphExecMemcpyNodeSetParams, (const hr_hip_driver_copy_3d *copy), (copy), (, void *context),
           (, context), hr_hip_driver_box(copy))
HIP_FORMS(, (const hr_hip_copy_3d *copy), (copy), hr_hip_box(copy))
HIP_FORMS(1D, (void *to, const void *from, size_t size, hr_hip_copy_kind kind), (to, from, size, kind),
          hr_hip_bytes(to, from, size, kind))
HIP_FORMS(ToSymbol, (const void *to, const void *from, size_t size, size_t offset, hr_hip_copy_kind kind),
          (to, from, size, offset, kind), hr_hip_bytes(NULL, from, size, kind))
HIP_FORMS(FromSymbol, (void *to, const void *from, size_t size, size_t offset, hr_hip_copy_kind kind),
          (to, from, size, offset, kind), hr_hip_bytes(to, NULL, size, kind))
ANY_NODE_FORMS(hr_cuda_library, cu)
ANY_NODE_FORMS(hr_hip_library, hip)
/* clang-format on */

HR_RECENT_HOOK(hr_cuda_library, cuGraphAddNode_v2,
               (void *node, void *graph, const void *after, const void *edges, size_t count, hr_any_node *how)) {
    HR_FORWARD_COPY(hr_in_graph(of_any_node(&hr_cuda_library, how)), cuGraphAddNode_v2,
                    (node, graph, after, edges, count, how));
}
