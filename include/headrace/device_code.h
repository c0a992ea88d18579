/* For the source of kernels: one text that is CUDA, HIP and C11 at once. It includes nothing, and every source that
 * hr_module_compile() gets can include it with no include path. Names that end in `_` are private.
 *
 *     #include <headrace/device_code.h>
 *
 *     HR_KERNEL(twice, (float *, out), (const float *, in), (hr_u64, count)) {
 *         HR_FOR_EACH(i, count) out[i] = 2.0f * in[i];
 *     }
 */
#ifndef HEADRACE_DEVICE_CODE_H
#define HEADRACE_DEVICE_CODE_H

/** At most one is 1. Barriers, shared memory and warp operations exist only where HR_ON_GPU is. */
#if defined(__HIPCC_RTC__) || defined(__HIPCC__)
#define HR_ON_CUDA 0
#define HR_ON_HIP 1
#elif defined(__CUDACC_RTC__) || defined(__CUDACC__)
#define HR_ON_CUDA 1
#define HR_ON_HIP 0
#else
#define HR_ON_CUDA 0
#define HR_ON_HIP 0
#endif
#define HR_ON_GPU (HR_ON_CUDA || HR_ON_HIP)

typedef signed char hr_i8;
typedef short hr_i16;
typedef int hr_i32;
typedef long long hr_i64;
typedef unsigned char hr_u8;
typedef unsigned short hr_u16;
typedef unsigned int hr_u32;
typedef unsigned long long hr_u64;

/** Bits alone: convert them to compute. */
typedef hr_u16 hr_f16;
typedef hr_u16 hr_bf16;

/** HR_FUNCTION starts a function that kernels call. HR_UNROLL goes before a loop with a constant count. */
#if HR_ON_GPU
#define HR_FUNCTION static __device__ inline __attribute__((always_inline, unused))
#define HR_UNROLL _Pragma("unroll")
#else
#define HR_FUNCTION static inline __attribute__((unused))
#define HR_UNROLL
#endif
#define HR_RESTRICT __restrict__

#if HR_ON_HIP
/* hr_module_compile() watches for the source's own uses of this name. */
#pragma push_macro("blockIdx")
#undef blockIdx
HR_FUNCTION hr_u64 hr_block_x_(void) { return blockIdx.x; }
HR_FUNCTION hr_u64 hr_block_y_(void) { return blockIdx.y; }
HR_FUNCTION hr_u64 hr_block_z_(void) { return blockIdx.z; }
#pragma pop_macro("blockIdx")
#define HR_BLOCK_AT_(axis) hr_block_##axis##_()
#elif HR_ON_CUDA
#define HR_BLOCK_AT_(axis) ((hr_u64)blockIdx.axis)
#else
#define HR_BLOCK_AT_(axis) ((hr_u64)hr_here_.block.axis)
#endif

/** Where a thread is, for the axis x, y or z. They are 64 bits wide, so their products do not wrap.
 *  They and the macros built on them work in a kernel's own body, not in an HR_FUNCTION. */
#if HR_ON_GPU
#define HR_THREAD_INDEX(axis) ((hr_u64)threadIdx.axis)
#define HR_BLOCK_SIZE(axis) ((hr_u64)blockDim.axis)
#define HR_GRID_SIZE(axis) ((hr_u64)gridDim.axis)
#else
#define HR_THREAD_INDEX(axis) ((hr_u64)hr_here_.thread.axis)
#define HR_BLOCK_SIZE(axis) ((hr_u64)hr_here_.block_size.axis)
#define HR_GRID_SIZE(axis) ((hr_u64)hr_here_.grid_size.axis)
#endif
#define HR_BLOCK_INDEX(axis) (HR_BLOCK_AT_(axis) + HR_TALLY_INDEX_)
#define HR_GLOBAL_INDEX(axis) (HR_BLOCK_INDEX(axis) * HR_BLOCK_SIZE(axis) + HR_THREAD_INDEX(axis))
#define HR_GLOBAL_SIZE(axis) (HR_GRID_SIZE(axis) * HR_BLOCK_SIZE(axis))

