/* The hooks of vendor/checked.h. There is one body for each thing that a function does, for both vendors.
 *
 * Beyond the limits in docs/check.md, these pass unseen:
 *  - a race on a batch of copies, or on a graph whose nodes were changed after the capture;
 *  - on a blocking stream, a race on work that is queued while it is held, if other streams write pinned memory too;
 *  - a kernel's pinned arguments before CUDA 12.4, and on HIP those that are not themselves pointers. */
#include <string.h>

#include "check/graphs.h"
#include "check/journal.h"
#include "check/launches.h"
#include "check/pinned.h"
#include "driver/vendor/checked.h"

static int after_queueing(uint64_t ticket, int code) {
    if (ticket && code != 0) hr_unwatch(ticket);
    return code;
}

static int after_wait(int code) {
    hr_end_wait();
    return code;
}

static hr_seen_launch configured(const hr_vendor_library *library, const hr_cu_launch *launch, const void *function,
                                 void **arguments, void **extra) {
    const unsigned *grid = launch->grid;
    const unsigned *block = launch->block;

    return (hr_seen_launch){library,   function, false, {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]},
                            arguments, extra};
}

static hr_seen_launch of_node(const hr_cu_kernel_node *node) {
    const unsigned *grid = node->grid;
    const unsigned *block = node->block;

    return (hr_seen_launch){&hr_cuda_library, node->function ? node->function : node->kernel,
                            .grid = {grid[0], grid[1], grid[2]}, .block = {block[0], block[1], block[2]}};
}

static hr_seen_launch by_stub(const void *function, hr_hip_dimensions grid, hr_hip_dimensions block, void **arguments) {
    return (hr_seen_launch){
        &hr_hip_library, function, true, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, .arguments = arguments};
}

void hr_before_kernel_node(const hr_vendor_library *library, const void *vendors_parameters) {
    const hr_hip_kernel_node *hip = vendors_parameters;

    if (!vendors_parameters) return;
    hr_seen_launch launch = library->kind == HR_DEVICE_CUDA ? of_node(vendors_parameters)
                                                            : by_stub(hip->function, hip->grid, hip->block, NULL);
    hr_check_launch_size(&launch);
}

/* Before CUDA 12 the parameters ended short of `kernel`. */
static void before_earlier_kernel_node(const void *parameters) {
    hr_cu_kernel_node node = {0};

    if (!parameters) return;
    memcpy(&node, parameters, offsetof(hr_cu_kernel_node, kernel));
    hr_before_kernel_node(&hr_cuda_library, &node);
}

/* Each takes the vendor's library, what a NULL stream means, and the call of the vendor's function. */
/* clang-format off */
#define COUNTED(library, variant, call)                                                                                \
    hr_totals()->calls++;                                                                                              \
    return call;

#define PINS(call, start, registered)                                                                                  \
    int code = call;                                                                                                   \
    hr_totals()->calls++;                                                                                              \
    if (code == 0) hr_pinned_note(start, size, registered);                                                            \
    return code;
#define ALLOCATES_PINNED(library, variant, call) PINS(call, *host, false)
#define REGISTERS(library, variant, call) PINS(call, host, true)

#define UNPINS(library, variant, call)                                                                                 \
    hr_end_holds();                                                                                                    \
    hr_pinned_forget(host);                                                                                            \
    return call;

#define MAY_WAIT(library, variant, call)                                                                               \
    hr_begin_wait(NULL);                                                                                               \
    return after_wait(call);

#define WAITS_FOR_STREAM(library, variant, call)                                                                       \
    hr_queue queue = hr_queue_of(library, stream, variant);                                                            \
    hr_begin_wait(&queue);                                                                                             \
    return after_wait(call);

#define WAITS_FOR_ALL(library, variant, call)                                                                          \
    hr_end_holds();                                                                                                    \
    return call;

#define GATE(library, variant, call)                                                                                   \
    hr_queue queue = hr_queue_of(library, stream, variant);                                                            \
    hr_before_gate(&queue);                                                                                            \
    return call;

/* Within a capture, a wait with no flags only joins two of its branches. */
#define EVENT_GATE(library, variant, call)                                                                             \
    hr_queue queue = hr_queue_of(library, stream, variant);                                                            \
    (flags ? hr_before_gate : hr_close_hold)(&queue);                                                                  \
    return call;

#define LAUNCHES(seen, stream, variant, call)                                                                          \
    hr_seen_launch launched = seen;                                                                                    \
    uint64_t ticket = hr_before_launch(&launched, stream, variant);                                                    \
    return after_queueing(ticket, call);
#define BY_HANDLE(library, extra)                                                                                      \
    ((hr_seen_launch){library, function, false, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments, extra})
