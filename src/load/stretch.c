/* Telling a source which bytes are coming. A stretch is a row of chunks that lie together in their source. */
#include "base/os_memory.h"
#include "load/gather.h"
#include "load/loader.h"

typedef struct stretch {
    hr_input *input;
    uint64_t begin, end;
    uint64_t gap; /* the widest within it */
} stretch;

/* Under the lock. False unless the chunk is read from start to end, with its gaps. */
static bool stretch_of(const hr_loader *loader, size_t number, stretch *out) {
    const hr_chunk *chunk = (const hr_chunk *)loader->chunks.items + number;
    const hr_pattern *pattern = chunk->items->pattern;

    *out = (stretch){&loader->inputs[chunk->items->source], chunk->begin, chunk->end,
                     hr_max(HR_LARGEST_GAP, pattern ? hr_walk_gap(&pattern->source) : 0)};
    if (out->gap > out->input->source->traits.skip_gap) return false;
    return !pattern || hr_gather_extent(chunk->items, chunk->begin, chunk->end - chunk->begin, &out->begin, &out->end);
}

/* Under the lock. Adds the chunk if it lies at one end. A step back wraps round, and so is too wide a gap. */
static bool extend(const hr_loader *loader, stretch *self, size_t number, bool forwards) {
    stretch next;

    if (!stretch_of(loader, number, &next) || next.input != self->input) return false;
    if ((forwards ? next.begin - self->end : self->begin - next.end) > next.gap) return false;
    *(forwards ? &self->end : &self->begin) = forwards ? next.end : next.begin;
    return true;
}

void hr_stretch_announce(hr_loader *loader, size_t number, size_t end) {
    stretch run;

    hr_lock(&loader->lock);
    bool is_dense = stretch_of(loader, number, &run);
    for (size_t i = number + 1; is_dense && i < end && extend(loader, &run, i, true);) i++;
    hr_unlock(&loader->lock);
    if (is_dense) hr_reader_announce(&run.input->reader, run.begin, run.end);
}

/* Huge pages are read fastest, but the kernel then reads a few MiB past a stretch, so short ones do without. */
void hr_stretch_prefetch(hr_loader *loader, size_t number) {
    const size_t most_neighbours = 64; /* on each side, so that tiny chunks take linear time */
    size_t first = number;
    size_t last = number;
    stretch own;

    hr_lock(&loader->lock);
    bool is_dense = stretch_of(loader, number, &own);
    const uint64_t long_enough = hr_min(64 * HR_MIB, own.input->source->size / 2);
    stretch all = own;
    while (is_dense && first > 0 && number - first < most_neighbours && all.end - all.begin < long_enough &&
           extend(loader, &all, first - 1, false))
        first--;
    while (is_dense && last + 1 < loader->chunks.count && last - number < most_neighbours &&
           all.end - all.begin < long_enough && extend(loader, &all, last + 1, true))
        last++;
    hr_unlock(&loader->lock);

    /* A loop over small tensors needs the kernel's read-ahead. */
    if (!is_dense || all.end - all.begin < HR_HUGE_PAGE / 2) return;
    (all.end - all.begin < long_enough ? hr_reader_request : hr_reader_prefetch)(&own.input->reader, own.begin,
                                                                                 own.end - own.begin);
}
