/* Matrix products. A deep one is split in two steps, and its partial sums wait in the workspace between them. */
#include "blas.h"

#include "headrace/device_code.h"
#include "reach.h"

enum { LEAST_SPLIT_DEPTH = 64, PARTS = 2 };
enum { A, B, C, D, BIAS, WORKSPACE, SCRATCH, PLACES };

typedef struct step {
    sim_operation operation;
    sim_product product;
} step;

static size_t size_of(sim_element element) { return element == SIM_F32 ? 4 : 2; }
static size_t height_of(const sim_matrix *matrix) { return matrix->transposed ? matrix->columns : matrix->rows; }
static size_t width_of(const sim_matrix *matrix) { return matrix->transposed ? matrix->rows : matrix->columns; }

size_t sim_product_workspace(const sim_product *product) {
    size_t outputs = product->d.rows * product->d.columns * product->batch;

    return width_of(&product->a) >= LEAST_SPLIT_DEPTH ? outputs * PARTS * sizeof(float) : 0;
}

bool sim_product_is_consistent(const sim_product *product) {
    const sim_matrix *const all[] = {&product->a, &product->b, &product->c, &product->d};

    for (size_t i = A; i <= D; i++)
        if (all[i]->rows == 0 || all[i]->columns == 0 || all[i]->leading < all[i]->rows) return false;
    return height_of(&product->a) == product->d.rows && width_of(&product->b) == product->d.columns &&
           width_of(&product->a) == height_of(&product->b) && product->c.rows == product->d.rows &&
           product->c.columns == product->d.columns;
}

/* ---- Running ---- */

static float load(sim_element element, const void *from, size_t index) {
    if (element == SIM_F32) return ((const float *)from)[index];
    return element == SIM_F16 ? hr_f16_to_f32(((const hr_f16 *)from)[index])
                              : hr_bf16_to_f32(((const hr_bf16 *)from)[index]);
}

static void store(sim_element element, void *to, size_t index, float value) {
    if (element == SIM_F32)
        ((float *)to)[index] = value;
    else
        ((hr_u16 *)to)[index] = element == SIM_F16 ? hr_f32_to_f16(value) : hr_f32_to_bf16(value);
}

static size_t index_of(const sim_matrix *matrix, size_t member, size_t row, size_t column) {
    return member * matrix->stride +
           (matrix->transposed ? row * matrix->leading + column : column * matrix->leading + row);
}

/* The product with addresses that the host can follow. */
static sim_product reached(const sim_operation *operation) {
    sim_product product = ((const step *)operation)->product;
    char **const addresses[] = {&product.a.address, &product.b.address, &product.c.address,
                                &product.d.address, &product.bias,      &product.workspace};

    sim_lock();
    for (size_t i = A; i <= WORKSPACE; i++)
        if (*addresses[i]) *addresses[i] = sim_reach(*addresses[i]);
    sim_unlock();
    return product;
}

/* Output `at`, counted down the columns and then through the batch. */
typedef struct cell {
    size_t member, row, column;
} cell;

static cell cell_of(const sim_product *product, size_t at) {
    size_t rows = product->d.rows, columns = product->d.columns;

    return (cell){.member = at / rows / columns, .row = at % rows, .column = at / rows % columns};
}

static size_t cell_count(const sim_product *product) { return product->d.rows * product->d.columns * product->batch; }

static float sum(const sim_product *product, cell at, size_t from, size_t to) {
    float total = 0;

    for (size_t i = from; i < to; i++) {
        total += load(product->element, product->a.address, index_of(&product->a, at.member, at.row, i)) *
                 load(product->element, product->b.address, index_of(&product->b, at.member, i, at.column));
    }
    return total;
}

static void run_parts(const sim_operation *operation) {
    sim_product product = reached(operation);
    size_t depth = width_of(&product.a);

    for (size_t i = 0; i < cell_count(&product) * PARTS; i++) {
        size_t part = i % PARTS;
        float partial = sum(&product, cell_of(&product, i / PARTS), depth * part / PARTS, depth * (part + 1) / PARTS);
        float narrow = 0;

        store(product.element, &narrow, 0, partial);
        store(SIM_F32, product.workspace, i, product.narrow_partial ? load(product.element, &narrow, 0) : partial);
    }
}

