/* Loading a checkpoint's tensors. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control.h"
#include "fixture.h"

enum { TENSORS = 600 };

/* Some empty, at both ends too, some over a chunk, and most of an odd size. */
static size_t size_of(size_t tensor) {
    if (tensor % 50 == 0 || tensor == TENSORS - 1) return 0;
    return tensor % 97 == 0 ? 2 * CHUNK + tensor : tensor * 37 % 3000 + 1;
}

static size_t offset_of(size_t tensor) {
    size_t offset = 0;

    for (size_t i = 0; i < tensor; i++) offset += size_of(i);
    return offset;
}

static hr_checkpoint *open_model(void) {
    test_path path = scratch_path("model.safetensors");
    FILE *text = fopen(path.text, "wb");
    hr_checkpoint *checkpoint = NULL;

    (void)fputs("12345678", text);
    for (size_t i = 0; i < TENSORS; i++) {
        (void)fprintf(text, "%c\"t%zu\":{\"dtype\":\"U8\",\"shape\":[%zu],\"data_offsets\":[%zu,%zu]}", i ? ',' : '{',
                      i, size_of(i), offset_of(i), offset_of(i + 1));
    }
    (void)fputc('}', text);
    finish_safetensors(text, offset_of(TENSORS));
    assert_ok(hr_checkpoint_open(path.text, NULL, &checkpoint));
    return checkpoint;
}

static void check_tensor(const hr_weights *weights, size_t tensor) {
    hr_span span;

    assert_ok(hr_weights_span(weights, tensor, &span));
    assert_int_equal(span.size, size_of(tensor));
    assert_int_equal((uintptr_t)span.address % HR_ALIGNMENT, 0);
    assert_span_holds(span, 0, offset_of(tensor));
}

static void tensors_arrive_aligned_and_small_ones_share_reads_and_copies(void **state) {
    hr_checkpoint *checkpoint = open_model();
    hr_weights *weights = NULL;
    hr_load_report report = {.struct_size = sizeof report};
    hr_load_options options = {.struct_size = sizeof options, .report = &report};

    (void)state;
    sim_reset();
    faults.reads = 0;
    assert_ok(hr_load(checkpoint, device, &options, &weights));
    hr_checkpoint_close(checkpoint);
    /* A read fills an eighth of a slot at least. */
    assert_in_range(faults.reads, 1, offset_of(TENSORS) / (CHUNK / 8 - 4 * KIB) + 4);
    /* A read past the cache cannot scatter. An integrated device takes those unless it knows the file to be cached. */
    if (report.bytes_past_cache == 0) assert_in_range(sim_summarize().uploads, 0, faults.reads);
    assert_int_equal(report.bytes, offset_of(TENSORS));
    assert_int_equal(report.route, on_cpu() ? HR_ROUTE_DIRECT : HR_ROUTE_STAGED);
    for (size_t i = 0; i < TENSORS; i++) check_tensor(weights, i);
    hr_weights_destroy(weights);
}

static void only_the_chosen_tensors_are_loaded(void **state) {
    size_t chosen[] = {97, 3, 5, 3, 50};
    hr_checkpoint *checkpoint = open_model();
    hr_weights *weights = NULL;
    hr_load_options options = {.struct_size = sizeof options, .tensors = chosen, .tensor_count = COUNT(chosen)};
    hr_span span;

    (void)state;
    assert_ok(hr_load(checkpoint, device, &options, &weights));
    for (size_t i = 0; i < COUNT(chosen); i++) check_tensor(weights, chosen[i]);
    assert_fails(hr_weights_span(weights, 4, &span), HR_NOT_FOUND, "4 was not loaded");
    assert_in_range(usage_now().device - ARENA, 1, size_of(97) + size_of(3) + size_of(5) + 3 * (size_t)HR_ALIGNMENT);
    hr_weights_destroy(weights);

    chosen[1] = TENSORS;
    assert_fails(hr_load(checkpoint, device, &options, &weights), HR_INVALID_ARGUMENT, "none has the number 600");
    assert_null(weights);
    hr_checkpoint_close(checkpoint);
}

/* A byte apart, in the reverse of the file's order. */
static hr_span place_of(size_t tensor) { return arena_at(ARENA - offset_of(tensor + 1) - tensor - 1, size_of(tensor)); }

