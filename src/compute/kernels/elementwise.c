/* Elementwise kernels. A team of 32 threads takes a tile of consecutive elements, and each of its accesses is to
 * consecutive addresses: a pack for each thread where the tile is whole and aligned, else an element for each. */
#include <headrace/device_code.h>

/* A pack is as many elements as fill 16 bytes of the wider type. A thread loads all its packs before it uses one. */
enum { HR_TEAM_THREADS = 32, HR_THREAD_PACKS = 2 };

typedef struct hr_elementwise_plan {
    hr_u64 items;
    hr_u64 count;
    hr_u32 skew;    /* the first tile is this many elements short, so that the rest start at round addresses */
    hr_u32 aligned; /* whether the inputs' packs are aligned too */
    float scalar;
} hr_elementwise_plan;

#ifndef HR_PLAN_ONLY

/* Operations and types are constants in each kernel, so that inlining leaves no branch on them. */
#define SPECIALIZED HR_FUNCTION __attribute__((always_inline))
#if HR_ON_GPU
#define ROLLED _Pragma("unroll 1")
#else
#define ROLLED
#endif

typedef enum operation { FILL, CAST, SCALE, ADD, MULTIPLY } operation;
typedef enum element { F32, F16, BF16, BITS16 } element;

typedef struct recipe {
    operation op;
    element out, in;
} recipe;

typedef struct operands {
    char *out;
    const char *a, *b;
} operands;

SPECIALIZED hr_u32 size_of(element type) { return type == F32 ? 4 : 2; }
SPECIALIZED hr_u32 pack_length(recipe how) { return how.out == F32 || how.in == F32 ? 4 : 8; }
SPECIALIZED int reads_a(recipe how) { return how.op != FILL; }
SPECIALIZED int reads_b(recipe how) { return how.op == ADD || how.op == MULTIPLY; }

SPECIALIZED float widen(element type, hr_u32 bits) {
    if (type == F16) return hr_f16_to_f32((hr_f16)bits);
    return type == BF16 ? hr_bf16_to_f32((hr_bf16)bits) : hr_f32_from_bits(bits);
}

SPECIALIZED hr_u32 narrow(element type, float value) {
    if (type == F16) return hr_f32_to_f16(value);
    return type == BF16 ? hr_f32_to_bf16(value) : hr_f32_to_bits(value);
}

SPECIALIZED hr_u32 compute(recipe how, hr_u32 a, hr_u32 b, float scalar) {
    switch (how.op) {
    case FILL: return narrow(how.out, scalar);
    case CAST: return how.out == how.in ? a : narrow(how.out, widen(how.in, a));
    case SCALE: return narrow(how.out, widen(how.in, a) * scalar);
    case ADD: return narrow(how.out, widen(how.in, a) + widen(how.in, b));
    default: return narrow(how.out, widen(how.in, a) * widen(how.in, b));
    }
}

SPECIALIZED operands advance(recipe how, operands at, hr_u64 elements) {
    at.out += elements * size_of(how.out);
    if (reads_a(how)) at.a += elements * size_of(how.in);
    if (reads_b(how)) at.b += elements * size_of(how.in);
    return at;
}

SPECIALIZED hr_u32 load_element(element type, const char *from) {
    return type == F32 ? *(const hr_u32 *)from : *(const hr_u16 *)from;
}

SPECIALIZED void store_element(element type, char *to, hr_u32 bits) {
    if (type == F32) {
        *(hr_u32 *)to = bits;
    } else {
        *(hr_u16 *)to = (hr_u16)bits;
    }
}

SPECIALIZED hr_vector load_pack(recipe how, const char *from) {
    hr_vector pack = {{0}};

    if (pack_length(how) * size_of(how.in) == 16) return hr_vector_load(from);
    pack.u64[0] = *(const hr_u64 *)from;
    return pack;
}

SPECIALIZED void store_pack(recipe how, char *to, hr_vector pack) {
    if (pack_length(how) * size_of(how.out) == 16) {
        hr_vector_store(to, pack);
    } else {
        *(hr_u64 *)to = pack.u64[0];
    }
}

SPECIALIZED hr_vector compute_pack(recipe how, hr_vector a, hr_vector b, float scalar) {
    hr_vector pack = {{0}};

    HR_UNROLL for (hr_u32 k = 0; k < pack_length(how); k++) {
        hr_u32 bits =
            how.in == F32 ? compute(how, a.u32[k], b.u32[k], scalar) : compute(how, a.u16[k], b.u16[k], scalar);
        if (how.out == F32) {
            pack.u32[k] = bits;
        } else {
            pack.u16[k] = (hr_u16)bits;
        }
    }
    return pack;
}

