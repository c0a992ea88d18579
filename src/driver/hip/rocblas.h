/* Products on rocBLAS, which has kernels for GPUs and types that hipBLASLt lacks. */
#ifndef HR_DRIVER_HIP_ROCBLAS_H
#define HR_DRIVER_HIP_ROCBLAS_H

#include "driver/blaslt.h"

/* An absent library is HR_UNSUPPORTED. */
hr_status hr_rocblas_find(void);

/* rocBLAS may make and destroy a hipBLASLt handle with its own, so these two need the same care. Close `*out` even
 * after a failure. */
hr_status hr_rocblas_open(hr_blas_reserve *out);
void hr_rocblas_close(hr_blas_reserve reserve);

#endif
