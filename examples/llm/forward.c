#include "forward.h"

#include <stdlib.h>
#include <string.h>

extern const char text_of_step_h[];
extern const char text_of_kernels_c[];

struct forward_pass {
    const model_config *config;
    const model_weights *model;
    dimensions sizes;

    hr_module *module;
    hr_kernel *take_input, *embed, *normalize, *rotate, *remember, *attend, *swiglu, *reduce_pieces, *predict;

    buffer_list *memory;
    hr_span cache;     /* each layer's keys, then its values */
    size_t cache_part; /* the bytes of either */
    hr_span choices;   /* the token that each slot chose last */
    /* Steps run one after another on one stream, so they can share these. */
    hr_span rows, state, normal, queries, keys, values, gate, up, logits, pieces;
};

/* Every kernel takes the number of its items last. */
#define LAUNCH(kernel, items, ...)                                                                                     \
    do {                                                                                                               \
        uint64_t item_count = (items);                                                                                 \
        const hr_argument arguments[] = {__VA_ARGS__, HR_VALUE(item_count)};                                           \
        TRY(hr_launch(pass->kernel, item_count, arguments, COUNT(arguments), stream));                                 \
    } while (0)

/* ---- Setting up ---- */

static hr_status compile(forward_pass *pass, hr_device *device) {
    char head_size[64];
    const char *flags[] = {head_size, NULL};
    hr_compile_options options = {.struct_size = sizeof options, .name = "kernels.c", .flags = flags};
    size_t size = strlen(text_of_step_h) + sizeof "#line 1\n" + strlen(text_of_kernels_c);
    char *source = malloc(size);

    if (!source) return REFUSE("out of memory");
    snprintf(head_size, sizeof head_size, "-DHEAD_SIZE=%zu", pass->config->head_size);
    snprintf(source, size, "%s#line 1\n%s", text_of_step_h, text_of_kernels_c);
    hr_status status = hr_module_compile(device, source, &options, &pass->module);
    free(source);
    if (status != HR_OK) fputs(hr_compile_log(), stderr);
    return status;
}

static hr_status find_kernels(forward_pass *pass) {
    TRY(hr_module_kernel(pass->module, "take_input", &pass->take_input));
    TRY(hr_module_kernel(pass->module, "embed", &pass->embed));
    TRY(hr_module_kernel(pass->module, "normalize", &pass->normalize));
    TRY(hr_module_kernel(pass->module, "rotate", &pass->rotate));
    TRY(hr_module_kernel(pass->module, "remember", &pass->remember));
    TRY(hr_module_kernel(pass->module, "attend", &pass->attend));
    TRY(hr_module_kernel(pass->module, "swiglu", &pass->swiglu));
    TRY(hr_module_kernel(pass->module, "reduce_pieces", &pass->reduce_pieces));
    return hr_module_kernel(pass->module, "predict", &pass->predict);
}

static hr_status allocate_scratch(forward_pass *pass, size_t rows, hr_device *device) {
    const model_config *config = pass->config;
    const struct {
        hr_span *span;
        size_t row_size;
    } needs[] = {
        {&pass->rows, sizeof(token_row)},
        {&pass->state, config->hidden * sizeof(float)},
        {&pass->normal, config->hidden * sizeof(float)},
        {&pass->queries, config->heads * config->head_size * sizeof(float)},
        {&pass->keys, config->kv_heads * config->head_size * sizeof(float)},
        {&pass->values, config->kv_heads * config->head_size * sizeof(float)},
        {&pass->gate, config->intermediate * sizeof(float)},
        {&pass->up, config->intermediate * sizeof(float)},
        {&pass->logits, config->vocabulary * sizeof(float)},
        {&pass->pieces, pass->sizes.pieces * sizeof(logit_piece)},
    };

    for (size_t i = 0; i < COUNT(needs); i++)
        TRY(allocate(&pass->memory, device, rows, needs[i].row_size, needs[i].span));
    return HR_OK;
}

