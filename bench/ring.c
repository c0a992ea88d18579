/* A ring against synchronizing every step, and against one reused host buffer, which is fast and wrong. In each step
 * the host works as long as the device does. Usage: bench_ring [DEVICE [MICROSECONDS_PER_STEP]] */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "measure.h"

enum { WORDS = 256, STEPS = 200, ROUNDS = 6, TURNS = 1000, BATCHES = 50, INPUT_SIZE = WORDS * sizeof(uint32_t) };
enum { SYNCHRONIZED, RACY, RING_OF_2, RING_OF_3, CONTENDERS };

static const char *const names[CONTENDERS] = {"synchronize every step", "one reused buffer (racy)", "ring of 2",
                                              "ring of 3"};

/* Row 0 of `answers` counts the steps. A bare host buffer comes as a number, since a launch may refuse it as a span. */
static const char source[] =
    "#include <headrace/device_code.h>\n"
    "HR_FUNCTION void think(hr_u32 *answers, hr_u32 x, hr_u64 i, hr_u32 rounds) {\n"
    "    for (hr_u32 round = 0; round < rounds; round++) x = (x ^ x >> 15) * 2654435761U + 1;\n"
    "    answers[++answers[i] * 256 + i] = x;\n"
    "}\n"
    "HR_KERNEL(on_span, (hr_u32 *, answers), (const hr_u32 *, input), (hr_u32, rounds)) {\n"
    "    HR_FOR_EACH(i, 256) think(answers, input[i], i, rounds);\n"
    "}\n"
    "HR_KERNEL(on_number, (hr_u32 *, answers), (hr_u64, input), (hr_u32, rounds)) {\n"
    "    HR_FOR_EACH(i, 256) think(answers, ((const hr_u32 *)input)[i], i, rounds);\n"
    "}\n";

typedef struct bench {
    hr_device *device;
    hr_stream *stream;
    hr_module *module;
    hr_kernel *on_span, *on_number;
    hr_buffer *answers, *input;
    hr_pinned *host;
    hr_graph *graph; /* a step on `host` */
    hr_ring *rings[CONTENDERS];
    hr_replay *replay;
    bool in_place;
    uint32_t rounds;
    double step_seconds;
} bench;

static uint32_t expected[STEPS + 1][WORDS], got[STEPS + 1][WORDS];

static hr_status queue_kernel(const bench *b, hr_kernel *kernel, hr_argument input, hr_stream *stream) {
    hr_argument arguments[] = {hr_writes(hr_buffer_span(b->answers)), input, HR_VALUE(b->rounds)};

    return hr_launch(kernel, WORDS, arguments, 3, stream);
}

static hr_status step_on_slot(void *user, hr_stream *stream, const hr_ring_slot *slots) {
    const bench *b = user;

    return queue_kernel(b, b->on_span, hr_reads(slots[0].span), stream);
}

static void capture_bare_step(bench *b) {
    uint64_t address = (uintptr_t)hr_pinned_data(b->host);

    hr_graph_destroy(b->graph);
    require_ok(hr_capture_begin(b->stream));
    if (b->in_place) {
        require_ok(queue_kernel(b, b->on_number, HR_VALUE(address), b->stream));
    } else {
        require_ok(hr_upload_async(hr_buffer_span(b->input), hr_pinned_data(b->host), INPUT_SIZE, b->stream));
        require_ok(queue_kernel(b, b->on_span, hr_reads(hr_buffer_span(b->input)), b->stream));
    }
    require_ok(hr_capture_end(b->stream, &b->graph));
}

static void clear_answers(const bench *b) {
    memset(got, 0, sizeof got);
    require_ok(hr_upload(hr_buffer_span(b->answers), got, sizeof got));
}

