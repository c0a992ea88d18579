/* The simulator's memory: what the host may read, what fits, what is refused, and the faults of two profiles. */
#include "either.h"

TEST(the_host_reads_managed_memory_but_not_device_or_freed_memory) {
    char *managed;
    char *host;

    OK(allocate_managed(&managed, SIZE));
    OK(allocate_pinned(&host, SIZE));
    OK(upload(managed, pinned, SIZE, stream));
    OK(stream_synchronize(stream));
    assert_true(holds_pattern(managed, SIZE, 1, 0));
    assert_true(host_can_read(host));
    assert_false(host_can_read(device));
    OK(release(managed));
    OK(free_pinned(host));
    assert_false(host_can_read(managed));
    assert_false(host_can_read(host));
}

TEST(fresh_memory_is_not_zero) {
    OK(download_now(pinned, device, SIZE));
    assert_null(memchr(pinned, 0, SIZE));
    assert_false(holds_pattern(pinned, SIZE, 1, 0));
}

TEST(each_device_holds_its_size_and_no_more) {
    char *most;
    char *more;

    OK(allocate(&most, 24 * GIB - SIZE));
    GIVES(allocate(&more, 1), OUT_OF_MEMORY);
    GIVES(allocate_managed(&more, 1), OUT_OF_MEMORY);
    OK(use_device(1));
    GIVES(allocate(&more, SIZE_MAX), OUT_OF_MEMORY);
    OK(allocate(&more, 1));
    OK(release(more));
    OK(release(most));
}

TEST(only_discrete_devices_tell_the_truth_about_free_memory) {
    size_t left;
    size_t total;

    OK(memory_figures(&left, &total));
    if (on("gb10")) {
        assert_true(left < total / 100);
    } else if (on("strix-halo")) {
        assert_true(left > total);
    } else {
        assert_int_equal(total, 24 * GIB);
        assert_int_equal(left, total - SIZE);
    }
}

TEST(a_copy_must_lie_within_one_allocation) {
    char *first;
    char *second;

    assert_true(sim_pack_allocations(4 * MIB));
    OK(allocate(&first, 2 * MIB));
    OK(allocate(&second, 2 * MIB));
    assert_ptr_equal(first + 2 * MIB, second);
    OK(upload(second - 8, pinned, 8, stream));
    GIVES(upload(second - 8, pinned, 9, stream), INVALID_VALUE);
    GIVES(download(pinned, second - 8, 9, stream), INVALID_VALUE);
    GIVES(fill(second - 8, 0, 9, stream), INVALID_VALUE);
    GIVES(upload(first, pinned + 1, SIZE, stream), INVALID_VALUE);
    GIVES(upload(first + 1, pinned, SIZE_MAX, stream), INVALID_VALUE);
    GIVES(upload(first, second, 8, stream), INVALID_VALUE);
    GIVES(upload(first, NULL, 8, stream), INVALID_VALUE);
    GIVES(upload((char *)&first, pinned, 8, stream), INVALID_VALUE);
    OK(release(first));
    OK(release(second));
}

TEST(a_strided_copy_leaves_the_bytes_between_rows) {
    char rows[] = "ab.cd.ef";
    char seen[11] = "";

    OK(fill(device, '-', 10, stream));
    OK(copy_2d(true, rows, 3, device, 4, 2, 3));
    OK(stream_synchronize(stream));
    assert_true(sim_peek(device, seen, 10));
    assert_string_equal(seen, "ab--cd--ef");
    memcpy(pinned, "############", 13);
    OK(copy_2d(false, pinned, 5, device, 4, 2, 3));
    OK(stream_synchronize(stream));
    assert_string_equal(pinned, "ab###cd###ef");

    int bad_pitch = is_hip() ? HR_hipErrorInvalidPitchValue : HR_CUDA_ERROR_INVALID_VALUE;
    assert_int_equal(copy_2d(true, rows, 3, device, 1, 2, 3), bad_pitch);
    assert_int_equal(copy_2d(true, rows, 3, device, 2 * GIB, 2, 1), bad_pitch);
    GIVES(copy_2d(true, rows, 3, device, SIZE / 2, 2, 3), INVALID_VALUE);
}

