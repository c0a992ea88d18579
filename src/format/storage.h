/* Memory for many small things: blocks, an arena that is freed as a whole, and a growing array. */
#ifndef HR_FORMAT_STORAGE_H
#define HR_FORMAT_STORAGE_H

#include "base/error.h"
#include "base/text.h"

/* Only HR_APPEND() sets a message. Zeroed structs are empty and ready for use. */

/* Large blocks are huge pages, as faulting in small ones would cost about as much as parsing their contents. */
void *hr_block_allocate(size_t size);
void hr_block_free(void *block, size_t size);

typedef struct hr_arena {
    struct hr_arena_block *newest;
    size_t used; /* of the newest block */
} hr_arena;

/* Aligned for pointers and 64-bit integers. NULL only on failure, even for size 0. */
void *hr_arena_allocate(hr_arena *arena, size_t size);

/* Copies `text` into the arena, adds a NUL, and points `text` at the copy. */
bool hr_arena_keep(hr_arena *arena, hr_text *text);

void hr_arena_free(hr_arena *arena);

typedef struct hr_list {
    void *items;
    size_t count;
    size_t capacity; /* in bytes */
} hr_list;

/* Room for so many more items. It may move the earlier ones. */
bool hr_list_reserve(hr_list *list, size_t item_size, size_t count);

/* Room for one more item, not initialised, or NULL. It may move the earlier ones. */
void *hr_list_push(hr_list *list, size_t item_size);

void hr_list_free(hr_list *list);

/* Adds a copy of the variable `item`. `what` names the list if memory runs out. */
#define HR_APPEND(list, item, what) hr_list_append(list, &(item), sizeof(item), what)
static inline hr_status hr_list_append(hr_list *list, const void *item, size_t item_size, const char *what) {
    void *place = hr_list_push(list, item_size);

    if (!place) return hr_fail_memory(what);
    memcpy(place, item, item_size);
    return HR_OK;
}

/* Points `item` at each one in turn, of a list that does not grow meanwhile. NOLINTBEGIN(*-macro-parentheses) */
#define HR_EACH(type, item, list)                                                                                      \
    for (type *item = (list).items; item && item < (type *)(list).items + (list).count; item++)
/* NOLINTEND(*-macro-parentheses) */

#endif
