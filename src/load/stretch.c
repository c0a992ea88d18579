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

void hr_stretch_prefetch(hr_loader *loader, size_t number) {
    enum { MOST_NEIGHBOURS = 64 }; /* on each side, so that tiny chunks take linear time */
    stretch own;

    hr_lock(&loader->lock);
    bool is_dense = stretch_of(loader, number, &own);
    stretch all = own;
    size_t last = hr_min(number + MOST_NEIGHBOURS, loader->chunks.count - 1);
    for (size_t i = number;
         is_dense && i < last && all.end - own.end < HR_HUGE_PAGE && extend(loader, &all, i + 1, true);)
        i++;
    size_t first = number - hr_min(number, MOST_NEIGHBOURS);
    for (size_t i = number;
         is_dense && i > first && own.begin - all.begin < HR_HUGE_PAGE && extend(loader, &all, i - 1, false);)
        i--;
    hr_unlock(&loader->lock);
    /* A loop over small tensors needs the kernel's read-ahead. */
    if (!is_dense || all.end - all.begin < HR_HUGE_PAGE / 2) return;

    uint64_t from = hr_clamp(hr_round_up(all.begin, HR_HUGE_PAGE), own.begin, own.end);
    uint64_t to = hr_clamp(hr_round_down(all.end, HR_HUGE_PAGE), from, own.end);
    hr_reader_request(&own.input->reader, own.begin, from - own.begin);
    hr_reader_request(&own.input->reader, to, own.end - to);
    if (from < to) hr_reader_prefetch(&own.input->reader, from, to - from);
}
