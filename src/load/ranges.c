/* Loading ranges of files, for engines with their own parser. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "load/loader.h"

static int compare_sources(const hr_range *a, const hr_range *b) {
    if (a->path && b->path) return a->path == b->path ? 0 : strcmp(a->path, b->path);
    if (a->path || b->path) return a->path ? -1 : 1;
    return (a->descriptor > b->descriptor) - (a->descriptor < b->descriptor);
}

static int by_source_and_offset(const void *left, const void *right) {
    const hr_range *a = *(const hr_range *const *)left;
    const hr_range *b = *(const hr_range *const *)right;
    int order = compare_sources(a, b);

    return order != 0 ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

static hr_status add_range(hr_loader *loader, const hr_range *range, size_t number, bool new_source) {
    if (new_source) {
        hr_source *opened;

        HR_TRY(range->path ? hr_source_from_file(range->path, &opened)
                           : hr_source_from_descriptor(range->descriptor, &opened));
        hr_load_source_init(&loader->sources[loader->source_count++], opened, true);
    }
    const hr_source *source = loader->sources[loader->source_count - 1].source;
    if (!hr_fits(range->offset, range->size, source->size)) {
        return hr_fail(HR_BAD_FILE, "%s: %" PRIu64 " bytes from offset %" PRIu64 " leave the file, which has %" PRIu64,
                       source->name, range->size, range->offset, source->size);
    }
    hr_item *item = &loader->items[loader->item_count++];
    *item =
        (hr_item){.source = loader->source_count - 1, .offset = range->offset, .size = range->size, .number = number};
    return hr_loader_set_span(loader, item, range->span);
}

static hr_status add_sorted(hr_loader *loader, const hr_range *ranges, const hr_range **sorted, size_t count) {
    size_t sources = 0;

    for (size_t i = 0; i < count; i++) sources += i == 0 || compare_sources(sorted[i - 1], sorted[i]) != 0;
    HR_TRY(hr_loader_reserve(loader, sources, count));
    for (size_t i = 0; i < count; i++) {
        size_t number = (size_t)(sorted[i] - ranges);
        hr_status status =
            add_range(loader, sorted[i], number, i == 0 || compare_sources(sorted[i - 1], sorted[i]) != 0);

        if (status != HR_OK) return hr_fail(status, "range %zu: %s", number, hr_last_error());
    }
    return hr_loader_check_overlap(loader, "ranges");
}

static hr_status add_ranges(hr_loader *loader, const hr_range *ranges, size_t count) {
    if (!ranges && count > 0) return hr_fail_null("ranges");

    const hr_range **sorted = calloc(hr_max(count, 1), sizeof(const hr_range *));
    if (!sorted) return hr_fail_memory("the plan of a load");
    for (size_t i = 0; i < count; i++) sorted[i] = &ranges[i];
    qsort(sorted, count, sizeof(const hr_range *), by_source_and_offset);
    hr_status status = add_sorted(loader, ranges, sorted, count);
    free(sorted);
    return status;
}

hr_status hr_load_ranges(hr_device *device, const hr_range *ranges, size_t count, const hr_load_options *options) {
    hr_loader loader;
    hr_status status = hr_loader_init(&loader, device, options);

    if (status == HR_OK) status = add_ranges(&loader, ranges, count);
    if (status == HR_OK) status = hr_loader_run(&loader);
    hr_loader_destroy(&loader);
    return status;
}
