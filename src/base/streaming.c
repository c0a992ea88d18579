#include "base/streaming.h"

#include <string.h>

#include "base/checked.h"

#if defined(__SSE2__)
#include <immintrin.h>

enum { LINE = 64, SMALLEST = 4096 };

/* These two take whole lines of `out`. */
static void stream_quarters(char *out, const char *in, size_t size) {
    for (size_t at = 0; at < size; at += LINE) {
        const __m128i *line = (const void *)(in + at);
        __m128i *target = (void *)(out + at);
        __m128i parts[] = {_mm_loadu_si128(line), _mm_loadu_si128(line + 1), _mm_loadu_si128(line + 2),
                           _mm_loadu_si128(line + 3)};

        for (size_t i = 0; i < HR_COUNT(parts); i++) _mm_stream_si128(target + i, parts[i]);
    }
}

/* A core of a recent Xeon copies a fifth more this way. */
__attribute__((target("avx512f"))) static void stream_lines(char *out, const char *in, size_t size) {
    for (size_t at = 0; at < size; at += LINE) _mm512_stream_si512((void *)(out + at), _mm512_loadu_si512(in + at));
}

void hr_copy_streaming(void *to, const void *from, size_t size) {
    char *out = to;
    const char *in = from;
    size_t lead = size < SMALLEST ? size : hr_round_up((uintptr_t)to, LINE) - (uintptr_t)to;
    size_t end = lead + hr_round_down(size - lead, LINE);

    memcpy(out, in, lead);
    if (lead == size) return;
    (__builtin_cpu_supports("avx512f") ? stream_lines : stream_quarters)(out + lead, in + lead, end - lead);
    memcpy(out + end, in + end, size - end);
    _mm_sfence();
}

#else

void hr_copy_streaming(void *to, const void *from, size_t size) { memcpy(to, from, size); }

#endif
