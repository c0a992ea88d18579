/* The stand-ins for cuBLASLt and hipBLASLt. */
#include "blas_front.h"
#include "control.h"

#ifdef SIM_FOR_HIP
HR_BLASLT_FUNCTIONS(SIM_EXPORT, hipblasLt)
#else
HR_BLASLT_FUNCTIONS(SIM_EXPORT, cublasLt)
#endif

#define LT(name) EITHER(cublasLt##name, hipblasLt##name)
#define LT_CONSTANT(name) EITHER(HR_CUBLASLT_##name, HR_HIPBLASLT_##name)

typedef EITHER(hr_cublaslt_result, hr_hipblaslt_result) result;

enum { ON_HIP = EITHER(0, 1), SCRATCH_SIZE = 64 * 1024, MOST_IN_BATCH = 65535, MATRICES = 4, ANY_REDUCTION = 7 };

typedef struct handle {
    void *scratch;
} handle;

typedef struct layout {
    sim_matrix matrix;
    hr_blas_type type;
    int32_t batch;
} layout;

typedef struct description {
    int32_t on_a, on_b, epilogue, bias_type;
    char *bias;
} description;

typedef struct preference {
    uint64_t most_workspace;
    uint32_t reductions;
    uint32_t alignments[MATRICES];
} preference;

/* Like a real kernel, it relies on what the preference promised. */
typedef struct algorithm {
    uint16_t alignments[MATRICES];
    uint16_t bias_alignment; /* cuBLASLt judges by the pointer that its heuristic is shown */
    bool splits, narrow_partial;
} algorithm;

/* The real hipblasLtCreate exits like this when a stream of the process is capturing. */
static sim_result create(hr_lt_handle *out) {
    handle made = {0};
    int device;

    if (sim_device_current(&device) != SIM_OK) return SIM_INVALID_CONTEXT;
    if (ON_HIP && (sim_allocate(SIM_MEMORY_DEVICE, SCRATCH_SIZE, 0, &made.scratch) != SIM_OK ||
                   sim_fill_synchronous(made.scratch, 0, SCRATCH_SIZE) != SIM_OK)) {
        (void)sim_blas_misuse("the handle's scratch could not be allocated and cleared, so the process ends");
        _Exit(1);
    }
    return make(out, &made, sizeof made);
}

/* It is a call of HIP's own, so that a test can make it fail as a faulted device does. The real one exits like this. */
static void free_scratch(void *scratch) {
    bool admitted = sim_begin(SIM_HIP, SIM_STARTS_DRIVER, SIM_UNDO, "hipFree", __builtin_return_address(0));

    if (sim_end(admitted ? (int)sim_free(SIM_MEMORY_DEVICE, scratch) : 0) == SIM_OK) return;
    (void)fputs("hipblasLtDestroy: the handle's scratch could not be freed, so the process ends\n", stderr);
    _Exit(1);
}

static sim_result destroy(handle *gone) {
    if (!gone) return SIM_INVALID_VALUE;
    free(gone);
    return ON_HIP ? SIM_OK : sim_device_synchronize();
}

hr_blas_status LT(Create)(hr_lt_handle *out) { return CALL(SIM_CREATE, create(out)); }

/* Both wait for the whole device. */
hr_blas_status LT(Destroy)(hr_lt_handle gone) {
    if (ON_HIP && gone) free_scratch(((handle *)gone)->scratch);
    return CALL(SIM_UNDO, destroy(gone));
}

/* ---- Descriptors ---- */

static sim_result take(void *field, size_t field_size, const void *value, size_t size) {
    if (!value || size != field_size) return SIM_INVALID_VALUE;
    memcpy(field, value, size);
    return SIM_OK;
}

#define TAKE(field) take((void *)&(field), sizeof(field), value, size)

static sim_result set_in_layout(layout *of, int attribute, const void *value, size_t size) {
    if (attribute == LT_CONSTANT(MATRIX_LAYOUT_BATCH_COUNT)) return TAKE(of->batch);
    return attribute == LT_CONSTANT(MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) ? TAKE(of->matrix.stride) : SIM_INVALID_VALUE;
}

static sim_result set_in_description(description *of, int attribute, const void *value, size_t size) {
    switch (attribute) {
    case LT_CONSTANT(MATMUL_DESC_TRANSA): return TAKE(of->on_a);
    case LT_CONSTANT(MATMUL_DESC_TRANSB): return TAKE(of->on_b);
    case LT_CONSTANT(MATMUL_DESC_EPILOGUE): return TAKE(of->epilogue);
    case LT_CONSTANT(MATMUL_DESC_BIAS_POINTER): return TAKE(of->bias);
    default: break;
    }
    return ON_HIP && attribute == HR_HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE ? TAKE(of->bias_type) : SIM_INVALID_VALUE;
}