TEST(memory_is_registered_once_and_only_if_it_is_mapped) {
    char *pages = new_pages(2 * MIB);

    OK(pin(pages + 100, SIZE));
    GIVES(pin(pages, 101), HOST_MEMORY_ALREADY_REGISTERED);
    GIVES(pin(pinned, SIZE), INVALID_VALUE);
    OK(upload_now(device, pages + 101, SIZE - 1));
    assert_int_equal(sim_summarize().pageable_uploads, 0);
    OK(upload_now(device, pages + 99, SIZE));
    assert_int_equal(sim_summarize().pageable_uploads, 1);
    GIVES(upload_now(device, pages + 101, SIZE), INVALID_VALUE);
    OK(unpin(pages + 100));
    free_pages(pages + MIB, MIB);
    GIVES(pin(pages, 2 * MIB), INVALID_VALUE);
    free_pages(pages, MIB);
}

TEST(freeing_twice_or_wrongly_and_using_what_was_freed_are_misuses) {
    char *gone;

    OK(allocate(&gone, SIZE));
    GIVES(release(gone + 1), INVALID_VALUE);
    GIVES(free_pinned(gone), INVALID_VALUE);
    OK(release(gone));
    GIVES(release(gone), INVALID_VALUE);
    GIVES(upload(gone, pinned, 1, stream), INVALID_VALUE);
    GIVES(unpin(&gone), HOST_MEMORY_NOT_REGISTERED);
    assert_int_equal(sim_take_misuses(), 5);
}

TEST(giving_up_host_memory_under_a_pending_copy_is_a_misuse) {
    char *host;
    char *own = new_pattern(SIZE, 2);

    OK(allocate_pinned(&host, SIZE));
    OK(upload(device, host, SIZE, stream));
    OK(free_pinned(host));
    assert_int_equal(sim_take_misuses(), 1);

    OK(use_device(1));
    OK(pin(own, SIZE));
    OK(upload(device, own, SIZE, stream));
    OK(unpin(own));
    free(own);
    assert_int_equal(sim_take_misuses(), 1);
    assert_true(device_holds(device, SIZE, 2));
}

static int unpin_it(void *host) { return unpin(host); }

TEST(memory_stays_usable_while_unregistering_it_waits) {
    char *own = new_pattern(SIZE, 2);

    OK(pin(own, SIZE));
    sim_stall(stream);
    OK(fill(device, 0, 1, stream));
    task *waiter = start_task(unpin_it, own);
    assert_true(sim_await_blocked(1));
    OK(upload(device + 1, own, 100, other));
    OK(stream_synchronize(other));
    sim_release(stream);
    OK(finish_task(waiter));
    assert_true(device_holds(device + 1, 100, 2));
    free(own);
}

TEST(a_free_waits_for_the_whole_device) {
    char *unrelated;

    OK(allocate(&unrelated, 1));
    OK(upload(device, pinned, SIZE, stream));
    OK(release(unrelated));
    assert_true(device_holds(device, SIZE, 1));
}

TEST(a_20_gib_buffer_takes_little_ram_or_disk_and_comes_back_clean) {
    char *vast;
    char *zeros = new_pages(64 * MIB);
    size_t before = resident_bytes();

    OK(allocate(&vast, 20 * GIB));
    for (size_t at = 0; at < 20 * GIB; at += 4 * GIB) OK(upload_now(vast + at, zeros, 64 * MIB));
    for (size_t at = GIB; at < 20 * GIB; at += GIB) OK(upload_now(vast + at - 100, pinned, SIZE));
    for (size_t at = GIB; at < 20 * GIB; at += GIB) assert_true(device_holds(vast + at - 100, SIZE, 1));
    assert_true(resident_bytes() < before + 128 * MIB);
    assert_in_range(unlinked_bytes_on_disk(), 19 * SIZE, 8 * MIB);
    OK(release(vast));

    OK(allocate(&vast, 20 * GIB));
    OK(upload_now(vast + GIB, pinned, 1));
    OK(download_now(pinned, vast + GIB + 1, SIZE));
    assert_memory_equal(pinned, zeros, SIZE);
    OK(release(vast));
    free_pages(zeros, 64 * MIB);
}

