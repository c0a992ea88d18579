/* Arithmetic on sizes. The checked forms return false on overflow. */
#ifndef HR_BASE_CHECKED_H
#define HR_BASE_CHECKED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "headrace needs a 64-bit platform");

#define HR_KIB ((size_t)1 << 10)
#define HR_MIB ((size_t)1 << 20)
#define HR_GIB ((size_t)1 << 30)
#define HR_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define hr_add(a, b, sum) (!__builtin_add_overflow(a, b, sum))
#define hr_multiply(a, b, product) (!__builtin_mul_overflow(a, b, product))

/* Whether `size` bytes from `offset` lie within `limit` bytes. */
static inline bool hr_fits(uint64_t offset, uint64_t size, uint64_t limit) {
    return offset <= limit && size <= limit - offset;
}

static inline size_t hr_min(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t hr_max(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t hr_clamp(size_t value, size_t low, size_t high) { return hr_min(hr_max(value, low), high); }
static inline size_t hr_divide_up(size_t value, size_t unit) { return value / unit + (value % unit != 0); }
static inline size_t hr_round_down(size_t value, size_t unit) { return value - value % unit; }

/* FNV-1a, to notice that a few bytes have changed. */
static inline uint64_t hr_fingerprint(const void *data, size_t size) {
    uint64_t hash = 0xCBF29CE484222325;

    for (size_t i = 0; i < size; i++) hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001B3;
    return hash;
}

/* The caller knows that the result fits. */
static inline size_t hr_round_up(size_t value, size_t unit) { return hr_divide_up(value, unit) * unit; }

#endif
