#include "load/gather.h"

#include <string.h>

#include "base/error.h"
#include "load/cast.h"
#include "policy/reading.h"
#include "transfer/pipeline.h"

/* One half of the scratch takes a read with its gaps, and the other the values to cast or scatter. */
enum { WINDOW = HR_SCRATCH_SIZE / 2 };

typedef struct gatherer {
    const hr_reader *reader;
    hr_walker at;
    uint64_t widest_gap; /* that one read goes through */
    const hr_mapping *mapping;
    char *window;
    bool direct; /* every read goes through the window, in whole blocks */
} gatherer;

/* Each of these three reads some of the next `*size` bytes, and says how many. */

static hr_status read_run(gatherer *self, char *to, size_t *size) {
    uint64_t offset = self->at.offset;

    *size = hr_walker_advance(&self->at, *size);
    return hr_reader_read(self->reader, offset, to, *size);
}

static hr_status read_window(gatherer *self, char *to, size_t *size) {
    size_t room = self->direct ? WINDOW - 2 * HR_DIRECT_ALIGNMENT : WINDOW;
    hr_walker ahead = self->at;
    uint64_t first = ahead.offset;
    uint64_t end = first;
    size_t taken = 0;

    if (self->direct) *size = hr_min(*size, room);
    /* A step back wraps round, and so is too wide a gap. */
    while (taken < *size && ahead.offset - end <= self->widest_gap &&
           ahead.offset - first + hr_min(ahead.left, *size - taken) <= room) {
        uint64_t offset = ahead.offset;
        size_t part = hr_walker_advance(&ahead, *size - taken);

        taken += part;
        end = offset + part;
    }
    if (self->direct) {
        uint64_t block = hr_round_down(first, HR_DIRECT_ALIGNMENT);

        self->direct = hr_reader_read_direct(self->reader, block, self->window,
                                             hr_round_up(end - block, HR_DIRECT_ALIGNMENT), end - block);
        if (self->direct) first = block;
    }
    if (!self->direct && taken <= self->at.left) return read_run(self, to, size);
    if (!self->direct) HR_TRY(hr_reader_read(self->reader, first, self->window, end - first));

    for (*size = 0; *size < taken;) {
        const char *from = self->window + (self->at.offset - first);
        size_t part = hr_walker_advance(&self->at, taken - *size);

        memcpy(to + *size, from, part);
        *size += part;
    }
    return HR_OK;
}

static hr_status read_mapped(gatherer *self, char *to, size_t *size) {
    hr_io_part parts[HR_IO_PARTS];
    hr_walker ahead = self->at;
    size_t count = 0;
    size_t taken = 0;

    for (; count < HR_IO_PARTS && taken < *size; count++) {
        parts[count].iov_base = self->mapping->pages + ahead.offset;
        taken += parts[count].iov_len = hr_walker_advance(&ahead, *size - taken);
    }
    if (!hr_mapping_gather(self->mapping, parts, count, to, taken)) {
        self->mapping = NULL;
        return read_window(self, to, size);
    }
    self->at = ahead;
    *size = taken;
    return HR_OK;
}

static hr_status read_packed(gatherer *self, char *to, size_t size) {
    for (size_t done = 0, part = 0; done < size; done += part) {
        part = size - done;
        HR_TRY((self->mapping ? read_mapped : read_window)(self, to + done, &part));
    }
    return HR_OK;
}

static void scatter(hr_walker *at, const char *from, size_t size, char *origin) {
    for (const char *end = from + size; from < end;) {
        char *to = origin + at->offset;
        size_t part = hr_walker_advance(at, (size_t)(end - from));

        /* A transposition moves single elements, and a copy of a known size is one instruction. */
        switch (part) {
        case 2: memcpy(to, from, 2); break;
        case 4: memcpy(to, from, 4); break;
        default: memcpy(to, from, part);
        }
        from += part;
    }
}