#define LAUNCH(library, variant, call) LAUNCHES(BY_HANDLE(library, extra), stream, variant, call)
#define COOPERATIVE_LAUNCH(library, variant, call) LAUNCHES(BY_HANDLE(library, NULL), stream, variant, call)
#define STUB_LAUNCH(library, variant, call) LAUNCHES(by_stub(function, grid, block, arguments), stream, variant, call)
#define CONFIGURED_LAUNCH(library, variant, call)                                                                      \
    if (!launch) return call;                                                                                          \
    LAUNCHES(configured(library, launch, function, arguments, extra), launch->stream, variant, call)
#define CONFIGURED_STUB_LAUNCH(library, variant, call)                                                                 \
    if (!launch) return call;                                                                                          \
    LAUNCHES(by_stub(function, launch->grid, launch->block, arguments), launch->stream, variant, call)

#define KERNEL_NODE(library, variant, call)                                                                            \
    hr_before_kernel_node(library, launch);                                                                            \
    return call;

#define EARLIER_KERNEL_NODE(library, variant, call)                                                                    \
    before_earlier_kernel_node(launch);                                                                                \
    return call;

#define ENDS_CAPTURE(library, variant, call)                                                                           \
    hr_queue queue = hr_queue_of(library, stream, variant);                                                            \
    uint64_t capture = queue.driver ? hr_queue_capture(&queue) : HR_NO_WORK;                                           \
    int code = call;                                                                                                   \
    hr_capture_ended(library, capture, code == 0 && graph ? *(void **)graph : NULL);                                   \
    return code;

#define BINDS(made, call)                                                                                              \
    int code = call;                                                                                                   \
    if (code == 0) hr_graph_instantiated(made, graph);                                                                 \
    return code;
#define INSTANTIATES(library, variant, call) BINDS(*(void **)executable, call)
#define UPDATES(library, variant, call) BINDS(executable, call)

#define GRAPH_LAUNCH(library, variant, call)                                                                           \
    hr_queue queue = hr_queue_of(library, stream, variant);                                                            \
    uint64_t ticket = hr_before_graph_launch(&queue, executable);                                                      \
    return after_queueing(ticket, call);

#define DESTROYS(library, variant, call)                                                                               \
    hr_graph_destroyed(handle);                                                                                        \
    return call;

#define EDITS_EXECUTABLE(library, variant, call)                                                                       \
    hr_graph_edited(executable);                                                                                       \
    return call;

#define EDITS_GRAPH(library, variant, call)                                                                            \
    hr_graph_edited(NULL);                                                                                             \
    return call;

#define EDITS_EXECUTABLES_LAUNCH(...) hr_graph_edited(executable); KERNEL_NODE(__VA_ARGS__)
#define EDITS_GRAPHS_LAUNCH(...) hr_graph_edited(NULL); KERNEL_NODE(__VA_ARGS__)
#define EDITS_EXECUTABLES_EARLIER_LAUNCH(...) hr_graph_edited(executable); EARLIER_KERNEL_NODE(__VA_ARGS__)
#define EDITS_GRAPHS_EARLIER_LAUNCH(...) hr_graph_edited(NULL); EARLIER_KERNEL_NODE(__VA_ARGS__)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FORM(hook, library, variant, does, name, parameters, arguments)                                                \
    hook(library, name, parameters) { does(&(library), variant, HR_REAL(name) arguments) }
/* NOLINTEND(bugprone-macro-parentheses) */

#define ALONE(library, twin, ...) FORM(HR_HOOK, library, HR_LEGACY_DEFAULT, __VA_ARGS__)
#define RECENT(library, twin, ...) FORM(HR_RECENT_HOOK, library, HR_LEGACY_DEFAULT, __VA_ARGS__)
#define BOTH_FORMS(hook, library, twin, does, name, ...)                                                               \
    FORM(hook, library, HR_LEGACY_DEFAULT, does, name, __VA_ARGS__)                                                    \
    FORM(hook, library, HR_PER_THREAD_DEFAULT, does, twin, __VA_ARGS__)
#define TWINNED(...) BOTH_FORMS(HR_HOOK, __VA_ARGS__)
#define RECENT_TWINNED(...) BOTH_FORMS(HR_RECENT_HOOK, __VA_ARGS__)

#define CUDA_HOOKS(does, forms, name, ...) forms(hr_cuda_library, name##_ptsz, does, name, __VA_ARGS__)
#define HIP_HOOKS(does, forms, name, ...) forms(hr_hip_library, name##_spt, does, name, __VA_ARGS__)
/* clang-format on */

HR_CUDA_CHECKED_FUNCTIONS(CUDA_HOOKS)
HR_CUDA_EARLIER_CHECKED_FUNCTIONS(CUDA_HOOKS)
HR_HIP_CHECKED_FUNCTIONS(HIP_HOOKS)
