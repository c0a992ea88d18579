/* Slices and casts while loading, against one element at a time. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control.h"
#include "fixture.h"
#include "load/cast.h"
#include "policy/reading.h"

enum { MOST_RANK = 4, MATRIX = 0, BYTES = 1, PAIRS = 8, SIXES = 9, SLICEABLE = 8, GUARDS = 64 };

static const struct {
    hr_dtype dtype;
    size_t rank;
    uint64_t shape[MOST_RANK];
} model[] = {
    {HR_DTYPE_F32, 2, {301, 768}},   {HR_DTYPE_U8, 1, {1001}},      {HR_DTYPE_BF16, 4, {5, 7, 3, 11}},
    {HR_DTYPE_F64, 3, {3, 2, 9000}}, {HR_DTYPE_F16, 0, {0}},        {HR_DTYPE_F8_E4M3, 2, {170, 501}},
    {HR_DTYPE_F32, 2, {0, 5}},       {HR_DTYPE_I32, 3, {9, 1, 33}}, {HR_DTYPE_F4, 2, {4, 6}},
    {HR_DTYPE_F6_E2M3, 2, {4, 6}},
};
static const hr_dtype targets[] = {HR_DTYPE_F64, HR_DTYPE_F32, HR_DTYPE_F16, HR_DTYPE_BF16};
static const hr_slice quarter = {.dimension = 1, .begin = 192, .end = 384};
static const hr_view columns = {.tensor = MATRIX, .slices = &quarter, .slice_count = 1};

static hr_checkpoint *checkpoint;
static test_path path;
static char *file;

static struct {
    atomic_size_t calls;
    atomic_bool refuse;
    atomic_bool truncate;
} mapped;

/* Through a mapping, with the gaps, and one read for each run. */
static const hr_gathering ways[] = {
    {.maps = true, .widest_gap = 6 * KIB}, {.widest_gap = 128 * KIB}, {.widest_gap = 0}};
static const hr_gathering *forced;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
__typeof__(hr_policy_gathering) __real_hr_policy_gathering, __wrap_hr_policy_gathering;

hr_gathering __wrap_hr_policy_gathering(const hr_source_traits *source, const hr_gather_facts *gather) {
    return forced ? *forced : __real_hr_policy_gathering(source, gather);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

#ifndef _WIN32 /* where no file is mapped */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
__typeof__(process_vm_writev) __real_process_vm_writev, __wrap_process_vm_writev;

ssize_t __wrap_process_vm_writev(pid_t process, const struct iovec *local, unsigned long count,
                                 const struct iovec *remote, unsigned long remote_count, unsigned long flags) {
    mapped.calls++;
    if (mapped.refuse || (mapped.truncate && truncate(path.text, 4096) != 0)) return -1;
    return __real_process_vm_writev(process, local, count, remote, remote_count, flags);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
#endif

static size_t write_entry(FILE *text, size_t tensor, size_t offset) {
    hr_dtype dtype = model[tensor].dtype;
    size_t count = 1;

    (void)fprintf(text, "%c\"t%zu\":{\"dtype\":\"%s\",\"shape\":[", tensor ? ',' : '{', tensor, hr_dtype_name(dtype));
    for (size_t i = 0; i < model[tensor].rank; count *= model[tensor].shape[i++]) {
        (void)fprintf(text, "%s%" PRIu64, i ? "," : "", model[tensor].shape[i]);
    }
    size_t end = offset + count / hr_dtype_block_size(dtype) * hr_dtype_block_bytes(dtype);
    (void)fprintf(text, "],\"data_offsets\":[%zu,%zu]}", offset, end);
    return end;
}

static int open_model(void **state) {
    size_t length = 0;
    size_t size = 0;

    path = scratch_path("model.safetensors");
    FILE *text = fopen(path.text, "wb");
    (void)fputs("12345678", text);
    for (size_t i = 0; i < COUNT(model); i++) size = write_entry(text, i, size);
    (void)fputc('}', text);
    finish_safetensors(text, size);
    file = read_whole(path.text, &length);
    open_fixture(state);
    assert_ok(hr_checkpoint_open(path.text, NULL, &checkpoint));
    return 0;
}

static int close_model(void **state) {
    forced = NULL;
    mapped.calls = faults.failing_read = 0;
    mapped.refuse = mapped.truncate = false;
    hr_checkpoint_close(checkpoint);
    free(file);
    return close_fixture(state);
}

static bool takes(const hr_view *view, uint64_t element) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, view->tensor);

    for (size_t dimension = tensor->rank; dimension-- > 0; element /= tensor->shape[dimension]) {
        uint64_t at = element % tensor->shape[dimension];

        for (const hr_slice *slice = view->slices; slice != NULL && slice < view->slices + view->slice_count; slice++) {
            if (slice->dimension != dimension) continue;
            if (at < slice->begin || at >= slice->end || (slice->step && (at - slice->begin) % slice->step))
                return false;
        }
    }
    return true;
}

