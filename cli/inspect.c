/* headrace inspect: what a checkpoint holds. No device is opened. */
#include <inttypes.h>
#include <stdio.h>

#include "command.h"
#include "json.h"
#include "metadata.h"
#include "text.h"

static const char help[] = "usage: headrace inspect PATH [--json]\n"
                           "\n"
                           "Validates a safetensors, GGUF or PyTorch file, a shard index or a model folder, and lists\n"
                           "its files, metadata, totals by dtype and tensors. Only headers are read.\n";

typedef struct total {
    uint64_t tensors;
    uint64_t bytes;
} total;

/* The dtypes are numbered from 1 with no gaps, so 0 is free to mean all of them. */
enum { ANY_DTYPE = 0 };

static total add_up(const hr_checkpoint *checkpoint, hr_dtype dtype, bool unlisted) {
    total sum = {0};
    const hr_tensor_info *tensor;
    for (size_t i = 0; (tensor = hr_checkpoint_tensor(checkpoint, i)); i++) {
        if (tensor->unlisted != unlisted || (dtype != (hr_dtype)ANY_DTYPE && tensor->dtype != dtype)) continue;
        sum.tensors++;
        sum.bytes += tensor->size;
    }
    return sum;
}

static void print_files(const hr_checkpoint *checkpoint) {
    const hr_file_info *file;
    puts("files");
    for (size_t i = 0; (file = hr_checkpoint_file(checkpoint, i)); i++) {
        printf("  %-3zu %8s  ", i, format_bytes((double)file->size).text);
        print_escaped(text_of(file->path));
        putchar('\n');
        for (size_t entry = 0; entry < file->metadata_count; entry++) {
            printf("%18s", "");
            print_escaped(file->metadata_keys[entry]);
            fputs(" = ", stdout);
            print_escaped(file->metadata_values[entry]);
            putchar('\n');
        }
    }
}

static void print_total(const char *label, total sum) {
    printf("  %-11s %8s  %" PRIu64 " tensor%s\n", label, format_bytes((double)sum.bytes).text, sum.tensors,
           plural(sum.tensors));
}

static void print_totals(const hr_checkpoint *checkpoint) {
    puts("\ntotals");
    for (hr_dtype dtype = HR_DTYPE_BOOL; hr_dtype_name(dtype); dtype++) {
        total sum = add_up(checkpoint, dtype, false);
        if (sum.tensors) print_total(hr_dtype_name(dtype), sum);
    }
    print_total("all", add_up(checkpoint, (hr_dtype)ANY_DTYPE, false));
    total unlisted = add_up(checkpoint, (hr_dtype)ANY_DTYPE, true);
    if (unlisted.tensors) print_total("unlisted", unlisted);
}

/* The name comes last, so that whatever it holds it cannot pass for another column. */
static void print_tensor(const hr_tensor_info *tensor) {
    enum { SHAPE_COLUMNS = 22 };
    const char *remark = tensor->unlisted   ? "unlisted"
                         : tensor->obstacle ? "refused"
                         : tensor->strides  ? "strided"
                                            : "";
    printf("  %-4zu %-8s %-11s %8s  ", tensor->file, remark, hr_dtype_name(tensor->dtype),
           format_bytes((double)tensor->size).text);
    int used = printf("[");
    for (size_t i = 0; i < tensor->rank; i++) used += printf("%s%" PRIu64, i ? ", " : "", tensor->shape[i]);
    used += printf("]");
    printf("%*s ", used < SHAPE_COLUMNS ? SHAPE_COLUMNS - used : 0, "");
    print_escaped(tensor->name);
    putchar('\n');
}

static void print_text(const hr_checkpoint *checkpoint) {
    const hr_tensor_info *tensor;
    print_files(checkpoint);
    printf("\ntensors\n  %-13s %-11s %8s  %-22s %s\n", "file", "dtype", "size", "shape", "name");
    for (size_t i = 0; (tensor = hr_checkpoint_tensor(checkpoint, i)); i++) print_tensor(tensor);
    print_totals(checkpoint);
}

static void json_file(const hr_file_info *file) {
    json_begin_object(NULL);
    json_string("path", file->path);
    json_integer("bytes", file->size);
    json_string("format", hr_format_name(file->format));
    json_metadata(file);
    if (file->format == HR_FORMAT_GGUF) {
        json_integer("version", file->version);
        json_integer("alignment", file->alignment);
        json_typed_metadata(file);
    }
    json_end_object();
}

static void json_tensor(const hr_tensor_info *tensor) {
    json_begin_object(NULL);
    json_text("name", tensor->name);
    json_string("dtype", hr_dtype_name(tensor->dtype));
    json_begin_array("shape");
    for (size_t i = 0; i < tensor->rank; i++) json_integer(NULL, tensor->shape[i]);
    json_end_array();
    json_integer("file", tensor->file);
    json_integer("offset", tensor->offset);
    json_integer("bytes", tensor->size);
    json_bool("unlisted", tensor->unlisted);
    if (tensor->obstacle) json_string("obstacle", tensor->obstacle);
    if (tensor->strides) {
        json_begin_array("strides");
        for (size_t i = 0; i < tensor->rank; i++) json_integer(NULL, tensor->strides[i]);
        json_end_array();
        json_integer("origin", tensor->origin);
    }
    json_end_object();
}

static void json_total(const char *key, total sum) {
    json_begin_object(key);
    json_integer("tensors", sum.tensors);
    json_integer("bytes", sum.bytes);
    json_end_object();
}

static void print_json(const hr_checkpoint *checkpoint) {
    const hr_file_info *file;
    const hr_tensor_info *tensor;
    const char *warning;
    json_begin_object(NULL);
    json_bool("ok", true);
    json_begin_array("files");
    for (size_t i = 0; (file = hr_checkpoint_file(checkpoint, i)); i++) json_file(file);
    json_end_array();
    json_begin_array("tensors");
    for (size_t i = 0; (tensor = hr_checkpoint_tensor(checkpoint, i)); i++) json_tensor(tensor);
    json_end_array();
    json_begin_object("dtypes");
    for (hr_dtype dtype = HR_DTYPE_BOOL; hr_dtype_name(dtype); dtype++) {
        total sum = add_up(checkpoint, dtype, false);
        if (sum.tensors) json_total(hr_dtype_name(dtype), sum);
    }
    json_end_object();
    json_total("total", add_up(checkpoint, (hr_dtype)ANY_DTYPE, false));
    json_total("unlisted", add_up(checkpoint, (hr_dtype)ANY_DTYPE, true));
    json_begin_array("warnings");
    for (size_t i = 0; (warning = hr_checkpoint_warning(checkpoint, i)); i++) json_string(NULL, warning);
    json_end_array();
    json_end_object();
}

int run_inspect(int argc, char **argv) {
    const char *path = NULL;
    int exit_code;
    if (!parse_arguments(argc, argv, &(command_syntax){.help = help, .path = &path}, &exit_code)) return exit_code;

    hr_checkpoint *checkpoint;
    hr_status status = hr_checkpoint_open(path, NULL, &checkpoint);
    if (status != HR_OK) return fail_status(status);
    if (wants_json()) {
        print_json(checkpoint);
    } else {
        const char *warning;
        print_text(checkpoint);
        for (size_t i = 0; (warning = hr_checkpoint_warning(checkpoint, i)); i++) print_warning("%s", warning);
    }
    hr_checkpoint_close(checkpoint);
    return EXIT_SUCCESS;
}
