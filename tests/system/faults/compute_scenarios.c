/* Kernels, built-in operations, products, graphs and rings. */
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "sweep.h"

enum { SIDE = 4, VALUES = SIDE * SIDE, BYTES = VALUES * sizeof(float), SMALL = 4096 };

static const hr_product square = {.struct_size = sizeof square, .dtype = HR_DTYPE_F32, .m = SIDE, .n = SIDE, .k = SIDE};

static hr_span matrix(const world *self, size_t number) { return span_at(self, number * HR_ALIGNMENT, BYTES); }

static void set_all(hr_span span, float value) {
    float values[VALUES];

    for (size_t i = 0; i < VALUES; i++) values[i] = value;
    poke(span, values);
}

static bool all_are(hr_span span, float value) {
    float values[VALUES];
    size_t i = 0;

    peek(values, span);
    while (i < VALUES && values[i] == value) i++;
    return i == VALUES;
}

/* Their product is all 24. */
static void set_factors(world *self) {
    set_all(matrix(self, 1), 2);
    set_all(matrix(self, 2), 3);
}

static hr_status multiply_into(const world *self, hr_span out, hr_stream *stream) {
    return CALL(hr_matmul(out, matrix(self, 1), matrix(self, 2), &square, stream));
}

/* ---- Kernels ---- */

static const char source[] = "#include <headrace/device_code.h>\n"
                             "HR_KERNEL(increase, (float *, out), (const float *, in), (hr_u64, count)) {\n"
                             "    HR_FOR_EACH(i, count) out[i] = in[i] + 1;\n"
                             "}\n";

static hr_status increase(const world *self, hr_span out, hr_span in, hr_stream *stream) {
    const uint64_t count = VALUES;
    const hr_argument arguments[] = {hr_writes(out), hr_reads(in), HR_VALUE(count)};

    return CALL(hr_launch(self->kernel, count, arguments, COUNT(arguments), stream));
}

static void compile_kernel(world *self) {
    assert_ok(hr_module_compile(self->device, source, NULL, &self->module));
    assert_ok(hr_module_kernel(self->module, "increase", &self->kernel));
    set_factors(self);
}

static hr_status find_and_launch(world *self, hr_module *module) {
    STEP(hr_module_kernel(module, "increase", &self->kernel));
    RETRY(increase(self, matrix(self, 0), matrix(self, 3), self->stream));
    STEP(hr_stream_synchronize(self->stream));
    EXPECT(all_are(matrix(self, 0), 1));
    return HR_OK;
}

static hr_status compile(world *self) {
    STEP(hr_module_compile(self->device, source, NULL, &self->module));
    return find_and_launch(self, self->module);
}

static void empty_the_cache(world *self) {
    (void)self;
    remove_files(scratch_path("cache").text);
}

static hr_status load_and_launch(world *self) {
    const hr_module_info *image = hr_module_describe(self->module);
    const hr_geometry geometry = {.grid = {2, 1, 1}, .block = {4, 1, 1}};
    const uint64_t count = VALUES;
    const hr_argument arguments[] = {hr_writes(matrix(self, 0)), hr_reads(matrix(self, 0)), HR_VALUE(count)};

    STEP(hr_module_load(self->device, image->image, image->image_size, &self->reloaded));
    TRY(find_and_launch(self, self->reloaded));
    STEP(hr_launch_grid(self->kernel, &geometry, arguments, COUNT(arguments), self->stream));
    STEP(hr_stream_synchronize(self->stream));
    EXPECT(all_are(matrix(self, 0), 2));
    return HR_OK;
}

static hr_status calculate(world *self) {
    hr_span x = matrix(self, 0), y = matrix(self, 1), half = matrix(self, 2);

    STEP(hr_op_fill(x, 3, HR_DTYPE_F32, VALUES, self->stream));
    STEP(hr_op_add(y, x, x, HR_DTYPE_F32, VALUES, self->stream));
    STEP(hr_op_multiply(y, y, x, HR_DTYPE_F32, VALUES, self->stream));
    STEP(hr_op_cast(half, HR_DTYPE_F16, y, HR_DTYPE_F32, VALUES, self->stream));
    STEP(hr_op_cast(x, HR_DTYPE_F32, half, HR_DTYPE_F16, VALUES, self->stream));
    STEP(hr_op_scale(x, x, 0.5, HR_DTYPE_F32, VALUES, self->stream));
    STEP(hr_stream_synchronize(self->stream));
    EXPECT(all_are(x, 9));
    return HR_OK;
}

static hr_status upsample(world *self) {
    const hr_upsampling twice = {.struct_size = sizeof twice,
                                 .dtype = HR_DTYPE_F32,
                                 .batch = 1,
                                 .channels = 1,
                                 .height = SIDE / 2,
                                 .width = SIDE / 2,
                                 .scale_height = 2,
                                 .scale_width = 2};
    size_t bytes = 0;

    STEP(hr_op_upsample_size(&twice, NULL, NULL, &bytes));
    STEP(hr_op_upsample(matrix(self, 0), matrix(self, 2), &twice, self->stream));
    STEP(hr_stream_synchronize(self->stream));
    EXPECT(bytes == BYTES && all_are(matrix(self, 0), 3));
    return HR_OK;
}