/* Returns the size. The portable cast is itself checked against PyTorch's, from Python. */
static size_t assert_holds(const void *actual, const hr_view *view) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, view->tensor);
    hr_dtype to = view->dtype ? view->dtype : tensor->dtype;
    size_t width = hr_dtype_block_bytes(tensor->dtype);
    char *packed = malloc(tensor->size + 1);
    char *cast = malloc(tensor->size * 8 + 1);
    size_t count = 0;

    for (uint64_t i = 0; i < tensor->size / width; i++) {
        if (takes(view, i)) memcpy(packed + count++ * width, file + tensor->offset + i * width, width);
    }
    if (to != tensor->dtype) hr_cast_portable((hr_cast){tensor->dtype, to, packed, cast, count});
    size_t size = count * hr_dtype_block_bytes(to);
    assert_true(memcmp(actual, to == tensor->dtype ? packed : cast, size) == 0);
    free(packed);
    free(cast);
    return size;
}

static hr_status load_one(const hr_view *view, hr_span span) {
    hr_load_options options = {
        .struct_size = sizeof options, .tensors = &view->tensor, .tensor_count = 1, .views = view, .view_count = 1};
    hr_span spans[COUNT(model)] = {0};

    spans[view->tensor] = span;
    return hr_load_into(checkpoint, device, spans, &options);
}

static hr_view random_view(size_t tensor, hr_slice slices[MOST_RANK], uint64_t *seed) {
    hr_view view = {.tensor = tensor, .slices = slices};

    if (hr_dtype_can_cast(model[tensor].dtype, HR_DTYPE_F32) && next_random(seed) % 2)
        view.dtype = targets[next_random(seed) % 4];
    for (size_t dimension = 0; dimension < model[tensor].rank; dimension++) {
        uint64_t length = model[tensor].shape[dimension];
        uint64_t begin = next_random(seed) % (length / 2 + 1);
        uint64_t end = length - next_random(seed) % ((length - begin) * 3 / 4 + 1);
        const uint64_t steps[] = {0, 0, 1, 1, 1, 2, 3, 50, UINT64_MAX};

        if (next_random(seed) % 3 == 0) continue;
        slices[view.slice_count++] = (hr_slice){dimension, begin, end, steps[next_random(seed) % COUNT(steps)]};
    }
    return view;
}

static void load_random_views(uint64_t seed) {
    static unsigned char bytes[4 * MIB];
    hr_slice slices[SLICEABLE][MOST_RANK];
    hr_view views[SLICEABLE];
    hr_span spans[COUNT(model)];
    size_t chosen[SLICEABLE];
    size_t offsets[SLICEABLE + 1] = {GUARDS};

    for (size_t i = 0; i < SLICEABLE; i++) {
        uint64_t size;

        views[i] = random_view(chosen[i] = i, slices[i], &seed);
        assert_ok(hr_view_size(checkpoint, &views[i], &size));
        spans[i] = arena_at(offsets[i], size);
        offsets[i + 1] = offsets[i] + size + (next_random(&seed) % 2 ? GUARDS - size % 8 : next_random(&seed) % 3);
    }
    size_t total = offsets[SLICEABLE] + GUARDS;
    memset(bytes, GUARD, total);
    assert_ok(hr_upload(arena, bytes, total));
    hr_load_options options = {.struct_size = sizeof options, .tensors = chosen, .views = views};
    options.tensor_count = options.view_count = SLICEABLE;
    assert_ok(hr_load_into(checkpoint, device, spans, &options));
    assert_ok(hr_download(bytes, arena, total));
    for (size_t i = 0; i < SLICEABLE; i++) {
        assert_int_equal(assert_holds(bytes + offsets[i], &views[i]), spans[i].size);
        memset(bytes + offsets[i], GUARD, spans[i].size);
    }
    assert_guards(bytes, total);
}

