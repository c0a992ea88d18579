#include "driver/blaslt_plan.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/driver.h"

enum { WIDEST_LOAD = 16 };

hr_status hr_lt_check(const hr_blaslt *lt, const char *name, int code) {
    const hr_blaslt_numbers *numbers = &lt->numbers;

    if (code == 0) return HR_OK;
    if (code == numbers->out_of_memory) return hr_fail(HR_OUT_OF_MEMORY, "%s%s ran out of memory", lt->prefix, name);
    if (code == numbers->invalid_value) return hr_fail(HR_INVALID_ARGUMENT, "%s%s refused a value", lt->prefix, name);
    if (code == numbers->not_supported) return hr_fail(HR_UNSUPPORTED, "%s%s does not support it", lt->prefix, name);
    return hr_fail(HR_DRIVER_ERROR, "%s%s failed with status %d", lt->prefix, name, code);
}

/* Few classes, so that slices of one buffer share their plans. */
static uint32_t alignment_of(uintptr_t bits) {
    uint32_t alignment = 1U << __builtin_ctzll(bits | HR_ALIGNMENT);

    return alignment > WIDEST_LOAD && alignment < HR_ALIGNMENT ? WIDEST_LOAD : alignment;
}

/* A small product with one row is over sooner than cuBLASLt can queue its Hopper kernels. Told of less alignment it
 * picks a plain matrix-vector kernel, which on an H100 is queued in 5.8 microseconds and not 7.6. */
static uintptr_t alignment_cap(const hr_gemm *gemm) {
    bool bound_by_launch = gemm->m == 1 && gemm->batch == 1 && !gemm->bias && gemm->n * gemm->k <= HR_MIB;

    return bound_by_launch ? WIDEST_LOAD / 2 : 0;
}

/* `rows` and `columns` are those of the row-major matrix in the product. */
static hr_lt_matrix matrix_of(const hr_gemm *gemm, const hr_operand *operand, size_t rows, size_t columns,
                              const void *aligned_with) {
    size_t stride = gemm->batch > 1 ? operand->stride : 0;

    return (hr_lt_matrix){.rows = operand->transposed ? rows : columns,
                          .columns = operand->transposed ? columns : rows,
                          .leading = operand->leading,
                          .stride = stride,
                          .transposed = operand->transposed,
                          .alignment = alignment_of((uintptr_t)operand->address | (uintptr_t)aligned_with |
                                                    alignment_cap(gemm) | stride * hr_gemm_element_size(gemm->dtype))};
}

/* The bias has no preference of its own, and is read as widely as the output is written. */
hr_lt_key hr_lt_key_of(const hr_gemm *gemm) {
    return (hr_lt_key){.matrices = {[HR_LT_FIRST] = matrix_of(gemm, &gemm->b, gemm->k, gemm->n, NULL),
                                    [HR_LT_SECOND] = matrix_of(gemm, &gemm->a, gemm->m, gemm->k, NULL),
                                    [HR_LT_OUT] = matrix_of(gemm, &gemm->out, gemm->m, gemm->n, gemm->bias)},
                       .batch = gemm->batch,
                       .workspace_size = gemm->workspace_size,
                       .dtype = gemm->dtype,
                       .has_bias = gemm->bias != NULL};
}

static int type_of(const hr_blaslt *lt, const hr_lt_key *key) {
    return key->dtype == HR_DTYPE_F32   ? lt->numbers.f32
           : key->dtype == HR_DTYPE_F16 ? lt->numbers.f16
                                        : lt->numbers.bf16;
}

static hr_status lay_out(const hr_blaslt *lt, const hr_lt_key *key, const hr_lt_matrix *matrix, hr_lt_layout *out) {
    int32_t batch = (int32_t)key->batch;
    int64_t stride = (int64_t)matrix->stride;

    HR_TRY(HR_LT_CALL(lt, MatrixLayoutCreate, out, type_of(lt, key), matrix->rows, matrix->columns,
                      (int64_t)matrix->leading));
    if (batch == 1) return HR_OK;
    HR_TRY(HR_LT_CALL(lt, MatrixLayoutSetAttribute, *out, lt->numbers.batch_count, &batch, sizeof batch));
    return HR_LT_CALL(lt, MatrixLayoutSetAttribute, *out, lt->numbers.batch_stride, &stride, sizeof stride);
}

static hr_status set_number(const hr_blaslt *lt, const hr_lt_plan *plan, int attribute, int32_t value) {
    return HR_LT_CALL(lt, MatmulDescSetAttribute, plan->description, attribute, &value, sizeof value);
}

static hr_status set_bias(const hr_blaslt *lt, hr_lt_plan *plan, const void *bias) {
    HR_TRY(HR_LT_CALL(lt, MatmulDescSetAttribute, plan->description, lt->numbers.bias_pointer, (const void *)&bias,
                      sizeof bias));
    plan->bias = bias;
    return HR_OK;
}

/* cuBLASLt's heuristic judges the bias's alignment by its address, and reads nothing there. It is shown the least
 * aligned one that the plan will serve. */
static const char *least_aligned(const hr_lt_key *key, const char *bias) {
    return bias + (key->matrices[HR_LT_OUT].alignment % HR_ALIGNMENT & ~(uintptr_t)bias);
}

