/* GGUF files made field by field, so that any field can be wrong. There is one file in the making at a time. */
#ifndef HR_TESTS_GGUF_BUILDER_H
#define HR_TESTS_GGUF_BUILDER_H

#include "format/fixtures.h"

/* The numbers that stand in a file, for values and for tensors. */
enum { U8 = 0, U16 = 2, U32 = 4, I32 = 5, F32 = 6, BOOL = 7, STRING = 8, ARRAY = 9, U64 = 10, I64 = 11, F64 = 12 };
enum { FLOATS = 0, Q4_K = 12, BYTES = 24 };

void begin_file(uint32_t version, uint64_t tensors, uint64_t entries);

/* The low `size` bytes of `value`. */
void put(uint64_t value, size_t size);
void put_string(const char *text);
void put_key(const char *key, uint32_t type);
void put_number(const char *key, uint32_t type, uint64_t value, size_t size);
void put_array(uint32_t type, uint64_t count);

/* A matrix. */
void put_tensor(const char *name, uint32_t type, uint64_t rows, uint64_t columns, uint64_t offset);

/* Pads the header, and adds `size` zeros. */
void put_data(size_t alignment, size_t size);

size_t file_size(void);
test_path save(const char *name);

typedef struct part {
    unsigned number; /* from 0 */
    unsigned count;
    unsigned total;
    const char *tensor; /* of one byte */
    unsigned alignment; /* 0 leaves the key out */
    unsigned padded_to; /* 0 for the alignment that the file declares */
} part;

test_path save_part(const char *name, part what);

#endif
