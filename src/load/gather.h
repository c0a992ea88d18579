/* Reading a chunk of an item that has a pattern: its runs are gathered, cast if need be, and packed or scattered. */
#ifndef HR_LOAD_GATHER_H
#define HR_LOAD_GATHER_H

#include "load/item.h"
#include "source/source.h"

typedef struct hr_gather {
    hr_reader *reader;
    bool expects_resident;
    bool may_map;
    const hr_item *item;
    uint64_t begin; /* among the bytes of the item's values on the device; like `size`, whole elements if it casts */
    size_t size;
    char *out;     /* where those go; or, if the pattern scatters, where its first byte does */
    char *scratch; /* from hr_carrier_scratch() */
} hr_gather;

/* `*resident` says whether the bytes are known to have been in the page cache before. */
hr_status hr_gather_run(const hr_gather *gather, bool *resident);

/* Where in the source those `size` of the item's bytes on the device lie. False, with the extent of the whole item,
 * unless they lie in order. */
bool hr_gather_extent(const hr_item *item, uint64_t begin, uint64_t size, uint64_t *first, uint64_t *end);

#endif