static sim_result set_in_preference(preference *of, int attribute, const void *value, size_t size) {
    if (attribute == LT_CONSTANT(MATMUL_PREF_MAX_WORKSPACE_BYTES)) return TAKE(of->most_workspace);
    if (ON_HIP) return SIM_INVALID_VALUE;
    if (attribute == HR_CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return TAKE(of->reductions);
    unsigned matrix = (unsigned)attribute - HR_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    return matrix < MATRICES ? TAKE(of->alignments[matrix]) : SIM_INVALID_VALUE;
}

hr_blas_status LT(MatrixLayoutCreate)(hr_lt_layout *out, hr_blas_type type, uint64_t rows, uint64_t columns,
                                      int64_t leading) {
    layout made = {.matrix = {.rows = rows, .columns = columns, .leading = (size_t)leading}, .type = type, .batch = 1};
    bool known = type == SIM_F32 || type == SIM_F16 || type == SIM_BF16;

    return CALL(SIM_OTHER, known && leading >= 0 ? make(out, &made, sizeof made) : SIM_INVALID_VALUE);
}

hr_blas_status LT(MatmulDescCreate)(hr_lt_description *out, hr_blas_compute compute, hr_blas_type scale) {
    description made = {.on_a = BLAS_CONSTANT(OP_N), .on_b = BLAS_CONSTANT(OP_N), .bias_type = -1};
    bool known = compute == BLAS_CONSTANT(COMPUTE_32F) && scale == SIM_F32;

    return CALL(SIM_OTHER, known ? make(out, &made, sizeof made) : SIM_INVALID_VALUE);
}

hr_blas_status LT(MatmulPreferenceCreate)(hr_lt_preference *out) {
    const uint32_t assumed = EITHER(256, 1);
    preference made = {.reductions = EITHER(ANY_REDUCTION, HR_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE),
                       .alignments = {assumed, assumed, assumed, assumed}};

    return CALL(SIM_OTHER, make(out, &made, sizeof made));
}

hr_blas_status LT(MatrixLayoutDestroy)(hr_lt_layout gone) { return CALL(SIM_UNDO, unmake(gone)); }
hr_blas_status LT(MatmulDescDestroy)(hr_lt_description gone) { return CALL(SIM_UNDO, unmake(gone)); }
hr_blas_status LT(MatmulPreferenceDestroy)(hr_lt_preference gone) { return CALL(SIM_UNDO, unmake(gone)); }

hr_blas_status LT(MatrixLayoutSetAttribute)(hr_lt_layout of, int attribute, const void *value, size_t size) {
    return CALL(SIM_OTHER, of ? set_in_layout(of, attribute, value, size) : SIM_INVALID_VALUE);
}

hr_blas_status LT(MatmulDescSetAttribute)(hr_lt_description of, int attribute, const void *value, size_t size) {
    return CALL(SIM_OTHER, of ? set_in_description(of, attribute, value, size) : SIM_INVALID_VALUE);
}

hr_blas_status LT(MatmulPreferenceSetAttribute)(hr_lt_preference of, int attribute, const void *value, size_t size) {
    return CALL(SIM_OTHER, of ? set_in_preference(of, attribute, value, size) : SIM_INVALID_VALUE);
}

/* ---- Products ---- */

static bool is_operation(int value) { return value == BLAS_CONSTANT(OP_N) || value == BLAS_CONSTANT(OP_T); }

/* Fills in all but the matrices' addresses and the factors. */
static bool assemble(const description *how, const layout *const layouts[MATRICES], sim_product *out) {
    sim_matrix *const matrices[MATRICES] = {&out->a, &out->b, &out->c, &out->d};

    if (!how || !is_operation(how->on_a) || !is_operation(how->on_b)) return false;
    for (size_t i = 0; i < MATRICES; i++) {
        if (!layouts[i] || layouts[i]->type != layouts[0]->type || layouts[i]->batch != layouts[0]->batch) return false;
        *matrices[i] = layouts[i]->matrix;
    }
    out->element = (sim_element)layouts[0]->type;
    out->batch = (size_t)layouts[0]->batch;
    out->a.transposed = how->on_a == BLAS_CONSTANT(OP_T);
    out->b.transposed = how->on_b == BLAS_CONSTANT(OP_T);
    out->bias = how->epilogue == LT_CONSTANT(EPILOGUE_BIAS) ? how->bias : NULL;
    if (how->bias_type != -1 && how->bias_type != layouts[0]->type) return false;
    return out->batch >= 1 && out->batch <= MOST_IN_BATCH && sim_product_is_consistent(out);
}

static sim_result choose(const description *how, const layout *const layouts[MATRICES], const preference *wanted,
                         result *out) {
    sim_product product = {0};

    if (!wanted || !out || !assemble(how, layouts, &product)) return SIM_INVALID_VALUE;
    size_t needed = sim_product_workspace(&product);
    algorithm chosen = {.splits = needed > 0 && needed <= wanted->most_workspace && wanted->reductions != 0,
                        .narrow_partial =
                            (wanted->reductions & ~(uint32_t)HR_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) != 0};
    for (size_t i = 0; i < MATRICES; i++) chosen.alignments[i] = (uint16_t)wanted->alignments[i];
    uintptr_t bias = (uintptr_t)product.bias | EITHER(256, 1);
    chosen.bias_alignment = (uint16_t)(bias & -bias);
    *out = (result){.workspace_size = chosen.splits ? needed : 0};
    memcpy(out->algorithm, &chosen, sizeof chosen);
    return SIM_OK;
}

/* hipBLASLt has been released with no f32 kernels for AMD's gfx11 GPUs. */
static bool has_kernel(const layout *of) {
    return of->type != SIM_F32 || strcmp(sim_profile_name(), "strix-halo") != 0;
}

hr_blas_status LT(MatmulAlgoGetHeuristic)(hr_lt_handle on, hr_lt_description how, hr_lt_layout a, hr_lt_layout b,
                                          hr_lt_layout c, hr_lt_layout d, hr_lt_preference wanted, int most,
                                          hr_lt_result *results, int *found) {
    const layout *const layouts[MATRICES] = {a, b, c, d};
    hr_blas_status status = CALL(SIM_OTHER, on && most > 0 ? choose(how, layouts, wanted, results) : SIM_INVALID_VALUE);

    if (found) *found = status == 0 && has_kernel(a);
    return status;
}

static sim_result run(sim_product *product, const void *choice, size_t workspace_size, void *stream) {
    const char *const addresses[MATRICES] = {product->a.address, product->b.address, product->c.address,
                                             product->d.address};
    algorithm chosen;

    memcpy(&chosen, choice, sizeof chosen);
    for (size_t i = 0; i < MATRICES; i++) {
        uintptr_t bits = (uintptr_t)addresses[i] | (i == MATRICES - 1 ? (uintptr_t)product->bias : 0);

        if (chosen.alignments[i] == 0) return SIM_INVALID_VALUE;
        if (bits % chosen.alignments[i] != 0)
            return sim_blas_misuse("an operand is less aligned than the preference said");
    }
    if ((uintptr_t)product->bias % chosen.bias_alignment != 0)
        return sim_blas_misuse("the bias is less aligned than the one for which the algorithm was chosen");
    if ((uintptr_t)product->workspace % EITHER(256, 16) != 0) return SIM_INVALID_VALUE;
    if (chosen.splits && (!product->workspace || workspace_size < sim_product_workspace(product)))
        return SIM_INVALID_VALUE;
    if (!chosen.splits) product->workspace = NULL;
    product->narrow_partial = chosen.narrow_partial;
    return sim_product_submit(product, stream);
}

hr_blas_status LT(Matmul)(hr_lt_handle on, hr_lt_description how, const void *alpha, const void *a,
                          hr_lt_layout a_layout, const void *b, hr_lt_layout b_layout, const void *beta, const void *c,
                          hr_lt_layout c_layout, void *d, hr_lt_layout d_layout, const hr_lt_algorithm *choice,
                          void *workspace, size_t workspace_size, hr_blas_stream stream) {
    const layout *const layouts[MATRICES] = {a_layout, b_layout, c_layout, d_layout};
    sim_product product = {.workspace = workspace};

    if (!on || !alpha || !beta || !choice || !assemble(how, layouts, &product) || !has_kernel(a_layout))
        return CALL(SIM_OTHER, SIM_INVALID_VALUE);
    product.a.address = (char *)a;
    product.b.address = (char *)b;
    product.c.address = (char *)c;
    product.d.address = d;
    product.alpha = *(const float *)alpha;
    product.beta = *(const float *)beta;
    product.scratch = ((const handle *)on)->scratch;
    return CALL(SIM_OTHER, run(&product, choice, workspace_size, stream));
}