static void random_views_arrive_by_every_method_and_nothing_else_changes(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 48; seed++) {
        forced = seed % 4 == COUNT(ways) ? NULL : &ways[seed % 4];
        faults.short_reads = seed % 16 == 1;
        load_random_views(seed);
    }
}

enum { MOST_BYTES = 2 * MIB };

/* Any order of the dimensions in the span, with gaps; and in the tensor, repeats and runs that overlap. */
static hr_move random_move(size_t tensor, hr_dimension dimensions[MOST_RANK], uint64_t *seed) {
    const hr_tensor_info *info = hr_checkpoint_tensor(checkpoint, tensor);
    hr_move move = {.view.tensor = tensor, .dimensions = dimensions, .rank = info->rank};
    size_t order[MOST_RANK] = {0};
    uint64_t stride = 1;

    if (hr_dtype_can_cast(info->dtype, HR_DTYPE_F32) && next_random(seed) % 2)
        move.view.dtype = targets[next_random(seed) % 4];
    for (size_t i = move.rank; i-- > 0; stride *= info->shape[i]) {
        uint64_t begin = next_random(seed) % 2 * (next_random(seed) % (info->shape[i] / 2 + 1));
        uint64_t step = 1 + (next_random(seed) % 4 == 0);
        uint64_t odd = next_random(seed) % 16;

        move.first += begin * stride;
        dimensions[i] = (hr_dimension){.length = (info->shape[i] - begin) / step, .from_stride = stride * step};
        if (odd < 2) dimensions[i].from_stride = odd;
    }
    for (size_t i = 0; i < move.rank; i++) {
        size_t other = next_random(seed) % 2 ? i : next_random(seed) % (i + 1);

        order[i] = order[other];
        order[other] = move.rank - 1 - i;
    }
    stride = 1;
    for (size_t i = 0; i < move.rank; i++) {
        dimensions[order[i]].to_stride = stride;
        stride = stride * dimensions[order[i]].length + (i < 2 ? next_random(seed) % 2 * 3 : 0);
    }
    move.span = arena_at(GUARDS, MOST_BYTES - GUARDS);
    return move;
}

static void move_one_by_one(const hr_move *move, char *to) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, move->view.tensor);
    hr_dtype type = move->view.dtype ? move->view.dtype : tensor->dtype;
    size_t elements = tensor->size / hr_dtype_block_bytes(tensor->dtype);
    size_t width = hr_dtype_block_bytes(type);
    char *values = malloc(elements * width + 1);
    uint64_t count = 1;

    if (type == tensor->dtype) memcpy(values, file + tensor->offset, tensor->size);
    if (type != tensor->dtype)
        hr_cast_portable((hr_cast){tensor->dtype, type, file + tensor->offset, values, elements});
    for (size_t i = 0; i < move->rank; i++) count *= move->dimensions[i].length;
    for (uint64_t element = 0; element < count; element++) {
        uint64_t from = move->first;
        uint64_t at = 0;

        for (uint64_t i = 0, rest = element; i < move->rank; rest /= move->dimensions[i++].length) {
            from += rest % move->dimensions[i].length * move->dimensions[i].from_stride;
            at += rest % move->dimensions[i].length * move->dimensions[i].to_stride;
        }
        memcpy(to + at * width, values + from * width, width);
    }
    free(values);
}