static hr_status allocate_slots(forward_pass *pass, engine_limits limits, hr_device *device, hr_stream *stream) {
    size_t parts = 2 * pass->config->layers;
    size_t vector_size = pass->config->kv_heads * pass->config->head_size * sizeof(float);

    TRY(allocate(&pass->memory, device, parts * limits.slots * limits.context, vector_size, &pass->cache));
    pass->cache_part = pass->cache.size / parts;
    TRY(allocate(&pass->memory, device, limits.slots, sizeof(int), &pass->choices));
    return hr_op_fill(pass->choices, 0, HR_DTYPE_F32, limits.slots, stream); /* all bits zero: token 0 */
}

hr_status forward_create(const model_config *config, const model_weights *model, engine_limits limits,
                         hr_device *device, hr_stream *stream, forward_pass **out) {
    forward_pass *pass = *out = calloc(1, sizeof *pass);

    if (!pass) return REFUSE("out of memory");
    pass->config = config;
    pass->model = model;
    pass->sizes = (dimensions){
        .vocabulary = config->vocabulary,
        .pieces = (config->vocabulary + LOGITS_IN_A_PIECE - 1) / LOGITS_IN_A_PIECE,
        .hidden = config->hidden,
        .heads = config->heads,
        .kv_heads = config->kv_heads,
        .context = limits.context,
        .norm_epsilon = config->norm_epsilon,
        .rope_theta = config->rope_theta,
    };
    TRY(compile(pass, device));
    TRY(find_kernels(pass));
    TRY(allocate_scratch(pass, limits.micro_batch, device));
    TRY(allocate_slots(pass, limits, device, stream));
    return hr_matmul_prepare(stream); /* HIP cannot do this inside a capture */
}

void forward_destroy(forward_pass *pass) {
    if (!pass) return;
    hr_module_destroy(pass->module);
    free_buffers(pass->memory);
    free(pass);
}

/* ---- A step ---- */

typedef enum linear_mode { REPLACE, ADD } linear_mode;

static hr_status linear(hr_span out, linear_mode mode, hr_span in, const weight *matrix, size_t rows,
                        hr_stream *stream) {
    hr_product product = {
        .struct_size = sizeof product,
        .dtype = HR_DTYPE_F32,
        .m = rows,
        .n = matrix->rows,
        .k = matrix->columns,
        .transpose_b = true,
        .beta = mode == ADD ? 1.0f : 0.0f,
    };

    return hr_matmul(out, in, matrix->values, &product, stream);
}

static hr_status normalize(const forward_pass *pass, hr_span in, const weight *gain, size_t rows, hr_stream *stream) {
    LAUNCH(normalize, rows, hr_writes(pass->normal), hr_reads(in), hr_reads(gain->values), HR_VALUE(pass->sizes));
    return HR_OK;
}

static hr_status rotate(const forward_pass *pass, hr_span vectors, uint64_t heads, size_t rows, hr_stream *stream) {
    LAUNCH(rotate, rows * heads * pass->config->head_size / 2, hr_writes(vectors), hr_reads(pass->rows),
           HR_VALUE(heads), HR_VALUE(pass->sizes));
    return HR_OK;
}

static hr_status remember(const forward_pass *pass, hr_span cache, hr_span vectors, size_t rows, hr_stream *stream) {
    LAUNCH(remember, rows * pass->config->kv_heads * pass->config->head_size, hr_writes(cache), hr_reads(vectors),
           hr_reads(pass->rows), HR_VALUE(pass->sizes));
    return HR_OK;
}

