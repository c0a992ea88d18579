/* What a config leaves out gets the default that transformers gives it, but for the model's sizes. */
#include "config.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "json.h"

/* These keep the product of any two sizes far from overflow, and a head in a thread's own memory. */
enum { REQUIRED = 0, MOST_HEAD_SIZE = 256, MOST_LAYERS = 1024, MOST_SIZE = 1 << 24 };

static hr_status refuse_value(const char *key, const char *value, const char *wanted) {
    return REFUSE("config.json: %s is %.*s, but this engine needs %s", key, json_length(value), value, wanted);
}

/* The key must be absent, or have this value. */
static hr_status expect(const char *object, const char *key, const char *literal) {
    const char *value = json_find(object, key);

    if (!value || json_equals(value, literal) || json_number(value) == json_number(literal)) return HR_OK;
    return refuse_value(key, value, literal);
}

static hr_status read_size(const char *object, const char *key, size_t fallback, size_t most, size_t *out) {
    const char *value = json_find(object, key);

    if (!value && fallback == REQUIRED) return REFUSE("config.json has no %s", key);
    double number = value ? json_number(value) : (double)fallback;
    if (!(number >= 1 && number <= (double)most && number == floor(number)))
        return REFUSE("config.json: %s must be a whole number from 1 to %zu", key, most);
    *out = (size_t)number;
    return HR_OK;
}

/* Leaves `*out` alone if the key is absent. */
static hr_status read_float(const char *object, const char *key, float *out) {
    const char *value = json_find(object, key);

    if (!value) return HR_OK;
    double number = json_number(value);
    if (!(number >= FLT_MIN && number <= FLT_MAX)) return refuse_value(key, value, "a positive number");
    *out = (float)number;
    return HR_OK;
}

static hr_status check_architecture(const char *json) {
    if (!json_find(json, "model_type")) return REFUSE("config.json has no model_type");
    TRY(expect(json, "model_type", "\"llama\""));
    TRY(expect(json, "hidden_act", "\"silu\""));
    TRY(expect(json, "attention_bias", "false"));
    TRY(expect(json, "mlp_bias", "false"));
    return expect(json, "quantization_config", "null");
}

static hr_status read_sizes(const char *json, model_config *out) {
    TRY(read_size(json, "vocab_size", REQUIRED, MOST_SIZE, &out->vocabulary));
    TRY(read_size(json, "hidden_size", REQUIRED, MOST_SIZE, &out->hidden));
    TRY(read_size(json, "intermediate_size", REQUIRED, MOST_SIZE, &out->intermediate));
    TRY(read_size(json, "num_hidden_layers", REQUIRED, MOST_LAYERS, &out->layers));
    TRY(read_size(json, "num_attention_heads", REQUIRED, out->hidden, &out->heads));
    TRY(read_size(json, "num_key_value_heads", out->heads, out->heads, &out->kv_heads));
    TRY(read_size(json, "head_dim", out->hidden / out->heads, MOST_HEAD_SIZE, &out->head_size));
    TRY(read_size(json, "max_position_embeddings", 2048, MOST_SIZE, &out->positions));
    if (out->heads % out->kv_heads != 0)
        return REFUSE("config.json: num_attention_heads must be a multiple of num_key_value_heads");
    return out->head_size % 2 == 0 ? HR_OK : REFUSE("config.json: head_dim must be even");
}

/* transformers 4 writes these keys at the top and in rope_scaling, and transformers 5 in rope_parameters. */
static hr_status read_rope(const char *json, model_config *out) {
    const char *places[] = {json, json_find(json, "rope_parameters"), json_find(json, "rope_scaling")};

    for (size_t i = 0; i < COUNT(places); i++) {
        if (places[i] && !strchr("{ \t\r\n", places[i][0])) return refuse_value("rope", places[i], "an object");
        TRY(expect(places[i], "rope_type", "\"default\""));
        TRY(expect(places[i], "type", "\"default\""));
        TRY(expect(places[i], "partial_rotary_factor", "1"));
        TRY(expect(places[i], "rope_interleaved", "false"));
        TRY(read_float(places[i], "rope_theta", &out->rope_theta));
    }
    return HR_OK;
}

static hr_status parse(const char *json, model_config *out) {
    if (!json_is_object(json)) return REFUSE("config.json is not a JSON object");
    const char *tied = json_find(json, "tie_word_embeddings");

    *out = (model_config){.norm_epsilon = 1e-6f, .rope_theta = 10000, .tied = tied && json_equals(tied, "true")};
    if (!out->tied) TRY(expect(json, "tie_word_embeddings", "false"));
    TRY(check_architecture(json));
    TRY(read_sizes(json, out));
    TRY(read_rope(json, out));
    return read_float(json, "rms_norm_eps", &out->norm_epsilon);
}

hr_status config_read(const char *folder, model_config *out) {
    char path[4096];
    char *json = NULL;

    if (snprintf(path, sizeof path, "%s/config.json", folder) >= (int)sizeof path) return REFUSE("too long a path");
    FILE *file = open_to_read(path);
    if (!file) return REFUSE("cannot open %s: %s", path, strerror(errno));
    hr_status status = read_text(file, path, &json);
    fclose(file);
    if (status == HR_OK) status = parse(json, out);
    free(json);
    return status;
}
