/* The input as the index, and as the config.json, of a folder whose shards hold some names twice. */
#include <string.h>
#include <sys/stat.h>

#include "harness.h"

static void write_shard(const char *name, const char *header) { write_tensors(name, header, strlen(header), 2); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (mkdir(scratch_path("d"), 0700) == 0) {
        write_shard("1", "{\"a\":[\"U8\",[],[0,1]],\"b\":[\"U8\",[],[1,2]]}");
        write_shard("2", "{\"b\":[\"U8\",[],[0,1]],\"x\":[\"U8\",[],[1,2]]}");
        write_shard("d/3", "{\"x\":[\"U8\",[],[1,2]],\"c\":[\"U8\",[],[0,1]]}");
    }
    write_bytes("model.safetensors.index.json", data, size);
    write_bytes("config.json", data, size);
    open_and_check("model.safetensors.index.json");
    open_and_check("");
    return 0;
}
