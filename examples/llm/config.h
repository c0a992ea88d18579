/* A model's config.json. */
#ifndef LLM_CONFIG_H
#define LLM_CONFIG_H

#include "support.h"

typedef struct model_config {
    size_t vocabulary;
    size_t hidden;
    size_t intermediate;
    size_t layers;
    size_t heads;
    size_t kv_heads;
    size_t head_size;
    size_t positions;
    float norm_epsilon;
    float rope_theta;
    bool tied; /* the embedding serves as the output head too */
} model_config;

/* Refuses a model that this engine would compute wrongly. */
hr_status config_read(const char *folder, model_config *out);

#endif
