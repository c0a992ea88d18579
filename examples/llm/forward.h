/* The forward pass: the launches and matmuls of one step. */
#ifndef LLM_FORWARD_H
#define LLM_FORWARD_H

#include "model.h"
#include "step.h"

typedef struct forward_pass forward_pass;

typedef struct engine_limits {
    size_t slots;       /* sequences that are served at once */
    size_t context;     /* tokens in one sequence */
    size_t micro_batch; /* rows in one step */
} engine_limits;

typedef struct step_shape {
    size_t rows;
    size_t outputs; /* how many of the last rows get a prediction */
} step_shape;

/* Compiles the kernels and allocates all that a step needs. `model` must outlive `*out`.
 * Free `*out` with forward_destroy(), also after a failure. */
hr_status forward_create(const model_config *config, const model_weights *model, engine_limits limits,
                         hr_device *device, hr_stream *stream, forward_pass **out);
void forward_destroy(forward_pass *pass);

/* Queues a step that reads token_rows from `input` and writes predictions to `result`. It never waits, allocates or
 * looks at the input, so it can be captured. */
hr_status forward_queue(const forward_pass *pass, step_shape shape, hr_span input, hr_span result, hr_stream *stream);

/* The logits of the last step's outputs, a row for each. */
hr_span forward_logits(const forward_pass *pass);

#endif
