/* The most that a checkpoint may ask of us. docs/reference/checkpoints.md states the same figures. */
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
    HR_MAX_ZIP_DIRECTORY_SIZE = 100000000,
    HR_MAX_PICKLE_SIZE = 100000000,
    HR_MAX_PICKLE_STEPS = 12000000, /* a tensor takes about 60 */
    HR_MAX_PICKLE_DEPTH = 200,
    HR_MAX_STORAGE_KEY_SIZE = 255,
    HR_MAX_TORCH_RANK = 64,
    HR_MAX_TORCH_NAME_SIZE = 65536, /* with a dot before it */
};

/* Expanded tensors can be of any size in a small file. This keeps the sum over a checkpoint's files within 63 bits. */
#define HR_MAX_TORCH_BYTES (UINT64_C(1) << 43)

/* The list of a pickle's contents may take this many bytes, and so many more for each byte of the pickle. */
enum { HR_NEST_ALLOWANCE = 16000000, HR_NEST_GROWTH = 32, HR_MAX_NEST_SIZE = 100000000 };

/* A catalogue can take eleven times the bytes of its header. So a header or index larger than this is first surveyed:
 * checked against the limits by a pass that keeps nothing. GGUF is read through a window that is small enough to stay
 * in the processor's cache between the read and the parsing. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { HR_SURVEY_SIZE = 100, HR_WINDOW_SIZE = 100 }; /* within the reach of small inputs */
#else
enum { HR_SURVEY_SIZE = 16 * 1024 * 1024, HR_WINDOW_SIZE = 128 * 1024 };
#endif

#endif