static void check_places(void) {
    const unsigned char *bytes = arena_bytes();

    for (size_t i = 0; i < TENSORS; i++) {
        const unsigned char *tensor = bytes + ((char *)place_of(i).address - (char *)arena.address);

        assert_true(holds_pattern(tensor, size_of(i), 0, offset_of(i)));
        assert_guards(tensor + size_of(i), 1);
    }
}

static void tensors_go_into_the_callers_spans_once_all_are_checked(void **state) {
    static hr_span spans[TENSORS];
    hr_checkpoint *checkpoint = open_model();

    (void)state;
    for (size_t i = 0; i < TENSORS; i++) spans[i] = place_of(i);
    spans[598].size--;
    assert_fails(hr_load_into(checkpoint, device, spans, NULL), HR_INVALID_ARGUMENT, "tensor 't598': ");
    spans[598] = arena_at(ARENA - size_of(598) - 5, size_of(598));
    assert_fails(hr_load_into(checkpoint, device, spans, NULL), HR_INVALID_ARGUMENT, "overlap");
    assert_guards(arena_bytes(), ARENA);

    spans[598] = place_of(598);
    assert_ok(hr_load_into(checkpoint, device, spans, NULL));
    check_places();
    hr_checkpoint_close(checkpoint);
}

typedef struct placing {
    size_t next;
    size_t refuse_at;
    hr_stream *stream;
    hr_pinned *junk;
} placing;

/* Like a stream-ordered allocator, it hands out memory that work on its stream has yet to write. */
static bool place_in_order(void *user, size_t tensor, hr_span *out) {
    placing *self = user;

    *out = place_of(tensor);
    if (self->stream && hr_upload_async(*out, hr_pinned_data(self->junk), out->size, self->stream) != HR_OK)
        return false;
    return tensor == self->next++ && tensor != self->refuse_at;
}

static void a_placed_span_is_written_after_the_work_queued_while_placing_it(void **state) {
    hr_checkpoint *checkpoint = open_model();
    placing self = {.refuse_at = SIZE_MAX};

    (void)state;
    assert_ok(hr_stream_create(device, &self.stream));
    assert_ok(hr_pinned_create(device, MIB, &self.junk));
    memset(hr_pinned_data(self.junk), 0, MIB);
    hr_load_options options = {.struct_size = sizeof options, .stream = self.stream};
    assert_ok(hr_load_placed(checkpoint, device, place_in_order, &self, &options));
    hr_stream_destroy(self.stream);
    hr_pinned_destroy(self.junk);
    assert_int_equal(self.next, TENSORS);
    check_places();
    hr_checkpoint_close(checkpoint);
}

static void a_refused_place_cancels_the_load_with_nothing_in_flight(void **state) {
    hr_checkpoint *checkpoint = open_model();
    placing self = {.refuse_at = 400};

    (void)state;
    assert_fails(hr_load_placed(checkpoint, device, place_in_order, &self, NULL), HR_CANCELLED, "tensor 't400'");
    assert_int_equal(self.next, 401);
    assert_int_equal(sim_live().pending_operations, 0);
    hr_checkpoint_close(checkpoint);
}

static bool place_the_last_on_the_first(void *user, size_t tensor, hr_span *out) {
    (void)user;
    *out = tensor == 598 ? arena_at(ARENA - size_of(598) - 5, size_of(598)) : place_of(tensor);
    return true;
}

static void places_that_overlap_fail_the_load(void **state) {
    hr_checkpoint *checkpoint = open_model();

    (void)state;
    assert_fails(hr_load_placed(checkpoint, device, place_the_last_on_the_first, NULL, NULL), HR_INVALID_ARGUMENT,
                 "overlap");
    hr_checkpoint_close(checkpoint);
}

typedef struct watcher {
    uint64_t last;
    size_t finals;
    bool backwards;
    bool cancel_midway;
} watcher;

static bool watch(void *user, uint64_t done, uint64_t total) {
    watcher *self = user;

    self->backwards |= done < self->last || total != offset_of(TENSORS);
    self->last = done;
    self->finals += done == total;
    return !(self->cancel_midway && faults.reads > 0);
}

