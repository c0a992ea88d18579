/* The casts in AVX2 and F16C, for processors that turn out to have them. */
#include "load/cast.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>

#define VECTORS __attribute__((target("avx2,f16c")))
/* Inlined into each pair of types, which leaves a loop with no branch on them. */
#define KERNEL static inline VECTORS __attribute__((always_inline))

enum { STEP = 16 };

KERNEL __m128 load_doubles(hr_dtype to, const char *in) {
    __m256i bits = _mm256_loadu_si256((const void *)in);
    __m256i sticky = _mm256_set1_epi64x(to == HR_DTYPE_F32 ? 0 : (long long)HR_STICKY_BITS);
    __m256i carried = _mm256_or_si256(bits, _mm256_add_epi64(_mm256_and_si256(bits, sticky), sticky));

    return _mm256_cvtpd_ps(_mm256_castsi256_pd(_mm256_andnot_si256(sticky, carried)));
}

KERNEL __m256 load_eight(hr_dtype from, hr_dtype to, const char *in, size_t at, const uint32_t *table) {
    switch (from) {
    case HR_DTYPE_F64: return _mm256_set_m128(load_doubles(to, in + at * 8 + 32), load_doubles(to, in + at * 8));
    case HR_DTYPE_F32: return _mm256_loadu_ps((const void *)(in + at * 4));
    case HR_DTYPE_F16: return _mm256_cvtph_ps(_mm_loadu_si128((const void *)(in + at * 2)));
    case HR_DTYPE_BF16:
        return _mm256_castsi256_ps(
            _mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)(in + at * 2))), 16));
    default:
        return _mm256_i32gather_ps((const void *)table, _mm256_cvtepu8_epi32(_mm_loadu_si64(in + at)), sizeof *table);
    }
}

/* Each in the low half of its lane. */
KERNEL __m256i round_to_bf16(__m256 values) {
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    __m256i rounded = _mm256_srli_epi32(_mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd), 16);
    __m256i is_nan = _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_UNORD_Q));

    return _mm256_blendv_epi8(rounded, _mm256_set1_epi32(HR_BF16_NAN), is_nan);
}

KERNEL void store_doubles(char *out, __m256 values) {
    _mm256_stream_pd((void *)out, _mm256_cvtps_pd(_mm256_castps256_ps128(values)));
    _mm256_stream_pd((void *)(out + 32), _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1)));
}

KERNEL void store_sixteen(hr_dtype to, char *out, size_t at, __m256 low, __m256 high) {
    if (to == HR_DTYPE_F64) {
        store_doubles(out + at * 8, low);
        store_doubles(out + at * 8 + 64, high);
    } else if (to == HR_DTYPE_F32) {
        _mm256_stream_ps((void *)(out + at * 4), low);
        _mm256_stream_ps((void *)(out + at * 4 + 32), high);
    } else if (to == HR_DTYPE_F16) {
        _mm256_stream_si256((void *)(out + at * 2), _mm256_set_m128i(_mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT),
                                                                     _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT)));
    } else {
        __m256i interleaved = _mm256_packus_epi32(round_to_bf16(low), round_to_bf16(high));

        _mm256_stream_si256((void *)(out + at * 2), _mm256_permute4x64_epi64(interleaved, _MM_SHUFFLE(3, 1, 2, 0)));
    }
}

KERNEL void cast_pair(hr_dtype from, hr_dtype to, hr_cast cast, const uint32_t *table) {
    for (size_t at = 0; at < cast.count; at += STEP) {
        store_sixteen(to, cast.out, at, load_eight(from, to, cast.in, at, table),
                      load_eight(from, to, cast.in, at + 8, table));
    }
}

KERNEL void cast_from(hr_dtype from, hr_cast cast, const uint32_t *table) {
    switch (cast.to) {
    case HR_DTYPE_F64: cast_pair(from, HR_DTYPE_F64, cast, table); break;
    case HR_DTYPE_F32: cast_pair(from, HR_DTYPE_F32, cast, table); break;
    case HR_DTYPE_F16: cast_pair(from, HR_DTYPE_F16, cast, table); break;
    default: cast_pair(from, HR_DTYPE_BF16, cast, table);
    }
}

static VECTORS void cast_any(hr_cast cast) {
    uint32_t table[256];

    hr_cast_table(cast.from, table);
    switch (cast.from) {
    case HR_DTYPE_F64: cast_from(HR_DTYPE_F64, cast, NULL); break;
    case HR_DTYPE_F32: cast_from(HR_DTYPE_F32, cast, NULL); break;
    case HR_DTYPE_F16: cast_from(HR_DTYPE_F16, cast, NULL); break;
    case HR_DTYPE_BF16: cast_from(HR_DTYPE_BF16, cast, NULL); break;
    default: cast_from(HR_DTYPE_F8_E5M2, cast, table);
    }
    _mm_sfence();
}

/* Not every compiler's builtin knows F16C, and a virtual machine takes microseconds over CPUID. */
static bool has_vectors(void) {
    static atomic_int answer = -1;
    unsigned a, b, c, d;

    if (answer < 0) answer = __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
    return answer;
}

size_t hr_cast_vectors(hr_cast cast) {
    cast.count = has_vectors() ? cast.count - cast.count % STEP : 0;
    if (cast.count > 0) cast_any(cast);
    return cast.count;
}

#else

size_t hr_cast_vectors(hr_cast cast) {
    (void)cast;
    return 0;
}

#endif
