/* The two lessons of hazard 5: "no pinned memory" holds on every path, and a variable set to 0 is off. */
#include <stdlib.h>

#include "control.h"
#include "device/conformance/fixtures.h"

static const size_t size = 3 * MIB;

/* Everything that could want pinned or managed memory, whether or not it is refused. */
static void try_every_path(hr_device *device) {
    test_path path = write_checkpoint("model.safetensors", &size, 1, 1);
    hr_buffer *buffer = new_buffer(device, size);
    hr_stream *stream = new_stream(device);
    hr_span span = hr_buffer_span(buffer);
    char *host = new_pattern(size, 2);
    hr_checkpoint *checkpoint = NULL;
    hr_weights *weights = NULL;
    hr_pinned *pinned = NULL;

    (void)hr_pinned_create(device, 1, &pinned);
    for (int route = HR_ROUTE_AUTO; route <= HR_ROUTE_STAGED; route++) {
        for (int direction = HR_UPLOAD; direction <= HR_DOWNLOAD; direction++) {
            hr_copy_options queued = {.route = (hr_route)route, .stream = stream, .asynchronous = true};

            (void)copy_bytes((hr_direction)direction, span, host, size, (hr_copy_options){.route = (hr_route)route});
            (void)copy_rows((hr_direction)direction, span, host, (hr_rows){7, 9, 8, 16}, queued);
            assert_ok(hr_stream_synchronize(stream));
        }
    }
    assert_ok(hr_checkpoint_open(path.text, NULL, &checkpoint));
    assert_ok(hr_load(checkpoint, device, NULL, &weights));
    assert_ok(hr_load_into(checkpoint, device, &span, NULL));
    assert_true(sim_peek(span.address, host, size) && holds_pattern(host, size, 1, 0));

    hr_weights_destroy(weights);
    hr_checkpoint_close(checkpoint);
    hr_pinned_destroy(pinned);
    free(host);
    hr_stream_destroy(stream);
    hr_buffer_destroy(buffer);
}

static hr_device *open_with(const char *variable, const char *value, hr_settings settings) {
    assert_int_equal(setenv(variable, value, 1), 0);
    sim_reset();
    settings.threads = 2;
    hr_device *device = open_device(settings);
    assert_int_equal(unsetenv(variable), 0);
    return device;
}

static void check_pinning(const char *value, hr_settings settings, bool allowed) {
    hr_device *device = open_with("HEADRACE_NO_PINNED", value, settings);
    const hr_traits *traits = hr_device_describe(device)->traits;

    try_every_path(device);
    assert_int_equal(sim_count(SIM_PIN) > 0, allowed);
    assert_int_equal(usage_of(device).pinned_peak > 0, allowed);
    assert_int_equal(traits->can_pin, allowed);
    assert_int_equal(traits->can_map_host, allowed);
    hr_device_close(device);
}

static void no_pinned_holds_on_every_path_and_the_traits_agree(void **state) {
    (void)state;
    check_pinning("1", (hr_settings){0}, false);
    check_pinning("True", (hr_settings){.can_map_host = HR_ON}, false);
    check_pinning("0", (hr_settings){.no_pinned = HR_ON}, false);
}

static void the_same_paths_pin_when_no_pinned_is_0(void **state) {
    (void)state;
    check_pinning("0", (hr_settings){0}, true);
}

static void a_refusal_to_pin_names_the_setting(void **state) {
    hr_device *device = open_with("HEADRACE_NO_PINNED", "1", (hr_settings){0});
    hr_pinned *pinned = NULL;

    (void)state;
    assert_fails(hr_pinned_create(device, 1, &pinned), HR_UNSUPPORTED, "HEADRACE_NO_PINNED");
    assert_null(pinned);
    hr_device_close(device);
}

static void check_managed(const char *value, hr_settings settings, bool managed) {
    hr_device *device = open_with("HEADRACE_UNIFIED_MEMORY", value, settings);

    try_every_path(device);
    assert_true(sim_count(SIM_ALLOCATE) > 0);
    assert_int_equal(sim_summarize().managed_allocations, managed ? sim_count(SIM_ALLOCATE) : 0);
    assert_int_equal(setting_of(device, "HEADRACE_UNIFIED_MEMORY"), managed);
    hr_device_close(device);
}

static void unified_memory_is_off_unless_it_is_true(void **state) {
    static const char *const values[] = {"0", "", "off", "False", "NO"};

    (void)state;
    for (size_t i = 0; i < COUNT(values); i++) check_managed(values[i], (hr_settings){0}, false);
    check_managed("1", (hr_settings){.unified_memory = HR_OFF}, false);
}

static void unified_memory_manages_every_allocation_when_true(void **state) {
    (void)state;
    check_managed("1", (hr_settings){0}, true);
    check_managed("On", (hr_settings){0}, true);
}

static void a_value_that_is_neither_is_an_error(void **state) {
    hr_device *device = NULL;

    (void)state;
    assert_int_equal(setenv("HEADRACE_UNIFIED_MEMORY", "2", 1), 0);
    assert_fails(hr_device_open("auto", NULL, &device), HR_INVALID_ARGUMENT, "HEADRACE_UNIFIED_MEMORY");
    assert_int_equal(unsetenv("HEADRACE_UNIFIED_MEMORY"), 0);
}

int main(void) {
    const struct CMUnitTest hazard_5[] = {
        cmocka_unit_test(no_pinned_holds_on_every_path_and_the_traits_agree),
        cmocka_unit_test(the_same_paths_pin_when_no_pinned_is_0),
        cmocka_unit_test(a_refusal_to_pin_names_the_setting),
        cmocka_unit_test(unified_memory_is_off_unless_it_is_true),
        cmocka_unit_test(unified_memory_manages_every_allocation_when_true),
        cmocka_unit_test(a_value_that_is_neither_is_an_error),
    };

    if (!engine_start("auto")) return 1;
    int failed = cmocka_run_group_tests(hazard_5, NULL, NULL);
    engine_stop();
    return failed > 0;
}