static double time_device_alone(bench *b) {
    capture_bare_step(b);
    clear_answers(b);
    double start = now();
    for (size_t step = 0; step < STEPS; step++) require_ok(hr_graph_launch(b->graph, b->stream));
    require_ok(hr_stream_synchronize(b->stream));
    return (now() - start) / STEPS;
}

/* The host then works for as long as the device was last seen to. */
static void calibrate(bench *b, double wanted_seconds) {
    b->rounds = 256;
    for (int pass = 0; pass < 5; pass++) b->rounds = 1 + (uint32_t)(b->rounds * wanted_seconds / time_device_alone(b));
    b->step_seconds = time_device_alone(b);
}

static uint32_t input_word(size_t step, size_t i) { return (uint32_t)(step * WORDS + i); }

/* The input comes word by word, as the work produces it. */
static void work_on_host(const bench *b, volatile uint32_t *input, size_t step) {
    double start = now();

    for (size_t i = 0; i < WORDS; i++) {
        while (now() - start < b->step_seconds * (double)(i + 1) / WORDS) continue;
        input[i] = input_word(step, i);
    }
}

static void run_step(const bench *b, size_t contender, size_t step) {
    hr_ring_slot slot;

    if (b->rings[contender]) {
        require_ok(hr_ring_acquire(b->rings[contender], HR_FOREVER, &slot));
        work_on_host(b, slot.host, step);
        require_ok(hr_ring_replay(&slot, 1, b->stream, b->replay));
        return;
    }
    work_on_host(b, hr_pinned_data(b->host), step);
    require_ok(hr_graph_launch(b->graph, b->stream));
    if (contender == SYNCHRONIZED) require_ok(hr_stream_synchronize(b->stream));
}

/* Gives the time of one step, and leaves the answers in `got`. */
static double run(const bench *b, size_t contender) {
    clear_answers(b);
    double start = now();
    for (size_t step = 1; step <= STEPS; step++) run_step(b, contender, step);
    require_ok(hr_stream_synchronize(b->stream));
    double seconds = now() - start;
    require_ok(hr_download(got, hr_buffer_span(b->answers), sizeof got));
    return seconds / STEPS;
}

/* The synchronized run is the reference. The host checks one word of each of its steps, as all would take minutes. */
static void make_reference(const bench *b) {
    (void)run(b, SYNCHRONIZED);
    memcpy(expected, got, sizeof got);
    for (size_t step = 1; step <= STEPS; step++) {
        uint32_t x = input_word(step, step % WORDS);

        for (uint32_t round = 0; round < b->rounds; round++) x = (x ^ x >> 15) * 2654435761U + 1;
        require(expected[step][step % WORDS] == x, "the device's answer differs from the host's");
    }
}

static size_t count_wrong_steps(void) {
    size_t wrong = 0;

    for (size_t step = 1; step <= STEPS; step++) wrong += memcmp(got[step], expected[step], INPUT_SIZE) != 0;
    return wrong;
}

static void print_time(const char *label, samples *set) {
    double middle = median(set);

    printf("  %-30s %8.2f us (%.2f to %.2f)", label, middle * 1e6, set->seconds[set->count / 10] * 1e6,
           set->seconds[set->count - 1 - set->count / 10] * 1e6);
}

static void compare(const bench *b) {
    static samples times[CONTENDERS];
    size_t wrong[CONTENDERS] = {0};

    memset(times, 0, sizeof times);
    for (size_t turn = 0; turn < (size_t)ROUNDS * CONTENDERS; turn++) {
        size_t who = whose_turn(turn, CONTENDERS);

        add_sample(&times[who], run(b, who));
        wrong[who] += count_wrong_steps();
        require(who == RACY || wrong[who] == 0, "a safe schedule gave a wrong answer");
    }
    for (size_t who = 0; who < CONTENDERS; who++) {
        print_time(names[who], &times[who]);
        printf("  %.2fx synchronized, %5.1f%% of racy, %zu of %d steps wrong\n",
               median(&times[SYNCHRONIZED]) / median(&times[who]), 100 * median(&times[RACY]) / median(&times[who]),
               wrong[who], ROUNDS * STEPS);
    }
}

