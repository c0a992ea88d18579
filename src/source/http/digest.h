/* The hashes by which the Hub names files: SHA-256 for large ones, and git's SHA-1 for the rest. */
#ifndef HR_SOURCE_HTTP_DIGEST_H
#define HR_SOURCE_HTTP_DIGEST_H

#include "source/http/libraries.h"

enum { HR_SHA1_DIGITS = 40, HR_SHA256_DIGITS = 64 };

/* In lower-case hexadecimal digits. */
typedef struct hr_digest {
    char text[HR_SHA256_DIGITS + 1];
} hr_digest;

/* A zeroed one holds nothing. */
typedef struct hr_hasher {
    hr_evp_context *context; /* owned */
} hr_hasher;

bool hr_is_digest(const char *text);

/* For a file of `size` bytes, by the kind of hash that has this many digits. Free it whatever this returns. */
hr_status hr_hasher_begin(hr_hasher *hasher, size_t digits, uint64_t size);
void hr_hasher_add(hr_hasher *hasher, const void *data, size_t size);
hr_digest hr_hasher_finish(hr_hasher *hasher);
void hr_hasher_free(hr_hasher *hasher);

/* SHA-256. */
hr_status hr_digest_of(const void *data, size_t size, hr_digest *out);

#endif
