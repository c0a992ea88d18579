/* Compiling and loading, on the device that the command line names. */
#include <stdio.h>
#include <stdlib.h>

#include "groups.h"
#include "rig.h"

static const char ptx[] = ".version 7.0\n"
                          ".target sm_75\n"
                          ".address_size 64\n"
                          ".visible .entry store(.param .u32 value, .param .u64 out) {\n"
                          "    .reg .u32 %word;\n"
                          "    .reg .u64 %to;\n"
                          "    ld.param.u32 %word, [value];\n"
                          "    ld.param.u64 %to, [out];\n"
                          "    st.u32 [%to], %word;\n"
                          "    ret;\n"
                          "}\n";

static void a_source_compiles_once_and_then_comes_from_the_cache(void **state) {
    (void)state;
    for (int round = 0; round < 2; round++) {
        hr_device *device = open_device(NULL);
        hr_module *module = NULL;

        assert_ok(compile_with(device, answer_source, "-DANSWER=42", &module));
        assert_int_equal(hr_module_describe(module)->from_cache, round);
        assert_int_equal(answer_of(device, module), 42);
        hr_device_close(device);
        hr_module_destroy(module);
    }
}

static void a_compile_error_gives_the_whole_log(void **state) {
    enum { ERRORS = 15 };
    char source[16384] = "#include <headrace/device_code.h>\n";
    hr_device *device = open_device(NULL);
    hr_module *module = NULL;

    (void)state;
    for (int i = 0; i < ERRORS; i++) {
        size_t used = strlen(source);

        (void)snprintf(source + used, sizeof source - used,
                       "HR_FUNCTION int f%d(void) { return missing_%02d_%0150d; }\n", i, i, 0);
    }
    assert_fails(compile_with(device, source, NULL, &module), HR_INVALID_ARGUMENT, "missing_00");
    assert_null(module);
    assert_non_null(strstr(hr_compile_log(), "mine.cu"));
    assert_non_null(strstr(hr_compile_log(), "missing_14"));
    assert_true(strlen(hr_compile_log()) > 2048);

    assert_ok(compile_with(device, answer_source, "-DANSWER=42", &module));
    assert_string_equal(hr_compile_log(), "");
    hr_module_destroy(module);
    hr_device_close(device);
}

static void an_image_loads_again_and_a_cut_one_is_refused(void **state) {
    hr_device *device = open_device(NULL);
    hr_module *compiled = NULL;
    hr_module *loaded = NULL;

    (void)state;
    assert_ok(compile_with(device, answer_source, "-DANSWER=42", &compiled));
    size_t size = hr_module_describe(compiled)->image_size;
    char *image = memcpy(malloc(size), hr_module_describe(compiled)->image, size);
    hr_module_destroy(compiled);

    const size_t cuts[] = {0, 4, 63, 64, size / 2, size - 100};
    for (size_t i = 0; i < COUNT(cuts); i++)
        assert_fails(hr_module_load(device, image, cuts[i], &loaded), HR_INVALID_ARGUMENT, "cut short");
    assert_fails(hr_module_load(device, "\x50\xed\x55\xba\1\0\x10\0\xff\0\0\0\0\0\0", 16, &loaded), HR_INVALID_ARGUMENT,
                 "cut short");
    assert_fails(hr_module_load(device, "__CLANG_OFFLOAD_BUNDLE__\1\0\0\0\0\0\0", 32, &loaded), HR_INVALID_ARGUMENT,
                 "cut short");
    assert_fails(hr_module_load(device, "no code", 7, &loaded), HR_INVALID_ARGUMENT, "the image");
    assert_ok(hr_module_load(device, image, size, &loaded));
    memset(image, 0, size);
    free(image);
    assert_int_equal(answer_of(device, loaded), 42);
    hr_module_destroy(loaded);
    hr_device_close(device);
}