/* All go to one place, so each must also follow the one before. */
static void random_strided_moves_land_in_order_and_nothing_else_changes(void **state) {
    static char expected[MOST_BYTES];
    static char actual[MOST_BYTES];

    (void)state;
    memset(expected, GUARD, sizeof expected);
    for (uint64_t round = 1; round <= 24; round++) {
        hr_dimension dimensions[3][MOST_RANK] = {0};
        hr_loader *loader = NULL;
        hr_move moves[3];
        uint64_t seed = round;

        for (size_t i = 0; i < COUNT(moves); i++) {
            moves[i] = random_move((round * COUNT(moves) + i) % SLICEABLE, dimensions[i], &seed);
            move_one_by_one(&moves[i], expected + GUARDS);
        }
        assert_ok(hr_loader_start(checkpoint, device, NULL, &loader));
        assert_ok(hr_loader_add(loader, moves, COUNT(moves), NULL));
        assert_ok(hr_loader_finish(loader));
        assert_ok(hr_download(actual, arena, sizeof actual));
        assert_true(memcmp(actual, expected, sizeof actual) == 0);
    }
}

static void a_bad_move_is_refused_with_its_companions_and_the_load_goes_on(void **state) {
    const struct {
        size_t tensor;
        uint64_t first;
        hr_dimension dimensions[2];
        const char *message;
    } bad[] = {
        {MATRIX, 1, {{301, 768, 768}, {768, 1, 1}}, "tensor 't0': the move reaches past its 231168 elements"},
        {MATRIX, 0, {{3, UINT64_MAX / 2 + 1, 1}, {1, 0, 0}}, "reaches past"},
        {MATRIX, 0, {{4, 768, 7}, {8, 1, 1}}, "overlap"},
        {MATRIX, 0, {{4, 768, 0}, {1, 1, 1}}, "overlap"},
        {MATRIX, 0, {{2, 1, UINT64_MAX}, {1, 1, 1}}, "overflows"},
        {MATRIX, 0, {{UINT64_MAX, 0, 2}, {2, 0, 1}}, "overflows"},
        {MATRIX, 0, {{2, 768, ARENA}, {8, 1, 1}}, "do not fit in a span"},
        {PAIRS, 0, {{4, 6, 1}, {6, 1, 4}}, "cut through"},
        {PAIRS, 0, {{4, 6, 7}, {6, 1, 1}}, "cut through"},
    };
    hr_move moves[2] = {{.view.tensor = BYTES, .span = arena}};
    hr_loader *loader = NULL;

    (void)state;
    assert_ok(hr_loader_start(checkpoint, device, NULL, &loader));
    for (size_t i = 0; i < COUNT(bad); i++) {
        moves[1] = (hr_move){{.tensor = bad[i].tensor}, arena, bad[i].dimensions, 2, bad[i].first};
        assert_fails(hr_loader_add(loader, moves, 2, NULL), HR_INVALID_ARGUMENT, bad[i].message);
    }
    moves[1] = (hr_move){columns, arena, bad[0].dimensions, 2, 0};
    assert_fails(hr_loader_add(loader, moves, 2, NULL), HR_INVALID_ARGUMENT, "not both");
    moves[1] = (hr_move){.span = arena, .first = 1};
    assert_fails(hr_loader_add(loader, moves, 2, NULL), HR_INVALID_ARGUMENT, "dimensions is NULL");
    assert_fails(hr_loader_wait(loader, BYTES, HR_FOREVER), HR_NOT_FOUND, "tensor 't1': the load has no move of it");

    const char *pairs = file + hr_checkpoint_tensor(checkpoint, PAIRS)->offset;
    moves[0] = (hr_move){{.tensor = PAIRS}, arena, (hr_dimension[]){{2, 12, 4}, {2, 1, 1}}, 2, 4};
    assert_ok(hr_loader_add(loader, moves, 1, NULL));
    assert_ok(hr_loader_finish(loader));
    assert_memory_equal(arena_bytes(), ((char[]){pairs[2], (char)GUARD, pairs[8]}), 3);
    assert_guards(arena_bytes() + 3, MIB);
}

static void views_are_read_past_the_cache_on_request(void **state) {
    (void)state;
    if (is_in_memory(path.text)) skip_because("TMPDIR is in memory, so no file there can be cold");
    reopen_with((hr_settings){.no_page_cache = HR_ON});
    for (uint64_t seed = 1; seed <= 6; seed++) {
        faults.refuse_direct_read = seed == 6;
        evict_file(path.text, 0);
        load_random_views(seed);
    }
    faults.refuse_direct_read = false;
    faults.direct_reads = 0;
    evict_file(path.text, 0);
    assert_ok(load_one(&columns, arena));
    assert_true(faults.direct_reads > 0);
    assert_holds(arena_bytes(), &columns);
}