static hr_status no_work(void *user, hr_stream *stream, const hr_ring_slot *slots) {
    (void)user, (void)stream, (void)slots;
    return HR_OK;
}

/* With few slots and no work, part of the time is the wait for the device to pass each event. */
static void time_turns(const bench *b, size_t slots) {
    static samples times;
    hr_ring *ring = NULL;
    char label[48];

    times.count = 0;
    require_ok(hr_input_ring_create(b->device, slots, INPUT_SIZE, &ring));
    for (size_t batch = 0; batch < BATCHES; batch++) {
        double start = now();

        for (size_t turn = 0; turn < TURNS; turn++) {
            hr_ring_slot slot;

            require_ok(hr_ring_acquire(ring, HR_FOREVER, &slot));
            require_ok(hr_ring_submit(&slot, 1, b->stream, no_work, NULL));
        }
        add_sample(&times, (now() - start) / TURNS);
    }
    hr_ring_destroy(ring);
    (void)snprintf(label, sizeof label, "acquire + submit, %zu slots", slots);
    print_time(label, &times);
    printf("\n");
}

static void open_bench(bench *b, const char *name) {
    hr_settings settings = {.struct_size = sizeof settings,
                            .integrated = b->in_place ? HR_ON : HR_DEFAULT,
                            .ring_copy = b->in_place ? HR_OFF : HR_ON};

    require_ok(hr_device_open(name, &settings, &b->device));
    require_ok(hr_stream_create(b->device, &b->stream));
    require_ok(hr_module_compile(b->device, source, NULL, &b->module));
    require_ok(hr_module_kernel(b->module, "on_span", &b->on_span));
    require_ok(hr_module_kernel(b->module, "on_number", &b->on_number));
    require_ok(hr_buffer_create(b->device, sizeof got, &b->answers));
    require_ok(hr_buffer_create(b->device, INPUT_SIZE, &b->input));
    require_ok(hr_pinned_create(b->device, INPUT_SIZE, &b->host));
    require_ok(hr_input_ring_create(b->device, 2, INPUT_SIZE, &b->rings[RING_OF_2]));
    require_ok(hr_input_ring_create(b->device, 3, INPUT_SIZE, &b->rings[RING_OF_3]));
    require_ok(hr_replay_create(step_on_slot, b, &b->replay));
    require(hr_ring_is_in_place(b->rings[RING_OF_2]) == b->in_place, "the ring took the other path");
}

static void close_bench(bench *b) {
    hr_replay_destroy(b->replay);
    hr_graph_destroy(b->graph);
    for (size_t who = 0; who < CONTENDERS; who++) hr_ring_destroy(b->rings[who]);
    hr_pinned_destroy(b->host);
    hr_buffer_destroy(b->input);
    hr_buffer_destroy(b->answers);
    hr_module_destroy(b->module);
    hr_stream_destroy(b->stream);
    hr_device_close(b->device);
}

int main(int argc, char **argv) {
    double wanted_seconds = (argc > 2 ? strtod(argv[2], NULL) : 500) * 1e-6;

    require(wanted_seconds >= 1e-5 && wanted_seconds <= 0.1, "a step takes 10 to 100000 microseconds");
    for (int path = 0; path < 2; path++) {
        bench b = {.in_place = path == 0};

        open_bench(&b, argc > 1 ? argv[1] : "auto");
        if (path == 0) print_hardware(b.device);
        calibrate(&b, wanted_seconds);
        printf("%s: host and device each work %.0f us a step\n", b.in_place ? "in place" : "copied",
               b.step_seconds * 1e6);
        make_reference(&b);
        compare(&b);
        time_turns(&b, 3);
        time_turns(&b, 16);
        close_bench(&b);
    }
    return 0;
}