static void modules_that_come_and_go_each_run_their_own_code(void **state) {
    hr_device *device = open_device(NULL);
    hr_module *module = NULL;

    (void)state;
    for (uint32_t answer = 42; answer <= 43; answer++) {
        assert_ok(compile_with(device, answer_source, answer == 42 ? "-DANSWER=42" : "-DANSWER=43", &module));
        assert_int_equal(answer_of(device, module), answer);
        hr_module_destroy(module);
    }
    hr_device_close(device);
}

static void a_kernel_is_found_by_its_whole_name(void **state) {
    rig on = rig_open(NULL);
    hr_kernel *kernel = NULL;

    (void)state;
    assert_ptr_equal(kernel_of(on.probes, "visit"), kernel_of(on.probes, "visit"));
    assert_fails(hr_module_kernel(on.probes, "visi", &kernel), HR_NOT_FOUND, "no kernel 'visi'");
    assert_fails(hr_module_kernel(on.probes, "", &kernel), HR_NOT_FOUND, "no kernel ''");
    assert_fails(hr_module_kernel(on.probes, NULL, &kernel), HR_INVALID_ARGUMENT, "name is NULL");
    assert_null(kernel);
    rig_close(&on);
}

static void expect_store(rig *on, hr_module *module) {
    hr_kernel *kernel = kernel_of(module, "store");
    const uint32_t value = 77;
    uint32_t got = 0;
    hr_span out = rig_memory(on, NULL, sizeof got);

    assert_ok(hr_launch(kernel, 1, ARGUMENTS(HR_VALUE(value), hr_writes(out)), on->stream));
    rig_read(on, out, &got);
    assert_int_equal(got, value);
    if (hr_device_describe(on->device)->kind == HR_DEVICE_CUDA)
        assert_fails(hr_launch(kernel, 1, ARGUMENTS(HR_VALUE(value)), on->stream), HR_INVALID_ARGUMENT, "2 parameters");
    hr_module_destroy(module);
}

static void ptx_runs_on_a_real_cuda_device_and_is_refused_elsewhere(void **state) {
    rig on = rig_open(NULL);
    hr_module *module = NULL;

    (void)state;
    if (rig_is_real_gpu(on.device) && hr_device_describe(on.device)->kind == HR_DEVICE_CUDA) {
        assert_fails(hr_module_load(on.device, ptx, strlen(ptx) - 10, &module), HR_INVALID_ARGUMENT, "INVALID_PTX");
        assert_ok(hr_module_load(on.device, ptx, strlen(ptx), &module));
        expect_store(&on, module);
    } else {
        assert_fails(hr_module_load(on.device, ptx, strlen(ptx), &module), HR_INVALID_ARGUMENT, "the image");
    }
    rig_close(&on);
}

static void a_vendors_own_syntax_compiles_on_a_real_gpu_alone(void **state) {
    static const char source[] = "extern \"C\" __global__ void store(unsigned value, unsigned *out) { *out = value; }";
    rig on = rig_open(NULL);
    hr_module *module = NULL;

    (void)state;
    if (rig_is_real_gpu(on.device)) {
        assert_ok(hr_module_compile(on.device, source, NULL, &module));
        expect_store(&on, module);
    } else {
        assert_fails(hr_module_compile(on.device, source, NULL, &module), HR_INVALID_ARGUMENT, "cannot compile");
    }
    rig_close(&on);
}

int run_module_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_source_compiles_once_and_then_comes_from_the_cache),
        cmocka_unit_test(a_compile_error_gives_the_whole_log),
        cmocka_unit_test(an_image_loads_again_and_a_cut_one_is_refused),
        cmocka_unit_test(modules_that_come_and_go_each_run_their_own_code),
        cmocka_unit_test(a_kernel_is_found_by_its_whole_name),
        cmocka_unit_test(ptx_runs_on_a_real_cuda_device_and_is_refused_elsewhere),
        cmocka_unit_test(a_vendors_own_syntax_compiles_on_a_real_gpu_alone),
    };

    return cmocka_run_group_tests_name("modules", tests, NULL, NULL);
}