static void a_blanket_cast_takes_the_floats_that_no_view_keeps(void **state) {
    hr_view kept = {.tensor = MATRIX, .dtype = HR_DTYPE_F32};
    hr_load_report report = {.struct_size = sizeof report};
    hr_load_options options = {
        .struct_size = sizeof options, .report = &report, .views = &kept, .view_count = 1, .float_dtype = HR_DTYPE_F16};
    hr_weights *weights = NULL;
    uint64_t total = 0;

    (void)state;
    assert_ok(hr_load(checkpoint, device, &options, &weights));
    for (size_t i = 0; i < COUNT(model); i++) {
        hr_view view = {.tensor = i, .dtype = i >= 2 && i <= 6 ? HR_DTYPE_F16 : 0};
        hr_span span;

        assert_ok(hr_weights_span(weights, i, &span));
        char *bytes = calloc(span.size + 1, 1);
        assert_ok(hr_download(bytes, span, span.size));
        assert_int_equal(assert_holds(bytes, &view), span.size);
        total += span.size;
        free(bytes);
    }
    assert_int_equal(report.bytes, total);
    hr_weights_destroy(weights);
}

static void columns_share_reads_and_only_they_cross_the_link(void **state) {
    (void)state;
    sim_reset();
    faults.reads = 0;
    assert_ok(load_one(&columns, arena));
    assert_in_range(faults.reads + mapped.calls, 1, 9);
    assert_in_range(sim_summarize().uploads, 0, 9);
    const unsigned char *bytes = arena_bytes();
    assert_guards(bytes + assert_holds(bytes, &columns), MIB);
}

static void force_mapping(void) {
    int descriptor = open_file(path.text, O_RDONLY);
    hr_storage storage = hr_file_storage(descriptor);

    close(descriptor);
    if (storage == HR_STORAGE_OTHER)
        skip_because(BY_SYSTEM("files are not mapped on the file system of TMPDIR", "files are not mapped on Windows"));
    forced = &ways[0];
}

static void a_sandbox_that_refuses_the_mapped_copy_gets_ordinary_reads(void **state) {
    (void)state;
    force_mapping();
    faults.reads = 0;
    assert_ok(load_one(&columns, arena));
    assert_int_equal(faults.reads, 0);
    mapped.refuse = true;
    assert_ok(load_one(&columns, arena_at(MIB, MIB)));
    assert_holds(arena_bytes() + MIB, &columns);
}

static void a_file_truncated_under_its_mapping_is_an_error_and_no_signal(void **state) {
    (void)state;
    force_mapping();
    mapped.truncate = true;
    assert_fails(load_one(&columns, arena), HR_BAD_FILE, "truncated");
    assert_true(mapped.calls > 0);
}

static void a_failed_read_fails_a_cast(void **state) {
    (void)state;
    faults.reads = 0;
    faults.failing_read = 2;
    assert_fails(load_one(&(hr_view){.tensor = MATRIX, .dtype = HR_DTYPE_BF16}, arena), HR_IO_ERROR, "cannot read");
}

static hr_status load_slice(size_t tensor, hr_slice slice) {
    return load_one(&(hr_view){.tensor = tensor, .slices = &slice, .slice_count = 1}, arena);
}

static void values_that_share_bytes_are_sliced_only_on_whole_ones(void **state) {
    const char *pairs = file + hr_checkpoint_tensor(checkpoint, PAIRS)->offset;
    const char *sixes = file + hr_checkpoint_tensor(checkpoint, SIXES)->offset;

    (void)state;
    assert_fails(load_slice(PAIRS, (hr_slice){1, 1, 3, 1}), HR_INVALID_ARGUMENT, "F4 packs 2 values into each 1-byte");
    assert_fails(load_slice(PAIRS, (hr_slice){1, 0, 3, 1}), HR_INVALID_ARGUMENT, "cut through");
    assert_fails(load_slice(SIXES, (hr_slice){1, 0, 4, 1}), HR_INVALID_ARGUMENT, "cut through");
    assert_ok(load_slice(PAIRS, (hr_slice){1, 2, 4, 1}));
    assert_memory_equal(arena_bytes(), ((char[]){pairs[1], pairs[4], pairs[7], pairs[10], (char)GUARD}), 5);
    assert_ok(load_slice(SIXES, (hr_slice){0, 2, 4, 1}));
    assert_memory_equal(arena_bytes(), sixes + 9, 9);
    assert_ok(load_one(&(hr_view){SIXES, &(hr_slice){0, 1, 8, 1}, 1, .as_bytes = true}, arena));
    assert_memory_equal(arena_bytes(), sixes + 1, 7);
}

