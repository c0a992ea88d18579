/* An open-addressed table under a keyed hash. */
#include "format/names.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_thread.h"

typedef struct hr_name_slot {
    uint32_t hash;
    uint32_t number; /* the item's place plus one; 0 in a free slot */
} name_slot;

static inline uint64_t rotate(uint64_t value, unsigned bits) { return value << bits | value >> (64 - bits); }

static inline void sip_round(uint64_t v[4]) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

uint64_t hr_hash(const uint64_t key[2], hr_text text) {
    uint64_t v[4] = {key[0] ^ 0x736F6D6570736575U, key[1] ^ 0x646F72616E646F6DU, key[0] ^ 0x6C7967656E657261U,
                     key[1] ^ 0x7465646279746573U};
    uint64_t word;
    size_t at = 0;

    for (; text.size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        absorb(v, word);
    }
    for (word = (uint64_t)text.size << 56; at < text.size; at++) {
        word |= (uint64_t)(unsigned char)text.data[at] << (at % 8 * 8);
    }
    absorb(v, word);
    v[2] ^= 0xFF;
    for (int i = 0; i < 3; i++) sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

static hr_text *name_at(const hr_names *names, size_t place) {
    return (hr_text *)(names->items + place * names->item_size);
}

/* The slot that holds `name`, or the free one where it belongs. */
static name_slot *seek(const hr_names *names, hr_text name, uint32_t hash) {
    for (size_t at = hash;; at++) {
        name_slot *slot = &names->slots[at & (names->slot_count - 1)];

        if (slot->number == 0) return slot;
        if (slot->hash == hash && hr_text_equal(*name_at(names, slot->number - 1), name)) return slot;
    }
}

/* Marks each item that a later one replaces by clearing its name, and says whether there was any. */
static bool fill(hr_names *names, size_t first, size_t end) {
    enum { BATCH = 16 };
    bool replaced = false;

    memset(names->slots, 0, names->slot_count * sizeof(name_slot));
    for (size_t batch = first; batch < end; batch += BATCH) {
        size_t count = hr_min(BATCH, end - batch);
        uint32_t hashes[BATCH];

        /* A batch waits for its cache misses together. */
        for (size_t i = 0; i < count; i++) {
            hashes[i] = (uint32_t)hr_hash(names->key, *name_at(names, batch + i));
            __builtin_prefetch(&names->slots[hashes[i] & (names->slot_count - 1)]);
        }
        for (size_t i = 0; i < count; i++) {
            name_slot *slot = seek(names, *name_at(names, batch + i), hashes[i]);

            if (slot->number != 0) {
                names->repeated = *name_at(names, batch + i);
                name_at(names, slot->number - 1)->data = NULL;
                replaced = true;
            }
            *slot = (name_slot){.hash = hashes[i], .number = (uint32_t)(batch + i + 1)};
        }
    }
    return replaced;
}

hr_status hr_names_build(hr_names *names, hr_list *list, size_t item_size, size_t first) {
    size_t slot_count = 2;

    hr_names_free(names);
    while (slot_count < 2 * (list->count - first)) slot_count *= 2;
    name_slot *slots = hr_block_allocate(slot_count * sizeof *slots);
    if (!slots) return hr_fail_memory("a table of names");

    /* The key only has to be unknown when the file is written, as the clock and our addresses are. */
    *names = (hr_names){.items = list->items,
                        .item_size = item_size,
                        .slots = slots,
                        .slot_count = slot_count,
                        .key = {hr_now_ns() ^ rotate((uintptr_t)&slot_count, 32), (uintptr_t)slots}};
    if (!fill(names, first, list->count)) return HR_OK;

    size_t kept = first;
    for (size_t i = first; i < list->count; i++) {
        if (name_at(names, i)->data) memmove(name_at(names, kept++), name_at(names, i), item_size);
    }
    list->count = kept;
    fill(names, first, kept);
    return HR_OK;
}

size_t hr_names_find(const hr_names *names, hr_text name) {
    if (!names->slots) return HR_NO_ITEM;

    const name_slot *slot = seek(names, name, (uint32_t)hr_hash(names->key, name));
    return slot->number == 0 ? HR_NO_ITEM : slot->number - 1;
}

void hr_names_free(hr_names *names) {
    hr_block_free(names->slots, names->slot_count * sizeof(name_slot));
    *names = (hr_names){0};
}

int hr_compare_names(const void *a, const void *b) {
    const hr_text *left = a;
    const hr_text *right = b;
    int order = memcmp(left->data, right->data, hr_min(left->size, right->size));

    return order != 0 ? order : (left->size > right->size) - (left->size < right->size);
}

void hr_list_sort(hr_list *list, size_t item_size) {
    if (list->count > 0) qsort(list->items, list->count, item_size, hr_compare_names);
}

void *hr_list_search(const hr_list *sorted, size_t item_size, const char *name) {
    hr_text key = hr_text_of(name);

    return sorted->count > 0 ? bsearch(&key, sorted->items, sorted->count, item_size, hr_compare_names) : NULL;
}