static void progress_rises_to_the_total_and_can_cancel(void **state) {
    hr_checkpoint *checkpoint = open_model();
    hr_weights *weights = NULL;
    watcher self = {0};
    hr_load_options options = {.struct_size = sizeof options, .progress = watch, .user = &self};

    (void)state;
    faults.sleep_us = 60000;
    assert_ok(hr_load(checkpoint, device, &options, &weights));
    hr_weights_destroy(weights);
    assert_true(self.finals == 1 && self.last == offset_of(TENSORS) && !self.backwards);

    self = (watcher){.cancel_midway = true};
    faults.reads = 0;
    assert_fails(hr_load(checkpoint, device, &options, &weights), HR_CANCELLED, "cancelled after");
    assert_null(weights);
    assert_int_equal(sim_live().pending_operations, 0);
    hr_checkpoint_close(checkpoint);
}

static bool overwrite_midway(void *user, size_t tensor, hr_span *out) {
    *out = place_of(tensor);
    while (tensor == 300 && faults.reads == 0) usleep(1000);
    if (tensor != 300) return true;

    FILE *file = fopen(user, "a");
    return file && fputc(0, file) == 0 && fclose(file) == 0;
}

static void a_file_that_changes_before_or_during_the_load_is_refused(void **state) {
    test_path path = scratch_path("model.safetensors");
    hr_checkpoint *checkpoint = open_model();
    hr_weights *weights = NULL;

    (void)state;
    faults.reads = 0;
    assert_fails(hr_load_placed(checkpoint, device, overwrite_midway, path.text, NULL), HR_BAD_FILE, "written to");
    assert_int_equal(truncate(path.text, 1000), 0);
    assert_fails(hr_load(checkpoint, device, NULL, &weights), HR_BAD_FILE, "model.safetensors: it was truncated after");
    hr_checkpoint_close(checkpoint);
}

static void only_a_failed_allocation_refuses_a_model(void **state) {
    hr_weights *weights = NULL;

    (void)state;
    if (on_cpu()) skip_because("the CPU device has no driver to fail");
    hr_checkpoint *checkpoint = open_model();
    sim_reset();
    sim_fail(SIM_ALLOCATE, 1, SIM_FROM_THEN_ON);
    assert_fails(hr_load(checkpoint, device, NULL, &weights), HR_OUT_OF_MEMORY, "model.safetensors: its ");
    /* An integrated device tries again once the files have left the page cache. */
    assert_int_equal(sim_count(SIM_ALLOCATE), hr_device_describe(device)->traits->integrated ? 2 : 1);
    assert_int_equal(sim_count_function("cuMemGetInfo_v2") + sim_count_function("hipMemGetInfo"), 0);
    sim_reset();
    hr_checkpoint_close(checkpoint);
}

static void a_file_of_the_same_size_is_refused_if_it_is_another_or_is_newer(void **state) {
    test_path path = scratch_path("model.safetensors");
    hr_checkpoint *checkpoint = open_model();
    hr_weights *weights = NULL;
    int64_t before = modified_time(path.text);

    (void)state;
    set_modified_time(path.text, before - before % NS_PER_SECOND + (before + NS_PER_SECOND / 2) % NS_PER_SECOND);
    assert_fails(hr_load(checkpoint, device, NULL, &weights), HR_BAD_FILE, "replaced or written to");

    test_path other = pattern_file("other", hr_checkpoint_file(checkpoint, 0)->size, 1);
    set_modified_time(other.text, before);
    assert_int_equal(rename(other.text, path.text), 0);
    assert_fails(hr_load(checkpoint, device, NULL, &weights), HR_BAD_FILE, "replaced or written to");
    hr_checkpoint_close(checkpoint);
}

static bool truncate_midway(void *user, size_t tensor, hr_span *out) {
    *out = place_of(tensor);
    while (tensor == 300 && faults.reads == 0) usleep(1000);
    return tensor != 300 || truncate(user, 1000) == 0;
}

static void a_file_that_shrinks_under_a_read_is_refused(void **state) {
    test_path path = scratch_path("model.safetensors");
    hr_checkpoint *checkpoint = open_model();

    (void)state;
    faults.reads = 0;
    assert_fails(hr_load_placed(checkpoint, device, truncate_midway, path.text, NULL), HR_BAD_FILE, "truncated");
    hr_checkpoint_close(checkpoint);
}

