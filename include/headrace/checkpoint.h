/* The catalogue of a checkpoint: which tensors it has and where their bytes are. No device is involved.
 * An open checkpoint is one version of its files, and never changes. Every function but hr_checkpoint_close() is
 * thread-safe, and only those that open or read block. What they return is valid until the checkpoint closes. */
#ifndef HEADRACE_CHECKPOINT_H
#define HEADRACE_CHECKPOINT_H

#include "headrace/remote.h"
#include "headrace/settings.h"
#include "headrace/source.h"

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
    /* GGUF's quantized types. These are not the numbers that stand in its files. */
    HR_DTYPE_Q4_0 = 23,
    HR_DTYPE_Q4_1 = 24,
    HR_DTYPE_Q5_0 = 25,
    HR_DTYPE_Q5_1 = 26,
    HR_DTYPE_Q8_0 = 27,
    HR_DTYPE_Q8_1 = 28,
    HR_DTYPE_Q2_K = 29,
    HR_DTYPE_Q3_K = 30,
    HR_DTYPE_Q4_K = 31,
    HR_DTYPE_Q5_K = 32,
    HR_DTYPE_Q6_K = 33,
    HR_DTYPE_Q8_K = 34,
    HR_DTYPE_IQ2_XXS = 35,
    HR_DTYPE_IQ2_XS = 36,
    HR_DTYPE_IQ3_XXS = 37,
    HR_DTYPE_IQ1_S = 38,
    HR_DTYPE_IQ4_NL = 39,
    HR_DTYPE_IQ3_S = 40,
    HR_DTYPE_IQ2_S = 41,
    HR_DTYPE_IQ4_XS = 42,
    HR_DTYPE_IQ1_M = 43,
    HR_DTYPE_TQ1_0 = 44,
    HR_DTYPE_TQ2_0 = 45,
    HR_DTYPE_MXFP4 = 46,
    HR_DTYPE_NVFP4 = 47,
    HR_DTYPE_Q1_0 = 48,
    HR_DTYPE_Q2_0 = 49,
    /* Types that only PyTorch's files have. A complex one is named by the bits of both its halves. */
    HR_DTYPE_C128 = 50,
    HR_DTYPE_C32 = 51,
    HR_DTYPE_BC32 = 52,
    HR_DTYPE_F8_E5M3FNU = 53,
    HR_DTYPE_BITS8 = 54,
    HR_DTYPE_BITS16 = 55,
    HR_DTYPE_BITS1X8 = 56,
    HR_DTYPE_BITS2X4 = 57,
    HR_DTYPE_BITS4X2 = 58,
} hr_dtype;

/** UTF-8 from a file. A NUL follows it, but it may hold NULs too. Print it through hr_escape(). */
typedef struct hr_text {
    const char *data;
    size_t size;
} hr_text;

/** The `offset` of a tensor whose values are not the `size` bytes at one place. It lies beyond every file and every
 *  mapping, so a read from it fails. */
#define HR_NO_OFFSET ((uint64_t)1 << 55)

typedef struct hr_tensor_info {
    hr_text name;
    hr_dtype dtype;
    bool unlisted; /**< A shard holds it but the index does not list it, so it is loaded only on request. */
    size_t rank;
    const uint64_t *shape; /**< In elements, quantized or not; outermost dimension first. */
    size_t file;           /**< For hr_checkpoint_file(). */
    uint64_t offset;       /**< From the start of the file, or HR_NO_OFFSET. Tied tensors share their bytes. */
    uint64_t size;         /**< In bytes, as a load gives it: dense and row-major. */

    /* Only a PyTorch file sets these. With either pointer, `offset` is HR_NO_OFFSET. */
    const uint64_t *strides; /**< In elements, one for each dimension; NULL if it is row-major in the file. */
    uint64_t origin;         /**< With `strides`, where its first element is in the file. */
    const char *obstacle;    /**< Why a load of it fails, such as "it is a sparse tensor"; NULL if it can be loaded. */
} hr_tensor_info;

/** Later releases may add more. */
typedef enum hr_format {
    HR_FORMAT_SAFETENSORS = 1,
    HR_FORMAT_GGUF = 2,
    HR_FORMAT_TORCH = 3, /**< Of torch.save. */
} hr_format;

/** Later releases may add more. */
typedef enum hr_metadata_type {
    HR_METADATA_U8 = 1,
    HR_METADATA_I8 = 2,
    HR_METADATA_U16 = 3,
    HR_METADATA_I16 = 4,
    HR_METADATA_U32 = 5,
    HR_METADATA_I32 = 6,
    HR_METADATA_F32 = 7,
    HR_METADATA_BOOL = 8,
    HR_METADATA_STRING = 9,
    HR_METADATA_ARRAY = 10,
    HR_METADATA_U64 = 11,
    HR_METADATA_I64 = 12,
    HR_METADATA_F64 = 13,
} hr_metadata_type;

