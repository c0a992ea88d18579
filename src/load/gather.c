#include "load/gather.h"

#include <stdatomic.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_mapping.h"
#include "base/os_memory.h"
#include "load/cast.h"
#include "transfer/pipeline.h"

enum {
    /* One half of the scratch takes a read with its gaps, and the other the values to cast. */
    WINDOW = HR_SCRATCH_SIZE / 2,
    /* The widest gaps that cost less to read than to skip with another read, from the page cache and from storage. */
    CACHED_GAP = 6 * 1024,
    STORAGE_GAP = 128 * 1024,
    /* A mapping pays for itself between these gaps, over a window or more. */
    LEAST_MAPPED_GAP = 1024,
    MOST_MAPPED_GAP = 64 * 1024,
};

static _Atomic hr_gather_method forced;

void hr_gather_force(hr_gather_method method) { forced = method; }

/* A place among a pattern's bytes. */
typedef struct cursor {
    const hr_pattern *pattern;
    uint64_t offset; /* in the file */
    uint64_t left;   /* of this run */
    uint64_t index[HR_MOST_AXES];
} cursor;

typedef struct reader {
    const hr_load_source *source;
    cursor at;
    uint64_t widest_gap; /* that one read goes through */
    const hr_mapping *mapping;
    char *window;
} reader;

/* `position` counts the bytes of the file that the item takes. */
static void seek(cursor *at, const hr_item *item, uint64_t position) {
    const hr_pattern *pattern = at->pattern = item->pattern;
    uint64_t runs = position / pattern->run;

    at->offset = item->offset + position % pattern->run;
    at->left = pattern->run - position % pattern->run;
    for (size_t i = 0; i < pattern->rank; runs /= pattern->axes[i++].count) {
        at->index[i] = runs % pattern->axes[i].count;
        at->offset += at->index[i] * pattern->axes[i].stride;
    }
}

/* Passes up to `most` bytes of this run, and returns how many. */
static inline size_t advance(cursor *at, size_t most) {
    const hr_pattern *pattern = at->pattern;
    size_t size = hr_min(at->left, most);

    at->offset += size;
    at->left -= size;
    if (at->left > 0) return size;
    at->offset -= at->left = pattern->run;
    for (size_t i = 0; i < pattern->rank; i++) {
        at->offset += pattern->axes[i].stride;
        if (++at->index[i] < pattern->axes[i].count) break;
        at->offset -= at->index[i] * pattern->axes[i].stride;
        at->index[i] = 0;
    }
    return size;
}

/* Each of these three reads some of the next `*size` bytes, and says how many. */

static hr_status read_run(reader *self, char *to, size_t *size) {
    uint64_t offset = self->at.offset;

    *size = advance(&self->at, *size);
    return hr_reader_read(&self->source->reader, offset, to, *size);
}

static hr_status read_window(reader *self, char *to, size_t *size) {
    cursor ahead = self->at;
    uint64_t first = ahead.offset;
    uint64_t end = first;
    size_t taken = 0;

    while (taken < *size && ahead.offset - end <= self->widest_gap &&
           ahead.offset - first + hr_min(ahead.left, *size - taken) <= WINDOW) {
        uint64_t offset = ahead.offset;
        size_t part = advance(&ahead, *size - taken);

        taken += part;
        end = offset + part;
    }
    if (taken <= self->at.left) return read_run(self, to, size);

    HR_TRY(hr_reader_read(&self->source->reader, first, self->window, end - first));
    for (*size = 0; *size < taken;) {
        const char *from = self->window + (self->at.offset - first);
        size_t part = advance(&self->at, taken - *size);

        memcpy(to + *size, from, part);
        *size += part;
    }
    return HR_OK;
}

static hr_status read_mapped(reader *self, char *to, size_t *size) {
    hr_io_part parts[HR_IO_PARTS];
    cursor ahead = self->at;
    size_t count = 0;
    size_t taken = 0;

    for (; count < HR_IO_PARTS && taken < *size; count++) {
        parts[count].iov_base = self->mapping->pages + ahead.offset;
        taken += parts[count].iov_len = advance(&ahead, *size - taken);
    }
    if (!hr_mapping_gather(self->mapping, parts, count, to, taken)) {
        self->mapping = NULL;
        return read_window(self, to, size);
    }
    self->at = ahead;
    *size = taken;
    return HR_OK;
}

static hr_status read_packed(reader *self, char *to, size_t size) {
    for (size_t done = 0, part = 0; done < size; done += part) {
        part = size - done;
        HR_TRY((self->mapping ? read_mapped : self->widest_gap > 0 ? read_window : read_run)(self, to + done, &part));
    }
    return HR_OK;
}