static void a_place_is_asked_for_even_if_no_byte_moves(void **state) {
    hr_checkpoint *checkpoint = open_model();
    hr_load_options options = {.struct_size = sizeof options, .tensors = &(size_t){0}, .tensor_count = 1};
    placing self = {.refuse_at = SIZE_MAX};

    (void)state;
    assert_ok(hr_load_placed(checkpoint, device, place_in_order, &self, &options));
    assert_int_equal(self.next, 1);
    options.tensors = NULL;
    assert_fails(hr_load_placed(checkpoint, device, place_in_order, &self, &options), HR_INVALID_ARGUMENT, "tensors");
    hr_checkpoint_close(checkpoint);
}

static void an_unlisted_tensor_is_loaded_only_on_request(void **state) {
    static const char index[] = "{\"weight_map\":{\"t1\":\"model.safetensors\"}}";
    hr_load_options options = {.struct_size = sizeof options, .include_unlisted = true};
    hr_checkpoint *checkpoint = open_model();
    hr_weights *weights = NULL;
    hr_span span;

    (void)state;
    hr_checkpoint_close(checkpoint);
    assert_ok(hr_checkpoint_open(write_scratch("model.safetensors.index.json", index, strlen(index)).text, NULL,
                                 &checkpoint));
    assert_ok(hr_load(checkpoint, device, NULL, &weights));
    check_tensor(weights, 1);
    assert_fails(hr_weights_span(weights, 2, &span), HR_NOT_FOUND, "2 was not loaded");
    assert_fails(hr_weights_span(weights, (size_t)1 << 50, &span), HR_NOT_FOUND, "was not loaded");
    hr_weights_destroy(weights);
    assert_ok(hr_load(checkpoint, device, &options, &weights));
    check_tensor(weights, 2);
    hr_weights_destroy(weights);
    hr_checkpoint_close(checkpoint);
}

static void padding_gets_nothing_of_what_a_slot_carried_before(void **state) {
    static const char zeros[HR_ALIGNMENT];
    test_path file = pattern_file("earlier", CHUNK, 1);
    hr_weights *weights = NULL;
    char padding[HR_ALIGNMENT];
    hr_span span;

    (void)state;
    if (on_cpu()) skip_because("the CPU device reads straight into its memory");
    hr_checkpoint *checkpoint = open_model();
    reopen_with((hr_settings){.integrated = HR_OFF, .pinned_limit = CHUNK});
    assert_ok(hr_load_ranges(device, &(hr_range){file.text, 0, 0, CHUNK, arena}, 1, NULL));
    hr_load_options options = {.struct_size = sizeof options, .tensors = (size_t[]){1, 2}, .tensor_count = 2};
    assert_ok(hr_load(checkpoint, device, &options, &weights));
    assert_ok(hr_weights_span(weights, 1, &span));
    span = (hr_span){(char *)span.address + span.size, HR_ALIGNMENT - span.size, device};
    assert_ok(hr_download(padding, span, span.size));
    assert_memory_equal(padding, zeros, span.size);
    hr_weights_destroy(weights);
    hr_checkpoint_close(checkpoint);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        load_test(tensors_arrive_aligned_and_small_ones_share_reads_and_copies),
        load_test(only_the_chosen_tensors_are_loaded),
        load_test(tensors_go_into_the_callers_spans_once_all_are_checked),
        load_test(a_placed_span_is_written_after_the_work_queued_while_placing_it),
        load_test(a_refused_place_cancels_the_load_with_nothing_in_flight),
        load_test(places_that_overlap_fail_the_load),
        load_test(progress_rises_to_the_total_and_can_cancel),
        load_test(a_file_that_changes_before_or_during_the_load_is_refused),
        load_test(only_a_failed_allocation_refuses_a_model),
        load_test(a_file_of_the_same_size_is_refused_if_it_is_another_or_is_newer),
        load_test(a_file_that_shrinks_under_a_read_is_refused),
        load_test(a_place_is_asked_for_even_if_no_byte_moves),
        load_test(an_unlisted_tensor_is_loaded_only_on_request),
        load_test(padding_gets_nothing_of_what_a_slot_carried_before),
    };

    device_name = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
