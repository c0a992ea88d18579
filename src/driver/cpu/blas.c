/* Products on OpenBLAS. It has only f32, so narrower types are widened in the workspace, a tile at a time. */
#include "driver/blas.h"

#include <math.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/blas_library.h"
#include "driver/cpu/queue.h"
#include "headrace/device_code.h"

enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };

static struct {
    void (*sgemm)(int order, int on_a, int on_b, int m, int n, int k, float alpha, const void *a, int leading_a,
                  const void *b, int leading_b, float beta, void *c, int leading_c);
    void (*sgemv)(int order, int on_a, int rows, int columns, float alpha, const void *a, int leading_a, const void *x,
                  int step_x, float beta, void *y, int step_y);
} cblas;

static hr_status open_session(void **session) {
    static const hr_library_search search = {
        .title = "OpenBLAS", .loaded_prefix = HR_OPENBLAS_LOADED, .names = {HR_OPENBLAS_NAMES}};
    static hr_blas_library library = {
        .advice = "install OpenBLAS (libopenblas0 on Debian and Ubuntu) to multiply on the CPU",
        .functions = &cblas,
        .names = {"cblas_sgemm", "cblas_sgemv"},
    };

    *session = &library;
    return hr_blas_library_open(&library, &search);
}

static void close_session(void *session) { (void)session; }

static float load(hr_dtype dtype, const void *row, size_t index) {
    if (dtype == HR_DTYPE_F32) return ((const float *)row)[index];
    return dtype == HR_DTYPE_F16 ? hr_f16_to_f32(((const hr_f16 *)row)[index])
                                 : hr_bf16_to_f32(((const hr_bf16 *)row)[index]);
}

/* The part of one product that starts at these places and is at most `side` long in each direction. */
static hr_gemm part_of(const hr_gemm *whole, size_t row, size_t column, size_t depth, size_t side) {
    size_t element = hr_gemm_element_size(whole->dtype);
    hr_gemm part = *whole;

    part.m = hr_min(side, whole->m - row);
    part.n = hr_min(side, whole->n - column);
    part.k = hr_min(side, whole->k - depth);
    part.out.address += (row * part.out.leading + column) * element;
    if (part.bias) part.bias += column * element;
    if (part.k == 0) return part;
    part.a.address += (part.a.transposed ? depth * part.a.leading + row : row * part.a.leading + depth) * element;
    part.b.address += (part.b.transposed ? column * part.b.leading + depth : depth * part.b.leading + column) * element;
    return part;
}

/* sums = beta * out + bias. They may be the very memory of an f32 `out`. */
static void start_sums(const hr_gemm *gemm, float *sums, size_t leading) {
    for (size_t row = 0; row < gemm->m; row++) {
        const char *old = gemm->out.address + row * gemm->out.leading * hr_gemm_element_size(gemm->dtype);

        for (size_t column = 0; column < gemm->n; column++) {
            float kept = gemm->beta == 0 ? 0 : gemm->beta * load(gemm->dtype, old, column);

            sums[row * leading + column] = gemm->bias ? kept + load(gemm->dtype, gemm->bias, column) : kept;
        }
    }
}

/* sums += alpha * a * b, all in f32. For one row, sgemm would spend its time on packing `b`. */
static void add_product(const hr_gemm *gemm, hr_operand a, hr_operand b, float *sums, size_t leading) {
    int m = (int)gemm->m, n = (int)gemm->n, k = (int)gemm->k;

    if (m == 1) {
        cblas.sgemv(ROW_MAJOR, b.transposed ? PLAIN : TRANSPOSED, b.transposed ? n : k, b.transposed ? k : n,
                    gemm->alpha, b.address, (int)b.leading, a.address, a.transposed ? (int)a.leading : 1, 1, sums, 1);
    } else {
        cblas.sgemm(ROW_MAJOR, a.transposed ? TRANSPOSED : PLAIN, b.transposed ? TRANSPOSED : PLAIN, m, n, k,
                    gemm->alpha, a.address, (int)a.leading, b.address, (int)b.leading, 1, sums, (int)leading);
    }
}

static void multiply_wide(const hr_gemm *gemm) {
    float *out = (void *)gemm->out.address;

    if (gemm->beta != 1 || gemm->bias) start_sums(gemm, out, gemm->out.leading);
    if (gemm->k > 0) add_product(gemm, gemm->a, gemm->b, out, gemm->out.leading);
}

static hr_operand widen(hr_dtype dtype, const hr_operand *narrow, size_t rows, size_t columns, float *to) {
    size_t count = narrow->transposed ? columns : rows, length = narrow->transposed ? rows : columns;

    for (size_t line = 0; line < count; line++) {
        const hr_u16 *from = (const hr_u16 *)(const void *)narrow->address + line * narrow->leading;

        if (dtype == HR_DTYPE_F16) {
            for (size_t i = 0; i < length; i++) to[line * length + i] = hr_f16_to_f32(from[i]);
        } else {
            for (size_t i = 0; i < length; i++) to[line * length + i] = hr_bf16_to_f32(from[i]);
        }
    }
    return (hr_operand){.address = (char *)to, .leading = length, .transposed = narrow->transposed};
}

static void store_sums(const hr_gemm *gemm, const float *sums) {
    for (size_t row = 0; row < gemm->m; row++, sums += gemm->n) {
        hr_u16 *to = (hr_u16 *)(void *)gemm->out.address + row * gemm->out.leading;

        for (size_t i = 0; i < gemm->n; i++)
            to[i] = gemm->dtype == HR_DTYPE_F16 ? hr_f32_to_f16(sums[i]) : hr_f32_to_bf16(sums[i]);
    }
}

static void multiply_narrow(const hr_gemm *gemm) {
    size_t floats = gemm->workspace_size / sizeof(float) / 3;
    size_t side = hr_round_down((size_t)sqrt((double)floats), 16);
    float *sums = (void *)gemm->workspace, *a = sums + side * side, *b = a + side * side;

    for (size_t row = 0; row < gemm->m; row += side) {
        for (size_t column = 0; column < gemm->n; column += side) {
            hr_gemm tile = part_of(gemm, row, column, 0, side);

            start_sums(&tile, sums, tile.n);
            for (size_t depth = 0; depth < gemm->k; depth += side) {
                tile = part_of(gemm, row, column, depth, side);
                add_product(&tile, widen(tile.dtype, &tile.a, tile.m, tile.k, a),
                            widen(tile.dtype, &tile.b, tile.k, tile.n, b), sums, tile.n);
            }
            store_sums(&tile, sums);
        }
    }
}

static hr_status run(const void *arguments) {
    const hr_gemm *gemm = arguments;
    size_t element = hr_gemm_element_size(gemm->dtype);

    for (size_t i = 0; i < gemm->batch; i++) {
        hr_gemm one = *gemm;

        one.out.address += i * one.out.stride * element;
        if (one.k > 0) one.a.address += i * one.a.stride * element;
        if (one.k > 0) one.b.address += i * one.b.stride * element;
        (one.dtype == HR_DTYPE_F32 ? multiply_wide : multiply_narrow)(&one);
    }
    return HR_OK;
}

static hr_status multiply(void *session, const hr_gemm *gemm) {
    (void)session;
    return hr_cpu_submit(gemm->stream, run, gemm, sizeof *gemm);
}

static hr_status find_classic(void) { return hr_fail(HR_UNSUPPORTED, "the CPU device has no BLAS handles to bind"); }

const hr_blas hr_cpu_blas = {
    .open = open_session, .close = close_session, .multiply = multiply, .find_classic = find_classic};