/* ---- Products and workspaces ---- */

static hr_status multiply(world *self) {
    hr_product only_bias = square;

    only_bias.k = 0;
    only_bias.bias = matrix(self, 2);
    STEP(hr_matmul_prepare(self->stream));
    RETRY(multiply_into(self, matrix(self, 0), self->stream));
    STEP(hr_matmul(matrix(self, 3), (hr_span){0}, (hr_span){0}, &only_bias, self->stream));
    STEP(hr_stream_synchronize(self->stream));
    EXPECT(all_are(matrix(self, 0), 24) && all_are(matrix(self, 3), 3));
    return HR_OK;
}

static hr_status multiply_on_a_borrowed_stream(world *self) {
    STEP(hr_stream_wrap(self->device, hr_stream_native(self->stream), &self->other));
    RETRY(multiply_into(self, matrix(self, 0), self->other));
    STEP(hr_stream_synchronize(self->other));
    EXPECT(all_are(matrix(self, 0), 24));
    return HR_OK;
}

/* One for the process. */
static void *blas_handle;

static void make_blas_handle(world *self) {
    bool cuda = hr_device_describe(self->device)->kind == HR_DEVICE_CUDA;
    int (*create)(void **handle);

    assert_ok(hr_stream_create(self->device, &self->other));
    if (blas_handle || !on_gpu()) return;
    void *library = dlopen(cuda ? "libcublas.so.13" : "librocblas.so.5", RTLD_NOW);
    assert_non_null(library);
    *(void **)&create = dlsym(library, cuda ? "cublasCreate_v2" : "rocblas_create_handle");
    assert_int_equal(create(&blas_handle), 0);
}

static hr_status visit_workspaces(world *self) {
    TRY(CALL(hr_workspace_enter(self->hold, self->other)));
    return CALL(hr_workspace_leave(self->hold, self->other));
}

static hr_status lend_workspaces(world *self) {
    hr_memory_usage usage = {.struct_size = sizeof usage};
    const pid_t process = getpid();
    hr_span workspace;

    STEP(hr_device_set_allocator(self->device, NULL));
    STEP(hr_workspace_get(self->stream, blas_handle, HR_WORKSPACE_BLASLT, &workspace));
    EXPECT(workspace.size == 64 * KIB);
    if (on_gpu()) STEP(hr_workspace_bind(self->stream, blas_handle));
    STEP(hr_workspace_hold_create(self->stream, &self->hold));
    RETRY(visit_workspaces(self));
    STEP(hr_workspace_release(self->stream, blas_handle));
    hr_workspace_hold_destroy(self->hold);
    self->hold = NULL;
    STEP(hr_device_usage(self->device, &usage));
    EXPECT(usage.workspaces == 0 || getpid() != process); /* a child leaves its parent's alone */
    return HR_OK;
}

/* ---- Graphs ---- */

static void prepare_to_capture(world *self) {
    compile_kernel(self);
    assert_ok(hr_stream_create(self->device, &self->other));
    assert_ok(hr_event_create(self->device, &self->joined));
    assert_ok(hr_matmul(matrix(self, 3), matrix(self, 1), matrix(self, 2), &square, self->stream));
}

static hr_status record_work(world *self) {
    TRY(multiply_into(self, matrix(self, 0), self->stream));
    TRY(CALL(hr_event_record(self->event, self->stream)));
    TRY(CALL(hr_stream_wait(self->other, self->event)));
    TRY(increase(self, matrix(self, 0), matrix(self, 0), self->other));
    TRY(CALL(hr_event_record(self->joined, self->other)));
    TRY(CALL(hr_stream_wait(self->stream, self->joined)));
    return CALL(hr_download_async(hr_pinned_data(self->pinned), matrix(self, 0), BYTES, self->stream));
}

static hr_status capture(world *self) {
    TRY(CALL(hr_capture_begin(self->stream)));
    hr_status status = record_work(self);
    if (status == HR_OK) return CALL(hr_capture_end(self->stream, &self->graph));
    hr_capture_abandon(self->stream);
    return status;
}

/* HIP leaves the streams of a failed capture in it, and the calls that free them may have failed too. */
static void replace_if_stranded(world *self, hr_stream **stream) {
    if (faults_met() < 2 || hr_device_describe(self->device)->kind != HR_DEVICE_HIP) return;
    if (hr_stream_synchronize(*stream) == HR_OK) return;
    hr_stream_destroy(*stream);
    EXPECT(hr_stream_create(self->device, stream) == HR_OK && hr_matmul_prepare(*stream) == HR_OK);
}

