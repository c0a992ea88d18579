/* usage: test_llm DEVICE ring|reused
 * The engine on a tiny seeded model, against its synchronized schedule. It needs no Python, so the sanitizers run it.
 */
#include <math.h>
#include <stdlib.h>

#include "support/support.h"
#undef COUNT

#include "engine.h"
#include "feeds.h"

enum { VOCABULARY = 300, HIDDEN = 16, KEYS = 8, INTERMEDIATE = 24, TEXT = 4096, REQUESTS = 100, NEW_TOKENS = 6 };

static const char config[] = "{\"model_type\": \"llama\", \"vocab_size\": 300, \"hidden_size\": 16, "
                             "\"intermediate_size\": 24, \"num_hidden_layers\": 1, \"num_attention_heads\": 2, "
                             "\"num_key_value_heads\": 1, \"rope_parameters\": {\"rope_theta\": 1e3}}";

static const struct {
    const char *name;
    size_t rows, columns;
} tensors[] = {
    {"model.embed_tokens", VOCABULARY, HIDDEN},
    {"model.layers.0.input_layernorm", 0, HIDDEN},
    {"model.layers.0.self_attn.q_proj", HIDDEN, HIDDEN},
    {"model.layers.0.self_attn.k_proj", KEYS, HIDDEN},
    {"model.layers.0.self_attn.v_proj", KEYS, HIDDEN},
    {"model.layers.0.self_attn.o_proj", HIDDEN, HIDDEN},
    {"model.layers.0.post_attention_layernorm", 0, HIDDEN},
    {"model.layers.0.mlp.gate_proj", INTERMEDIATE, HIDDEN},
    {"model.layers.0.mlp.up_proj", INTERMEDIATE, HIDDEN},
    {"model.layers.0.mlp.down_proj", HIDDEN, INTERMEDIATE},
    {"model.norm", 0, HIDDEN},
    {"lm_head", VOCABULARY, HIDDEN},
};

static const char *device_name;

/* The folder "whole" has every tensor, and "headless" lacks the last. */
static void write_model(const char *config_name, const char *weights_name, size_t count) {
    static struct {
        uint64_t header_size;
        char header[2048];
        float values[16384];
    } file;
    uint64_t random = 5;
    size_t used = 0;
    int length = 0;

    for (size_t i = 0; i < count; i++) {
        size_t end = used + (tensors[i].rows ? tensors[i].rows : 1) * tensors[i].columns;
        char rows[32] = "";

        if (tensors[i].rows) snprintf(rows, sizeof rows, "%zu,", tensors[i].rows);
        length += sprintf(file.header + length,
                          "%c\"%s.weight\":{\"dtype\":\"F32\",\"shape\":[%s%zu],\"data_offsets\":[%zu,%zu]}",
                          i ? ',' : '{', tensors[i].name, rows, tensors[i].columns, 4 * used, 4 * end);
        for (; used < end; used++)
            file.values[used] = (float)(next_random(&random) % 2001) / 2000 + (tensors[i].rows ? -0.5f : 0.5f);
    }
    memset(file.header + length, ' ', sizeof file.header - (size_t)length);
    file.header[length] = '}';
    file.header_size = sizeof file.header;
    write_scratch(weights_name, &file, sizeof file.header_size + sizeof file.header + 4 * used);
    write_scratch(config_name, config, strlen(config));
}

static sequence_list random_sequences(size_t count, size_t length) {
    sequence_list list;
    uint64_t random = 7;

    assert_ok(sequences_create(count, length, &list));
    for (sequence *item = list.items; item < list.items + count; item++)
        while (item->length < length) item->tokens[item->length++] = (int)(next_random(&random) % VOCABULARY);
    return list;
}

static double perplexity_with(const char *feed) {
    sequence_list text = random_sequences(1, TEXT);
    engine_limits limits = {.slots = 1, .context = 2048, .micro_batch = 512};
    llm_engine engine;
    double value = 0;

    assert_true(choose_feed(feed));
    assert_ok(engine_open(&engine, scratch_path("whole").text, device_name, limits));
    assert_ok(engine_perplexity(&engine, &text, &value));
    engine_close(&engine);
    sequences_free(&text);
    return value;
}

