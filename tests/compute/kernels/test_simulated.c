/* What only the simulator can show: when a kernel runs, what it reaches, and what a launch asks of the driver. */
#include "naive.h"
#include "sim/control.h"

static uint64_t one = 1;

static bool is_hip(const rig *on) { return hr_device_describe(on->device)->kind == HR_DEVICE_HIP; }

static hr_status copy_word(const rig *on, hr_span to, hr_span from) {
    return hr_launch(kernel_of(on->probes, "copy_words"), 1, ARGUMENTS(hr_writes(to), hr_reads(from), HR_VALUE(one)),
                     on->stream);
}

static void a_kernel_reads_pinned_memory_when_it_runs_and_not_when_it_is_launched(void **state) {
    rig on = rig_open(NULL);
    hr_span out = rig_memory(&on, NULL, 4);
    hr_pinned *pinned = NULL;
    uint32_t got = 1;

    (void)state;
    assert_ok(hr_pinned_create(on.device, 4, &pinned));
    uint32_t *input = hr_pinned_data(pinned);
    *input = 5;
    assert_int_equal(naive_launch(&on, "copy_words", 1, (void *[]){(void *)&out.address, (void *)&input, &one}), 0);
    assert_true(sim_peek(out.address, &got, sizeof got));
    assert_int_equal(got, 0);
    *input = 6;
    rig_read(&on, out, &got);
    assert_int_equal(got, 6);
    hr_pinned_destroy(pinned);
    rig_close(&on);
}

static void device_memory_that_a_kernel_wrote_stays_unreadable_to_the_host(void **state) {
    rig on = rig_open(NULL);
    hr_buffer *vast = NULL; /* past the simulator's budget of RAM, so it lives in a file */
    hr_span last;
    uint32_t got = 0;

    (void)state;
    assert_ok(hr_buffer_create(on.device, 2 * GIB, &vast));
    assert_ok(hr_span_slice(hr_buffer_span(vast), 2 * GIB - 4, 4, &last));
    assert_ok(copy_word(&on, last, (hr_span){0}));
    rig_read(&on, last, &got);
    assert_int_equal(got, 7);
    assert_false(host_can_read(last.address));
    hr_buffer_destroy(vast);
    rig_close(&on);
}

static void a_kernel_that_is_given_freed_memory_is_reported(void **state) {
    rig on = rig_open(NULL);
    hr_buffer *buffer = NULL;
    void *none = NULL;

    (void)state;
    assert_ok(hr_buffer_create(on.device, 4, &buffer));
    hr_span span = hr_buffer_span(buffer);
    assert_ok(copy_word(&on, span, (hr_span){0}));
    hr_buffer_destroy(buffer); /* which waits for the kernel */
    assert_int_equal(sim_take_misuses(), 0);
    assert_int_equal(naive_launch(&on, "copy_words", 1, (void *[]){(void *)&span.address, (void *)&none, &one}), 0);
    assert_ok(hr_stream_synchronize(on.stream));
    assert_int_equal(sim_take_misuses(), 1);
    rig_close(&on);
}

static void a_launch_is_one_launch_of_the_driver_and_no_items_are_none(void **state) {
    rig on = rig_open(NULL);
    hr_span word = rig_memory(&on, NULL, 4);
    hr_kernel *locate = kernel_of(on.probes, "locate");
    const char *call = is_hip(&on) ? "hipModuleLaunchKernel" : "cuLaunchKernel";

    (void)state;
    assert_ok(copy_word(&on, word, word));
    sim_reset();
    assert_ok(hr_launch(locate, 0, ARGUMENTS(hr_writes(word)), on.stream));
    assert_int_equal(sim_count_function(call), 0);
    assert_ok(copy_word(&on, word, word));
    assert_int_equal(sim_count_function(call), 1);
    assert_int_equal(sim_count(SIM_SYNCHRONIZE) + sim_count(SIM_ALLOCATE) + sim_count(SIM_CREATE) + sim_count(SIM_COPY),
                     0);
    rig_close(&on);
}

static hr_status compile_and_launch(const rig *on, hr_span out) {
    hr_module *module = NULL;
    hr_kernel *kernel = NULL;
    hr_status status = compile_with(on->device, answer_source, "-DANSWER=1", &module);

    if (status == HR_OK) status = hr_module_kernel(module, "answer", &kernel);
    if (status == HR_OK) status = hr_launch(kernel, 1, ARGUMENTS(hr_writes(out)), on->stream);
    hr_module_destroy(module);
    return status;
}

static void a_kernel_with_a_signature_is_found_without_a_refused_call(void **state) {
    rig on = rig_open(NULL);

    (void)state;
    sim_reset();
    assert_non_null(kernel_of(on.probes, "copy_words"));
    assert_int_equal(sim_count_function(is_hip(&on) ? "hipModuleGetFunction" : "cuModuleGetFunction"), 1);
    assert_int_equal(sim_count_function("cuFuncGetParamInfo"), 0);
    rig_close(&on);
}

static void whichever_driver_call_fails_the_result_is_an_error_or_right(void **state) {
    rig on = rig_open(NULL);
    hr_span out = rig_memory(&on, NULL, 4);
    uint64_t failures = 0;

    (void)state;
    for (uint64_t nth = 1, injected = 1; injected > 0; nth++) {
        uint32_t got = 0;

        assert_true(sim_poke(out.address, &got, sizeof got));
        sim_reset();
        sim_fail(SIM_ANY, nth, SIM_ONCE);
        hr_status status = compile_and_launch(&on, out);
        injected = sim_summarize().injected_failures;
        sim_reset();
        rig_read(&on, out, &got);
        assert_int_equal(got, status == HR_OK);
        failures += status != HR_OK;
    }
    assert_true(failures >= 4);
    rig_close(&on);
}

static void an_image_for_another_device_and_a_flag_for_another_architecture_are_refused(void **state) {
    rig on = rig_open(NULL);
    hr_device *cpu = NULL;
    hr_module *for_cpu = NULL;
    hr_module *module = NULL;

    (void)state;
    assert_ok(hr_device_open("cpu", NULL, &cpu));
    assert_ok(compile_with(cpu, answer_source, "-DANSWER=1", &for_cpu));
    const hr_module_info *info = hr_module_describe(for_cpu);
    assert_fails(hr_module_load(on.device, info->image, info->image_size, &module), HR_INVALID_ARGUMENT,
                 "no code that this device");
    assert_fails(compile_with(on.device, answer_source, "--gpu-architecture=typo", &module), HR_INVALID_ARGUMENT,
                 is_hip(&on) ? "the architecture is the device's" : "typo");
    hr_module_destroy(for_cpu);
    hr_device_close(cpu);
    rig_close(&on);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_reads_pinned_memory_when_it_runs_and_not_when_it_is_launched),
        cmocka_unit_test(device_memory_that_a_kernel_wrote_stays_unreadable_to_the_host),
        cmocka_unit_test(a_kernel_that_is_given_freed_memory_is_reported),
        cmocka_unit_test(a_launch_is_one_launch_of_the_driver_and_no_items_are_none),
        cmocka_unit_test(a_kernel_with_a_signature_is_found_without_a_refused_call),
        cmocka_unit_test(whichever_driver_call_fails_the_result_is_an_error_or_right),
        cmocka_unit_test(an_image_for_another_device_and_a_flag_for_another_architecture_are_refused),
    };

    rig_start(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
