#include "base/streaming.h"

#include <string.h>

#include "base/checked.h"

#if defined(__SSE2__)
#include <emmintrin.h>

enum { LINE = 64, SMALLEST = 4096 };

void hr_copy_streaming(void *to, const void *from, size_t size) {
    char *out = to;
    const char *in = from;
    size_t at = size < SMALLEST ? size : hr_round_up((uintptr_t)to, LINE) - (uintptr_t)to;

    memcpy(out, in, at);
    if (at == size) return;
    for (; size - at >= LINE; at += LINE) {
        const __m128i *line = (const void *)(in + at);
        __m128i *target = (void *)(out + at);
        __m128i parts[] = {_mm_loadu_si128(line), _mm_loadu_si128(line + 1), _mm_loadu_si128(line + 2),
                           _mm_loadu_si128(line + 3)};

        for (size_t i = 0; i < HR_COUNT(parts); i++) _mm_stream_si128(target + i, parts[i]);
    }
    memcpy(out + at, in + at, size - at);
    _mm_sfence();
}

#else

void hr_copy_streaming(void *to, const void *from, size_t size) { memcpy(to, from, size); }

#endif
