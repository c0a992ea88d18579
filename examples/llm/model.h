/* A Llama model's weights on the device, in f32. */
#ifndef LLM_MODEL_H
#define LLM_MODEL_H

#include "config.h"

/* A linear layer has a row for each output and a column for each input. A vector has no rows. */
typedef struct weight {
    hr_span values;
    size_t rows;
    size_t columns;
} weight;

typedef struct layer_weights {
    weight attention_norm, query, key, value, output;
    weight mlp_norm, gate, up, down;
} layer_weights;

typedef struct model_weights {
    weight embedding, final_norm, head;
    layer_weights *layers;
    buffer_list *memory;
} model_weights;

/* `model` starts as zeros. Free it with model_free(), also after a failure. */
hr_status model_load(model_weights *model, const char *folder, const model_config *config, hr_device *device,
                     hr_stream *stream);
void model_free(model_weights *model);

#endif