static hr_status attention(const forward_pass *pass, size_t index, size_t rows, hr_stream *stream) {
    const layer_weights *layer = &pass->model->layers[index];
    hr_span key_cache;
    hr_span value_cache;

    TRY(hr_span_slice(pass->cache, 2 * index * pass->cache_part, pass->cache_part, &key_cache));
    TRY(hr_span_slice(pass->cache, (2 * index + 1) * pass->cache_part, pass->cache_part, &value_cache));

    TRY(normalize(pass, pass->state, &layer->attention_norm, rows, stream));
    TRY(linear(pass->queries, REPLACE, pass->normal, &layer->query, rows, stream));
    TRY(linear(pass->keys, REPLACE, pass->normal, &layer->key, rows, stream));
    TRY(linear(pass->values, REPLACE, pass->normal, &layer->value, rows, stream));
    TRY(rotate(pass, pass->queries, pass->config->heads, rows, stream));
    TRY(rotate(pass, pass->keys, pass->config->kv_heads, rows, stream));
    TRY(remember(pass, key_cache, pass->keys, rows, stream));
    TRY(remember(pass, value_cache, pass->values, rows, stream));
    LAUNCH(attend, rows * pass->config->heads, hr_writes(pass->queries), hr_reads(key_cache), hr_reads(value_cache),
           hr_reads(pass->rows), HR_VALUE(pass->sizes));
    return linear(pass->state, ADD, pass->queries, &layer->output, rows, stream);
}

static hr_status mlp(const forward_pass *pass, const layer_weights *layer, size_t rows, hr_stream *stream) {
    TRY(normalize(pass, pass->state, &layer->mlp_norm, rows, stream));
    TRY(linear(pass->gate, REPLACE, pass->normal, &layer->gate, rows, stream));
    TRY(linear(pass->up, REPLACE, pass->normal, &layer->up, rows, stream));
    LAUNCH(swiglu, rows * pass->config->intermediate, hr_writes(pass->gate), hr_reads(pass->up));
    return linear(pass->state, ADD, pass->gate, &layer->down, rows, stream);
}

static hr_status output_rows(hr_span all, size_t row_size, step_shape shape, hr_span *out) {
    return hr_span_slice(all, (shape.rows - shape.outputs) * row_size, shape.outputs * row_size, out);
}

static hr_status predict(const forward_pass *pass, step_shape shape, hr_span result, hr_stream *stream) {
    hr_span state;
    hr_span rows;

    TRY(output_rows(pass->state, pass->config->hidden * sizeof(float), shape, &state));
    TRY(output_rows(pass->rows, sizeof(token_row), shape, &rows));

    TRY(normalize(pass, state, &pass->model->final_norm, shape.outputs, stream));
    TRY(linear(pass->logits, REPLACE, pass->normal, &pass->model->head, shape.outputs, stream));
    LAUNCH(reduce_pieces, shape.outputs * pass->sizes.pieces, hr_writes(pass->pieces), hr_reads(pass->logits),
           HR_VALUE(pass->sizes));
    LAUNCH(predict, shape.outputs, hr_writes(result), hr_writes(pass->choices), hr_reads(pass->pieces),
           hr_reads(pass->logits), hr_reads(rows), HR_VALUE(pass->sizes));
    return HR_OK;
}

hr_status forward_queue(const forward_pass *pass, step_shape shape, hr_span input, hr_span result, hr_stream *stream) {
    LAUNCH(take_input, shape.rows, hr_writes(pass->rows), hr_reads(input), hr_reads(pass->choices));
    LAUNCH(embed, shape.rows * pass->config->hidden, hr_writes(pass->state), hr_reads(pass->model->embedding.values),
           hr_reads(pass->rows), HR_VALUE(pass->sizes));
    for (size_t i = 0; i < pass->config->layers; i++) {
        TRY(attention(pass, i, shape.rows, stream));
        TRY(mlp(pass, &pass->model->layers[i], shape.rows, stream));
    }
    return shape.outputs > 0 ? predict(pass, shape, result, stream) : HR_OK;
}

hr_span forward_logits(const forward_pass *pass) { return pass->logits; }