static hr_status capture_and_launch(world *self) {
    if (capture(self) != HR_OK) {
        if (!goes_on()) return HR_CANCELLED;
        replace_if_stranded(self, &self->other);
        replace_if_stranded(self, &self->stream);
        TRY(capture(self));
    }
    STEP(hr_graph_launch(self->graph, self->other));
    STEP(hr_stream_synchronize(self->other));
    EXPECT(all_are((hr_span){hr_pinned_data(self->pinned), BYTES, NULL}, 25));
    return HR_OK;
}

/* ---- Rings ---- */

static hr_status work(void *self, hr_stream *stream, const hr_ring_slot *slots) {
    return increase(self, slots[1].span, slots[0].span, stream);
}

/* If the driver failed even to wait, the slots are lost, and the ring must say so. */
static void replace_if_lost(world *self, hr_ring **ring, __typeof__(hr_input_ring_create) *create) {
    hr_ring_slot slot;

    if (faults_met() < 2) return;
    if (hr_ring_acquire(*ring, HR_FOREVER, &slot) == HR_OK) {
        EXPECT(hr_ring_release(slot) == HR_OK);
        return;
    }
    EXPECT(says("has lost slots"));
    hr_ring_destroy(*ring);
    EXPECT(create(self->device, 1, BYTES, ring) == HR_OK);
}

/* Each ring has one slot, so the next try fails if a failure keeps one. */
static hr_status submit(world *self, hr_stream *stream, float value) {
    hr_ring_slot slots[2];

    TRY(CALL(hr_ring_acquire(self->inputs, HR_FOREVER, &slots[0])));
    hr_status status = CALL(hr_ring_acquire(self->results, HR_FOREVER, &slots[1]));
    if (status != HR_OK) {
        EXPECT(hr_ring_release(slots[0]) == HR_OK);
        return status;
    }
    set_all((hr_span){slots[0].host, BYTES, NULL}, value);
    if (self->replay) return CALL(hr_ring_replay(slots, 2, stream, self->replay));
    return CALL(hr_ring_submit(slots, 2, stream, work, self));
}

static hr_status take_steps(world *self, hr_stream *stream, int steps) {
    hr_ring_slot result;

    STEP(hr_input_ring_create(self->device, 1, BYTES, &self->inputs));
    STEP(hr_result_ring_create(self->device, 1, BYTES, &self->results));
    for (int step = 0; step < steps; step++) {
        if (submit(self, stream, (float)step) != HR_OK) {
            if (!goes_on()) return HR_CANCELLED;
            replace_if_lost(self, &self->inputs, hr_input_ring_create);
            replace_if_lost(self, &self->results, hr_result_ring_create);
            TRY(submit(self, stream, (float)step));
        }
        STEP(hr_ring_receive(self->results, HR_FOREVER, &result));
        EXPECT(all_are((hr_span){result.host, BYTES, NULL}, (float)step + 1));
        STEP(hr_ring_release(result));
    }
    return HR_OK;
}

static hr_status feed(world *self) { return take_steps(self, self->stream, 2); }

/* A device that misses pages can then have no result ring. */
static hr_status feed_unpinned(world *self) {
    if (!hr_device_describe(self->device)->traits->misses_pages) return feed(self);
    STEP(hr_input_ring_create(self->device, 1, BYTES, &self->inputs));
    return HR_OK;
}

static hr_status replay(world *self) {
    STEP(hr_stream_wrap(self->device, NULL, &self->other));
    STEP(hr_replay_create(work, self, &self->replay));
    return take_steps(self, self->other, 1);
}

const scenario compute_scenarios[] = {
    {"a cached kernel", compile, .size = SMALL, .compiles = true},
    {"compiling a kernel", compile, empty_the_cache, .size = SMALL, .compiles = true, .thorough = true},
    {"loading a kernel", load_and_launch, compile_kernel, .size = SMALL},
    {"elementwise operations", calculate, .size = SMALL, .compiles = true},
    {"upsampling", upsample, set_factors, .size = SMALL, .compiles = true},
    {"products", multiply, set_factors, .size = SMALL},
    {"a product on a borrowed stream", multiply_on_a_borrowed_stream, set_factors, .size = SMALL, .thorough = true},
    {"workspaces", lend_workspaces, make_blas_handle, .size = SMALL},
    {"unified workspaces", lend_workspaces, make_blas_handle, {.unified_workspace = HR_ON}, SMALL, .thorough = true},
    {"a graph", capture_and_launch, prepare_to_capture, .size = SMALL},
    {"rings", feed, compile_kernel, .size = SMALL, .needs_pin = true},
    {"copied rings", feed, compile_kernel, {.ring_copy = HR_ON}, SMALL, .needs_pin = true, .thorough = true},
    {"unpinned rings", feed_unpinned, compile_kernel, {.no_pinned = HR_ON}, SMALL, .thorough = true},
    {"a replay", replay, compile_kernel, .size = SMALL, .needs_pin = true},
    {0},
};