/** The grid-stride loop: whatever the grid, exactly one thread along x meets each `index` below `count`.
 *  hr_launch() clamps the grid only of a kernel that has this loop and uses no block's or global index beside it, and
 *  only if nothing in its source uses the vendor's `blockIdx`. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define HR_FOR_EACH(index, count)                                                                                      \
    for (hr_u64 index = HR_BLOCK_AT_(x) * HR_BLOCK_SIZE(x) + HR_THREAD_INDEX(x) + HR_TALLY_LOOP_;                      \
         index < (hr_u64)(count); index += HR_GLOBAL_SIZE(x))
// NOLINTEND(bugprone-macro-parentheses)

/** Starts a kernel with 1 to 16 parameters, each written as (type, name). It also records their sizes and which are
 *  pointers, so that a launch can refuse arguments that do not match. */
#define HR_KERNEL(name, ...) HR_KERNEL_(name, __VA_ARGS__)

HR_FUNCTION hr_u32 hr_f32_to_bits(float value) {
    union {
        float value;
        hr_u32 bits;
    } both = {value};
    return both.bits;
}

HR_FUNCTION float hr_f32_from_bits(hr_u32 bits) {
    union {
        hr_u32 bits;
        float value;
    } both = {bits};
    return both.value;
}

/** The conversions give the same bits on every device. They round to nearest, ties to even, and keep subnormals.
 *  Any NaN narrows to 0x7fff; one of f16 widens to 0x7fffffff, and one of bf16 keeps its bits. */
HR_FUNCTION float hr_bf16_to_f32(hr_bf16 value) { return hr_f32_from_bits((hr_u32)value << 16); }

HR_FUNCTION hr_bf16 hr_f32_to_bf16(float value) {
    hr_u32 bits = hr_f32_to_bits(value);
    hr_u32 rounded = (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
    return (hr_bf16)((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fffU : rounded);
}

HR_FUNCTION float hr_f16_to_f32(hr_f16 value) {
    hr_u32 magnitude = value & 0x7fffU;
    float wide;
#if HR_ON_CUDA
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value));
#elif HR_ON_HIP
    wide = (float)__builtin_bit_cast(_Float16, value);
#else
    hr_u32 bits = (magnitude << 13) + ((127U - 15U) << 23);
    if (magnitude < 0x400U) bits = hr_f32_to_bits((float)magnitude * 0x1p-24f);
    if (magnitude == 0x7c00U) bits = 0x7f800000U;
    wide = hr_f32_from_bits(bits | (value & 0x8000U) << 16);
#endif
    return magnitude > 0x7c00U ? hr_f32_from_bits(0x7fffffffU) : wide;
}

HR_FUNCTION hr_f16 hr_f32_to_f16(float value) {
    hr_u32 magnitude = hr_f32_to_bits(value) & 0x7fffffffU;
    hr_f16 narrow;
#if HR_ON_CUDA
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(value));
#elif HR_ON_HIP
    narrow = __builtin_bit_cast(hr_f16, (_Float16)value);
