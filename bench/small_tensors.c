/* A mixture of experts through the C API: 50,000 tensors of about 100 KiB, from the page cache, parsing included,
 * in a fresh process each time.   Usage: bench_small_tensors FILE [DEVICE [RUNS]]   FILE is written if it is absent. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "measure.h"

/* The first loads fill the page cache, and the kernel promotes a page on its first few uses. */
enum { TENSORS = 50000, COLUMNS = 250, UNTIMED = 3 };

typedef struct results {
    samples whole;
    samples parsing;
    samples link; /* seconds a byte */
    uint64_t bytes;
} results;

/* 95 to 105 KiB, and rarely a multiple of the alignment, so that tensors do not lie on the device as in the file. */
static uint64_t rows_of(size_t tensor) { return 195 + tensor * 7 % 21; }

static void write_checkpoint(const char *path) {
    char *header = NULL;
    size_t length = 0;
    uint64_t end = 0;
    FILE *text = open_memstream(&header, &length);

    require(text != NULL, "out of memory");
    for (size_t i = 0; i < TENSORS; i++) {
        uint64_t begin = end;

        end += rows_of(i) * COLUMNS * 2;
        (void)fprintf(text,
                      "%c\"model.layers.%zu.mlp.experts.%zu.down_proj.weight\":{\"dtype\":\"BF16\",\"shape\":[%" PRIu64
                      ",%d],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}",
                      i == 0 ? '{' : ',', i / 500, i % 500, rows_of(i), COLUMNS, begin, end);
    }
    require(fputc('}', text) != EOF && fclose(text) == 0, "out of memory");

    int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    require(write(file, &length, 8) == 8 && write(file, header, length) == (ssize_t)length, "cannot write the file");
    write_bytes(file, end);
    require(fsync(file) == 0 && close(file) == 0, "cannot write the file");
    free(header);
}

/* A download for each tensor would take longer than the load, so neighbours come back together. */
static uint64_t check(const hr_checkpoint *checkpoint, const hr_weights *weights) {
    enum { GROUP = 500 };
    static char arrived[(size_t)GROUP * 128 * KIB];
    uint64_t offset = 0;

    require(hr_checkpoint_tensor_count(checkpoint) == TENSORS, "FILE is some other checkpoint");
    for (size_t first = 0; first < TENSORS; first += GROUP) {
        hr_span all, span;

        require_ok(hr_weights_span(weights, first, &all));
        require_ok(hr_weights_span(weights, first + GROUP - 1, &span));
        all.size = (size_t)((char *)span.address - (char *)all.address) + span.size;
        require(all.size <= sizeof arrived, "the tensors are not where they should be");
        require_ok(hr_download(arrived, all, all.size));
        for (size_t i = first; i < first + GROUP; i++, offset += span.size) {
            require_ok(hr_weights_span(weights, i, &span));
            require(span.size == rows_of(i) * COLUMNS * 2, "a tensor has the wrong size");
            require_bytes(arrived + ((char *)span.address - (char *)all.address), span.size, 0, offset);
        }
    }
    return offset;
}

static void load_once(const char *path, const char *name, bool is_timed, results *out) {
    hr_device *device = NULL;
    hr_checkpoint *checkpoint = NULL;
    hr_weights *weights = NULL;

    require_ok(hr_device_open(name, NULL, &device));
    double start = now();
    require_ok(hr_checkpoint_open(path, NULL, &checkpoint));
    if (is_timed) add_sample(&out->parsing, now() - start);
    require_ok(hr_load(checkpoint, device, NULL, &weights));
    if (is_timed) add_sample(&out->whole, now() - start);

    if (is_timed) {
        out->bytes = check(checkpoint, weights);
        if (out->link.count == 0) print_hardware(device);
        add_sample(&out->link, 1 / measure_link(device, HR_UPLOAD));
    }
    hr_weights_destroy(weights);
    hr_checkpoint_close(checkpoint);
    hr_device_close(device);
}

int main(int argc, char **argv) {
    results *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    long runs = argc > 3 ? strtol(argv[3], NULL, 10) : 5;

    require(argc > 1 && runs > 0, "usage: bench_small_tensors FILE [DEVICE [RUNS]]");
    require(shared != MAP_FAILED, "out of memory");
    if (access(argv[1], F_OK) != 0) write_checkpoint(argv[1]);
    for (long i = -UNTIMED; i < runs; i++) {
        int status = 0;
        pid_t child = fork();

        if (child == 0) {
            load_once(argv[1], argc > 2 ? argv[2] : "auto", i >= 0, shared);
            return 0;
        }
        require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a run failed");
    }
    print_samples("50,000 tensors: parse, allocate, load", &shared->whole, shared->bytes);
    printf("  %.0f%% of the link; parsing took %.1f ms\n",
           100 * (double)shared->bytes / median(&shared->whole) * median(&shared->link),
           1e3 * median(&shared->parsing));
    return 0;
}