static void a_bad_view_is_refused_before_any_byte_moves(void **state) {
    hr_load_options options = {.struct_size = sizeof options, .view_count = 2};
    hr_weights *weights = NULL;
    uint64_t size;

    (void)state;
    assert_fails(load_slice(MATRIX, (hr_slice){2, 0, 1, 1}), HR_INVALID_ARGUMENT, "tensor 't0': it has 2 dimensions");
    assert_fails(load_slice(MATRIX, (hr_slice){0, 0, 302, 1}), HR_INVALID_ARGUMENT, "whose length is 301");
    assert_fails(load_slice(MATRIX, (hr_slice){0, 2, 1, 1}), HR_INVALID_ARGUMENT, "from 2 to 1");
    assert_fails(load_one(&(hr_view){MATRIX, (hr_slice[]){quarter, quarter}, 2, 0, false}, arena), HR_INVALID_ARGUMENT,
                 "sliced twice");
    assert_fails(load_one(&(hr_view){.slice_count = 1}, arena), HR_INVALID_ARGUMENT, "slices is NULL");
    assert_fails(load_one(&(hr_view){.tensor = BYTES, .dtype = HR_DTYPE_F32}, arena), HR_INVALID_ARGUMENT,
                 "U8 cannot be cast to F32");
    assert_fails(load_one(&(hr_view){.dtype = HR_DTYPE_F8_E5M2}, arena), HR_INVALID_ARGUMENT, "cannot be cast");
    assert_fails(load_one(&(hr_view){.dtype = (hr_dtype)999}, arena), HR_INVALID_ARGUMENT, "number 999");
    assert_fails(load_one(&(hr_view){.dtype = HR_DTYPE_F64}, arena_at(0, MIB)), HR_INVALID_ARGUMENT, "t0");
    assert_fails(hr_view_size(checkpoint, &(hr_view){.tensor = 10}, &size), HR_INVALID_ARGUMENT, "has 10 tensors");
    assert_fails(hr_load(checkpoint, device, &options, &weights), HR_INVALID_ARGUMENT, "views is NULL");
    options.views = (hr_view[]){columns, columns};
    assert_fails(hr_load(checkpoint, device, &options, &weights), HR_INVALID_ARGUMENT, "two views");
    options.views = (hr_view[]){columns, {.tensor = 10}};
    assert_fails(hr_load(checkpoint, device, &options, &weights), HR_INVALID_ARGUMENT, "has 10 tensors");
    options.float_dtype = HR_DTYPE_I32;
    assert_fails(hr_load(checkpoint, device, &options, &weights), HR_INVALID_ARGUMENT, "float_dtype");
    assert_guards(arena_bytes(), ARENA);
}

#define view_test(function) cmocka_unit_test_setup_teardown(function, open_model, close_model)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        view_test(random_views_arrive_by_every_method_and_nothing_else_changes),
        view_test(random_strided_moves_land_in_order_and_nothing_else_changes),
        view_test(a_bad_move_is_refused_with_its_companions_and_the_load_goes_on),
        view_test(views_are_read_past_the_cache_on_request),
        view_test(a_blanket_cast_takes_the_floats_that_no_view_keeps),
        view_test(columns_share_reads_and_only_they_cross_the_link),
        view_test(a_sandbox_that_refuses_the_mapped_copy_gets_ordinary_reads),
        view_test(a_file_truncated_under_its_mapping_is_an_error_and_no_signal),
        view_test(a_failed_read_fails_a_cast),
        view_test(values_that_share_bytes_are_sliced_only_on_whole_ones),
        view_test(a_bad_view_is_refused_before_any_byte_moves),
    };

    device_name = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