static hr_status describe(const hr_blaslt *lt, hr_lt_plan *plan, const void *bias) {
    const hr_blaslt_numbers *numbers = &lt->numbers;
    const hr_lt_matrix *matrices = plan->key.matrices;
    const int operations[] = {numbers->plain, numbers->transposed};

    for (size_t i = 0; i < HR_LT_MATRICES; i++) HR_TRY(lay_out(lt, &plan->key, &matrices[i], &plan->layouts[i]));
    HR_TRY(HR_LT_CALL(lt, MatmulDescCreate, &plan->description, numbers->compute_f32, numbers->f32));
    HR_TRY(set_number(lt, plan, numbers->transpose_first, operations[matrices[HR_LT_FIRST].transposed]));
    HR_TRY(set_number(lt, plan, numbers->transpose_second, operations[matrices[HR_LT_SECOND].transposed]));
    if (!bias) return HR_OK;
    HR_TRY(set_number(lt, plan, numbers->epilogue, numbers->with_bias));
    if (numbers->bias_type) HR_TRY(set_number(lt, plan, numbers->bias_type, type_of(lt, &plan->key)));
    return set_bias(lt, plan, least_aligned(&plan->key, bias));
}

static hr_status prefer(const hr_blaslt *lt, hr_lt_preference preference, int attribute, uint32_t value) {
    return attribute ? HR_LT_CALL(lt, MatmulPreferenceSetAttribute, preference, attribute, &value, sizeof value)
                     : HR_OK;
}

/* The first answer is taken and nothing is timed, so every run makes the same choice. */
static hr_status choose(const hr_blaslt *lt, hr_lt_handle handle, hr_lt_plan *plan, hr_lt_preference preference) {
    const hr_blaslt_numbers *numbers = &lt->numbers;
    const hr_lt_layout *layouts = plan->layouts;
    int found = 0;

    HR_TRY(HR_LT_CALL(lt, MatmulPreferenceSetAttribute, preference, numbers->most_workspace, &plan->key.workspace_size,
                      sizeof plan->key.workspace_size));
    /* The other schemes round partial sums to the output's type. */
    HR_TRY(prefer(lt, preference, numbers->reduction_mask, (uint32_t)numbers->reduction_in_f32));
    for (size_t i = 0; i < HR_COUNT(numbers->alignments); i++)
        HR_TRY(prefer(lt, preference, numbers->alignments[i], plan->key.matrices[hr_min(i, HR_LT_OUT)].alignment));
    int code = lt->call->ltMatmulAlgoGetHeuristic(handle, plan->description, layouts[HR_LT_FIRST],
                                                  layouts[HR_LT_SECOND], layouts[HR_LT_OUT], layouts[HR_LT_OUT],
                                                  preference, 1, &plan->choice, &found);

    /* hipBLASLt calls a sound product invalid on a GPU for which it has no kernels at all. */
    plan->has_kernel = code == 0 && found > 0;
    if (code == numbers->not_supported || code == numbers->invalid_value) return HR_OK;
    return hr_lt_check(lt, "MatmulAlgoGetHeuristic", code);
}

hr_status hr_lt_plan_create(const hr_blaslt *lt, hr_lt_handle handle, const hr_gemm *gemm, hr_lt_plan **out) {
    hr_lt_plan *plan = calloc(1, sizeof *plan);
    hr_lt_preference preference = NULL;

    *out = NULL;
    if (!plan) return hr_fail_memory("a matmul's plan");
    plan->key = hr_lt_key_of(gemm);
    hr_status status = describe(lt, plan, gemm->bias);
    if (status == HR_OK) status = HR_LT_CALL(lt, MatmulPreferenceCreate, &preference);
    if (status == HR_OK) status = choose(lt, handle, plan, preference);
    if (preference) (void)lt->call->ltMatmulPreferenceDestroy(preference);
    if (status == HR_OK) {
        *out = plan;
    } else {
        hr_lt_plan_destroy(lt, plan);
    }
    return status;
}

void hr_lt_plan_destroy(const hr_blaslt *lt, hr_lt_plan *plan) {
    if (!plan) return;
    for (size_t i = 0; i < HR_LT_MATRICES; i++) {
        if (plan->layouts[i]) (void)lt->call->ltMatrixLayoutDestroy(plan->layouts[i]);
    }
    if (plan->description) (void)lt->call->ltMatmulDescDestroy(plan->description);
    free(plan);
}

hr_status hr_lt_plan_run(const hr_blaslt *lt, hr_lt_handle handle, hr_lt_plan *plan, const hr_gemm *gemm) {
    const hr_lt_layout *layouts = plan->layouts;

    if (plan->bias != gemm->bias) HR_TRY(set_bias(lt, plan, gemm->bias));
    return HR_LT_CALL(lt, Matmul, handle, plan->description, &gemm->alpha, gemm->b.address, layouts[HR_LT_FIRST],
                      gemm->a.address, layouts[HR_LT_SECOND], &gemm->beta, gemm->out.address, layouts[HR_LT_OUT],
                      gemm->out.address, layouts[HR_LT_OUT], &plan->choice, gemm->workspace, gemm->workspace_size,
                      hr_portable_stream(gemm->stream));
}
