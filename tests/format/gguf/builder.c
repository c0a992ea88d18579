/* Appends GGUF's fields to one buffer. */
#include "builder.h"

static char bytes[4 << 20];
static size_t used;

static void put_bytes(const void *data, size_t size) {
    assert_true(size <= sizeof bytes - used);
    memcpy(bytes + used, data, size);
    used += size;
}

void begin_file(uint32_t version, uint64_t tensors, uint64_t entries) {
    used = 0;
    put_bytes("GGUF", 4);
    put(version, 4);
    put(tensors, 8);
    put(entries, 8);
}

void put(uint64_t value, size_t size) { put_bytes(&value, size); }

void put_string(const char *text) {
    put(strlen(text), 8);
    put_bytes(text, strlen(text));
}

void put_key(const char *key, uint32_t type) {
    put_string(key);
    put(type, 4);
}

void put_number(const char *key, uint32_t type, uint64_t value, size_t size) {
    put_key(key, type);
    put(value, size);
}

void put_array(uint32_t type, uint64_t count) {
    put(type, 4);
    put(count, 8);
}

void put_tensor(const char *name, uint32_t type, uint64_t rows, uint64_t columns, uint64_t offset) {
    put_string(name);
    put(2, 4);
    put(columns, 8);
    put(rows, 8);
    put(type, 4);
    put(offset, 8);
}

void put_data(size_t alignment, size_t size) {
    while (used % alignment != 0) put(0, 1);
    for (size_t i = 0; i < size; i++) put(0, 1);
}

size_t file_size(void) { return used; }

test_path save(const char *name) { return write_scratch(name, bytes, used); }

test_path save_part(const char *name, part what) {
    unsigned padding = what.padded_to ? what.padded_to : what.alignment ? what.alignment : 32;

    begin_file(3, 1, what.alignment ? 4 : 3);
    put_number("split.no", U16, what.number, 2);
    put_number("split.count", U16, what.count, 2);
    put_number("split.tensors.count", I32, what.total, 4);
    if (what.alignment) put_number("general.alignment", U32, what.alignment, 4);
    put_tensor(what.tensor, BYTES, 1, 1, 0);
    put_data(padding, padding);
    return save(name);
}
