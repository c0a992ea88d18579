/* Loading ranges of files, for engines with their own parser. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "format/store/store.h"
#include "load/loader.h"

typedef struct range_list {
    const hr_range *given;
    size_t count;
    const hr_range **sorted; /* owned, like the next two */
    hr_item *items;
    hr_source **sources;
    size_t source_count;
} range_list;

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

static hr_status add_range(const hr_loader *loader, range_list *list, size_t at) {
    const hr_range *range = list->sorted[at];

    if (at == 0 || compare_sources(list->sorted[at - 1], range) != 0) {
        hr_source **added = &list->sources[list->source_count];

        HR_TRY(range->path ? hr_source_from_path(range->path, added)
                           : hr_source_from_descriptor(range->descriptor, added));
        list->source_count++;
    }
    const hr_source *source = list->sources[list->source_count - 1];
    if (!hr_fits(range->offset, range->size, source->size)) {
        return hr_fail(HR_BAD_FILE, "%s: %" PRIu64 " bytes from offset %" PRIu64 " leave the file, which has %" PRIu64,
                       source->name, range->size, range->offset, source->size);
    }
    list->items[at] = (hr_item){.source = list->source_count - 1,
                                .offset = range->offset,
                                .size = range->size,
                                .number = (size_t)(range - list->given)};
    return hr_loader_set_span(loader, &list->items[at], range->span, range->size);
}

static hr_status move_ranges(hr_loader *loader, range_list *list) {
    if (!list->given && list->count > 0) return hr_fail_null("ranges");
    list->sorted = (const hr_range **)calloc(hr_max(list->count, 1), sizeof(const hr_range *));
    list->items = calloc(hr_max(list->count, 1), sizeof *list->items);
    list->sources = (hr_source **)calloc(hr_max(list->count, 1), sizeof(hr_source *));
    if (!list->sorted || !list->items || !list->sources) return hr_fail_memory("the plan of a load");
    for (size_t i = 0; i < list->count; i++) list->sorted[i] = &list->given[i];
    qsort((void *)list->sorted, list->count, sizeof(const hr_range *), by_source_and_offset);

    for (size_t i = 0; i < list->count; i++) {
        hr_status status = add_range(loader, list, i);

        if (status != HR_OK)
            return hr_fail(status, "range %zu: %s", (size_t)(list->sorted[i] - list->given), hr_last_error());
    }
    HR_TRY(hr_check_overlap(list->items, list->count, "ranges"));
    HR_TRY(hr_loader_reserve(loader, list->source_count));
    for (size_t i = 0; i < list->source_count; i++) loader->inputs[i].source = list->sources[i];
    HR_TRY(hr_loader_begin(loader, list->items, list->count, true));
    return hr_loader_submit(loader, list->items, list->count, loader->options.stream, false);
}

hr_status hr_load_ranges(hr_device *device, const hr_range *ranges, size_t count, const hr_load_options *options) {
    range_list list = {.given = ranges, .count = count};
    hr_loader loader;
    hr_status status = hr_loader_init(&loader, device, options);

    status = hr_loader_end(&loader, status == HR_OK ? move_ranges(&loader, &list) : status);
    for (size_t i = 0; i < list.source_count; i++) hr_source_close(list.sources[i]);
    free((void *)list.sources);
    free(list.items);
    free((void *)list.sorted);
    return status;
}
