/* A load on the CPU device with 5 ms added to every read, as on a network mount, beside one sequential reader of the
 * same chunks.   Usage: bench_slow_reads FOLDER   It needs 2 GiB there. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "measure.h"

static const size_t size = 2 * GIB;

/* The linker sends every preadv() here, the library's too. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
ssize_t __real_preadv(int descriptor, const struct iovec *parts, int count, off_t offset);
ssize_t __wrap_preadv(int descriptor, const struct iovec *parts, int count, off_t offset);

ssize_t __wrap_preadv(int descriptor, const struct iovec *parts, int count, off_t offset) {
    usleep(5000);
    return __real_preadv(descriptor, parts, count, offset);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static size_t chunk_size(const hr_device *device) {
    size_t i = 0;

    while (strcmp(hr_device_setting(device, i)->name, "HEADRACE_CHUNK_SIZE") != 0) i++;
    return hr_device_setting(device, i)->value;
}

static void read_in_order(int file, hr_span span) {
    size_t chunk = chunk_size(span.device);

    for (size_t at = 0; at < size; at += chunk) {
        struct iovec part = {.iov_base = (char *)span.address + at, .iov_len = size - at < chunk ? size - at : chunk};

        require(preadv(file, &part, 1, (off_t)at) == (ssize_t)part.iov_len, "a read failed");
    }
}

static void take_turn(int file, bool sequential, samples *times) {
    hr_device *device = NULL;
    hr_buffer *buffer = NULL;

    require_ok(hr_device_open("cpu", NULL, &device));
    if (sequential && times->count == 0) print_hardware(device);
    double start = now();
    require_ok(hr_buffer_create(device, size, &buffer));
    hr_range range = {.descriptor = file, .size = size, .span = hr_buffer_span(buffer)};
    if (sequential) {
        read_in_order(file, range.span);
    } else {
        require_ok(hr_load_ranges(device, &range, 1, NULL));
    }
    add_sample(times, now() - start);
    require_bytes(range.span.address, size, 0, 0);
    hr_buffer_destroy(buffer);
    hr_device_close(device);
}

int main(int argc, char **argv) {
    static samples times[2];

    require(argc == 2, "usage: bench_slow_reads FOLDER");
    int file = open(argv[1], O_TMPFILE | O_RDWR, 0600);
    require(file >= 0, "cannot make a file in FOLDER");
    write_bytes(file, size);
    for (size_t step = 0; step < 4; step++) take_turn(file, whose_turn(step, 2) == 1, &times[whose_turn(step, 2)]);
    print_samples("headrace", &times[0], size);
    print_samples("one sequential reader", &times[1], size);
    printf("  %.1f times as fast\n", median(&times[1]) / median(&times[0]));
    return close(file);
}
