/* The soak: threads that mix loads, copies, launches and rings on one device, through the public API alone. */
#ifndef HR_TESTS_SOAK_H
#define HR_TESTS_SOAK_H

#include "headrace/headrace.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define MIB ((size_t)1 << 20)

/* Returns false from a function that has a `self`, with the cause in its fault. */
#define MUST(call)                                                                                                     \
    do {                                                                                                               \
        if ((call) != HR_OK) return blame(self, "%s: %s", #call, hr_last_error());                                     \
    } while (0)

enum { RING_SLOTS = 3, KINDS = 11 };

/* What all threads share, and none changes. */
typedef struct world {
    hr_device *device;
    hr_module *module;
    hr_kernel *kernel;
    const char *folder;        /* a sharded checkpoint, in which a tensor's name is its offset in `noise` */
    hr_checkpoint *checkpoint; /* of that folder */
    unsigned char *noise;      /* 2 * `size` seeded bytes: the source of all that is sent */
    size_t size;               /* the most bytes in one copy or tensor */
    bool captures;
} world;

/* One thread's belongings. `mirror` is what `arena` must hold. All four memories have `size` bytes. */
typedef struct kit {
    const world *world;
    size_t size, slot_size;
    uint64_t random;
    hr_stream *stream, *side;
    hr_event *event;
    hr_buffer *arena;
    hr_pinned *pinned;
    unsigned char *mirror, *landing;
    hr_ring *inputs, *results;
    hr_replay *replay;
    uint64_t checked; /* bytes that came back and were compared */
    char fault[768];
} kit;

typedef struct operation {
    const char *name;
    unsigned weight;
    bool captures;
    bool (*run)(kit *self);
} operation;

extern const operation operations[KINDS];

/* kit.c. A kit or a world that failed to open must still be closed. */
uint64_t draw(uint64_t *random, uint64_t bound);
size_t draw_size(uint64_t *random, size_t most); /* from 1, with every power of two as likely as the next */
__attribute__((format(printf, 2, 3))) bool blame(kit *self, const char *format, ...);
hr_span arena_part(const kit *self, size_t offset, size_t size);
bool compare(kit *self, const void *got, const void *expected, size_t size);
bool check_arena(kit *self, size_t offset, size_t size); /* and some bytes on both sides */
bool kit_open(kit *self, const world *shared, size_t size, uint64_t seed);
void kit_close(kit *self);

/* world.c. The kernel's twin on the host judges it. */
hr_status world_open(world *self, const char *device);
void world_close(world *self);
hr_status queue_scramble(const world *self, hr_span to, hr_span from, size_t size, hr_stream *stream);
void scramble(unsigned char *to, const unsigned char *from, size_t size);

/* gauges.c */
enum { RESIDENT, HEAP, PINNED, DESCRIPTORS, THREADS, DEVICE, DRIVER, GAUGES };

typedef struct sample {
    int64_t of[GAUGES];
} sample;

void print_gauge_names(void);
hr_status take_sample(hr_device *device, sample *out); /* and prints it */
bool judge_samples(hr_device *device, const sample *samples, size_t count, bool under_tool);

/* soak.c. The program, for a host that has threads of its own too. `pause` may be NULL. It is called with true before
 * each sample and with false after it, and fails the run by returning false. */
HR_API int soak_main(int argc, char **argv, bool (*pause)(bool paused));

#endif