#else
    hr_u32 bits = (magnitude - ((127U - 15U) << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    /* Floats near a half are 2^-24 apart, as f16's subnormals are, so the addition does the rounding. */
    if (magnitude < 0x38800000U) bits = hr_f32_to_bits(hr_f32_from_bits(magnitude) + 0.5f) - 0x3f000000U;
    if (magnitude >= 0x47800000U) bits = 0x7c00U;
    narrow = (hr_f16)(bits | ((hr_f32_to_bits(value) >> 16) & 0x8000U));
#endif
    return magnitude > 0x7f800000U ? (hr_f16)0x7fffU : narrow;
}

/** Each device's own functions, whose last bits may differ. */
#if HR_ON_GPU
#define HR_MATH_(name) name
#else
#define HR_MATH_(name) __builtin_##name
#endif
HR_FUNCTION float hr_expf(float x) { return HR_MATH_(expf)(x); }
HR_FUNCTION float hr_logf(float x) { return HR_MATH_(logf)(x); }
HR_FUNCTION float hr_powf(float x, float y) { return HR_MATH_(powf)(x, y); }
HR_FUNCTION float hr_sqrtf(float x) { return HR_MATH_(sqrtf)(x); }
HR_FUNCTION float hr_rsqrtf(float x) { return 1.0f / hr_sqrtf(x); }
HR_FUNCTION float hr_sinf(float x) { return HR_MATH_(sinf)(x); }
HR_FUNCTION float hr_cosf(float x) { return HR_MATH_(cosf)(x); }
HR_FUNCTION float hr_tanhf(float x) { return HR_MATH_(tanhf)(x); }
HR_FUNCTION float hr_erff(float x) { return HR_MATH_(erff)(x); }
HR_FUNCTION float hr_fabsf(float x) { return HR_MATH_(fabsf)(x); }
HR_FUNCTION float hr_floorf(float x) { return HR_MATH_(floorf)(x); }
HR_FUNCTION float hr_fmaxf(float x, float y) { return HR_MATH_(fmaxf)(x, y); }
HR_FUNCTION float hr_fminf(float x, float y) { return HR_MATH_(fminf)(x, y); }
#define HR_INFINITY hr_f32_from_bits(0x7f800000U)

/** 16 bytes, which a GPU moves in one instruction. It stays in registers while its indices are constants. */
typedef union __attribute__((aligned(16))) hr_vector {
    hr_u32 u32[4];
    hr_u8 u8[16];
    hr_u16 u16[8]; /**< Also for hr_f16 and hr_bf16. */
    hr_u64 u64[2];
    float f32[4];
    double f64[2];
} hr_vector;

/** The address must be a multiple of 16. */
HR_FUNCTION hr_vector hr_vector_load(const void *from) {
#if HR_ON_GPU
    uint4 words = *(const uint4 *)from;
    hr_vector value = {{words.x, words.y, words.z, words.w}};
    return value;
#else
    return *(const hr_vector *)from;
#endif
}

HR_FUNCTION void hr_vector_store(void *to, hr_vector value) {
#if HR_ON_GPU
    *(uint4 *)to = make_uint4(value.u32[0], value.u32[1], value.u32[2], value.u32[3]);
#else
    *(hr_vector *)to = value;
#endif
}

/* The rest is how HR_KERNEL works. Compiled images hold these layouts, so a change to one needs a new mark. */
// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression)

#define HR_SIGNATURE_MARK_ "headrace-kern-1"
#define HR_POINTER_BIT_ 0x8000U

typedef struct hr_signature_ {
    char mark[16];
    char name[126];
    hr_u16 parameters[17]; /* each one's size, with HR_POINTER_BIT_ for a pointer; then 0 */
} hr_signature_;

/* How a launch knows that a kernel strides: the image has tallies of its loops, and of its other uses of a block's
 * index. They count only with the last tally, which hr_module_compile() adds if it has seen all such uses. */
#define HR_COUNTER_MARK_ "headrace-count1"
#define HR_USE_MARK_ "headrace-uses-1"
#define HR_INDEX_WEIGHT_ 16

typedef struct hr_tally_ {
    char mark[16];
    hr_u64 kernel; /* HR_USE_MARK_: the hash of its name */
    hr_u64 value;
    char name[128]; /* HR_COUNTER_MARK_: its name, or none after the last */
} hr_tally_;

#if HR_ON_CUDA
__host__ __device__ constexpr hr_u64
#else
HR_FUNCTION hr_u64
#endif
hr_hash_(const char *name, hr_u64 sum) { /* NOLINT(misc-no-recursion): as C++11 wants it */
    return *name ? hr_hash_(name + 1, (sum + (hr_u8)*name) * 0x100000001b3ULL) : sum;
}

#if HR_ON_GPU
#define HR_RECORD_(symbol, value, name)                                                                                \
    extern "C" {                                                                                                       \
    __device__ __attribute__((used)) hr_tally_ symbol = {HR_COUNTER_MARK_, 0, value, name};                            \
    }
#else
#define HR_RECORD_(symbol, value, name) const hr_tally_ symbol = {HR_COUNTER_MARK_, 0, value, name};
#endif

#if HR_ON_CUDA
/* NVRTC has no __COUNTER__, so there each kind of use in a kernel makes a tally of its own. */
template <hr_u64 kernel, hr_u64 weight> __device__ hr_tally_ hr_use_ = {HR_USE_MARK_, kernel, weight, ""};
#define HR_USE_(weight) ((void)&hr_use_<hr_hash_(__func__, 0), weight>, (hr_u64)0)
#define HR_TALLY_LOOP_ HR_USE_(1)
#define HR_TALLY_INDEX_ HR_USE_(HR_INDEX_WEIGHT_)
#define HR_TALLY_(symbol, name)
#define HR_LAST_TALLY_ HR_RECORD_(hr_last_tally, 0, "")
#else
/* A use moves the preprocessor's counter by its weight. The counter is recorded before each kernel and at the end. */
#define HR_TALLY_LOOP_ ((hr_u64)(0 & __COUNTER__))
#define HR_TALLY_4_ (__COUNTER__ | __COUNTER__ | __COUNTER__ | __COUNTER__)
#define HR_TALLY_INDEX_ ((hr_u64)(0 & (HR_TALLY_4_ | HR_TALLY_4_ | HR_TALLY_4_ | HR_TALLY_4_)))
#define HR_TALLY_(symbol, name) HR_RECORD_(symbol, __COUNTER__, name)
#define HR_LAST_TALLY_ HR_TALLY_(hr_last_tally, "")
#endif

/* f(0, first), f(1, second) and so on. */
#define HR_EACH_(f, ...)                                                                                               \
    HR_JOIN_(HR_EACH_, HR_17TH_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0))                \
    (f, 0, __VA_ARGS__)
