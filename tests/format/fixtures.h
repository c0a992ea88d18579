/* Small checkpoints for the tests. In their JSON, ' stands for ". */
#ifndef HR_TESTS_FORMAT_FIXTURES_H
#define HR_TESTS_FORMAT_FIXTURES_H

#include "support/support.h"

/* A safetensors file: the header's length, the header, and `data_size` zeros. */
test_path write_tensors(const char *name, const char *header, size_t data_size);

/* A safetensors file with a one-byte tensor named after each of `letters`. */
test_path write_letters(const char *name, const char *letters);

test_path write_json(const char *name, const char *text);

test_path write_link(const char *name, const char *target);

/* `before`, `count` times `piece`, then `after`. Free it with free(). */
char *repeat(const char *before, const char *piece, size_t count, const char *after);

hr_checkpoint *open_scratch(const char *name);

const hr_tensor_info *tensor_named(const hr_checkpoint *checkpoint, const char *name);

/* Opening the scratch path must fail with a message that names it and has `words`. */
#define assert_refused(name, status, words) check_refused(name, status, words, __FILE__, __LINE__)
void check_refused(const char *name, hr_status status, const char *words, const char *file, int line);

/* The scratch path must open with `tensors`, written as "a@0 b@1 c@1?": name, file, and ? if unlisted. Each of
 * `warnings`, which | separates, must be part of the warning at its place, and there must be no others. */
#define assert_opens(name, tensors, warnings) check_opens(name, tensors, warnings, __FILE__, __LINE__)
void check_opens(const char *name, const char *tensors, const char *warnings, const char *file, int line);

#endif
