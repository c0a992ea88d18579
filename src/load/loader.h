/* The load beneath tensors and ranges alike: checked items in, bytes on the device out. */
#ifndef HR_LOAD_LOADER_H
#define HR_LOAD_LOADER_H

#include "headrace/load.h"
#include "load/plan.h"
#include "load/source.h"
#include "transfer/pipeline.h"

typedef struct hr_loader {
    hr_device *device;
    hr_load_options options;
    hr_load_source *sources; /* owned */
    size_t source_count;
    hr_item *items; /* owned; sorted by source, then offset */
    size_t item_count;

    /* The bytes from each item's end to the next multiple of HR_ALIGNMENT are ours to write. */
    bool owns_padding;

    /* Optional: sets an item's address, in order, while earlier items are moving. */
    hr_status (*place)(void *context, hr_item *item);
    void *context;

    /* Set while it runs. */
    hr_chunk *chunks; /* owned */
    size_t chunk_count;
    size_t placed;
    bool spare_cache;
    bool resident; /* samples of its bytes were in memory */
    uint64_t total;
    _Atomic uint64_t done;
    _Atomic uint64_t past_cache;
} hr_loader;

/* Checks the arguments. Whatever it returns, end with hr_loader_destroy(). */
hr_status hr_loader_init(hr_loader *loader, hr_device *device, const hr_load_options *options);
hr_status hr_loader_reserve(hr_loader *loader, size_t sources, size_t items);
void hr_loader_destroy(hr_loader *loader);

/* Checks a caller's span and gives the item its address. */
hr_status hr_loader_set_span(const hr_loader *loader, hr_item *item, hr_span span);

/* Fails if two items overlap on the device. `noun` says what their numbers count. */
hr_status hr_loader_check_overlap(const hr_loader *loader, const char *noun);

hr_status hr_loader_run(hr_loader *loader);

/* The pipeline's `start`: reads one chunk and queues its copies. */
hr_status hr_loader_move_chunk(void *loader, size_t chunk, hr_lane *lane, char *slot);

/* What a chunk of a resident load leaves free in its slot. */
enum { HR_SLOT_SLACK = HR_ALIGNMENT };

#endif