SPECIALIZED void by_packs(recipe how, operands at, float scalar) {
    const hr_u64 step = (hr_u64)HR_TEAM_THREADS * pack_length(how);
    hr_vector a[HR_THREAD_PACKS] = {{{0}}}, b[HR_THREAD_PACKS] = {{{0}}};

    HR_UNROLL for (hr_u32 p = 0; p < HR_THREAD_PACKS; p++) {
        if (reads_a(how)) a[p] = load_pack(how, advance(how, at, p * step).a);
        if (reads_b(how)) b[p] = load_pack(how, advance(how, at, p * step).b);
    }
    HR_UNROLL for (hr_u32 p = 0; p < HR_THREAD_PACKS; p++) {
        store_pack(how, advance(how, at, p * step).out, compute_pack(how, a[p], b[p], scalar));
    }
}

/* Up to a pack's worth of single elements, a team's width apart, among the next `left`. */
SPECIALIZED void by_elements(recipe how, operands at, float scalar, hr_u32 left) {
    hr_u32 a[8] = {0}, b[8] = {0};

    HR_UNROLL for (hr_u32 k = 0; k < pack_length(how); k++) {
        const hr_u32 index = k * HR_TEAM_THREADS;
        if (index < left && reads_a(how)) a[k] = load_element(how.in, advance(how, at, index).a);
        if (index < left && reads_b(how)) b[k] = load_element(how.in, advance(how, at, index).b);
    }
    HR_UNROLL for (hr_u32 k = 0; k < pack_length(how); k++) {
        const hr_u32 index = k * HR_TEAM_THREADS;
        if (index < left) store_element(how.out, advance(how, at, index).out, compute(how, a[k], b[k], scalar));
    }
}

SPECIALIZED void do_item(recipe how, operands at, hr_elementwise_plan plan, hr_u64 item) {
    const hr_u32 step = HR_TEAM_THREADS * pack_length(how), tile = step * HR_THREAD_PACKS;
    hr_u64 start = item / HR_TEAM_THREADS * tile, end = start + tile - plan.skew;
    hr_u32 member = (hr_u32)item % HR_TEAM_THREADS;

    if (start > 0) start -= plan.skew;
    hr_u32 length = (hr_u32)((end < plan.count ? end : plan.count) - start);
    if (plan.aligned && length == tile) {
        by_packs(how, advance(how, at, start + (hr_u64)member * pack_length(how)), plan.scalar);
        return;
    }
    ROLLED for (hr_u32 next = member; next < length; next += step) {
        by_elements(how, advance(how, at, start + next), plan.scalar, length - next);
    }
}

#define ELEMENTWISE(name, op, out_type, in_type)                                                                       \
    HR_KERNEL(name, (char *, out), (const char *, a), (const char *, b), (hr_elementwise_plan, plan)) {                \
        const recipe how = {op, out_type, in_type};                                                                    \
        const operands at = {out, a, b};                                                                               \
        HR_FOR_EACH(item, plan.items) do_item(how, at, plan, item);                                                    \
    }

ELEMENTWISE(fill_f32, FILL, F32, F32)
ELEMENTWISE(fill_f16, FILL, F16, F16)
ELEMENTWISE(fill_bf16, FILL, BF16, BF16)
ELEMENTWISE(scale_f32, SCALE, F32, F32)
ELEMENTWISE(scale_f16, SCALE, F16, F16)
ELEMENTWISE(scale_bf16, SCALE, BF16, BF16)
ELEMENTWISE(add_f32, ADD, F32, F32)
ELEMENTWISE(add_f16, ADD, F16, F16)
ELEMENTWISE(add_bf16, ADD, BF16, BF16)
ELEMENTWISE(multiply_f32, MULTIPLY, F32, F32)
ELEMENTWISE(multiply_f16, MULTIPLY, F16, F16)
ELEMENTWISE(multiply_bf16, MULTIPLY, BF16, BF16)
ELEMENTWISE(copy_32, CAST, F32, F32)
ELEMENTWISE(copy_16, CAST, BITS16, BITS16)
ELEMENTWISE(f32_from_f16, CAST, F32, F16)
ELEMENTWISE(f32_from_bf16, CAST, F32, BF16)
ELEMENTWISE(f16_from_f32, CAST, F16, F32)
ELEMENTWISE(f16_from_bf16, CAST, F16, BF16)
ELEMENTWISE(bf16_from_f32, CAST, BF16, F32)
ELEMENTWISE(bf16_from_f16, CAST, BF16, F16)

#endif
