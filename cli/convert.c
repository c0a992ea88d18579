/* headrace convert: writes any checkpoint as safetensors. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "command.h"
#include "interrupt.h"
#include "json.h"
#include "progress.h"
#include "text.h"

static const char help[] =
    "usage: headrace convert SOURCE DESTINATION [--dtype TYPE] [--max-shard-size SIZE] [--prefix NAME] [--json]\n"
    "\n"
    "Writes the tensors of any checkpoint as safetensors. A DESTINATION that ends in .safetensors is one\n"
    "file. Any other is a model folder, which also gets the model's configuration and tokenizer files.\n"
    "\n"
    "  --dtype TYPE           cast floating-point tensors to BF16, F16, F32 or F64\n"
    "  --max-shard-size SIZE  the most bytes of tensors in a shard, such as 5GB; the default is 50GB\n"
    "  --prefix NAME          take only the tensors under NAME, such as state_dict, and drop it from their names\n";

enum { MOST_WARNINGS = 64 };

typedef struct conversion {
    progress_bar bar; /* first, for progress_update() */
    size_t warning_count;
    char *warnings[MOST_WARNINGS]; /* kept for --json */
} conversion;

static void warn(void *user, const char *warning) {
    conversion *self = user;
    char *kept = wants_json() && self->warning_count < MOST_WARNINGS ? strdup(warning) : NULL;
    if (kept) {
        self->warnings[self->warning_count++] = kept;
    } else {
        progress_end(&self->bar);
        print_warning("%s", warning);
    }
}

static bool parse_dtype(const char *text, hr_dtype *out) {
    static const struct {
        hr_dtype dtype;
        const char *names[2];
    } types[] = {{HR_DTYPE_BF16, {"bfloat16", "bf16"}},
                 {HR_DTYPE_F16, {"float16", "fp16"}},
                 {HR_DTYPE_F32, {"float32", "fp32"}},
                 {HR_DTYPE_F64, {"float64", "fp64"}}};
    for (size_t i = 0; i < COUNT(types); i++) {
        *out = types[i].dtype;
        if (!strcasecmp(text, hr_dtype_name(*out)) || !strcasecmp(text, types[i].names[0]) ||
            !strcasecmp(text, types[i].names[1]))
            return true;
    }
    return false;
}

static void print_result(const conversion *self, const char *destination, const hr_convert_report *report,
                         double seconds) {
    if (!wants_json()) {
        printf("wrote %" PRIu64 " tensor%s, %s, in %.2f s to ", report->tensors, plural(report->tensors),
               format_bytes((double)report->bytes).text, seconds);
        print_escaped(text_of(destination));
        putchar('\n');
        return;
    }
    json_begin_object(NULL);
    json_bool("ok", true);
    json_string("destination", destination);
    json_integer("tensors", report->tensors);
    json_integer("bytes", report->bytes);
    json_number("seconds", seconds);
    json_begin_array("warnings");
    for (size_t i = 0; i < self->warning_count; i++) json_string(NULL, self->warnings[i]);
    json_end_array();
    json_end_object();
}

static int convert(const char *source, const char *destination, hr_convert_options options) {
    hr_remote_options remote = {.struct_size = sizeof remote, .keep_waiting = uninterrupted};
    hr_checkpoint_options opening = {.struct_size = sizeof opening, .skip_arrays = true, .remote = &remote};
    hr_convert_report report = {.struct_size = sizeof report};
    conversion self = {.bar = progress_begin("converting", true)};
    options.opening = &opening;
    options.progress = progress_update;
    options.warn = warn;
    options.user = &self;
    options.report = &report;

    interrupt_catch();
    double started = now();
    hr_status status = hr_convert(source, destination, &options);
    progress_end(&self.bar);
    if (status == HR_OK) print_result(&self, destination, &report, now() - started);
    for (size_t i = 0; i < self.warning_count; i++) free(self.warnings[i]);
    return status == HR_OK ? EXIT_SUCCESS : fail_status(status);
}

int run_convert(int argc, char **argv) {
    hr_convert_options chosen = {.struct_size = sizeof chosen};
    const char *source = NULL;
    const char *destination = NULL;
    const char *dtype = NULL;
    const char *size = NULL;
    const command_option options[] = {
        {.name = "--dtype", .value = &dtype},
        {.name = "--max-shard-size", .value = &size},
        {.name = "--prefix", .value = &chosen.prefix},
    };
    int exit_code;
    if (!parse_arguments(
            argc, argv, &(command_syntax){.help = help, OPTIONS(options), .path = &source, .destination = &destination},
            &exit_code))
        return exit_code;
    if (dtype && !parse_dtype(dtype, &chosen.float_dtype))
        return fail_usage("--dtype is '%s', but must be BF16, F16, F32 or F64", dtype);
    if (size && hr_parse_size("--max-shard-size", size, &chosen.max_shard_size) != HR_OK)
        return fail_usage("%s", hr_last_error());
    if (size && chosen.max_shard_size == 0) return fail_usage("--max-shard-size must be more than 0");
    return convert(source, destination, chosen);
}