#define HR_17TH_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) count
#define HR_JOIN_(prefix, count) HR_JOIN_NOW_(prefix, count)
#define HR_JOIN_NOW_(prefix, count) prefix##count##_
#define HR_EACH_1_(f, at, first) f(at, first)
#define HR_EACH_2_(f, at, first, ...) f(at, first), HR_EACH_1_(f, at + 1, __VA_ARGS__)
#define HR_EACH_3_(f, at, first, ...) f(at, first), HR_EACH_2_(f, at + 1, __VA_ARGS__)
#define HR_EACH_4_(f, at, first, ...) f(at, first), HR_EACH_3_(f, at + 1, __VA_ARGS__)
#define HR_EACH_5_(f, at, first, ...) f(at, first), HR_EACH_4_(f, at + 1, __VA_ARGS__)
#define HR_EACH_6_(f, at, first, ...) f(at, first), HR_EACH_5_(f, at + 1, __VA_ARGS__)
#define HR_EACH_7_(f, at, first, ...) f(at, first), HR_EACH_6_(f, at + 1, __VA_ARGS__)
#define HR_EACH_8_(f, at, first, ...) f(at, first), HR_EACH_7_(f, at + 1, __VA_ARGS__)
#define HR_EACH_9_(f, at, first, ...) f(at, first), HR_EACH_8_(f, at + 1, __VA_ARGS__)
#define HR_EACH_10_(f, at, first, ...) f(at, first), HR_EACH_9_(f, at + 1, __VA_ARGS__)
#define HR_EACH_11_(f, at, first, ...) f(at, first), HR_EACH_10_(f, at + 1, __VA_ARGS__)
#define HR_EACH_12_(f, at, first, ...) f(at, first), HR_EACH_11_(f, at + 1, __VA_ARGS__)
#define HR_EACH_13_(f, at, first, ...) f(at, first), HR_EACH_12_(f, at + 1, __VA_ARGS__)
#define HR_EACH_14_(f, at, first, ...) f(at, first), HR_EACH_13_(f, at + 1, __VA_ARGS__)
#define HR_EACH_15_(f, at, first, ...) f(at, first), HR_EACH_14_(f, at + 1, __VA_ARGS__)
#define HR_EACH_16_(f, at, first, ...) f(at, first), HR_EACH_15_(f, at + 1, __VA_ARGS__)

