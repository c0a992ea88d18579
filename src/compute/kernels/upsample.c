/* Nearest upsampling only moves bytes, so the kernels know neither type nor layout: they see planes of rows of pixels.
 * A thread owns 16 bytes of each row in a band of output rows. It works out their source columns once, and loads again
 * only when the source row changes. */
#include <headrace/device_code.h>

typedef struct hr_upsample_axis {
    hr_u32 in, out;
    float step;   /* input pixels for each output pixel */
    float offset; /* where in an output pixel the sample is taken */
} hr_upsample_axis;

/* For n under 2^63, n / divisor = (n + the high half of n * multiplier) >> shift. */
typedef struct hr_divider {
    hr_u64 divisor, multiplier, shift;
} hr_divider;

typedef struct hr_upsample_plan {
    hr_u64 items;
    hr_u64 in_row, out_row; /* bytes */
    hr_divider pixel;       /* bytes */
    hr_divider threads;     /* for each band */
    hr_divider bands;       /* for each plane */
    hr_upsample_axis y, x;
    hr_u32 band_rows;
} hr_upsample_plan;

#ifndef HR_PLAN_ONLY

/* Widths are constants in each kernel, so that inlining leaves no branch on them and arrays stay in registers. */
#define SPECIALIZED HR_FUNCTION __attribute__((always_inline))
#if HR_ON_GPU
#define ROLLED _Pragma("unroll 1")
#else
#define ROLLED
#endif

/* Bytes in one load and in one store. `doubles` means that each pixel, of `load` bytes, comes twice in a row. */
typedef struct widths {
    hr_u32 load, store, doubles;
} widths;

HR_FUNCTION hr_u64 divide(hr_u64 n, hr_divider by) {
#if HR_ON_GPU
    hr_u64 high = __umul64hi(n, by.multiplier);
#else
    hr_u64 high = (hr_u64)((__uint128_t)n * by.multiplier >> 64);
#endif
    return (n + high) >> (hr_u32)by.shift;
}

/* In f32, and with no scaling of an axis that keeps its size, because PyTorch's GPU kernels are so. */
HR_FUNCTION hr_u32 source_of(hr_upsample_axis axis, hr_u32 index) {
    hr_u32 source = (hr_u32)(((float)index + axis.offset) * axis.step);
    if (source >= axis.in) source = axis.in - 1;
    return axis.in == axis.out ? index : source;
}

/* What a thread has loaded: a word for each byte or pair of bytes, else the words themselves. Packing waits for the
 * store, as a GPU would otherwise wait for the first loads before it issues the last. */
typedef struct held {
    hr_u32 words[16];
} held;

SPECIALIZED void load_part(hr_u32 width, const char *from, held *value, hr_u32 part) {
    hr_vector wide = {{0}};

    if (width == 1) value->words[part] = *(const hr_u8 *)from;
    if (width == 2) value->words[part] = *(const hr_u16 *)from;
    if (width == 4) wide.u32[0] = *(const hr_u32 *)from;
    if (width == 8) wide.u64[0] = *(const hr_u64 *)from;
    if (width == 16) wide = hr_vector_load(from);
    HR_UNROLL for (hr_u32 k = 0; k < 4; k++) {
        if (k < width / 4) value->words[part * (width / 4) + k] = wide.u32[k];
    }
}

/* Word `k` of the 16 bytes that doubling the pixels in the 8 held bytes gives. */
SPECIALIZED hr_u32 doubled_word(hr_u32 pixel, const held *value, hr_u32 k) {
    hr_u32 pair = (value->words[k / 2] >> (k % 2 * 16)) & 0xffffU;

    if (pixel == 1) return ((pair | pair << 8) & 0xff00ffU) * 0x101U;
    if (pixel == 2) return pair * 0x10001U;
    return value->words[pixel == 4 ? k / 2 : k % 2];
}

/* Word `k` of the thread's 16 bytes. */
SPECIALIZED hr_u32 word_of(widths width, const held *value, hr_u64 k) {
    const hr_u32 *words = value->words;

    if (width.doubles) return doubled_word(width.load, value, (hr_u32)k);
    if (width.load == 1) return words[4 * k] | words[4 * k + 1] << 8 | words[4 * k + 2] << 16 | words[4 * k + 3] << 24;
    return width.load == 2 ? words[2 * k] | words[2 * k + 1] << 16 : words[k];
}

