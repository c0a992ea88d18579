/* A file of torch.save: a pickle that describes tensors, and the storages that they are views of. */
#ifndef HR_FORMAT_TORCH_TORCH_H
#define HR_FORMAT_TORCH_TORCH_H

#include "format/format.h"
#include "format/torch/pickle.h"

typedef struct hr_torch_storage {
    hr_text key;
    hr_text location; /* such as "cuda:0" */
    uint64_t count;   /* of its elements */
    uint64_t size;
    uint64_t offset; /* in the file; 0 until it is known */
} hr_torch_storage;

typedef struct hr_torch_file {
    hr_checkpoint *checkpoint;
    const hr_header *header;
    const char *path;
    hr_arena arena;
    hr_pickle pickle;
    uint64_t pickle_offset;
    hr_list storages; /* of hr_torch_storage */
    hr_names storage_names;
    bool has_objects; /* the pickle calls for more than dicts and loadable tensors */
} hr_torch_file;

/* The `meaning` of a node that is a tensor, or a storage, which counts as a tensor of one dimension. */
typedef struct hr_torch_tensor {
    const hr_torch_storage *storage; /* may be NULL if there is an obstacle */
    const char *obstacle;
    hr_dtype dtype;
    uint64_t start;   /* in bytes, within the storage */
    hr_value shape;   /* a tuple of counts; absent for a storage */
    hr_value strides; /* likewise */
} hr_torch_tensor;

/* The two containers. Each reads the pickle, calls hr_torch_find_storages(), and gives every storage its offset. */
hr_status hr_torch_read_zip(hr_torch_file *file);
hr_status hr_torch_read_legacy(hr_torch_file *file);
bool hr_torch_is_legacy(const hr_header *header);

/* Reads a range of the file into the arena. */
hr_status hr_torch_fetch(hr_torch_file *file, uint64_t offset, size_t size, hr_text *out);

/* Whether a small read for each storage is affordable. Over a network it would take longer than the load. */
bool hr_torch_can_probe(const hr_torch_file *file);

/* Lists the storages that the pickle refers to. */
hr_status hr_torch_find_storages(hr_torch_file *file);

/* Gives every tensor's node its meaning, and fails if one leaves its storage. */
hr_status hr_torch_find_tensors(hr_torch_file *file);

/* All but the name. The shape and strides go in `arena`. A strided tensor's `offset` is still its origin. */
bool hr_torch_describe(const hr_torch_tensor *tensor, hr_arena *arena, hr_tensor_info *out);

/* Adds the tensors to the catalogue under dotted names, and the other values as metadata. */
hr_status hr_torch_list_nest(hr_torch_file *file);

#endif
