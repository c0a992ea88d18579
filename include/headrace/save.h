/* Saving tensors as safetensors, from any devices and from host memory. The bytes are those that the safetensors
 * package writes, with metadata keys sorted. Every save is thread-safe and blocks, and once it returns nothing reads
 * the tensors any more. Callbacks run on the calling thread. */
#ifndef HEADRACE_SAVE_H
#define HEADRACE_SAVE_H

#include "headrace/load.h"

HR_BEGIN_DECLS

/** A dense, row-major tensor to save. Tensors may share memory. */
typedef struct hr_named_tensor {
    hr_text name;   /**< UTF-8, unique, and not "__metadata__". No NUL need follow it. */
    hr_dtype dtype; /**< Any that is not quantized. */
    size_t rank;
    const uint64_t *shape; /**< In elements; outermost dimension first. */
    hr_span span;          /**< At least as large as the tensor. A NULL `device` means host memory. */
} hr_named_tensor;

typedef struct hr_save_options {
    size_t struct_size;
    /** No span is read until the work queued on all of these has finished. On a device that has none of them, the save
     *  waits for the default stream, as hr_download() does. */
    hr_stream *const *streams;
    size_t stream_count;

    /** It counts the tensors' bytes. Its last call comes when all are stored and before anything is replaced, so that
     *  call can cancel too. */
    hr_progress_fn progress;
    void *user;

    /* What every file's header holds as "__metadata__": UTF-8, with unique keys in any order. */
    const hr_text *metadata_keys;
    const hr_text *metadata_values;
    size_t metadata_count;
    bool has_metadata; /**< Write it even if it is empty. */

    /* For hr_save_sharded() alone. */
    uint64_t max_shard_size; /**< In bytes of tensors; a larger tensor gets a shard of its own. 0 means 50 GB. */
    const char *name;        /**< What the files' names start with. NULL means "model". */
} hr_save_options;

/** Writes one file, syncs it, and only then gives it the name `path`, in place of any file or link that had it. It
 *  keeps that file's mode, group and access control list. On a file system with no rename it only writes a new file.
 *  Failure, like a crash, leaves what was there whole. The exception is a failure to sync the folder afterwards, whose
 *  message says that the new checkpoint is in place. A full disk is HR_IO_ERROR. */
HR_API hr_status hr_save(const char *path, const hr_named_tensor *tensors, size_t count,
                         const hr_save_options *options);

/** Writes a checkpoint into `folder`, which it makes if need be, as transformers does: model.safetensors if one shard
 *  holds all, and else numbered shards, filled in the order given, and model.safetensors.index.json. It replaces the
 *  folder's checkpoint of that name, of either kind, in one step. It then removes the old shards of that name, unless
 *  another index lists them.
 *  Failure, like a crash, leaves the old checkpoint, or the new one if the message says that it is in place.
 *  HR_BAD_FILE comes before anything is written: the save would destroy a tensor that the old index does not list or
 *  a file of another checkpoint, or config.json would lead a load to other weights. */
HR_API hr_status hr_save_sharded(const char *folder, const hr_named_tensor *tensors, size_t count,
                                 const hr_save_options *options);

/** The size of the file that hr_save() would write. It ignores the spans, and does not block. */
HR_API hr_status hr_save_size(const hr_named_tensor *tensors, size_t count, const hr_save_options *options,
                              uint64_t *out);

/** Writes that file's bytes to host memory that has room for `capacity`, and that no tensor overlaps. */
HR_API hr_status hr_save_to_memory(void *to, size_t capacity, const hr_named_tensor *tensors, size_t count,
                                   const hr_save_options *options);

HR_END_DECLS

#endif
