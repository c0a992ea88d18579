/* The most that a checkpoint may ask of us. docs/checkpoints.md states the same figures. */
#ifndef HR_FORMAT_BOUNDS_H
#define HR_FORMAT_BOUNDS_H

enum {
    HR_MAX_HEADER_SIZE = 100000000, /* the format's own */
    HR_MAX_INDEX_SIZE = 250000000,
    HR_MAX_TENSORS = 2000000,  /* in all files, repeated names included */
    HR_MAX_METADATA = 2000000, /* likewise */
    HR_MAX_SHARDS = 100000,
    HR_MAX_RANK = 4096,
    HR_MAX_GGUF_HEADER_SIZE = 250000000,
    HR_MAX_GGUF_NAME_SIZE = 65535, /* the format's own for a key, and ours for a tensor's name */
    HR_MAX_GGUF_DEPTH = 16,        /* of arrays in arrays */
    HR_MAX_GGUF_PARTS = 65535,     /* the format's own */
};

#endif