/** One item, or an array of items of one type. */
typedef struct hr_metadata_value {
    hr_metadata_type type; /**< Of the items, so HR_METADATA_ARRAY means an array of arrays. */
    bool is_array;
    size_t count; /**< 1 unless it is an array. */
    /** Use the member that `type` names. */
    union {
        const void *any;
        const uint8_t *u8;
        const int8_t *i8;
        const uint16_t *u16;
        const int16_t *i16;
        const uint32_t *u32;
        const int32_t *i32;
        const uint64_t *u64;
        const int64_t *i64;
        const float *f32;
        const double *f64;
        const bool *boolean;
        const hr_text *string; /**< GGUF's are as the file has them, which may not be UTF-8. */
        const struct hr_metadata_value *array;
    } items;
} hr_metadata_value;

/** Of a split GGUF model, file 0 has the model's metadata. */
typedef struct hr_file_info {
    const char *path; /**< Absolute; for a source that is no file, its name. */
    uint64_t size;
    bool has_metadata; /**< False if the header has none; true even if it is empty. */
    size_t metadata_count;
    const hr_text *metadata_keys;
    const hr_text *metadata_values;          /**< As text: a string, "32", "true", or for an array "STRING[32000]". */
    const hr_metadata_value *metadata_typed; /**< The same values in full. Those of safetensors are all strings. */
    hr_format format;
    uint32_t version;   /**< Of GGUF; else 0. */
    uint32_t alignment; /**< Every tensor's offset is a multiple of it; 1 but for GGUF. */
    /** Stands for the version that was opened. On one machine, files with the same stamp are the same file, unchanged.
     *  It is "" for a source that is no file. */
    const char *stamp;
} hr_file_info;

typedef struct hr_checkpoint_options {
    size_t struct_size;
    bool single_file; /**< Take one safetensors file only, and refuse a folder, an index or another format. */
    /** Check the arrays in GGUF's metadata and keep their type and count, but leave their items NULL. A vocabulary
     *  then costs no memory, which suits a caller that only loads tensors. */
    bool skip_arrays;
    uint32_t reserved; /**< Ignored. */
    /** Accept a file with bytes that belong to no tensor, with a warning. Such a file is refused by default, as its
     *  data may have shifted. HR_DEFAULT leaves it to HEADRACE_IGNORE_TRAILING_BYTES. */
    hr_switch ignore_trailing_bytes;
    /** For a caller that unpickles by itself. Take one PyTorch file only, and list as tensors of U8 its storages, by
     *  their keys, and its pickle, by the empty name. The metadata gives each key's device, and for the empty name
     *  "legacy" if the file is no zip archive, "tensors" if the pickle calls only for dicts and for tensors that a
     *  load could give, or else "objects". */
    hr_switch torch_storages;
    const hr_remote_options *remote; /**< Optional, for a path that is an address. */
} hr_checkpoint_options;

/** Reads and validates every header of a safetensors file, a shard index, a GGUF file with any other parts that it
 *  has, a file of torch.save, or a model folder. `path` may be an address, as remote.h describes.
 *  The checkpoint holds its files open, so loads give this version even after the files have been renamed, removed or
 *  replaced. A file that is written to in place, or an object that changes, fails them with HR_BAD_FILE.
 *  Failure: HR_NOT_FOUND, HR_IO_ERROR or HR_BAD_FILE, and the message names the file and the cause. */
HR_API hr_status hr_checkpoint_open(const char *path, const hr_checkpoint_options *options, hr_checkpoint **out);

/** Opens a checkpoint whose files are `sources`: one file of any format, all the shards of a model without their
 *  index, or all the parts of a GGUF model in order. A tensor's name may not repeat.
 *  Ownership: it takes every source, also when it fails, so give each once. They close with the checkpoint. */
HR_API hr_status hr_checkpoint_open_sources(hr_source *const *sources, size_t count,
                                            const hr_checkpoint_options *options, hr_checkpoint **out);

HR_API void hr_checkpoint_close(hr_checkpoint *checkpoint);

/** Reads bytes of the version of a file that was opened into host memory, with one plain read on this thread. */
HR_API hr_status hr_checkpoint_read(const hr_checkpoint *checkpoint, size_t file, uint64_t offset, void *to,
                                    size_t size);

/** A hint to drop a range of a file from the page cache. The range is cut to the file. */
HR_API void hr_checkpoint_evict(const hr_checkpoint *checkpoint, size_t file, uint64_t offset, uint64_t size);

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

/** The name as safetensors or GGUF has it, such as "BF16" or "Q4_K"; NULL for an unknown value. */
HR_API const char *hr_dtype_name(hr_dtype dtype);

/** "safetensors", "gguf" or "torch"; NULL for an unknown value. */
HR_API const char *hr_format_name(hr_format format);

/** A block is the fewest elements that fill whole bytes and can be read alone: 1 element in 4 bytes for F32, 2 in 1
 *  for F4, 256 in 144 for Q4_K. Both are 0 for an unknown value. */
HR_API size_t hr_dtype_block_size(hr_dtype dtype);
HR_API size_t hr_dtype_block_bytes(hr_dtype dtype);

/** True for GGUF's block types. Such a tensor has a rank of 1 or more, and its last dimension is whole blocks. */
HR_API bool hr_dtype_is_quantized(hr_dtype dtype);

/** Such as "U32" or "STRING"; NULL for an unknown value. */
HR_API const char *hr_metadata_type_name(hr_metadata_type type);

HR_END_DECLS

#endif
