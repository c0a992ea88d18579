/* Stands in for OpenBLAS, which the build machine has only for itself. It takes row-major matrices alone. */
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))

enum { ROW_MAJOR = 101, PLAIN = 111 };

EXPORT void cblas_sgemm(int order, int on_a, int on_b, int m, int n, int k, float alpha, const float *a, int leading_a,
                        const float *b, int leading_b, float beta, float *c, int leading_c);
EXPORT void cblas_sgemv(int order, int on_a, int rows, int columns, float alpha, const float *a, int leading_a,
                        const float *x, int step_x, float beta, float *y, int step_y);

static float item(const float *matrix, bool plain, ptrdiff_t leading, ptrdiff_t row, ptrdiff_t column) {
    return matrix[plain ? row * leading + column : column * leading + row];
}

void cblas_sgemm(int order, int on_a, int on_b, int m, int n, int k, float alpha, const float *a, int leading_a,
                 const float *b, int leading_b, float beta, float *c, int leading_c) {
    if (order != ROW_MAJOR || leading_a < (on_a == PLAIN ? k : m) || leading_b < (on_b == PLAIN ? n : k) ||
        leading_c < n) {
        abort();
    }
    for (ptrdiff_t row = 0; row < m; row++) {
        for (ptrdiff_t column = 0; column < n; column++) {
            float *out = &c[row * leading_c + column];
            float sum = 0;

            for (ptrdiff_t i = 0; i < k; i++)
                sum += item(a, on_a == PLAIN, leading_a, row, i) * item(b, on_b == PLAIN, leading_b, i, column);
            *out = alpha * sum + (beta == 0 ? 0 : beta * *out);
        }
    }
}

void cblas_sgemv(int order, int on_a, int rows, int columns, float alpha, const float *a, int leading_a, const float *x,
                 int step_x, float beta, float *y, int step_y) {
    cblas_sgemm(order, on_a, PLAIN, on_a == PLAIN ? rows : columns, 1, on_a == PLAIN ? columns : rows, alpha, a,
                leading_a, x, step_x, beta, y, step_y);
}
