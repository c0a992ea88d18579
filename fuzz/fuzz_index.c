/* The input as the index, and as the config.json, of a folder whose shards hold some names twice. */
#include <string.h>
#include <sys/stat.h>

#include "harness.h"

static void write_shard(const char *name, const char *header) { write_tensors(name, header, strlen(header), 2); }

/* As an editor on Windows would: with a byte order mark and CRLF. */
static void check_saved_again(const hr_checkpoint *plain, const uint8_t *data, size_t size) {
    char *text = malloc(4 + 2 * size);

    REQUIRE(text);
    char *end = stpcpy(text, "\xEF\xBB\xBF");
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n') *end++ = '\r';
        *end++ = (char)data[i];
    }
    write_bytes("again", text, (size_t)(end - text));
    free(text);

    hr_checkpoint *again = open_and_check("again");
    check_same_tensors(plain, again);
    hr_checkpoint_close(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (mkdir(scratch_path("d"), 0700) == 0) {
        write_shard("1", "{\"a\":[\"U8\",[],[0,1]],\"b\":[\"U8\",[],[1,2]]}");
        write_shard("2", "{\"b\":[\"U8\",[],[0,1]],\"x\":[\"U8\",[],[1,2]]}");
        write_shard("d/3", "{\"x\":[\"U8\",[],[1,2]],\"c\":[\"U8\",[],[0,1]]}");
    }
    write_bytes("model.safetensors.index.json", data, size);
    write_bytes("config.json", data, size);
    hr_checkpoint_close(open_and_check(""));

    hr_checkpoint *checkpoint = open_and_check("model.safetensors.index.json");
    if (checkpoint && data[0] == '{') check_saved_again(checkpoint, data, size);
    hr_checkpoint_close(checkpoint);
    return 0;
}
