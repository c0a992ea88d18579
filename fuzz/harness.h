/* What the fuzzers share: a scratch folder, and the promises that any opening must keep. */
#ifndef HR_FUZZ_HARNESS_H
#define HR_FUZZ_HARNESS_H

#include <stdlib.h>

#include "headrace/checkpoint.h"

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A path in a scratch folder that is removed at exit. Valid until the next call. */
const char *scratch_path(const char *name);

void write_bytes(const char *name, const void *data, size_t size);

void write_padded(const char *name, const void *data, size_t size, size_t zeros);

/* A safetensors file: the header's length, the header, and `data_size` zeros. */
void write_tensors(const char *name, const void *header, size_t size, size_t data_size);

void check_printable(const char *message);

/* Opens a scratch path, and aborts unless it gives a consistent catalogue, which the caller closes, or else a printable
 * error that names the file, and NULL. */
hr_checkpoint *open_and_check(const char *name);

/* Both are NULL, or both have the same tensors in the same places. */
void check_same_tensors(const hr_checkpoint *a, const hr_checkpoint *b);

#endif