SPECIALIZED void store_part(widths width, char *to, const held *value, hr_u32 part) {
    hr_vector wide = {{0}};

    HR_UNROLL for (hr_u32 k = 0; k < 4; k++) {
        if (k < width.store / 4) wide.u32[k] = word_of(width, value, part * (width.store / 4) + k);
    }
    if (width.store == 1) *(hr_u8 *)to = (hr_u8)value->words[part];
    if (width.store == 2) *(hr_u16 *)to = (hr_u16)value->words[part];
    if (width.store == 4) *(hr_u32 *)to = wide.u32[0];
    if (width.store == 8) *(hr_u64 *)to = wide.u64[0];
    if (width.store == 16) hr_vector_store(to, wide);
}

/* A thread's work in any row. Stores narrower than 16 bytes are dealt to the threads in turn, so that neighbours still
 * write side by side. */
typedef struct columns {
    hr_u64 sources[16]; /* of each load, in bytes from the start of a row */
    hr_u32 stores;      /* how many fall within the row */
} columns;

SPECIALIZED void find_columns(widths width, const hr_upsample_plan *plan, hr_u64 thread, columns *found) {
    const hr_u32 loads = width.store / width.load;

    found->stores = 0;
    HR_UNROLL for (hr_u32 store = 0; store < 16 / width.store; store++) {
        hr_u64 place = (thread + store * plan->threads.divisor) * width.store;
        int inside = store == 0 || place < plan->out_row;
        if (inside) found->stores++;
        if (!inside) place = 0;

        hr_u32 x = (hr_u32)divide(place, plan->pixel);
        hr_u64 within = place - x * plan->pixel.divisor;
        HR_UNROLL for (hr_u32 k = 0; k < loads; k++) {
            found->sources[store * loads + k] = source_of(plan->x, x) * plan->pixel.divisor + within;
            within += width.load;
            x += within == plan->pixel.divisor;
            if (within == plan->pixel.divisor) within = 0;
        }
    }
}

SPECIALIZED void load_row(widths width, const char *row, const columns *from, held *value) {
    const hr_u32 bytes = width.doubles ? 8 : width.load, loads = width.doubles ? 1 : 16 / width.load;

    HR_UNROLL for (hr_u32 k = 0; k < loads; k++) load_part(bytes, row + from->sources[k], value, k);
}

SPECIALIZED void store_row(widths width, char *first, hr_u64 step, hr_u32 stores, const held *value) {
    HR_UNROLL for (hr_u32 k = 0; k < 16 / width.store; k++) {
        if (k < stores) store_part(width, first + k * step, value, k);
    }
}

SPECIALIZED void do_item(widths width, char *out, const char *in, const hr_upsample_plan *plan, hr_u64 item) {
    hr_u64 band = divide(item, plan->threads), thread = item - band * plan->threads.divisor;
    hr_u64 plane = divide(band, plan->bands);
    hr_u32 y = (hr_u32)(band - plane * plan->bands.divisor) * plan->band_rows;
    hr_u32 end = plan->y.out - y < plan->band_rows ? plan->y.out : y + plan->band_rows, loaded = ~0U;
    columns mine = {{thread * 8}, 1};
    held value = {{0}};

    if (!width.doubles) find_columns(width, plan, thread, &mine);
    in += plane * plan->y.in * plan->in_row;
    out += plane * plan->y.out * plan->out_row + thread * width.store;
    ROLLED for (; y < end; y++) {
        hr_u32 source = source_of(plan->y, y);
        if (source != loaded) load_row(width, in + source * plan->in_row, &mine, &value);
        loaded = source;
        store_row(width, out + y * plan->out_row, plan->threads.divisor * width.store, mine.stores, &value);
    }
}

#define UPSAMPLE(name, load, store, doubles)                                                                           \
    HR_KERNEL(name, (char *HR_RESTRICT, out), (const char *HR_RESTRICT, in), (hr_upsample_plan, plan)) {               \
        const widths width = {load, store, doubles};                                                                   \
        HR_FOR_EACH(item, plan.items) do_item(width, out, in, &plan, item);                                            \
    }

UPSAMPLE(gather_1_1, 1, 1, 0)
UPSAMPLE(gather_1_4, 1, 4, 0)
UPSAMPLE(gather_1_16, 1, 16, 0)
UPSAMPLE(gather_2_2, 2, 2, 0)
UPSAMPLE(gather_2_4, 2, 4, 0)
UPSAMPLE(gather_2_16, 2, 16, 0)
UPSAMPLE(gather_4_4, 4, 4, 0)
UPSAMPLE(gather_4_16, 4, 16, 0)
UPSAMPLE(gather_8_8, 8, 8, 0)
UPSAMPLE(gather_8_16, 8, 16, 0)
UPSAMPLE(gather_16_16, 16, 16, 0)
UPSAMPLE(double_1, 1, 16, 1)
UPSAMPLE(double_2, 2, 16, 1)
UPSAMPLE(double_4, 4, 16, 1)
UPSAMPLE(double_8, 8, 16, 1)

#endif
