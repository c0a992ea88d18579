/* What cuBLASLt and hipBLASLt have in common. A vendor describes its library in an hr_blaslt. */
#ifndef HR_DRIVER_BLASLT_H
#define HR_DRIVER_BLASLT_H

#include "driver/blas.h"
#include "driver/blas_library.h"

typedef struct hr_blaslt_functions {
    HR_BLASLT_FUNCTIONS(HR_FUNCTION_MEMBER, lt)
} hr_blaslt_functions;

/* The vendor's numbers. One that it lacks is 0, and then is not used. */
typedef struct hr_blaslt_numbers {
    int f32, f16, bf16, compute_f32, plain, transposed, with_bias;
    int transpose_first, transpose_second, epilogue, bias_pointer, bias_type; /* of a description */
    int batch_count, batch_stride;                                            /* of a layout */
    int most_workspace, reduction_mask, alignments[4];                        /* of a preference */
    int reduction_in_f32;
    int out_of_memory, invalid_value, not_supported;
} hr_blaslt_numbers;

typedef struct hr_blaslt {
    const char *prefix;            /* of its functions' names */
    const char *advice_on_kernels; /* ends the message that it has none */
    const hr_blaslt_functions *call;
    hr_blaslt_numbers numbers;
    hr_status (*clear)(void *address, size_t size, void *stream); /* queues a fill with zeros */
} hr_blaslt;

/* Another library's handle, for the products that BLASLt has no kernel for. It gets a `k` above 0, and at least 32 KiB
 * of workspace. All zero for none. */
typedef struct hr_blas_reserve {
    void *handle; /* borrowed */
    hr_status (*multiply)(void *handle, const hr_gemm *gemm);
} hr_blas_reserve;

/* The entries of hr_blas. If the library is not open, the reserve gets every product. */
hr_status hr_blaslt_open(const hr_blaslt *lt, bool is_open, hr_blas_reserve reserve, void **out);
void hr_blaslt_close(void *opened);
hr_status hr_blaslt_multiply(void *opened, const hr_gemm *gemm);

/* Closes all but the library's handle, which is left. */
void hr_blaslt_abandon(void *opened);

/* True during exit, once no BLAS library that was loaded before the first open may be called. */
bool hr_blaslt_has_ended(void);

#endif