/* In pieces that the cast finds still in the CPU's cache, so each byte crosses the memory bus once. */
static hr_status read_and_cast(reader *self, const hr_gather *gather) {
    const hr_pattern *pattern = gather->item->pattern;
    size_t from_width = hr_dtype_block_bytes(pattern->from);
    size_t to_width = hr_dtype_block_bytes(pattern->to);
    char *values = gather->scratch + WINDOW;

    for (size_t done = 0; done < gather->size;) {
        size_t count = hr_min((gather->size - done) / to_width, WINDOW / from_width);

        HR_TRY(read_packed(self, values, count * from_width));
        hr_cast_run((hr_cast){
            .from = pattern->from, .to = pattern->to, .in = values, .out = gather->out + done, .count = count});
        done += count * to_width;
    }
    return HR_OK;
}

static uint64_t inner_gap(const hr_pattern *pattern) {
    return pattern->rank > 0 ? pattern->axes[0].stride - pattern->run : 0;
}

/* The small pages of tmpfs take longer to map than to copy. */
static bool should_map(const reader *self, hr_gather_method method, bool resident, uint64_t extent) {
    uint64_t gap = inner_gap(self->at.pattern);

    if (gap == 0 || self->source->source->traits.storage == HR_STORAGE_OTHER) return false;
    if (method != HR_GATHER_BEST) return method == HR_GATHER_MAPPED;
    return resident && self->source->source->traits.storage == HR_STORAGE_DISK && extent >= WINDOW &&
           gap >= LEAST_MAPPED_GAP && gap <= MOST_MAPPED_GAP;
}

static uint64_t widest_gap(hr_gather_method method, bool resident) {
    if (method == HR_GATHER_READS) return 0;
    return resident && method != HR_GATHER_WINDOWS ? CACHED_GAP : STORAGE_GAP;
}

static uint64_t bytes_in_file(const hr_pattern *pattern, uint64_t on_device) {
    return on_device / hr_dtype_block_bytes(pattern->to) * hr_dtype_block_bytes(pattern->from);
}

uint64_t hr_gather_footprint(const hr_pattern *pattern) {
    uint64_t bytes = pattern->run;
    uint64_t extent = pattern->run;

    for (size_t i = 0; i < pattern->rank; i++) {
        hr_axis axis = pattern->axes[i];
        uint64_t gap = axis.stride - extent;

        bytes = bytes * axis.count + (gap <= STORAGE_GAP ? gap * (axis.count - 1) : 0);
        extent += axis.stride * (axis.count - 1);
    }
    return bytes;
}

static bool is_resident(const hr_gather *gather, uint64_t first, uint64_t end) {
    const hr_load_source *source = gather->source;

    if (source->source->traits.storage == HR_STORAGE_MEMORY) return true;
    /* Asking takes microseconds, so a plain cast does it only where the answer matters. */
    if (gather->item->pattern->rank == 0 && !source->reader.spares_cache) return false;
    if (gather->expects_resident) return hr_reader_has_cached(&source->reader, end - 1);
    return hr_reader_residence(&source->reader, first, end - first) == HR_CACHED;
}

hr_status hr_gather_run(const hr_gather *gather, bool *resident) {
    hr_load_source *source = gather->source;
    const hr_pattern *pattern = gather->item->pattern;
    bool casts = pattern->from != pattern->to;
    uint64_t begin = casts ? bytes_in_file(pattern, gather->begin) : gather->begin;
    uint64_t size = casts ? bytes_in_file(pattern, gather->size) : gather->size;
    hr_gather_method method = forced;
    reader self = {.source = source, .window = gather->scratch};

    seek(&self.at, gather->item, begin + size - 1);
    uint64_t end = self.at.offset + 1;
    seek(&self.at, gather->item, begin);
    uint64_t first = self.at.offset;

    *resident = is_resident(gather, first, end);
    /* Over more than this, most of the range may be gaps that no read would touch. */
    bool dense = end - first <= 16 * size;
    if (source->cold && !*resident && dense && end - first >= HR_HUGE_PAGE / 2) {
        hr_reader_prefetch(&source->reader, first, end - first);
    }
    self.widest_gap = widest_gap(method, *resident);
    if (should_map(&self, method, *resident, end - first))
        self.mapping = hr_reader_map(&source->reader, first, end - first);

    hr_status status = casts ? read_and_cast(&self, gather) : read_packed(&self, gather->out, size);
    if (source->reader.spares_cache && !*resident) hr_reader_evict(&source->reader, first, end - first);
    return status;
}
