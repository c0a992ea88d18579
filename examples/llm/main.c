/* The command line. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "engine.h"

static const char usage[] = "usage: llm generate|perplexity|logits MODEL_FOLDER [OPTION VALUE]... < TOKEN_IDS\n"
                            "Each line of the input is one sequence of token ids.\n"
                            "  --device NAME     auto, cpu, cuda:N or hip:N (auto)\n"
                            "  --context N       most tokens in a sequence; longer text is scored in batches (2048)\n"
                            "  --micro-batch N   most tokens in a step (512)\n"
                            "  --slots N         prompts that are served at once (4)\n"
                            "  --new N           most tokens in an answer (64)\n"
                            "  --stop ID         the token that ends an answer (none)\n";

typedef struct command_line {
    hr_status (*run)(llm_engine *engine, const struct command_line *command, const sequence_list *input);
    const char *folder;
    const char *device;
    engine_limits limits;
    size_t most_new;
    size_t stop; /* SIZE_MAX for none */
} command_line;

static hr_status generate(llm_engine *engine, const command_line *command, const sequence_list *input) {
    int stop = command->stop == SIZE_MAX ? NO_STOP : (int)command->stop;
    sequence_list answers;
    hr_status status = engine_generate(engine, input, command->most_new, stop, &answers);

    if (status == HR_OK) sequences_print(&answers, stdout);
    sequences_free(&answers);
    return status;
}

static hr_status perplexity(llm_engine *engine, const command_line *command, const sequence_list *input) {
    double value = 0;

    (void)command;
    TRY(engine_perplexity(engine, input, &value));
    printf("%.17g\n", value);
    return HR_OK;
}

static hr_status logits(llm_engine *engine, const command_line *command, const sequence_list *input) {
    (void)command;
    return engine_write_logits(engine, input, stdout);
}

static hr_status parse_number(const char *name, const char *text, size_t *out) {
    *out = strtoull(text, NULL, 10);
    if (text[0] && strspn(text, "0123456789") == strlen(text) && *out <= INT_MAX) return HR_OK;
    return REFUSE("%s takes a whole number up to %d, not '%s'", name, INT_MAX, text);
}

static hr_status parse_option(const char *name, const char *value, command_line *out) {
    if (!value) return REFUSE("%s has no value", name);
    if (strcmp(name, "--context") == 0) return parse_number(name, value, &out->limits.context);
    if (strcmp(name, "--micro-batch") == 0) return parse_number(name, value, &out->limits.micro_batch);
    if (strcmp(name, "--slots") == 0) return parse_number(name, value, &out->limits.slots);
    if (strcmp(name, "--new") == 0) return parse_number(name, value, &out->most_new);
    if (strcmp(name, "--stop") == 0) return parse_number(name, value, &out->stop);
    if (strcmp(name, "--device") != 0) return REFUSE("there is no option %s", name);
    out->device = value;
    return HR_OK;
}

static hr_status parse_command(int count, char **arguments, command_line *out) {
    *out = (command_line){.limits = {.slots = 4, .micro_batch = 512}, .most_new = 64, .stop = SIZE_MAX};
    if (count < 3) return REFUSE("name a command and a model folder");
    if (strcmp(arguments[1], "generate") == 0) out->run = generate;
    if (strcmp(arguments[1], "perplexity") == 0) out->run = perplexity;
    if (strcmp(arguments[1], "logits") == 0) out->run = logits;
    if (!out->run) return REFUSE("there is no command %s", arguments[1]);
    out->folder = arguments[2];
    for (int i = 3; i < count; i += 2) TRY(parse_option(arguments[i], arguments[i + 1], out));
    return HR_OK;
}

static hr_status run_on_input(llm_engine *engine, const command_line *command) {
    sequence_list input = {0};
    char *text = NULL;
    hr_status status = read_text(stdin, "the input", &text);

    if (status == HR_OK) status = sequences_parse(text, engine->config.vocabulary, &input);
    if (status == HR_OK) status = command->run(engine, command, &input);
    if (status == HR_OK && (fflush(stdout) != 0 || ferror(stdout))) status = REFUSE("cannot write the output");
    sequences_free(&input);
    free(text);
    return status;
}

int main(int count, char **arguments) {
    command_line command;
    llm_engine engine;

    if (parse_command(count, arguments, &command) != HR_OK) {
        fprintf(stderr, "llm: %s\n%s", error_message(), usage);
        return 2;
    }
    hr_status status = engine_open(&engine, command.folder, command.device, command.limits);
    if (status == HR_OK) status = run_on_input(&engine, &command);
    if (status != HR_OK) fprintf(stderr, "llm: %s\n", error_message());
    engine_close(&engine);
    return status == HR_OK ? 0 : 1;
}
