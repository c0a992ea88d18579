/* Shows the Python tests what src/format makes of a file. Each line of input, "COMMAND PATH", gets one line of JSON:
 * {"value": ...} or {"error": "..."}. The commands are open, strict and python; the last two read a JSON text. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "format/header.h"
#include "format/names.h"

static void print_text(hr_text text) {
    putchar('"');
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];

        printf(byte < ' ' || byte == '"' || byte == '\\' ? "\\u%04x" : "%c", byte);
    }
    putchar('"');
}

static void print_error(const char *message) {
    printf("\"error\":");
    print_text(hr_text_of(message));
}

/* Whole numbers are printed from their value, other numbers and words as they were written. */
static void print_scalar(hr_json *json) {
    hr_json attempt = *json;
    const char *start = json->at;
    uint64_t number;

    if (hr_json_unsigned(&attempt, &number)) {
        *json = attempt;
        printf("%" PRIu64, number);
    } else if (hr_json_skip(json)) {
        printf("%.*s", (int)(json->at - start), start);
    }
}

static void print_value(hr_json *json) { // NOLINT(misc-no-recursion): HR_JSON_MAX_DEPTH bounds it
    char first = hr_json_peek(json);
    hr_text text;

    if (first == '{' && hr_json_enter_object(json)) {
        printf("{");
        for (const char *comma = ""; hr_json_next_key(json, &text); comma = ",") {
            printf("%s", comma);
            print_text(text);
            printf(":");
            print_value(json);
        }
        printf("}");
    } else if (first == '[' && hr_json_enter_array(json)) {
        printf("[");
        for (const char *comma = ""; hr_json_next_item(json); comma = ",") {
            printf("%s", comma);
            print_value(json);
        }
        printf("]");
    } else if (first == '"' && hr_json_string(json, &text)) {
        print_text(text);
    } else {
        print_scalar(json);
    }
}

static hr_json begin(const char *path, hr_json_dialect dialect, hr_header *source) {
    hr_json json;

    if (hr_header_open(path, source) != HR_OK) abort();
    if (hr_header_read_json(source, 0, source->size, dialect, &json) != HR_OK) abort();
    return json;
}

/* A first pass decides, so that a fault never leaves half a value printed. */
static void show_json(const char *path, hr_json_dialect dialect) {
    hr_header source;
    hr_json json = begin(path, dialect, &source);

    hr_json_skip(&json);
    bool valid = hr_json_finish(&json);
    hr_header_close(&source);
    if (!valid) {
        print_error(json.fault);
        return;
    }
    json = begin(path, dialect, &source);
    printf("\"value\":");
    print_value(&json);
    hr_header_close(&source);
}

static void print_tensor(const hr_checkpoint *checkpoint, const hr_tensor_info *tensor) {
    printf("{\"name\":");
    print_text(tensor->name);
    printf(",\"path\":");
    print_text(hr_text_of(hr_checkpoint_file(checkpoint, tensor->file)->path));
    printf(",\"dtype\":\"%s\",\"offset\":%" PRIu64 ",\"size\":%" PRIu64 ",\"shape\":[", hr_dtype_name(tensor->dtype),
           tensor->offset, tensor->size);
    for (size_t i = 0; i < tensor->rank; i++) printf("%s%" PRIu64, i > 0 ? "," : "", tensor->shape[i]);
    printf("]}");
}

static void print_metadata(const hr_file_info *file) {
    printf(file->has_metadata ? "[" : "null");
    for (size_t i = 0; i < file->metadata_count; i++) {
        printf(i > 0 ? ",[" : "[");
        print_text(file->metadata_keys[i]);
        printf(",");
        print_text(file->metadata_values[i]);
        printf("]");
    }
    if (file->has_metadata) printf("]");
}

static void show_checkpoint(const char *path) {
    hr_checkpoint *checkpoint;

    if (hr_checkpoint_open(path, NULL, &checkpoint) != HR_OK) {
        print_error(hr_last_error());
        return;
    }
    printf("\"value\":{\"tensors\":[");
    for (size_t i = 0; i < hr_checkpoint_tensor_count(checkpoint); i++) {
        if (i > 0) printf(",");
        print_tensor(checkpoint, hr_checkpoint_tensor(checkpoint, i));
    }
    printf("],\"metadata\":");
    print_metadata(hr_checkpoint_file(checkpoint, 0));
    printf(",\"warned\":%s}", hr_checkpoint_warning(checkpoint, 0) ? "true" : "false");
    hr_checkpoint_close(checkpoint);
}

int main(void) {
    char command[16];
    char path[4096];

    while (scanf("%15s %4095[^\n]", command, path) == 2) {
        printf("{");
        if (strcmp(command, "open") == 0) {
            show_checkpoint(path);
        } else {
            show_json(path, strcmp(command, "strict") == 0 ? HR_JSON_STRICT : HR_JSON_PYTHON);
        }
        printf("}\n");
        if (fflush(stdout) != 0) return 1;
    }
    return 0;
}
