/* What the core offers to the stand-ins for the BLAS libraries, as core.h does for the drivers'. */
#ifndef SIM_BLAS_H
#define SIM_BLAS_H

#include "core.h"

/* As both vendors number them. */
typedef enum sim_element { SIM_F32 = 0, SIM_F16 = 2, SIM_BF16 = 14 } sim_element;

/* A batch of column-major matrices, as they are stored. Sizes count elements. */
typedef struct sim_matrix {
    char *address;
    size_t rows, columns, leading, stride;
    bool transposed;
} sim_matrix;

/* d = alpha * a * b + beta * c + bias, with the bias down each column. */
typedef struct sim_product {
    sim_element element;
    sim_matrix a, b, c, d;
    size_t batch;
    char *bias;
    float alpha, beta;
    char *workspace;     /* NULL, or sim_product_workspace() bytes through which partial sums pass */
    bool narrow_partial; /* they are rounded to the element's type */
    char *scratch;       /* memory of the handle's own that the product needs to itself, or NULL */
} sim_product;

/* What the product would use: nothing unless it is deep enough to be split. */
SIM_API size_t sim_product_workspace(const sim_product *product);
SIM_API bool sim_product_is_consistent(const sim_product *product);
SIM_API sim_result sim_product_submit(const sim_product *product, void *stream_handle);

/* A fill that takes no stream. */
SIM_API sim_result sim_fill_synchronous(void *to, unsigned char value, size_t size);

/* Reports a misuse of the call in progress, and gives SIM_INVALID_VALUE. */
SIM_API sim_result sim_blas_misuse(const char *what);

#endif
