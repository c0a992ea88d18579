/* Launches: the checks on their geometry, arguments and memory, and then one call of the driver. */
#include <inttypes.h>

#include "base/error.h"
#include "compute/module.h"
#include "device/memory.h"
#include "device/placement.h"
#include "policy/geometry.h"

hr_argument hr_reads(hr_span memory) {
    return (hr_argument){HR_ARGUMENT_READS, memory.address, memory.size, memory.device};
}
hr_argument hr_writes(hr_span memory) {
    return (hr_argument){HR_ARGUMENT_WRITES, memory.address, memory.size, memory.device};
}
hr_argument hr_value(const void *value, size_t size) { return (hr_argument){HR_ARGUMENT_VALUE, value, size, NULL}; }

static bool is_memory(const hr_argument *argument) { return argument->kind != HR_ARGUMENT_VALUE; }
static size_t size_passed(const hr_argument *argument) { return is_memory(argument) ? sizeof(void *) : argument->size; }

static hr_span span_of(const hr_argument *argument) {
    return (hr_span){(void *)argument->address, argument->size, argument->device};
}

/* Two handles on one GPU share their memory. */
static hr_status check_span(const hr_device *device, hr_span span) {
    if (!span.address && span.size == 0) return HR_OK;
    HR_TRY(hr_span_check(span, 0));
    if (hr_same_gpu(span.device, device)) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "the span belongs to %s", span.device->name);
}

static hr_status check_form(const hr_device *device, const hr_argument *argument) {
    if (argument->kind < HR_ARGUMENT_VALUE || argument->kind > HR_ARGUMENT_WRITES)
        return hr_fail(HR_INVALID_ARGUMENT, "it was not made by hr_reads(), hr_writes() or hr_value()");
    if (is_memory(argument)) return check_span(device, span_of(argument));
    if (!argument->address) return hr_fail_null("the value's address");
    if (argument->size > 0 && argument->size <= HR_MOST_ARGUMENT_BYTES) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "a value has 1 to %d bytes, not %zu", HR_MOST_ARGUMENT_BYTES, argument->size);
}

static hr_status check_argument(const hr_kernel *kernel, size_t index, const hr_argument *argument) {
    HR_TRY(check_form(kernel->module->device, argument));
    if (kernel->knows_pointers && is_memory(argument) != (kernel->pointers >> index & 1)) {
        return hr_fail(HR_INVALID_ARGUMENT, "%s",
                       is_memory(argument) ? "it is memory, but the parameter is no pointer; pass it with HR_VALUE()"
                                           : "the parameter is a pointer; pass a span with hr_reads() or hr_writes()");
    }
    if (!kernel->function.knows_sizes || size_passed(argument) == kernel->function.sizes[index]) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "it has %zu bytes, but the parameter has %zu", size_passed(argument),
                   kernel->function.sizes[index]);
}

static hr_status blame(size_t index, hr_status status) {
    return status == HR_OK ? HR_OK : hr_fail(status, "arguments[%zu]: %s", index, hr_last_error());
}

static hr_status check_arguments(const hr_kernel *kernel, const hr_argument *arguments, size_t count) {
    size_t bytes = 0;

    if (kernel->function.knows_sizes && count != kernel->function.count)
        return hr_fail(HR_INVALID_ARGUMENT, "it has %zu parameters, but got %zu arguments", kernel->function.count,
                       count);
    if (count > HR_MOST_ARGUMENTS)
        return hr_fail(HR_INVALID_ARGUMENT, "%zu arguments are more than %d", count, HR_MOST_ARGUMENTS);
    if (!arguments && count > 0) return hr_fail_null("arguments");
    for (size_t i = 0; i < count; i++) {
        HR_TRY(blame(i, check_argument(kernel, i, &arguments[i])));
        bytes += size_passed(&arguments[i]);
    }
    if (bytes <= HR_MOST_ARGUMENT_BYTES) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "its arguments have %zu bytes, more than %d", bytes, HR_MOST_ARGUMENT_BYTES);
}