static void check_against_a_model(char *buffer) {
    char *model = calloc(SIZE, 1);
    uint64_t random = 7;

    for (uint64_t step = 0; step < 200; step++) {
        size_t at = next_random(&random) % SIZE;
        size_t size = 1 + next_random(&random) % (SIZE - at) % 10000;

        fill_pattern(pinned, size, step, 0);
        if (step % 3) memset(pinned + size / 4 * (step % 2), 0, size - size / 4 * (step % 2));
        memcpy(model + at, pinned, size);
        OK(upload_now(buffer + at, pinned, size));
        OK(download_now(pinned, buffer + 3, SIZE - 3));
        OK(memcmp(pinned, model + 3, SIZE - 3));
    }
    free(model);
}

TEST(holes_never_change_what_a_buffer_holds) {
    const size_t sizes[] = {8 * MIB, 2 * GIB}; /* in RAM, and in the file */
    char *buffer;

    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        OK((i % 2 ? allocate_managed : allocate)(&buffer, sizes[i / 2]));
        check_against_a_model(buffer + sizes[i / 2] - SIZE);
        OK(release(buffer));
    }
}

TEST(strix_halo_alone_cannot_pin_several_gib) {
    char *source = new_pages(3 * GIB);
    char *target;
    void *graph;
    int expected = on("strix-halo") ? HR_hipErrorOutOfMemory : 0;

    OK(allocate(&target, 3 * GIB));
    OK(begin_capture(stream, RELAXED)); /* so that the other profiles need not move it all */
    assert_int_equal(upload(target, source, 3 * GIB, stream), expected);
    OK(upload(target, source, 64 * MIB, stream));
    OK(end_capture(stream, &graph));
    OK(graph_destroy(graph));
    if (expected) assert_int_equal(upload_now(target, source, 3 * GIB), expected);
    assert_int_equal(pin(source, 3 * GIB), expected ? HR_hipErrorInvalidValue : 0);
    if (!expected) OK(unpin(source));
    OK(release(target));
    free_pages(source, 3 * GIB);
}

TEST(gb10_alone_loses_pages_of_a_download_that_is_not_to_its_own_pinned_memory) {
    char small[16] = "";
    char *pages = new_pages(2 * (size_t)SIZE);
    char *host = pages + SIZE - 4096; /* so that its second 4 KiB start a page, of any size */

    OK(upload_now(device, pinned, SIZE));
    OK(download_now(small, device, sizeof small));
    assert_int_equal(holds_pattern(small, sizeof small, 1, 0), !on("gb10"));
    OK(download_now(host, device, SIZE));
    assert_int_equal(holds_pattern(host, SIZE, 1, 0), !on("gb10"));
    assert_true(holds_pattern(host + 4096, 4096, 1, 4096));
    OK(pin(host, SIZE));
    OK(download_now(host, device, SIZE));
    assert_int_equal(holds_pattern(host, SIZE, 1, 0), !on("gb10"));
    OK(unpin(host));
    memset(pinned, 0, SIZE);
    OK(download_now(pinned, device, SIZE));
    assert_true(holds_pattern(pinned, SIZE, 1, 0));
    assert_int_equal(sim_take_misuses(), on("gb10") ? 3 : 0);
    free_pages(pages, 2 * (size_t)SIZE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_host_reads_managed_memory_but_not_device_or_freed_memory),
        CASE(fresh_memory_is_not_zero),
        CASE(each_device_holds_its_size_and_no_more),
        CASE(only_discrete_devices_tell_the_truth_about_free_memory),
        CASE(a_copy_must_lie_within_one_allocation),
        CASE(a_strided_copy_leaves_the_bytes_between_rows),
        CASE(memory_is_registered_once_and_only_if_it_is_mapped),
        CASE(freeing_twice_or_wrongly_and_using_what_was_freed_are_misuses),
        CASE(giving_up_host_memory_under_a_pending_copy_is_a_misuse),
        CASE(memory_stays_usable_while_unregistering_it_waits),
        CASE(a_free_waits_for_the_whole_device),
        CASE(a_20_gib_buffer_takes_little_ram_or_disk_and_comes_back_clean),
        CASE(holes_never_change_what_a_buffer_holds),
        CASE(strix_halo_alone_cannot_pin_several_gib),
        CASE(gb10_alone_loses_pages_of_a_download_that_is_not_to_its_own_pinned_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