static uint64_t bytes_in_source(const hr_pattern *pattern, uint64_t on_device) {
    if (pattern->from == pattern->to) return on_device;
    return on_device / hr_dtype_block_bytes(pattern->to) * hr_dtype_block_bytes(pattern->from);
}

/* In pieces that the next step finds still in the CPU's cache, so each byte crosses the memory bus once. */
static hr_status read_in_pieces(gatherer *self, const hr_gather *gather) {
    const hr_pattern *pattern = gather->item->pattern;
    size_t width = hr_dtype_block_bytes(pattern->to);
    /* A piece of one run is then one read, even a direct one. */
    size_t most = (WINDOW - 2 * HR_DIRECT_ALIGNMENT) / hr_max(hr_dtype_block_bytes(pattern->from), width) * width;
    bool scatters = pattern->scatter.rank > 0;
    hr_walker to;

    hr_walker_seek(&to, &pattern->scatter, 0, gather->begin);
    for (size_t done = 0; done < gather->size; done += most) {
        size_t size = hr_min(gather->size - done, most);
        char *values = gather->scratch + WINDOW;

        HR_TRY(read_packed(self, values, bytes_in_source(pattern, size)));
        if (pattern->from != pattern->to) {
            char *cast = scatters ? self->window : gather->out + done;

            hr_cast_run(
                (hr_cast){.from = pattern->from, .to = pattern->to, .in = values, .out = cast, .count = size / width});
            values = cast;
        }
        if (scatters) scatter(&to, values, size, gather->out);
    }
    return HR_OK;
}

static bool is_resident(const hr_gather *gather, uint64_t first, uint64_t end) {
    const hr_reader *reader = gather->reader;

    if (reader->source->traits.storage == HR_STORAGE_MEMORY) return true;
    /* Asking takes microseconds, so a plain cast does it only where the answer matters. */
    if (gather->item->pattern->source.rank == 0 && !reader->spares_cache) return false;
    if (gather->expects_resident) return hr_reader_has_cached(reader, end - 1);
    return hr_reader_residence(reader, first, end - first) == HR_CACHED;
}

bool hr_gather_extent(const hr_item *item, uint64_t begin, uint64_t size, uint64_t *first, uint64_t *end) {
    const hr_pattern *pattern = item->pattern;
    uint64_t from = bytes_in_source(pattern, begin);
    bool ascends = false;
    hr_walker at;

    *first = item->offset;
    *end = item->offset + hr_walk_extent(&pattern->source, &ascends);
    if (!ascends) return false;
    hr_walker_seek(&at, &pattern->source, item->offset, from + bytes_in_source(pattern, size) - 1);
    *end = at.offset + 1;
    hr_walker_seek(&at, &pattern->source, item->offset, from);
    *first = at.offset;
    return true;
}

hr_status hr_gather_run(const hr_gather *gather, bool *resident) {
    const hr_pattern *pattern = gather->item->pattern;
    uint64_t begin = bytes_in_source(pattern, gather->begin);
    uint64_t size = bytes_in_source(pattern, gather->size);
    hr_reader *reader = gather->reader;
    gatherer self = {.reader = reader, .window = gather->scratch};
    uint64_t first, end;

    (void)hr_gather_extent(gather->item, gather->begin, gather->size, &first, &end);
    hr_walker_seek(&self.at, &pattern->source, gather->item->offset, begin);
    *resident = is_resident(gather, first, end);
    hr_gather_facts facts = {.gap = hr_walk_gap(&pattern->source), .extent = end - first, .resident = *resident};
    hr_gathering way = hr_policy_gathering(&reader->source->traits, &facts);
    self.widest_gap = way.widest_gap;
    self.direct = reader->spares_cache && !*resident;
    if (way.maps && gather->may_map) self.mapping = hr_reader_map(reader, first, end - first);

    bool as_read = pattern->from == pattern->to && pattern->scatter.rank == 0;
    hr_status status = as_read ? read_packed(&self, gather->out, size) : read_in_pieces(&self, gather);
    if (reader->spares_cache && !*resident) hr_reader_evict(reader, first, end - first);
    return status;
}
