/* A fast hash that tells whether bytes have changed. It is no defence against a chosen collision. */
#ifndef HR_CHECK_DIGEST_H
#define HR_CHECK_DIGEST_H

#include <stddef.h>
#include <stdint.h>

uint64_t hr_digest(uint64_t seed, const void *bytes, size_t size);

#endif