static hr_status check_geometry(const hr_kernel *kernel, const hr_geometry *geometry) {
    HR_TRY(hr_geometry_check(&kernel->module->device->policy.traits, geometry));
    if (hr_block_threads(geometry) <= kernel->function.most_threads) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "a block of %" PRIu64 " threads passes the kernel's own limit (%" PRIu64 ")",
                   hr_block_threads(geometry), kernel->function.most_threads);
}

/* Between enter and leave. */
static hr_status submit(const hr_kernel *kernel, const hr_geometry *geometry, const hr_argument *arguments,
                        size_t count, const hr_stream *stream) {
    hr_module *module = kernel->module;
    void *values[HR_MOST_ARGUMENTS];
    hr_capture_state capture;

    if (hr_geometry_is_empty(geometry)) return HR_OK;
    HR_TRY(hr_capture_state_of(stream, &capture));
    for (size_t i = 0; i < count; i++) {
        const hr_argument *argument = &arguments[i];

        if (is_memory(argument)) HR_TRY(blame(i, hr_placement_admit(stream, &capture, span_of(argument))));
        values[i] = is_memory(argument) ? (void *)&argument->address : (void *)argument->address;
    }
    if (capture.ours) HR_TRY(hr_capture_attach(capture.ours, &hr_module_attachment, module));
    return module->launcher->launch(&(hr_dispatch){.function = kernel->function.handle,
                                                   .geometry = geometry,
                                                   .values = values,
                                                   .arguments = arguments,
                                                   .count = count,
                                                   .stream = stream->native,
                                                   .workers = &module->device->workers,
                                                   .threads = module->device->policy.threads});
}

static hr_status launch(const hr_kernel *kernel, const hr_geometry *geometry, const hr_argument *arguments,
                        size_t count, const hr_stream *stream) {
    hr_device *device = kernel->module->device;
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    HR_TRY(hr_stream_check_device(stream, device));
    HR_TRY(check_arguments(kernel, arguments, count));
    HR_ON_DEVICE(status, device, submit(kernel, geometry, arguments, count, stream));
    return status;
}

static hr_status name_kernel(const hr_kernel *kernel, hr_status status) {
    if (status == HR_OK) return HR_OK;
    return hr_fail(status, "cannot launch '%.200s' on %s: %s", kernel->name, kernel->module->device->name,
                   hr_last_error());
}

static hr_status choose_geometry(const hr_kernel *kernel, uint64_t items, hr_geometry *out) {
    const hr_traits *traits = &kernel->module->device->policy.traits;

    HR_TRY(hr_geometry_for(traits, items, hr_default_block(traits, kernel->function.most_threads), out));
    uint64_t threads = out->grid[0] * out->block[0];
    if (threads >= items || kernel->strides) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT,
                   "the device has threads for %" PRIu64 " of the %" PRIu64
                   " items, and the kernel is not known to stride; take its index from HR_FOR_EACH alone, keep "
                   "blockIdx (and on CUDA, other headers) "
                   "out of its source and compile it with hr_module_compile(), or if it does stride, use "
                   "hr_geometry_for() and hr_launch_grid()",
                   threads, items);
}

hr_status hr_launch(hr_kernel *kernel, uint64_t items, const hr_argument *arguments, size_t count, hr_stream *stream) {
    hr_geometry geometry;

    if (!kernel) return hr_fail_null("kernel");
    hr_status status = choose_geometry(kernel, items, &geometry);
    return name_kernel(kernel, status == HR_OK ? launch(kernel, &geometry, arguments, count, stream) : status);
}

hr_status hr_launch_grid(hr_kernel *kernel, const hr_geometry *geometry, const hr_argument *arguments, size_t count,
                         hr_stream *stream) {
    if (!kernel) return hr_fail_null("kernel");
    hr_status status = check_geometry(kernel, geometry);
    return name_kernel(kernel, status == HR_OK ? launch(kernel, geometry, arguments, count, stream) : status);
}
