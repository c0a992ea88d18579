/* The subcommands' options. Names must be spelled in full, so that a new option never breaks a script. */
#include <string.h>

#include "command.h"
#include "text.h"

static const command_option *find_option(const command_syntax *syntax, const char *word) {
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < syntax->option_count; i++) {
        const char *name = syntax->options[i].name;
        if (strlen(name) == length && strncmp(name, word, length) == 0) return &syntax->options[i];
    }
    return NULL;
}

/* Takes the option at argv[*at], and its value. A value that starts with "--" needs the form --name=value. */
static int take_option(int argc, char **argv, int *at, const command_syntax *syntax) {
    const char *word = argv[*at];
    const command_option *option = find_option(syntax, word);
    if (!option) return fail_usage("%s has no option '%s'", argv[0], word);

    const char *equals = strchr(word, '=');
    if (option->flag) {
        if (equals) return fail_usage("%s takes no value", option->name);
        *option->flag = true;
        return EXIT_SUCCESS;
    }
    if (!equals && (*at + 1 == argc || strncmp(argv[*at + 1], "--", 2) == 0))
        return fail_usage("%s needs a value", option->name);
    size_t slot = option->count ? (*option->count)++ : 0;
    option->value[slot] = equals ? equals + 1 : argv[++*at];
    return EXIT_SUCCESS;
}

static int take_path(const char *command, const char *word, const command_syntax *syntax) {
    const char **place = !syntax->path ? syntax->word : *syntax->path ? syntax->destination : syntax->path;
    if (!place || *place) return fail_usage("%s did not expect '%s'", command, redact(word).text);
    *place = word;
    return EXIT_SUCCESS;
}

bool parse_arguments(int argc, char **argv, const command_syntax *syntax, int *exit_code) {
    bool options_ended = false;
    *exit_code = EXIT_SUCCESS;
    for (int at = 1; at < argc && *exit_code == EXIT_SUCCESS; at++) {
        const char *word = argv[at];
        if (options_ended || word[0] != '-') {
            *exit_code = take_path(argv[0], word, syntax);
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            *exit_code = print_help(syntax->help);
            return false;
        } else if (strcmp(word, "--json") != 0) {
            *exit_code = take_option(argc, argv, &at, syntax);
        }
    }
    if (*exit_code != EXIT_SUCCESS) return false;
    if (syntax->path && !*syntax->path) {
        *exit_code = fail_usage("%s needs a PATH: a safetensors, GGUF or PyTorch file, a shard index or a model folder",
                                argv[0]);
        return false;
    }
    if (syntax->destination && !*syntax->destination) {
        *exit_code = fail_usage("%s needs a DESTINATION: a folder, or a name that ends in .safetensors", argv[0]);
        return false;
    }
    return true;
}
