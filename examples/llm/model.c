/* Every tensor is checked against the config first. Then they all load in one call, and are cast on the device. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

enum { TENSORS_IN_A_LAYER = 9, OTHER_TENSORS = 3 };

typedef struct load_plan {
    hr_checkpoint *checkpoint;
    size_t count;
    size_t *tensors;       /* their numbers in the checkpoint */
    weight **destinations; /* one for each */
} load_plan;

static bool has_shape(const hr_tensor_info *tensor, size_t rows, size_t columns) {
    if (rows == 0) return tensor->rank == 1 && tensor->shape[0] == columns;
    return tensor->rank == 2 && tensor->shape[0] == rows && tensor->shape[1] == columns;
}

static hr_status refuse_shape(const hr_tensor_info *tensor, size_t rows, size_t columns) {
    char shape[128] = "";

    for (size_t i = 0, used = 0; i < tensor->rank && used < sizeof shape; i++)
        used += (size_t)snprintf(shape + used, sizeof shape - used, "%s%zu", i ? ", " : "", (size_t)tensor->shape[i]);
    if (rows == 0) return REFUSE("%s has shape [%s], but config.json implies [%zu]", tensor->name.data, shape, columns);
    return REFUSE("%s has shape [%s], but config.json implies [%zu, %zu]", tensor->name.data, shape, rows, columns);
}

static hr_status want(load_plan *plan, const char *prefix, const char *part, size_t rows, size_t columns, weight *out) {
    char name[128];
    size_t number = 0;

    snprintf(name, sizeof name, "%s%s.weight", prefix, part);
    TRY(hr_checkpoint_find(plan->checkpoint, name, strlen(name), &number));
    const hr_tensor_info *tensor = hr_checkpoint_tensor(plan->checkpoint, number);
    if (!has_shape(tensor, rows, columns)) return refuse_shape(tensor, rows, columns);
    if (tensor->dtype != HR_DTYPE_F32 && tensor->dtype != HR_DTYPE_F16 && tensor->dtype != HR_DTYPE_BF16)
        return REFUSE("%s is %s, but this engine needs F32, F16 or BF16", name, hr_dtype_name(tensor->dtype));

    *out = (weight){.rows = rows, .columns = columns};
    plan->tensors[plan->count] = number;
    plan->destinations[plan->count++] = out;
    return HR_OK;
}

static hr_status want_layer(load_plan *plan, const model_config *config, size_t index, layer_weights *out) {
    size_t hidden = config->hidden;
    size_t queries = config->heads * config->head_size;
    size_t keys = config->kv_heads * config->head_size;
    char prefix[64];

    snprintf(prefix, sizeof prefix, "model.layers.%zu.", index);
    TRY(want(plan, prefix, "input_layernorm", 0, hidden, &out->attention_norm));
    TRY(want(plan, prefix, "self_attn.q_proj", queries, hidden, &out->query));
    TRY(want(plan, prefix, "self_attn.k_proj", keys, hidden, &out->key));
    TRY(want(plan, prefix, "self_attn.v_proj", keys, hidden, &out->value));
    TRY(want(plan, prefix, "self_attn.o_proj", hidden, queries, &out->output));
    TRY(want(plan, prefix, "post_attention_layernorm", 0, hidden, &out->mlp_norm));
    TRY(want(plan, prefix, "mlp.gate_proj", config->intermediate, hidden, &out->gate));
    TRY(want(plan, prefix, "mlp.up_proj", config->intermediate, hidden, &out->up));
    return want(plan, prefix, "mlp.down_proj", hidden, config->intermediate, &out->down);
}

static hr_status want_all(load_plan *plan, const model_config *config, model_weights *out) {
    TRY(want(plan, "model.", "embed_tokens", config->vocabulary, config->hidden, &out->embedding));
    for (size_t i = 0; i < config->layers; i++) TRY(want_layer(plan, config, i, &out->layers[i]));
    TRY(want(plan, "model.", "norm", 0, config->hidden, &out->final_norm));
    return config->tied ? HR_OK : want(plan, "", "lm_head", config->vocabulary, config->hidden, &out->head);
}

static hr_status widen(const load_plan *plan, const hr_weights *loaded, buffer_list **memory, hr_stream *stream) {
    for (size_t i = 0; i < plan->count; i++) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(plan->checkpoint, plan->tensors[i]);
        weight *out = plan->destinations[i];
        size_t count = (out->rows ? out->rows : 1) * out->columns;
        hr_span stored;

        TRY(hr_weights_span(loaded, plan->tensors[i], &stored));
        TRY(allocate(memory, stored.device, count, sizeof(float), &out->values));
        TRY(hr_op_cast(out->values, HR_DTYPE_F32, stored, tensor->dtype, count, stream));
    }
    return HR_OK;
}

static hr_status load(const load_plan *plan, buffer_list **memory, hr_device *device, hr_stream *stream) {
    hr_load_options options = {.struct_size = sizeof options, .tensors = plan->tensors, .tensor_count = plan->count};
    hr_weights *loaded = NULL;

    TRY(hr_load(plan->checkpoint, device, &options, &loaded));
    hr_status status = widen(plan, loaded, memory, stream);
    hr_status waited = hr_stream_synchronize(stream); /* the casts read `loaded`, even if the last one failed */
    hr_weights_destroy(loaded);
    return status != HR_OK ? status : waited;
}

hr_status model_load(model_weights *model, const char *folder, const model_config *config, hr_device *device,
                     hr_stream *stream) {
    size_t most = config->layers * TENSORS_IN_A_LAYER + OTHER_TENSORS;
    load_plan plan = {.tensors = calloc(most, sizeof(size_t)), .destinations = calloc(most, sizeof(weight *))};

    model->layers = calloc(config->layers, sizeof *model->layers);
    hr_status status = plan.tensors && plan.destinations && model->layers ? HR_OK : REFUSE("out of memory");
    if (status == HR_OK) status = hr_checkpoint_open(folder, NULL, &plan.checkpoint);
    if (status == HR_OK) status = want_all(&plan, config, model);
    if (status == HR_OK) status = load(&plan, &model->memory, device, stream);
    if (config->tied) model->head = model->embedding;

    hr_checkpoint_close(plan.checkpoint);
    free(plan.tensors);
    free(plan.destinations);
    return status;
}

void model_free(model_weights *model) {
    free_buffers(model->memory);
    free(model->layers);
}
