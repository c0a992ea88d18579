/* Writing any checkpoint as safetensors, without holding it in memory. */
#ifndef HEADRACE_CONVERT_H
#define HEADRACE_CONVERT_H

#include "headrace/load.h"

HR_BEGIN_DECLS

typedef struct hr_convert_report {
    size_t struct_size;
    uint64_t tensors;
    uint64_t bytes; /**< Of those, as they were written. */
} hr_convert_report;

typedef struct hr_convert_options {
    size_t struct_size;
    const hr_checkpoint_options *opening; /**< Optional, for the source. */
    /** Takes only the tensors whose names start with this and a dot, and drops both from their names. */
    const char *prefix;
    uint64_t max_shard_size; /**< As for hr_save_sharded(), and only for a folder. */

    hr_progress_fn progress; /**< As for a save. */
    /** Optional. Gets a printable sentence on something odd that does not stop the conversion. */
    void (*warn)(void *user, const char *warning);
    void *user;
    hr_convert_report *report; /**< If set, with its `struct_size`, it is filled after a conversion that succeeds. */

    hr_dtype float_dtype; /**< As for a load. */
} hr_convert_options;

/** Writes the tensors of whatever hr_checkpoint_open() takes, the tied and unlisted ones too, each dense and row-major.
 *  A `destination` that ends in ".safetensors" is written as by hr_save(). Any other is a folder, written as by
 *  hr_save_sharded(), which also gets those of the model's configuration and tokenizer files that it lacks.
 *  A model's own code is not copied. The source's metadata stays, and "format" is "pt" unless the source gave another.
 *  If `transformers_weights` in the copied config.json names another file, the conversion fails after writing.
 *  Failure: HR_UNSUPPORTED for a tensor that safetensors cannot hold, and HR_INVALID_ARGUMENT if a file of the source
 *  would be replaced; nothing is written then. Otherwise as for a save.
 *  Thread-safe. Blocks. Callbacks run on the calling thread. */
HR_API hr_status hr_convert(const char *source, const char *destination, const hr_convert_options *options);

HR_END_DECLS

#endif
