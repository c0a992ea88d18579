/* Hazard 5 as a pair: a graph that reads one reused host buffer gets wrong inputs, and one fed by a ring gets none. */
#include "rig.h"

enum { STEPS = 200, WORD = 8 };

/* `peek` takes its input as a number, as a launch refuses a bare host buffer on an integrated device. */
static const char source[] = "#include <headrace/device_code.h>\n"
                             "HR_KERNEL(take, (hr_u64 *, log), (const hr_u64 *, input)) {\n"
                             "    HR_FOR_EACH(i, 1) log[++log[0]] = *input;\n"
                             "}\n"
                             "HR_KERNEL(peek, (hr_u64 *, log), (hr_u64, input)) {\n"
                             "    HR_FOR_EACH(i, 1) log[++log[0]] = *(const hr_u64 *)input;\n"
                             "}\n";

static hr_module *module;
static hr_span inputs_seen; /* a count, then the input of each step from 1 */

static hr_kernel *prepare(const char *name) {
    hr_kernel *kernel = NULL;

    inputs_seen = new_span((size_t)(STEPS + 1) * WORD);
    assert_ok(hr_module_compile(device, source, NULL, &module));
    assert_ok(hr_module_kernel(module, name, &kernel));
    return kernel;
}

static hr_status queue_step(hr_kernel *kernel, hr_argument input, hr_stream *on) {
    hr_argument arguments[] = {hr_writes(inputs_seen), input};
    hr_status status = queue_delay(on);

    return status == HR_OK ? hr_launch(kernel, 1, arguments, COUNT(arguments), on) : status;
}

static size_t count_wrong(void) {
    size_t wrong = 0;

    assert_ok(hr_stream_synchronize(stream));
    assert_int_equal(read_word(inputs_seen), STEPS);
    for (size_t step = 1; step <= STEPS; step++) wrong += read_word(word_of(inputs_seen, step)) != step;
    hr_module_destroy(module);
    print_message("%zu of %d inputs were wrong\n", wrong, STEPS);
    return wrong;
}

static void one_reused_host_buffer_gives_wrong_inputs(void **state) {
    hr_kernel *kernel = prepare("peek");
    volatile uint64_t *input = new_pinned(1);
    uint64_t address = (uintptr_t)input;
    hr_graph *graph = NULL;

    (void)state;
    assert_ok(hr_capture_begin(stream));
    assert_ok(queue_step(kernel, HR_VALUE(address), stream));
    assert_ok(hr_capture_end(stream, &graph));
    for (uint64_t step = 1; step <= STEPS; step++) {
        *input = step;
        assert_ok(hr_graph_launch(graph, stream));
    }
    hr_graph_destroy(graph);
    assert_true(count_wrong() > STEPS / 2);
}

static hr_status take_slot(void *kernel, hr_stream *on, const hr_ring_slot *slots) {
    return queue_step(kernel, hr_reads(slots[0].span), on);
}

static void a_ring_gives_none(void **state) {
    hr_replay *replay = NULL;
    hr_ring *ring = NULL;

    (void)state;
    assert_ok(hr_replay_create(take_slot, prepare("take"), &replay));
    assert_ok(hr_input_ring_create(device, 2, WORD, &ring));
    for (uint64_t step = 1; step <= STEPS; step++) {
        hr_ring_slot slot;

        assert_ok(hr_ring_acquire(ring, HR_FOREVER, &slot));
        *(uint64_t *)slot.host = step;
        assert_ok(hr_ring_replay(&slot, 1, stream, replay));
    }
    hr_ring_destroy(ring);
    hr_replay_destroy(replay);
    assert_int_equal(count_wrong(), 0);
}

static void an_integrated_device_refuses_to_launch_on_the_bare_buffer(void **state) {
    (void)state;
    reopen_with((hr_settings){.integrated = HR_ON});
    hr_span bare = {new_pinned(1), WORD, device};
    assert_fails(queue_step(prepare("take"), hr_reads(bare), stream), HR_UNSUPPORTED, "hr_input_ring_create()");
    hr_module_destroy(module);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(one_reused_host_buffer_gives_wrong_inputs),
        RIG_TEST(a_ring_gives_none),
        RIG_TEST(an_integrated_device_refuses_to_launch_on_the_bare_buffer),
    };

    return rig_start(argc, argv) ? cmocka_run_group_tests(tests, NULL, rig_finish) : 2;
}