static sequence_list answers_with(const char *feed) {
    sequence_list prompts = random_sequences(REQUESTS, 11);
    engine_limits limits = {.slots = 4, .context = 11 + NEW_TOKENS, .micro_batch = 8};
    sequence_list answers;
    llm_engine engine;

    assert_true(choose_feed(feed));
    assert_ok(engine_open(&engine, scratch_path("whole").text, device_name, limits));
    assert_ok(engine_generate(&engine, &prompts, NEW_TOKENS, NO_STOP, &answers));
    engine_close(&engine);
    sequences_free(&prompts);
    return answers;
}

static bool are_equal(sequence a, sequence b) {
    return a.length == b.length && memcmp(a.tokens, b.tokens, a.length * sizeof *a.tokens) == 0;
}

static size_t wrong_answers_with(const char *feed) {
    sequence_list right = answers_with("synchronized");
    sequence_list answers = answers_with(feed);
    size_t wrong = 0;

    for (size_t i = 0; i < REQUESTS; i++) {
        assert_int_equal(right.items[i].length, NEW_TOKENS);
        for (size_t other = 0; other < i; other++) assert_false(are_equal(right.items[i], right.items[other]));
        wrong += !are_equal(answers.items[i], right.items[i]);
    }
    sequences_free(&right);
    sequences_free(&answers);
    return wrong;
}

static bool perplexity_is_right_with(const char *feed) {
    double right = perplexity_with("synchronized");

    assert_true(isfinite(right) && right > 1);
    return perplexity_with(feed) == right;
}

static void the_ring_keeps_the_perplexity(void **state) {
    (void)state;
    assert_true(perplexity_is_right_with("ring"));
}

static void the_ring_keeps_every_answer(void **state) {
    (void)state;
    assert_int_equal(wrong_answers_with("ring"), 0);
}

static void one_reused_buffer_changes_the_perplexity(void **state) {
    (void)state;
    assert_false(perplexity_is_right_with("reused"));
}

static void one_reused_buffer_spoils_most_answers(void **state) {
    (void)state;
    assert_in_range(wrong_answers_with("reused"), REQUESTS / 2, REQUESTS);
}

static void an_engine_that_failed_to_open_can_be_closed(void **state) {
    llm_engine engine;

    (void)state;
    assert_true(choose_feed("ring"));
    assert_fails(engine_open(&engine, scratch_path("headless").text, device_name, (engine_limits){1, 8, 8}),
                 HR_NOT_FOUND, "lm_head.weight");
    engine_close(&engine);
}

static void a_config_that_is_cut_short_is_refused(void **state) {
    model_config read;

    (void)state;
    for (size_t length = 0; length < strlen(config); length++) {
        write_scratch("cut/config.json", config, length);
        assert_int_equal(config_read(scratch_path("cut").text, &read), HR_INVALID_ARGUMENT);
        assert_string_equal(error_message(), "config.json is not a JSON object");
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest ring[] = {
        cmocka_unit_test(the_ring_keeps_the_perplexity),
        cmocka_unit_test(the_ring_keeps_every_answer),
        cmocka_unit_test(an_engine_that_failed_to_open_can_be_closed),
        cmocka_unit_test(a_config_that_is_cut_short_is_refused),
    };
    const struct CMUnitTest reused[] = {
        cmocka_unit_test(one_reused_buffer_changes_the_perplexity),
        cmocka_unit_test(one_reused_buffer_spoils_most_answers),
    };

    if (count != 3) return 2;
    device_name = arguments[1];
    write_model("whole/config.json", "whole/model.safetensors", COUNT(tensors));
    write_model("headless/config.json", "headless/model.safetensors", COUNT(tensors) - 1);
    if (strcmp(arguments[2], "reused") == 0) return cmocka_run_group_tests(reused, NULL, NULL);
    return cmocka_run_group_tests(ring, NULL, NULL);
}