#define HR_TYPE_OF_(type, name) type
#define HR_NAME_OF_(type, name) name
#define HR_DECLARE_(at, pair) HR_TYPE_OF_ pair HR_NAME_OF_ pair
#define HR_UNPACK_(at, pair) *(HR_TYPE_OF_ pair const *)hr_arguments_[at]
#define HR_DESCRIBE_(at, pair)                                                                                         \
    (hr_u16)(sizeof(HR_TYPE_OF_ pair) | (HR_IS_POINTER_(HR_TYPE_OF_ pair) ? HR_POINTER_BIT_ : 0U))
#define HR_SIGNATURE_(name, ...)                                                                                       \
    {                                                                                                                  \
        HR_SIGNATURE_MARK_, #name, { HR_EACH_(HR_DESCRIBE_, __VA_ARGS__) }                                             \
    }

#if HR_ON_GPU

template <class T> __device__ hr_u16 hr_classify_(T *);
__device__ hr_u8 hr_classify_(...);
#define HR_IS_POINTER_(type) (sizeof(hr_classify_(*(type *)0)) == sizeof(hr_u16))

#define HR_KERNEL_(name, ...)                                                                                          \
    HR_TALLY_(hr_tally_of_##name, #name)                                                                               \
    extern "C" {                                                                                                       \
    __device__ __attribute__((used)) hr_signature_ hr_signature_of_##name = HR_SIGNATURE_(name, __VA_ARGS__);          \
    }                                                                                                                  \
    extern "C" __global__ void name(HR_EACH_(HR_DECLARE_, __VA_ARGS__))

#else

typedef struct hr_axes_ {
    hr_u32 x, y, z;
} hr_axes_;

typedef struct hr_place_ {
    hr_axes_ thread, block, block_size, grid_size;
} hr_place_;

/* `run` runs `threads` threads of one block, along x from `first`. `arguments` points to each argument's value. */
typedef struct hr_entry_ {
    hr_signature_ signature;
    void (*run)(void *const *arguments, const hr_place_ *first, hr_u32 threads);
} hr_entry_;

#define HR_IS_POINTER_(type) (__builtin_classify_type(*(type *)0) == __builtin_classify_type((void *)0))
#define HR_BODY_(name, ...)                                                                                            \
    static inline __attribute__((always_inline)) void hr_body_of_##name(                                               \
        __attribute__((unused)) const hr_place_ hr_here_, HR_EACH_(HR_DECLARE_, __VA_ARGS__))
#define HR_PASS_(at, pair) HR_NAME_OF_ pair

#define HR_KERNEL_(name, ...)                                                                                          \
    HR_TALLY_(hr_tally_of_##name, #name)                                                                               \
    HR_BODY_(name, __VA_ARGS__);                                                                                       \
    static void hr_row_of_##name(hr_place_ hr_here_, hr_u32 hr_threads_, HR_EACH_(HR_DECLARE_, __VA_ARGS__)) {         \
        for (; hr_threads_ > 0; hr_threads_--, hr_here_.thread.x++)                                                    \
            hr_body_of_##name(hr_here_, HR_EACH_(HR_PASS_, __VA_ARGS__));                                              \
    }                                                                                                                  \
    static void hr_run_of_##name(void *const *hr_arguments_, const hr_place_ *hr_first_, hr_u32 hr_threads_) {         \
        hr_row_of_##name(*hr_first_, hr_threads_, HR_EACH_(HR_UNPACK_, __VA_ARGS__));                                  \
    }                                                                                                                  \
    const hr_entry_ hr_entry_of_##name = {HR_SIGNATURE_(name, __VA_ARGS__), hr_run_of_##name};                         \
    HR_BODY_(name, __VA_ARGS__)

#endif
// NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression)

#endif
