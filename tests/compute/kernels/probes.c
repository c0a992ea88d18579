/* Kernels that show what a launch did. */
#include <headrace/device_code.h>

/* Counts the visits to each item from `first` on. */
HR_KERNEL(visit, (hr_u32 *, visits), (hr_u64, first), (hr_u64, count)) {
    HR_FOR_EACH(i, count) {
        if (i >= first) visits[i - first]++;
    }
}

/* The fault of hazard 4's cure: right only while there is a thread for every item. */
HR_KERNEL(visit_without_stride, (hr_u32 *, visits), (hr_u64, first), (hr_u64, count)) {
    hr_u64 i = HR_GLOBAL_INDEX(x);

    if (i >= first && i < count) visits[i - first]++;
}

HR_KERNEL(copy_words, (hr_u32 * HR_RESTRICT, to), (const hr_u32 *HR_RESTRICT, from), (hr_u64, count)) {
    HR_FOR_EACH(i, count) to[i] = from ? from[i] : 7U;
}

/* Each thread adds its six indices, a hexadecimal digit each, to the word at its place in the grid. */
HR_KERNEL(locate, (hr_u32 *, out)) {
    hr_u64 row = HR_GLOBAL_INDEX(z) * HR_GLOBAL_SIZE(y) + HR_GLOBAL_INDEX(y);
    hr_u64 block = HR_BLOCK_INDEX(z) << 8 | HR_BLOCK_INDEX(y) << 4 | HR_BLOCK_INDEX(x);
    hr_u64 thread = HR_THREAD_INDEX(z) << 8 | HR_THREAD_INDEX(y) << 4 | HR_THREAD_INDEX(x);

    out[row * HR_GLOBAL_SIZE(x) + HR_GLOBAL_INDEX(x)] += (hr_u32)(1U << 24 | block << 12 | thread);
}

typedef struct mixed {
    hr_u8 small;
    double large;
} mixed;

HR_KERNEL(echo, (hr_u8, a), (double *, out), (hr_i16, b), (mixed, c), (float, d), (hr_vector, e), (hr_i64, f)) {
    HR_FOR_EACH(i, 1) {
        out[0] = a, out[1] = b, out[2] = c.small, out[3] = c.large, out[4] = (double)d, out[5] = e.f64[1],
        out[6] = (double)f;
    }
}

/* Each vector holds four floats, and becomes their four f16 and then their four bf16. */
HR_KERNEL(narrow, (hr_u16 *, out), (const float *, in), (hr_u64, vectors)) {
    HR_FOR_EACH(i, vectors) {
        hr_vector wide = hr_vector_load(in + 4 * i);
        hr_vector halves;

        HR_UNROLL
        for (int lane = 0; lane < 4; lane++) {
            halves.u16[lane] = hr_f32_to_f16(wide.f32[lane]);
            halves.u16[4 + lane] = hr_f32_to_bf16(wide.f32[lane]);
        }
        hr_vector_store(out + 8 * i, halves);
    }
}

HR_KERNEL(widen_all, (float *, from_f16), (float *, from_bf16)) {
    HR_FOR_EACH(i, 65536) {
        from_f16[i] = hr_f16_to_f32((hr_f16)i);
        from_bf16[i] = hr_bf16_to_f32((hr_bf16)i);
    }
}

HR_KERNEL(calculate, (float *, out), (float, x), (float, y)) {
    HR_FOR_EACH(i, 1) {
        out[0] = hr_expf(x), out[1] = hr_logf(x), out[2] = hr_powf(x, y), out[3] = hr_sqrtf(x), out[4] = hr_rsqrtf(x);
        out[5] = hr_sinf(x), out[6] = hr_cosf(x), out[7] = hr_tanhf(x), out[8] = hr_erff(x), out[9] = hr_fabsf(y);
        out[10] = hr_floorf(y), out[11] = hr_fmaxf(-HR_INFINITY, y), out[12] = hr_fminf(x, y);
    }
}

#if HR_ON_GPU
/* Reverses the `count` words of one block, through shared memory. */
HR_KERNEL(reverse, (hr_u32 *, words), (hr_u64, count)) {
    extern __shared__ hr_u32 staged[];

    HR_FOR_EACH(i, count) staged[i] = words[i];
    __syncthreads();
    HR_FOR_EACH(i, count) words[i] = staged[count - 1 - i];
}

/* The same, with the first 4096 words in shared memory of its own. */
HR_KERNEL(reverse_in_parts, (hr_u32 *, words), (hr_u64, count)) {
    __shared__ hr_u32 first[4096];
    extern __shared__ hr_u32 staged[];

    HR_FOR_EACH(i, count) * (i < 4096 ? &first[i] : &staged[i - 4096]) = words[i];
    __syncthreads();
    HR_FOR_EACH(i, count) words[count - 1 - i] = i < 4096 ? first[i] : staged[i - 4096];
}
#endif
