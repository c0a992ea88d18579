/* Compiling, loading and launching kernels. headrace/device_code.h is what their source includes. */
#ifndef HEADRACE_KERNEL_H
#define HEADRACE_KERNEL_H

#include "headrace/memory.h"
#include "headrace/stream.h"

HR_BEGIN_DECLS

typedef struct hr_module hr_module;
typedef struct hr_kernel hr_kernel;

typedef struct hr_compile_options {
    size_t struct_size;
    const char *name;         /**< What the log calls the source. Default: "kernel". */
    const char *const *flags; /**< For the device's compiler, ended by NULL. All three take "-DNAME=VALUE". */
    bool no_fma;              /**< Never fuse a multiply and an add, so that every device rounds alike. */
} hr_compile_options;

typedef struct hr_module_info {
    const void *image; /**< The compiled code, as hr_module_load() takes it on a device of the same architecture. */
    size_t image_size;
    bool from_cache; /**< No compiler ran. */
} hr_module_info;

/** Compiles `source` with NVRTC, hipRTC or, for the CPU device, the system's C compiler, and loads the result.
 *  Compiled code is kept on disk, under HEADRACE_CACHE_DIR. Like hr_module_load(), it spoils no capture.
 *  Failure: HR_INVALID_ARGUMENT if the source does not compile; HR_UNSUPPORTED if there is no compiler.
 *  Thread-safe. Blocks. */
HR_API hr_status hr_module_compile(hr_device *device, const char *source, const hr_compile_options *options,
                                   hr_module **out);

/** All that the compiler said in this thread's last hr_module_compile(), or "". Valid until the thread next compiles,
 *  as the first use of a built-in operation may. Thread-safe. Does not block. */
HR_API const char *hr_compile_log(void);

/** Loads PTX, a cubin, a fatbin or an AMD code object; on the CPU device, an image that hr_module_compile() made.
 *  An image is code, so load only what you trust. It is copied. Thread-safe. Blocks. */
HR_API hr_status hr_module_load(hr_device *device, const void *image, size_t size, hr_module **out);

/** Frees the module and its kernels. Their launches must have finished. An hr_graph keeps what it captured alive, but
 *  a graph of your own must not be launched again. Thread-safe. May wait for the whole device. */
HR_API void hr_module_destroy(hr_module *module);

/** Valid as long as the module; NULL for NULL. Thread-safe. Does not block. */
HR_API const hr_module_info *hr_module_describe(const hr_module *module);

/** Finds a kernel, which lives as long as the module. Failure: HR_NOT_FOUND. Thread-safe. May block in the driver. */
HR_API hr_status hr_module_kernel(hr_module *module, const char *name, hr_kernel **out);

typedef enum hr_argument_kind {
    HR_ARGUMENT_VALUE = 1,
    HR_ARGUMENT_READS = 2,
    HR_ARGUMENT_WRITES = 3,
} hr_argument_kind;

/** What a launch passes for one parameter. Make it with one of the functions below, which are thread-safe. */
typedef struct hr_argument {
    hr_argument_kind kind;
    const void *address;
    size_t size;
    hr_device *device;
} hr_argument;

/** For a pointer parameter: memory that the kernel only reads. A span that is all zero passes NULL. */
HR_API hr_argument hr_reads(hr_span memory);

/** For a pointer parameter: memory that the kernel writes, and may read. */
HR_API hr_argument hr_writes(hr_span memory);

/** For any other parameter: `size` bytes, which the launch copies before it returns. */
HR_API hr_argument hr_value(const void *value, size_t size);
#define HR_VALUE(variable) hr_value(&(variable), sizeof(variable))

/** The shape of a launch, in x, y and z. Set an unused dimension to 1: a grid with a 0 in it launches nothing. */
typedef struct hr_geometry {
    uint64_t grid[3];
    uint64_t block[3];
    uint64_t shared_bytes; /**< Dynamic shared memory for each block. */
} hr_geometry;

/** A thread for each item, in x, clamped to the device's limits: the kernel strides over the rest with HR_FOR_EACH.
 *  `block_threads` may be 0 for the default. A pure function. */
HR_API hr_status hr_geometry_for(const hr_traits *traits, uint64_t items, uint64_t block_threads, hr_geometry *out);

/** Refuses a geometry that passes a limit of the device, and names the limit. A pure function. */
HR_API hr_status hr_geometry_check(const hr_traits *traits, const hr_geometry *geometry);

/** Queues the kernel on `stream` with the geometry of hr_geometry_for(). It gets `arguments` and nothing else, so
 *  pass it the number of items too. Arguments that do not match an HR_KERNEL's parameters are refused, and so is
 *  memory that the device may not compute on. Where the grid is clamped, a kernel is refused unless it was compiled by
 *  hr_module_compile() and takes its index from HR_FOR_EACH alone, in a source with no use of `blockIdx`
 *  (on CUDA: no mention of it, and no header but ours). It may be captured.
 *  Thread-safe. Does not wait for work. */
HR_API hr_status hr_launch(hr_kernel *kernel, uint64_t items, const hr_argument *arguments, size_t count,
                           hr_stream *stream);

/** The same with your own geometry, which is checked and never clamped. */
HR_API hr_status hr_launch_grid(hr_kernel *kernel, const hr_geometry *geometry, const hr_argument *arguments,
                                size_t count, hr_stream *stream);

HR_END_DECLS

#endif
