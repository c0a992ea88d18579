/* Finds items by name, in a time that a file's author cannot stretch by choosing the names. */
#ifndef HR_FORMAT_NAMES_H
#define HR_FORMAT_NAMES_H

#include "format/storage.h"

#define HR_NO_ITEM SIZE_MAX

/* A hash table over a list whose items each start with their name, an hr_text. It borrows the items, so build it
 * again once they move. A zeroed one is empty. */
typedef struct hr_names {
    const char *items;
    size_t item_size;
    struct hr_name_slot *slots;
    size_t slot_count;
    uint64_t key[2];
    hr_text repeated; /* a name that several items had, if any did */
} hr_names;

/* Covers the items from `first` on. Where a name repeats, the last item stays and the others leave the list. */
hr_status hr_names_build(hr_names *names, hr_list *list, size_t item_size, size_t first);

/* The item's place in the list, or HR_NO_ITEM. */
size_t hr_names_find(const hr_names *names, hr_text name);

void hr_names_free(hr_names *names);

/* SipHash-1-3. */
uint64_t hr_hash(const uint64_t key[2], hr_text text);

/* For qsort(): orders items that start with a name by its bytes. */
int hr_compare_names(const void *a, const void *b);

/* A list of such items in that order, and the item of a name in it, or NULL. */
void hr_list_sort(hr_list *list, size_t item_size);
void *hr_list_search(const hr_list *sorted, size_t item_size, const char *name);

#endif
