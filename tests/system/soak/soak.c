/* The run: rounds of work, each followed by a sample while every thread rests. The first quarter is warm-up. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "soak.h"

enum { WORKERS = 16, ROUNDS = 24, WARM_UP = ROUNDS / 4, PATIENCE_SECONDS = 120 };

static const char usage[] =
    "usage: test_soak DEVICE FOLDER [OPTION...]\n"
    "Writes a checkpoint into FOLDER, and works until a limit is reached. Give at least one.\n"
    "  --seconds N    the limit on time\n"
    "  --steps N      the limit on operations, for each of 16 threads in each of 24 rounds\n"
    "  --size KIB     the largest copy or tensor, from 64 (default: 81920, which is more than a window)\n"
    "  --no-captures  make no graphs\n"
    "  --under-tool   judge only headrace's own accounts, as under compute-sanitizer\n";

typedef struct worker {
    struct run *run;
    pthread_t thread;
    sem_t go;
    kit kit;
    _Atomic(const char *) doing;
    uint64_t done[KINDS], checked[KINDS];
} worker;

typedef struct run {
    world world;
    uint64_t seconds, steps;
    bool under_tool, over;
    double round_end;
    sem_t resting;
    atomic_bool retired[KINDS]; /* A kind that failed stops, and the others go on to show whether they work. */
    atomic_bool failed;
    worker workers[WORKERS];
} run;

