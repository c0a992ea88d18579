#include "check/digest.h"

#include <string.h>

enum { LANES = 4 };

/* One to one in each argument, so a change in a single word always shows. */
static uint64_t stir(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0x9e3779b97f4a7c15U;
    return state ^ state >> 29;
}

uint64_t hr_digest(uint64_t seed, const void *bytes, size_t size) {
    uint64_t lanes[LANES] = {seed, 1, 2, size};
    uint64_t words[LANES];
    const char *at = bytes;

    for (; size >= sizeof words; at += sizeof words, size -= sizeof words) {
        memcpy(words, at, sizeof words);
        for (size_t i = 0; i < LANES; i++) lanes[i] = stir(lanes[i], words[i]);
    }
    memset(words, 0, sizeof words);
    memcpy(words, at, size);
    uint64_t digest = 0;
    for (size_t i = 0; i < LANES; i++) digest = stir(digest, stir(lanes[i], words[i]));
    return digest;
}
