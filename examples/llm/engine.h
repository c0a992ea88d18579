/* The engine: a model on a device, and what it can do with sequences of valid tokens. After a failure it can only be
 * closed. */
#ifndef LLM_ENGINE_H
#define LLM_ENGINE_H

#include "feed.h"
#include "tokens.h"

enum { MOST_SLOTS = 64, NO_STOP = -1 };

typedef struct llm_engine {
    engine_limits limits;
    model_config config;
    hr_device *device;
    hr_stream *stream;
    model_weights model;
    forward_pass *pass;
    step_feed *feed;
    token_row *rows;         /* the step that is being built */
    prediction *predictions; /* of the step that was received last */
} llm_engine;

/* A context of 0 means 2048, or the model's limit if that is lower. Close `engine` also after a failure. */
hr_status engine_open(llm_engine *engine, const char *folder, const char *device, engine_limits limits);
void engine_close(llm_engine *engine);

/* Answers each prompt greedily, up to and with the token `stop`. Free `answers` also after a failure. */
hr_status engine_generate(llm_engine *engine, const sequence_list *prompts, size_t most_new, int stop,
                          sequence_list *answers);

/* Cuts each text into batches of one context, and scores every token of a batch but its first. */
hr_status engine_perplexity(llm_engine *engine, const sequence_list *texts, double *out);

/* Cuts the texts likewise, and writes every token's logits as raw f32. */
hr_status engine_write_logits(llm_engine *engine, const sequence_list *texts, FILE *file);

#endif
