/* Blocks, the arena and the growing array. */
#include "format/storage.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/os_memory.h"

static const size_t large_block = 2 * HR_MIB;

void *hr_block_allocate(size_t size) {
    return size < large_block ? malloc(size) : hr_pages_allocate(hr_round_up(size, large_block));
}

void hr_block_free(void *block, size_t size) {
    if (size < large_block) {
        free(block);
    } else {
        hr_pages_free(block, hr_round_up(size, large_block));
    }
}

typedef struct hr_arena_block {
    struct hr_arena_block *older;
    size_t size; /* these two fields included */
} arena_block;

static bool add_block(hr_arena *arena, size_t needed) {
    size_t usual = arena->newest ? hr_min(arena->newest->size * 8, large_block) : 4 * HR_KIB;
    size_t size = hr_max(usual, sizeof(arena_block) + needed);
    arena_block *block = hr_block_allocate(size);

    if (!block) return false;
    *block = (arena_block){.older = arena->newest, .size = size};
    *arena = (hr_arena){.newest = block, .used = sizeof *block};
    return true;
}

void *hr_arena_allocate(hr_arena *arena, size_t size) {
    size = hr_round_up(size, sizeof(uint64_t));
    if ((!arena->newest || size > arena->newest->size - arena->used) && !add_block(arena, size)) return NULL;
    arena->used += size;
    return (char *)arena->newest + arena->used - size;
}

bool hr_arena_keep(hr_arena *arena, hr_text *text) {
    char *copy = hr_arena_allocate(arena, text->size + 1);

    if (!copy) return false;
    memcpy(copy, text->data, text->size);
    copy[text->size] = '\0';
    text->data = copy;
    return true;
}

void hr_arena_free(hr_arena *arena) {
    while (arena->newest) {
        arena_block *block = arena->newest;

        arena->newest = block->older;
        hr_block_free(block, block->size);
    }
}

bool hr_list_reserve(hr_list *list, size_t item_size, size_t count) {
    size_t used = list->count * item_size;

    if (count * item_size <= list->capacity - used) return true;
    /* Capacity that is never touched costs nothing, and each move is a copy. */
    size_t capacity = hr_max(list->capacity * 4, used + hr_max(count, 16) * item_size);
    void *items = hr_block_allocate(capacity);
    if (!items) return false;
    if (used > 0) memcpy(items, list->items, used);
    hr_block_free(list->items, list->capacity);
    list->items = items;
    list->capacity = capacity;
    return true;
}

void *hr_list_push(hr_list *list, size_t item_size) {
    return hr_list_reserve(list, item_size, 1) ? (char *)list->items + list->count++ * item_size : NULL;
}

void hr_list_free(hr_list *list) {
    hr_block_free(list->items, list->capacity);
    *list = (hr_list){0};
}