static void run_whole(const sim_operation *operation) {
    sim_product product = reached(operation);

    for (size_t i = 0; i < cell_count(&product); i++) {
        cell at = cell_of(&product, i);
        float total = product.workspace ? 0 : sum(&product, at, 0, width_of(&product.a));

        for (size_t part = 0; product.workspace && part < PARTS; part++)
            total += load(SIM_F32, product.workspace, i * PARTS + part);
        total *= product.alpha;
        if (product.beta != 0)
            total += product.beta *
                     load(product.element, product.c.address, index_of(&product.c, at.member, at.row, at.column));
        if (product.bias) total += load(product.element, product.bias, at.row);
        store(product.element, product.d.address, index_of(&product.d, at.member, at.row, at.column), total);
    }
}

static void run_nothing(const sim_operation *operation) { (void)operation; }

/* ---- Queueing ---- */

/* The last of a product's operations, so that the next use must follow them all. */
static void note_uses(const sim_operation *operation, sim_stream *stream) {
    const sim_product *product = &((const step *)operation)->product;

    if (product->workspace) sim_exclusive_use(product->workspace, "workspace", stream);
    if (product->scratch) sim_exclusive_use(product->scratch, "handle's scratch", stream);
}

static size_t bytes_of(const sim_product *product, const sim_matrix *matrix) {
    return ((product->batch - 1) * matrix->stride + (matrix->columns - 1) * matrix->leading + matrix->rows) *
           size_of(product->element);
}

static sim_result find(const char *address, size_t size, sim_allocation **out) {
    *out = address ? sim_allocation_at(address) : NULL;
    if (!address || (*out ? !(*out)->freed && sim_holds(*out, address, size) : sim_reach(address) != NULL))
        return SIM_OK;
    sim_misuse("the device would fault in the %zu bytes at %p", size, (const void *)address);
    return SIM_INVALID_VALUE;
}

static sim_result find_all(const sim_product *product, sim_allocation *found[PLACES]) {
    const sim_matrix *const matrices[] = {&product->a, &product->b, &product->c, &product->d};

    for (size_t i = A; i <= D; i++) {
        if (!matrices[i]->address) return SIM_INVALID_VALUE;
        SIM_TRY(find(matrices[i]->address, bytes_of(product, matrices[i]), &found[i]));
    }
    SIM_TRY(find(product->bias, product->d.rows * size_of(product->element), &found[BIAS]));
    SIM_TRY(find(product->workspace, sim_product_workspace(product), &found[WORKSPACE]));
    return find(product->scratch, 1, &found[SCRATCH]);
}

static void submit(sim_stream *stream, const sim_product *product, sim_operation operation) {
    step *added = sim_new(sizeof *added);

    *added = (step){.operation = operation, .product = *product};
    sim_stream_submit(stream, &added->operation);
}

/* An operation names two allocations, so idle ones after the work name the others. */
sim_result sim_product_submit(const sim_product *product, void *stream_handle) {
    sim_allocation *found[PLACES];
    sim_stream *stream;
    int device;

    SIM_TRY(sim_device_current(&device));
    if (!sim_product_is_consistent(product)) return SIM_INVALID_VALUE;
    SIM_TRY(sim_stream_use(stream_handle, &stream));
    if (stream->object.device != device) return SIM_INVALID_HANDLE;
    SIM_TRY(find_all(product, found));
    if (product->workspace) submit(stream, product, (sim_operation){.run = run_parts});
    submit(stream, product, (sim_operation){.run = run_whole, .uses = {found[A], found[B]}});
    submit(stream, product, (sim_operation){.run = run_nothing, .uses = {found[C], found[D]}});
    submit(stream, product, (sim_operation){.run = run_nothing, .uses = {found[BIAS], found[SCRATCH]}});
    submit(stream, product, (sim_operation){.run = run_nothing, .uses = {found[WORKSPACE]}, .on_queue = note_uses});
    return SIM_OK;
}

sim_result sim_fill_synchronous(void *to, unsigned char value, size_t size) {
    SIM_TRY(sim_this_call.refusal);
    if (sim_is_hip()) SIM_TRY(sim_capture_check_none());
    return sim_fill(to, value, size, NULL);
}

sim_result sim_blas_misuse(const char *what) {
    sim_misuse("%s", what);
    return SIM_INVALID_VALUE;
}
