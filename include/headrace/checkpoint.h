/* The catalogue of a checkpoint: which tensors it has and where their bytes are. No device is involved.
 * An open checkpoint never changes, so every function but hr_checkpoint_close() is thread-safe, and only
 * hr_checkpoint_open() blocks. What they return is valid until the checkpoint closes. */
#ifndef HEADRACE_CHECKPOINT_H
#define HEADRACE_CHECKPOINT_H

#include "headrace/status.h"

HR_BEGIN_DECLS

typedef struct hr_checkpoint hr_checkpoint;

/** Later releases may add more. */
typedef enum hr_dtype {
    HR_DTYPE_BOOL = 1,
    HR_DTYPE_F4 = 2,
    HR_DTYPE_F6_E2M3 = 3,
    HR_DTYPE_F6_E3M2 = 4,
    HR_DTYPE_U8 = 5,
    HR_DTYPE_I8 = 6,
    HR_DTYPE_F8_E5M2 = 7,
    HR_DTYPE_F8_E4M3 = 8,
    HR_DTYPE_F8_E8M0 = 9,
    HR_DTYPE_F8_E4M3FNUZ = 10,
    HR_DTYPE_F8_E5M2FNUZ = 11,
    HR_DTYPE_I16 = 12,
    HR_DTYPE_U16 = 13,
    HR_DTYPE_F16 = 14,
    HR_DTYPE_BF16 = 15,
    HR_DTYPE_I32 = 16,
    HR_DTYPE_U32 = 17,
    HR_DTYPE_F32 = 18,
    HR_DTYPE_C64 = 19,
    HR_DTYPE_F64 = 20,
    HR_DTYPE_I64 = 21,
    HR_DTYPE_U64 = 22,
} hr_dtype;

/** UTF-8 from a file. A NUL follows it, but it may hold NULs too. Print it through hr_escape(). */
typedef struct hr_text {
    const char *data;
    size_t size;
} hr_text;

typedef struct hr_tensor_info {
    hr_text name;
    hr_dtype dtype;
    bool unlisted; /**< A shard holds it but the index does not list it, so it is loaded only on request. */
    size_t rank;
    const uint64_t *shape; /**< Outermost dimension first. */
    size_t file;           /**< For hr_checkpoint_file(). */
    uint64_t offset;       /**< From the start of the file. */
    uint64_t size;         /**< In bytes. */
} hr_tensor_info;

typedef struct hr_file_info {
    const char *path;
    uint64_t size;
    bool has_metadata; /**< False if the header has none; true even if it is empty. */
    size_t metadata_count;
    const hr_text *metadata_keys;
    const hr_text *metadata_values;
} hr_file_info;

typedef struct hr_checkpoint_options {
    size_t struct_size;
    bool single_file; /**< Take one tensor file only, and refuse a folder or an index. */
} hr_checkpoint_options;

/** Reads and validates every header of a safetensors file, a shard index or a model folder. No file stays open.
 *  Failure: HR_NOT_FOUND, HR_IO_ERROR or HR_BAD_FILE, and the message names the file and the cause. */
HR_API hr_status hr_checkpoint_open(const char *path, const hr_checkpoint_options *options, hr_checkpoint **out);

HR_API void hr_checkpoint_close(hr_checkpoint *checkpoint);

/** Tensors are numbered from 0 in the order of their bytes: by file, then by offset. Names are unique. */
HR_API size_t hr_checkpoint_tensor_count(const hr_checkpoint *checkpoint);

/** NULL past the last. */
HR_API const hr_tensor_info *hr_checkpoint_tensor(const hr_checkpoint *checkpoint, size_t index);

/** Finds a tensor by the `size` bytes of its name. Failure: HR_NOT_FOUND. */
HR_API hr_status hr_checkpoint_find(const hr_checkpoint *checkpoint, const char *name, size_t size, size_t *index);

HR_API size_t hr_checkpoint_file_count(const hr_checkpoint *checkpoint);

/** NULL past the last. */
HR_API const hr_file_info *hr_checkpoint_file(const hr_checkpoint *checkpoint, size_t index);

/** A printable sentence on something odd that did not stop the opening, such as a stale copy of a tensor in
 *  another shard. Numbered from 0; NULL past the last. */
HR_API const char *hr_checkpoint_warning(const hr_checkpoint *checkpoint, size_t index);

/** The name as safetensors writes it, such as "BF16"; NULL for an unknown value. */
HR_API const char *hr_dtype_name(hr_dtype dtype);

HR_END_DECLS

#endif
