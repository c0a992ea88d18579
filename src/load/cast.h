/* Casts between float types on the host, with the bits that PyTorch gives on the CPU. */
#ifndef HR_LOAD_CAST_H
#define HR_LOAD_CAST_H

#include "headrace/load.h"

/* `count` values at any alignment. It writes past the CPU's caches where it can. */
typedef struct hr_cast {
    hr_dtype from;
    hr_dtype to;
    const char *in;
    char *out;
    size_t count;
} hr_cast;

void hr_cast_run(hr_cast cast);

/* The two halves of hr_cast_run(), which give the same bits. The vector one does a multiple of 16 values from the start
 * and returns how many: none if the processor lacks the instructions. Its `out` must be a multiple of 32. */
enum { HR_CAST_ALIGNMENT = 32 };
void hr_cast_portable(hr_cast cast);
size_t hr_cast_vectors(hr_cast cast);

/* The bits of the F32 for each of an F8 type's 256 values. Does nothing for another type. */
void hr_cast_table(hr_dtype dtype, uint32_t out[256]);

/* Every NaN narrows to this BF16. PyTorch's vector loops give 0xffff in its place, depending on the processor. */
enum { HR_BF16_NAN = 0x7fc0 };

/* An F64 bound for 16 bits first has these bits folded into the one above them. F32 then holds it exactly, wherever
 * that matters, and so it is rounded only once. */
#define HR_STICKY_BITS ((UINT64_C(1) << 39) - 1)

#endif