static double now(void) {
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void fail(run *self, const char *what, const char *cause) {
    printf("FAILED %s: %s\n", what, cause);
    self->failed = true;
}

static size_t draw_kind(uint64_t *random) {
    uint64_t total = 0;
    size_t kind = 0;

    for (size_t i = 0; i < KINDS; i++) total += operations[i].weight;
    for (uint64_t left = draw(random, total); left >= operations[kind].weight;) left -= operations[kind++].weight;
    return kind;
}

/* A kit that met a failure holds unknown bytes and slots, so it is made anew. */
static bool take_step(worker *self) {
    kit *own = &self->kit;
    size_t kind = draw_kind(&own->random);
    uint64_t before = own->checked;

    if (self->run->retired[kind]) return true;
    self->doing = operations[kind].name;
    if (operations[kind].run(own)) {
        self->done[kind]++;
        self->checked[kind] += own->checked - before;
        return true;
    }
    if (!atomic_exchange(&self->run->retired[kind], true)) fail(self->run, self->doing, own->fault);
    kit_close(own);
    return kit_open(own, own->world, own->size, own->random);
}

static bool work_a_round(worker *self) {
    const run *all = self->run;

    for (uint64_t step = 0; (!all->steps || step < all->steps) && (!all->seconds || now() < all->round_end); step++) {
        if (!take_step(self)) return false;
    }
    self->doing = "check of a whole buffer";
    return check_arena(&self->kit, 0, self->kit.size);
}

static void *work(void *argument) {
    worker *self = argument;
    run *all = self->run;
    bool ok = kit_open(&self->kit, &all->world, all->world.size, (uint64_t)(self - all->workers + 1) << 32);

    if (!ok) fail(all, self->doing, self->kit.fault);
    for (;;) {
        self->doing = NULL;
        sem_post(&all->resting);
        while (sem_wait(&self->go) != 0) continue;
        if (all->over) break;
        if (ok && !(ok = work_a_round(self))) fail(all, self->doing, self->kit.fault);
    }
    kit_close(&self->kit);
    return NULL;
}

static void await_rest(run *self) {
    struct timespec limit = {.tv_sec = time(NULL) + (time_t)self->seconds / ROUNDS + PATIENCE_SECONDS};

    for (size_t resting = 0; resting < WORKERS;) {
        if (sem_timedwait(&self->resting, &limit) == 0) {
            resting++;
        } else if (errno == ETIMEDOUT) {
            for (size_t i = 0; i < WORKERS; i++) {
                const char *doing = self->workers[i].doing;

                if (doing) fail(self, doing, "it hangs");
            }
            _Exit(1);
        }
    }
}

static void release_workers(run *self) {
    for (size_t i = 0; i < WORKERS; i++) sem_post(&self->workers[i].go);
}

static void start_workers(run *self) {
    sem_init(&self->resting, 0, 0);
    for (worker *one = self->workers; one < self->workers + WORKERS; one++) {
        one->run = self;
        one->doing = "start of a thread";
        sem_init(&one->go, 0, 0);
        if (pthread_create(&one->thread, NULL, work, one) != 0) abort();
    }
    await_rest(self);
}

static void report_work(run *self, double seconds) {
    uint64_t all_done = 0, all_checked = 0;

    printf("\n%-16s %12s %16s\n", "operation", "count", "bytes checked");
    for (size_t kind = 0; kind < KINDS; kind++) {
        uint64_t done = 0, checked = 0;

        for (size_t i = 0; i < WORKERS; i++) {
            done += self->workers[i].done[kind];
            checked += self->workers[i].checked[kind];
        }
        printf("%-16s %12" PRIu64 " %16" PRIu64 "\n", operations[kind].name, done, checked);
        if (!checked && !self->retired[kind]) fail(self, operations[kind].name, "the run was too short to reach it");
        all_done += done;
        all_checked += checked;
    }
    printf("%-16s %12" PRIu64 " %16" PRIu64 " in %.1f s\n\n", "all", all_done, all_checked, seconds);
}

static void soak(run *self, bool (*pause)(bool paused)) {
    const hr_device_info *info = hr_device_describe(self->world.device);
    sample samples[ROUNDS];

    printf("%d threads on %s, %s, with up to %zu KiB at a time\nround seconds", WORKERS, info->name, info->product,
           self->world.size >> 10);
    print_gauge_names();
    start_workers(self);

    double start = now();
    for (size_t round = 0; round < ROUNDS; round++) {
        if (pause && !pause(false)) fail(self, "the host program", "it did not resume");
        self->round_end = start + (double)(self->seconds * (round + 1)) / ROUNDS;
        release_workers(self);
        await_rest(self);
        if (pause && !pause(true)) fail(self, "the host program", "it did not pause");
        printf("%5zu %7.1f", round + 1, now() - start);
        if (take_sample(self->world.device, &samples[round]) != HR_OK) fail(self, "sample", hr_last_error());
    }
    report_work(self, now() - start);
    if (!judge_samples(self->world.device, samples + WARM_UP - 1, ROUNDS - WARM_UP + 1, self->under_tool)) {
        fail(self, "memory", "it is not flat");
    }
    self->over = true;
    release_workers(self);
    for (size_t i = 0; i < WORKERS; i++) pthread_join(self->workers[i].thread, NULL);
}

static void check_that_nothing_is_left(run *self) {
    hr_memory_usage left = {.struct_size = sizeof left};

    if (hr_device_trim(self->world.device) != HR_OK || hr_device_usage(self->world.device, &left) != HR_OK) {
        fail(self, "the end", hr_last_error());
    }
    printf("at the end %" PRIu64 " bytes are on the device and %" PRIu64 " pinned; the peaks were %" PRIu64
           " and %" PRIu64 "\n",
           left.device, left.pinned, left.device_peak, left.pinned_peak);
    if (left.device || left.pinned) fail(self, "the end", "memory is left");
}

static bool parse(run *self, int argc, char **argv) {
    static const struct option options[] = {
        {"seconds", required_argument, NULL, 't'}, {"steps", required_argument, NULL, 'n'},
        {"size", required_argument, NULL, 's'},    {"no-captures", no_argument, NULL, 'c'},
        {"under-tool", no_argument, NULL, 'u'},    {0},
    };

    self->world = (world){.size = 80 * MIB, .captures = true};
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        char *end = "";
        uint64_t value = optarg ? strtoull(optarg, &end, 10) : 0;

        if (option == '?' || *end || value > MIB) return false;
        if (option == 't') self->seconds = value;
        if (option == 'n') self->steps = value;
        if (option == 's') self->world.size = value << 10;
        if (option == 'c') self->world.captures = false;
        if (option == 'u') self->under_tool = true;
    }
    for (size_t i = 0; i < KINDS; i++) self->retired[i] = operations[i].captures && !self->world.captures;
    return argc - optind == 2 && (self->seconds || self->steps) && self->world.size >= 64 << 10;
}

int soak_main(int argc, char **argv, bool (*pause)(bool paused)) {
    run self = {0};

    if (!parse(&self, argc, argv)) {
        (void)fputs(usage, stderr);
        return 2;
    }
    setlinebuf(stdout);
    self.world.folder = argv[optind + 1];
    if (world_open(&self.world, argv[optind]) == HR_OK) {
        soak(&self, pause);
        check_that_nothing_is_left(&self);
    } else {
        fail(&self, "the start", hr_last_error());
    }
    world_close(&self.world);
    printf("the soak %s\n", self.failed ? "FAILED" : "passed");
    return self.failed;
}
