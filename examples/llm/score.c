/* Scoring known text. No step needs another's result on the host, so all of a batch's micro-batches are sent at once.
 */
#include <math.h>
#include <stdlib.h>

#include "engine.h"

typedef struct scorer {
    llm_engine *engine;
    size_t targets[FEED_DEPTH]; /* how many rows of each step in flight have a token after them */
    size_t sent, received;
    size_t scored;
    double loss;
    float *logits; /* if set, each step's are fetched here and written to `file` */
    FILE *file;
} scorer;

static hr_status receive(scorer *state) {
    size_t targets = state->targets[state->received++ % FEED_DEPTH];

    TRY(feed_receive(state->engine->feed, state->engine->predictions));
    for (size_t i = 0; i < targets; i++) state->loss -= state->engine->predictions[i].log_probability;
    state->scored += targets;
    return HR_OK;
}

static hr_status write_logits(const scorer *state, size_t rows) {
    const llm_engine *engine = state->engine;
    size_t size = rows * engine->config.vocabulary * sizeof(float);
    hr_copy_options after_the_step = {.struct_size = sizeof after_the_step, .stream = engine->stream};

    TRY(hr_download_with(state->logits, forward_logits(engine->pass), size, &after_the_step));
    return fwrite(state->logits, 1, size, state->file) == size ? HR_OK : REFUSE("cannot write the logits");
}

static hr_status score_batch(scorer *state, const int *tokens, size_t length) {
    llm_engine *engine = state->engine;

    for (size_t done = 0; done < length;) {
        size_t rows = smaller(length - done, engine->limits.micro_batch);

        for (size_t i = 0; i < rows; i++, done++)
            engine->rows[i] = (token_row){tokens[done], 0, (int)done, done + 1 < length ? tokens[done + 1] : CHOOSE};
        if (state->sent - state->received == FEED_DEPTH) TRY(receive(state));
        state->targets[state->sent++ % FEED_DEPTH] = done < length ? rows : rows - 1;
        TRY(feed_send(engine->feed, engine->rows, (step_shape){rows, rows}, false));
        if (state->logits) TRY(write_logits(state, rows));
    }
    return HR_OK;
}

static hr_status score(scorer *state, const sequence_list *texts) {
    size_t batch = state->engine->limits.context;

    for (const sequence *text = texts->items; text < texts->items + texts->count; text++) {
        for (size_t start = 0; start < text->length; start += batch)
            TRY(score_batch(state, text->tokens + start, smaller(text->length - start, batch)));
    }
    while (state->received < state->sent) TRY(receive(state));
    return HR_OK;
}

hr_status engine_perplexity(llm_engine *engine, const sequence_list *texts, double *out) {
    scorer state = {.engine = engine};

    TRY(score(&state, texts));
    if (state.scored == 0) return REFUSE("perplexity needs a batch of at least 2 tokens");
    *out = exp(state.loss / (double)state.scored);
    return HR_OK;
}

hr_status engine_write_logits(llm_engine *engine, const sequence_list *texts, FILE *file) {
    scorer state = {.engine = engine, .logits = malloc(forward_logits(engine->pass).size), .file = file};
    hr_status status = state.logits ? score(&state, texts) : REFUSE("out of memory");

    free(state.logits);
    return status;
}
