/* Small programs for `headrace check`, which know nothing of headrace: one with each hazard, and correct ones that look
 * much the same. Usage: PROGRAM NAME INCLUDE_FOLDER. They leave what they made to the end of the process. */
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu.h"

#define MIB ((size_t)1 << 20)
#define PROGRAM(name) static __attribute__((noinline)) void name(void)

enum { SIZE = 64 << 10, STEPS = 6, GRAPHS = 5, THREADS = 1024 };

static const char *include_folder;
static void *stream;
static char *device, *pinned;
static uint64_t count = SIZE;

static char *new_pages(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void expect_on_device(const char *address, int value) {
    char *landing = new_pinned(1);

    DOWNLOAD(landing, (char *)address, 1, stream);
    SYNCHRONIZE(stream);
    MUST(*landing != value);
}

/* ---- Hazard 1 ---- */

PROGRAM(large_upload) { MUST(TRY_UPLOAD_NOW(new_device(65 * MIB), new_pages(65 * MIB), 65 * MIB)); }

PROGRAM(upload_too_large_to_pin) { (void)TRY_UPLOAD_NOW(new_device(3072 * MIB), new_pages(3072 * MIB), 3072 * MIB); }

PROGRAM(upload_in_windows) {
    char *to = new_device(65 * MIB);
    char *from = new_pages(65 * MIB);

    MUST(TRY_UPLOAD_NOW(to, from, 64 * MIB));
    MUST(TRY_UPLOAD_NOW(to + 64 * MIB, from + 64 * MIB, MIB));
}

/* ---- Hazard 2 ---- */

PROGRAM(pageable_download) {
    char word[8];

    for (int step = 0; step < STEPS; step++) DOWNLOAD(word, device, sizeof word, stream);
    SYNCHRONIZE(stream);
}

PROGRAM(registered_download) {
    char *host = new_pages(SIZE);

    REGISTER(host, SIZE);
    DOWNLOAD(host, device, SIZE, stream);
    SYNCHRONIZE(stream);
    UNREGISTER(host);
}

PROGRAM(pinned_download) {
    DOWNLOAD(pinned, device, SIZE, stream);
    SYNCHRONIZE(stream);
}

/* ---- Hazard 3 ---- */

static void capture_products(bool workspace_for_each, bool graphs_stay) {
    char *workspace = new_device(4 * MIB);

    multiply(workspace, 4 * MIB, stream);
    for (int i = 0; i < GRAPHS; i++) {
        if (workspace_for_each) workspace = new_device(4 * MIB);
        BEGIN_CAPTURE(stream);
        multiply(workspace, 4 * MIB, stream);
        void *graph = end_capture(stream);
        LAUNCH_GRAPH(graph, stream);
        SYNCHRONIZE(stream);
        if (!graphs_stay) DESTROY_GRAPH(graph);
    }
}

PROGRAM(workspace_for_each_graph) { capture_products(true, true); }
PROGRAM(one_workspace) { capture_products(false, true); }
PROGRAM(one_graph_at_a_time) { capture_products(true, false); }

/* As a pool that graphs share does: each graph's data lies where the last one's workspace was. */
PROGRAM(recycled_workspaces) {
    void *kernel = copy_kernel(include_folder);
    char *last = device;

    multiply(NULL, 0, stream);
    for (int i = 0; i < GRAPHS; i++) {
        char *workspace = new_device(4 * MIB);

        BEGIN_CAPTURE(stream);
        MUST(TRY_LAUNCH(kernel, 1, 1, stream, &last, &device, &count));
        multiply(workspace, 4 * MIB, stream);
        end_capture(stream);
        last = workspace;
    }
}

/* ---- Hazard 4 ---- */

/* As the stub that a compiler makes, it has its kernel's name. */
static void copy_bytes(void *kernel, unsigned blocks) {
    (void)TRY_LAUNCH(kernel, blocks, THREADS, stream, &device, &device, &count);
}

/* The launch is only captured, as the simulator would run its every thread. */
static void capture_launch(unsigned blocks) {
    void *kernel = copy_kernel(include_folder);

    BEGIN_CAPTURE(stream);
    copy_bytes(kernel, blocks);
    end_capture(stream);
}

PROGRAM(large_launch) { capture_launch(UINT32_MAX / THREADS + 1); }
PROGRAM(clamped_launch) { capture_launch(UINT32_MAX / THREADS); }

/* ---- Hazard 5 ---- */

PROGRAM(refill_too_early) {
    for (int step = 0; step < STEPS; step++) {
        memset(pinned, step, SIZE);
        UPLOAD(device, pinned, SIZE, stream);
    }
    SYNCHRONIZE(stream);
}

PROGRAM(one_byte_once) {
    UPLOAD(device, pinned, SIZE, NULL);
    pinned[SIZE - 1]++;
    SYNCHRONIZE(NULL);
}

PROGRAM(refill_before_the_exit) {
    UPLOAD(device, pinned, SIZE, stream);
    pinned[0]++;
}

PROGRAM(upload_before_a_sudden_end) {
    UPLOAD(device, pinned, SIZE, stream);
    _exit(0);
}

/* As main()'s own buffers go. A device holds on to registered pages. */
PROGRAM(unmap_before_the_exit) {
    char *host = new_pages(SIZE);

    REGISTER(host, SIZE);
    UPLOAD(device, host, SIZE, stream);
    munmap(host, SIZE);
}

static void leave(int signal) {
    (void)signal;
    exit(0); /* NOLINT(bugprone-signal-handler, cert-sig30-c): as many programs do */
}

/* The signal comes when the checker first looks at the second upload's bytes. */
PROGRAM(exit_from_a_signal) {
    char *host = new_pages(SIZE);

    REGISTER(host, SIZE);
    UPLOAD(device, pinned, SIZE, stream);
    signal(SIGSEGV, leave);
    mprotect(host, SIZE, PROT_NONE);
    UPLOAD(device, host, SIZE, stream);
}

static void ring(int lag) {
    void *kernel = copy_kernel(include_folder);
    void *events[STEPS];
    char *result = new_device(SIZE);

    for (int step = 0; step < STEPS; step++) {
        char *slot = pinned + step % 2 * SIZE / 2;

        if (step >= lag) AWAIT(events[step - lag]);
        memset(slot, step, SIZE / 2);
        UPLOAD(device, slot, SIZE / 2, stream);
        MUST(TRY_LAUNCH(kernel, 1, THREADS, stream, &result, &device, &count));
        events[step] = new_event();
        RECORD(events[step], stream);
    }
    SYNCHRONIZE(stream);
}

PROGRAM(ring_that_waits_too_little) { ring(3); }
PROGRAM(ring_that_waits) { ring(2); }

PROGRAM(wait_for_the_wrong_stream) {
    void *other = new_stream();

    UPLOAD(device, pinned, SIZE, stream);
    SYNCHRONIZE(other);
    memset(pinned, 1, SIZE);
    SYNCHRONIZE(stream);
}

static void replay(bool waits) {
    BEGIN_CAPTURE(stream);
    UPLOAD(device, pinned, SIZE, stream);
    void *graph = end_capture(stream);

    for (int step = 0; step < STEPS; step++) {
        memset(pinned, step, SIZE);
        LAUNCH_GRAPH(graph, stream);
        if (waits) SYNCHRONIZE(stream);
    }
    SYNCHRONIZE(stream);
}

PROGRAM(refill_under_a_graph) { replay(false); }
PROGRAM(refill_after_a_graph) { replay(true); }

static void read_in_place(bool waits) {
    void *kernel = copy_kernel(include_folder);

    for (int step = 0; step < STEPS; step++) {
        memset(pinned, step, SIZE);
        MUST(TRY_LAUNCH(kernel, 1, THREADS, stream, &device, &pinned, &count));
        if (waits) SYNCHRONIZE(stream);
    }
    SYNCHRONIZE(stream);
}

PROGRAM(refill_under_a_kernel) { read_in_place(false); }
PROGRAM(refill_after_a_kernel) { read_in_place(true); }

/* The host learns of the end by no wait, so only the timer ends the hold. */
PROGRAM(refill_after_polling) {
    void *event = new_event();

    for (int step = 0; step < STEPS; step++) {
        memset(pinned, step, SIZE);
        UPLOAD(device, pinned, SIZE, stream);
        RECORD(event, stream);
        while (!IS_DONE(event)) usleep(100);
    }
    expect_on_device(device, STEPS - 1);
}

PROGRAM(filled_by_a_download) {
    void *event = new_event();

    FILL(device, 7, SIZE, stream);
    DOWNLOAD(pinned, device, SIZE, stream);
    UPLOAD(device, pinned, SIZE, stream);
    RECORD(event, stream);
    AWAIT(event);
}

static void write_next(void *host) { memset(host, *(char *)host + 1, SIZE); }

PROGRAM(filled_by_earlier_work) {
    void *kernel = copy_kernel(include_folder);
    void *other = new_stream();
    void *event = new_event();
    char *source = new_device(SIZE);

    for (unsigned char step = 0; step < 3; step++) {
        FILL(source, (unsigned char)(10 + step), SIZE, stream);
        DOWNLOAD(pinned, source, SIZE, stream);
        UPLOAD(device, pinned, SIZE, stream);
        FILL(source, (unsigned char)(20 + step), SIZE, stream);
        MUST(TRY_LAUNCH(kernel, 1, THREADS, stream, &pinned, &source, &count));
        UPLOAD(device, pinned, SIZE, stream);
        CALL_HOST(stream, write_next, pinned);
        UPLOAD(device, pinned, SIZE, stream);
        RECORD(event, stream);
        FOLLOW(other, event);
        CALL_HOST(other, write_next, pinned);
        RECORD(event, other);
        FOLLOW(stream, event);
        UPLOAD(device, pinned, SIZE, stream);
    }
    expect_on_device(device, 24);
}

/* Work on the legacy stream follows the download, and the second upload follows that work. */
PROGRAM(filled_by_way_of_the_legacy_stream) {
    char *result = new_device(SIZE);
    void *blocking[2];

    for (int i = 0; i < 2; i++) MUST(EITHER(cuStreamCreate, hipStreamCreateWithFlags)(&blocking[i], 0));
    UPLOAD(result, pinned, 1, blocking[0]);
    FILL(device, 7, 1, blocking[1]);
    DOWNLOAD(pinned + 1, device, 1, blocking[1]);
    FILL(device, 8, 1, NULL);
    UPLOAD(result, pinned + 1, 1, blocking[0]);
    SYNCHRONIZE(blocking[1]);
    SYNCHRONIZE(blocking[0]);
    expect_on_device(result, 7);
}

static atomic_bool written;

static void await_the_host(void *unused) {
    (void)unused;
    while (!written) usleep(100);
}

/* The first upload starts a hold, which the second must not join. */
static void queue_behind_a_gate(void) {
    UPLOAD(device, pinned, SIZE / 2, stream);
    CALL_HOST(stream, await_the_host, NULL);
    UPLOAD(device, pinned + SIZE / 2, SIZE / 2, stream);
}

static void write_and_open_the_gate(void) {
    memset(pinned + SIZE / 2, 7, SIZE / 2);
    written = true;
    expect_on_device(device, 7);
}

PROGRAM(filled_behind_a_gate) {
    queue_behind_a_gate();
    write_and_open_the_gate();
}

PROGRAM(filled_behind_a_graphs_gate) {
    BEGIN_CAPTURE(stream);
    queue_behind_a_gate();
    LAUNCH_GRAPH(end_capture(stream), stream);
    write_and_open_the_gate();
}

/* CUDA runs the second launch after the first, with no event between them. */
PROGRAM(one_graph_on_two_streams) {
    void *other = EITHER(new_stream(), stream);

    FILL(device, 7, SIZE, stream);
    BEGIN_CAPTURE(stream);
    DOWNLOAD(pinned, device, SIZE, stream);
    UPLOAD(device, pinned, SIZE, stream);
    void *graph = end_capture(stream);
    LAUNCH_GRAPH(graph, stream);
    LAUNCH_GRAPH(graph, other);
    SYNCHRONIZE(stream);
    SYNCHRONIZE(other);
}

PROGRAM(refill_after_a_refusal) {
    MUST(TRY_UPLOAD(device + 1, pinned, SIZE, stream) == 0);
    memset(pinned, 1, SIZE);
    SYNCHRONIZE(stream);
}

PROGRAM(refill_a_pageable_source) {
    char *host = new_pages(SIZE);

    UPLOAD(device, host, SIZE, stream);
    memset(host, 1, SIZE);
    SYNCHRONIZE(stream);
}

PROGRAM(upload_beside_a_capture) {
    void *other = new_stream();

    BEGIN_CAPTURE(other);
    FILL(device, 1, SIZE, other);
    UPLOAD(device, pinned, SIZE, stream);
    end_capture(other);
    SYNCHRONIZE(stream);
}

/* With no budget, its holds would take minutes. */
PROGRAM(many_polled_uploads) {
    void *event = new_event();

    for (int step = 0; step < 2000; step++) {
        UPLOAD(device, pinned, 1, stream);
        RECORD(event, stream);
        while (!IS_DONE(event)) continue;
    }
}

/* clang-format off */
#define PROGRAMS(X)                                                                                                    \
    X(large_upload) X(upload_too_large_to_pin) X(upload_in_windows) X(pageable_download) X(registered_download)        \
    X(pinned_download) X(workspace_for_each_graph) X(one_workspace) X(one_graph_at_a_time) X(recycled_workspaces)      \
    X(large_launch) X(clamped_launch) X(refill_too_early) X(one_byte_once) X(ring_that_waits_too_little)               \
    X(ring_that_waits) X(wait_for_the_wrong_stream) X(refill_under_a_graph) X(refill_after_a_graph)                    \
    X(refill_under_a_kernel) X(refill_after_a_kernel) X(refill_after_polling) X(filled_by_earlier_work)                \
    X(filled_behind_a_gate) X(filled_behind_a_graphs_gate) X(refill_after_a_refusal) X(refill_a_pageable_source)       \
    X(upload_beside_a_capture) X(many_polled_uploads) X(one_graph_on_two_streams) X(filled_by_a_download)        \
    X(filled_by_way_of_the_legacy_stream) X(refill_before_the_exit) X(upload_before_a_sudden_end)                      \
    X(unmap_before_the_exit) X(exit_from_a_signal)
#define ENTRY(name) {#name, name},
/* clang-format on */

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {PROGRAMS(ENTRY)};

    for (size_t i = 0; argc == 3 && i < sizeof programs / sizeof *programs; i++) {
        if (strcmp(argv[1], programs[i].name) != 0) continue;
        include_folder = argv[2];
        start_gpu();
        stream = new_stream();
        device = new_device(SIZE);
        pinned = new_pinned(SIZE);
        memset(pinned, 0, SIZE);
        programs[i].run();
        puts("done");
        return 0;
    }
    return 2;
}
