/* The portable casts, and the choice between them and the vector ones. Every cast goes through F32. */
#include "load/cast.h"

#include <fenv.h>
#include <string.h>

#include "base/checked.h"

#define SIGN 0x80000000u
#define INFINITE 0x7f800000u
#define QUIET 0x00400000u

enum { BATCH = 256 };

static bool is_f8(hr_dtype dtype) { return dtype >= HR_DTYPE_F8_E5M2 && dtype <= HR_DTYPE_F8_E5M2FNUZ; }

static bool is_wide_float(hr_dtype dtype) {
    return dtype == HR_DTYPE_F64 || dtype == HR_DTYPE_F32 || dtype == HR_DTYPE_F16 || dtype == HR_DTYPE_BF16;
}

bool hr_dtype_can_cast(hr_dtype from, hr_dtype to) { return (is_wide_float(from) || is_f8(from)) && is_wide_float(to); }

/* A finite value without its sign. */
static uint32_t widen(uint32_t magnitude, uint32_t fraction_bits, uint32_t bias) {
    uint32_t exponent = 127 - bias;

    if (magnitude == 0) return 0;
    for (; magnitude >> fraction_bits == 0; magnitude <<= 1) exponent--;
    return (exponent << 23) + (magnitude << (23 - fraction_bits));
}

static uint32_t from_f16(uint32_t half) {
    uint32_t sign = half << 16 & SIGN;
    uint32_t magnitude = half & 0x7fff;

    if (magnitude < 0x7c00) return sign | widen(magnitude, 10, 15);
    return sign | INFINITE | magnitude << 13 | (magnitude > 0x7c00 ? QUIET : 0);
}

static uint32_t from_f8(hr_dtype dtype, uint32_t byte) {
    uint32_t sign = byte << 24 & SIGN;
    uint32_t magnitude = byte & 0x7f;

    switch (dtype) {
    case HR_DTYPE_F8_E5M2: return from_f16(byte << 8);
    case HR_DTYPE_F8_E4M3: return sign | (magnitude == 0x7f ? 0x7ff00000 : widen(magnitude, 3, 7));
    case HR_DTYPE_F8_E4M3FNUZ: return byte == 0x80 ? INFINITE + 1 : sign | widen(magnitude, 3, 8);
    case HR_DTYPE_F8_E5M2FNUZ: return byte == 0x80 ? INFINITE + 1 : sign | widen(magnitude, 2, 16);
    default: return byte == 0xff ? INFINITE + 1 : byte == 0 ? 1u << 22 : byte << 23; /* E8M0 */
    }
}

void hr_cast_table(hr_dtype dtype, uint32_t out[256]) {
    for (uint32_t byte = 0; byte < 256 && is_f8(dtype); byte++) out[byte] = from_f8(dtype, byte);
}

/* To the nearest, and to the even one at a tie. */
static uint32_t shift_rounding(uint32_t value, uint32_t shift) {
    return (value + (1u << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

static uint16_t to_bf16(uint32_t bits) {
    return (uint16_t)((bits & ~SIGN) > INFINITE ? HR_BF16_NAN : shift_rounding(bits, 16));
}

static uint32_t f16_magnitude(uint32_t magnitude) {
    uint32_t exponent = magnitude >> 23;

    if (magnitude > INFINITE) return 0x7e00 | (magnitude >> 13 & 0x3ff);
    if (exponent > 127 + 15) return 0x7c00;
    if (exponent > 127 - 15) return shift_rounding(magnitude - ((127u - 15) << 23), 13);
    return exponent < 127 - 25 ? 0 : shift_rounding((magnitude & 0x7fffff) | 0x800000, 126 - exponent);
}

static uint16_t to_f16(uint32_t bits) { return (uint16_t)((bits & SIGN) >> 16 | f16_magnitude(bits & ~SIGN)); }

typedef union batch {
    double f64[BATCH];
    uint64_t longs[BATCH];
    float f32[BATCH];
    uint32_t bits[BATCH];
    uint16_t halves[BATCH];
    uint8_t bytes[BATCH];
} batch;

static void fold_sticky_bits(batch *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = values->longs[i];

        values->longs[i] = (bits | ((bits & HR_STICKY_BITS) + HR_STICKY_BITS)) & ~HR_STICKY_BITS;
    }
}

static void decode(hr_dtype from, const uint32_t *table, const batch *in, batch *out, size_t count) {
    if (is_f8(from)) {
        for (size_t i = 0; i < count; i++) out->bits[i] = table[in->bytes[i]];
    } else if (from == HR_DTYPE_F64) {
        for (size_t i = 0; i < count; i++) out->f32[i] = (float)in->f64[i];
    } else if (from == HR_DTYPE_F16) {
        for (size_t i = 0; i < count; i++) out->bits[i] = from_f16(in->halves[i]);
    } else if (from == HR_DTYPE_BF16) {
        for (size_t i = 0; i < count; i++) out->bits[i] = (uint32_t)in->halves[i] << 16;
    } else {
        memcpy(out, in, count * sizeof(float));
    }
}

static void encode(hr_dtype to, const batch *in, batch *out, size_t count) {
    if (to == HR_DTYPE_F64) {
        for (size_t i = 0; i < count; i++) out->f64[i] = in->f32[i];
    } else if (to == HR_DTYPE_F16) {
        for (size_t i = 0; i < count; i++) out->halves[i] = to_f16(in->bits[i]);
    } else if (to == HR_DTYPE_BF16) {
        for (size_t i = 0; i < count; i++) out->halves[i] = to_bf16(in->bits[i]);
    } else {
        memcpy(out, in, count * sizeof(float));
    }
}

static hr_cast part_of(hr_cast cast, size_t first, size_t count) {
    cast.in += first * hr_dtype_block_bytes(cast.from);
    cast.out += first * hr_dtype_block_bytes(cast.to);
    cast.count = hr_min(count, cast.count - first);
    return cast;
}

void hr_cast_portable(hr_cast cast) {
    batch stored;
    batch singles;
    uint32_t table[256];

    if (cast.count > 0) hr_cast_table(cast.from, table);
    for (size_t first = 0; first < cast.count; first += BATCH) {
        hr_cast part = part_of(cast, first, BATCH);

        memcpy(&stored, part.in, part.count * hr_dtype_block_bytes(cast.from));
        if (cast.from == HR_DTYPE_F64 && hr_dtype_block_bytes(cast.to) == 2) fold_sticky_bits(&stored, part.count);
        decode(cast.from, table, &stored, &singles, part.count);
        encode(cast.to, &singles, &stored, part.count);
        memcpy(part.out, &stored, part.count * hr_dtype_block_bytes(cast.to));
    }
}

static void run_halves(hr_cast cast) {
    size_t width = hr_dtype_block_bytes(cast.to);
    size_t lead = hr_round_up((uintptr_t)cast.out, HR_CAST_ALIGNMENT) - (uintptr_t)cast.out;
    size_t done = lead % width == 0 ? hr_min(lead / width, cast.count) : cast.count;

    hr_cast_portable(part_of(cast, 0, done));
    done += hr_cast_vectors(part_of(cast, done, SIZE_MAX));
    hr_cast_portable(part_of(cast, done, SIZE_MAX));
}

void hr_cast_run(hr_cast cast) {
    fenv_t callers;

    /* A thread that flushes subnormals or rounds otherwise would give other bits than its neighbours. */
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    run_halves(cast);
    fesetenv(&callers);
}
