/* Saving from simulated GPUs. */
#include <stdlib.h>

#include "control.h"
#include "rig.h"

static void two_gpus_are_each_read_after_the_work_on_their_streams(void **state) {
    hr_device *second = open_device(strcmp(sim_profile_name(), "strix-halo") ? "cuda:1" : "hip:1", (hr_settings){0});
    model *saved = new_model(1);
    model *later = new_model(50);
    hr_stream *streams[2] = {0};
    hr_save_options options = {.struct_size = sizeof options, .streams = streams, .stream_count = 2};

    (void)state;
    assert_ok(hr_stream_create(device, &streams[0]));
    assert_ok(hr_stream_create(second, &streams[1]));
    for (size_t i = 0; i < 4; i++) {
        add_tensor(saved, i % 2 ? second : device, 200 * KIB + i);
        add_tensor(later, i % 2 ? second : device, 200 * KIB + i);
    }
    for (size_t i = 0; i < 4; i++) {
        assert_ok(hr_copy_on_device(saved->tensors[i].span, later->tensors[i].span, saved->sizes[i], streams[i % 2]));
    }
    assert_ok(hr_save_sharded(folder.text, saved->tensors, 4, &options));
    assert_true(holds_model(folder.text, later));
    hr_stream_destroy(streams[0]);
    hr_stream_destroy(streams[1]);
    free_model(saved);
    free_model(later);
    hr_device_close(second);
}

static bool is_integrated(void) { return hr_device_describe(device)->traits->integrated; }

static void an_integrated_driver_never_writes_to_pageable_memory_even_with_no_slot_to_spare(void **state) {
    (void)state;
    for (size_t slots = 1; slots <= 8; slots *= 8) {
        hr_device *tight = open_device(device_name, (hr_settings){.pinned_limit = slots * 64 * KIB});
        model *saved = even_model(1, tight, 3, 300 * KIB + 1);

        sim_reset();
        assert_ok(save_in_shards(saved, 0));
        sim_summary seen = sim_summarize();
        assert_int_equal(seen.downloaded_bytes, 3 * saved->sizes[0]);
        if (is_integrated()) assert_int_equal(seen.pageable_writes + seen.registered_writes, 0);
        assert_true(seen.peak_pinned_bytes <= slots * 64 * KIB);
        assert_true(holds_model(folder.text, saved));
        free_model(saved);
        hr_device_close(tight);
    }
}

static void without_pinned_memory_only_a_gpu_that_misses_no_pages_can_save(void **state) {
    setenv("HEADRACE_NO_PINNED", "1", 1);
    hr_device *unpinned = open_device(device_name, (hr_settings){0});
    unsetenv("HEADRACE_NO_PINNED");
    model *saved = even_model(1, unpinned, 3, 100 * KIB);

    (void)state;
    bool refused = hr_device_describe(device)->traits->misses_pages;
    if (refused) {
        assert_fails(save_in_shards(saved, 0), HR_UNSUPPORTED, "HEADRACE_NO_PINNED");
    } else {
        assert_ok(save_in_shards(saved, 0));
    }
    assert_true(holds_model(folder.text, refused ? NULL : saved));
    free_model(saved);
    hr_device_close(unpinned);
}

static void a_failure_of_any_driver_call_leaves_the_old_file_and_no_copy_running(void **state) {
    model *old = even_model(1, NULL, 2, 100);
    model *new = even_model(50, device, 2, 100 * KIB);
    uint64_t failures = 0;

    (void)state;
    for (uint64_t call = 1, injected = 1; injected; call++) {
        assert_ok(save_in_shards(old, 0));
        sim_reset();
        sim_fail(SIM_ANY, call, SIM_ONCE);
        hr_status status = save_in_shards(new, 0);
        injected = sim_summarize().injected_failures;
        sim_reset();
        failures += status != HR_OK;
        assert_true(holds_model(folder.text, status == HR_OK ? new : old));
        assert_string_equal(list_folder().text, "model.safetensors ");
        assert_int_equal(sim_live().pending_operations, 0);
    }
    assert_true(failures >= 4);
    free_model(old);
    free_model(new);
}

static void a_save_is_refused_during_a_capture(void **state) {
    hr_stream *stream = NULL;

    (void)state;
    assert_ok(hr_stream_create(device, &stream));
    assert_ok(hr_capture_begin(stream));
    assert_fails(hr_save(inside("a").text, NULL, 0, NULL), HR_UNSUPPORTED, "before the capture");
    hr_stream_destroy(stream);
}

int run_device_tests(void) {
    const struct CMUnitTest tests[] = {
        save_test(two_gpus_are_each_read_after_the_work_on_their_streams),
        save_test(an_integrated_driver_never_writes_to_pageable_memory_even_with_no_slot_to_spare),
        save_test(without_pinned_memory_only_a_gpu_that_misses_no_pages_can_save),
        save_test(a_failure_of_any_driver_call_leaves_the_old_file_and_no_copy_running),
        save_test(a_save_is_refused_during_a_capture),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
