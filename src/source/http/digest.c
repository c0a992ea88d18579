#include "source/http/digest.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_path.h"
#include "base/os_private.h"
#include "headrace/remote.h"
#include "source/source.h"

bool hr_is_digest(const char *text) {
    size_t digits = strspn(text, "0123456789abcdef");

    return !text[digits] && (digits == HR_SHA1_DIGITS || digits == HR_SHA256_DIGITS);
}

hr_status hr_hasher_begin(hr_hasher *hasher, size_t digits, uint64_t size) {
    char prefix[32];

    HR_TRY(hr_crypto_open());
    hasher->context = hr_crypto.EVP_MD_CTX_new();
    if (!hasher->context) return hr_fail_memory("a hash");
    if (!hr_crypto.EVP_DigestInit_ex(hasher->context,
                                     digits == HR_SHA1_DIGITS ? hr_crypto.EVP_sha1() : hr_crypto.EVP_sha256(), NULL)) {
        return hr_fail(HR_UNSUPPORTED, "libcrypto could not start a hash");
    }
    if (digits == HR_SHA1_DIGITS)
        hr_hasher_add(hasher, prefix, (size_t)snprintf(prefix, sizeof prefix, "blob %" PRIu64, size) + 1);
    return HR_OK;
}

/* A failure here or in the finish gives a digest that matches nothing. */
void hr_hasher_add(hr_hasher *hasher, const void *data, size_t size) {
    (void)hr_crypto.EVP_DigestUpdate(hasher->context, data, size);
}

hr_digest hr_hasher_finish(hr_hasher *hasher) {
    unsigned char bytes[HR_SHA256_DIGITS / 2];
    hr_digest out = {0};
    unsigned size = 0;

    (void)hr_crypto.EVP_DigestFinal_ex(hasher->context, bytes, &size);
    for (size_t i = 0; i < size; i++) (void)snprintf(out.text + 2 * i, 3, "%02x", bytes[i]);
    return out;
}

void hr_hasher_free(hr_hasher *hasher) {
    if (hasher->context) hr_crypto.EVP_MD_CTX_free(hasher->context);
    hasher->context = NULL;
}

hr_status hr_digest_of(const void *data, size_t size, hr_digest *out) {
    hr_hasher hasher = {0};
    hr_status status = hr_hasher_begin(&hasher, HR_SHA256_DIGITS, size);

    if (status == HR_OK) {
        hr_hasher_add(&hasher, data, size);
        *out = hr_hasher_finish(&hasher);
    }
    hr_hasher_free(&hasher);
    return status;
}

static hr_status compare(const hr_reader *reader, const char *digest, hr_hasher *hasher, char *buffer,
                         size_t capacity) {
    const hr_source *source = reader->source;

    HR_TRY(hr_hasher_begin(hasher, strlen(digest), source->size));
    for (uint64_t at = 0; at < source->size; at += capacity) {
        size_t size = hr_min(source->size - at, capacity);

        HR_TRY(hr_stop_check(reader->stop, source->name));
        HR_TRY(hr_reader_read(reader, at, buffer, size));
        hr_hasher_add(hasher, buffer, size);
    }
    if (strcmp(hr_hasher_finish(hasher).text, digest) == 0) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: it does not have the hash that names it, so remove blobs/%s from the cache",
                   source->name, digest);
}

hr_status hr_check_cached_file(const char *path, bool (*keep_going)(void *user), void *user, bool *checked) {
    static const char blobs[] = "../blobs/";
    hr_source *source = NULL;
    hr_reader reader = {0};
    hr_hasher hasher = {0};
    hr_path target;

    if (!path || !checked) return hr_fail_null(!path ? "path" : "checked");
    const char *found = hr_link_read(path, target.text, sizeof target.text) ? strstr(target.text, blobs) : NULL;
    *checked = found && hr_is_digest(found + strlen(blobs));
    if (!*checked) return HR_OK;

    char *buffer = malloc(HR_MIB);
    hr_status status = buffer ? hr_source_from_file(path, &source) : hr_fail_memory(path);
    if (status == HR_OK) status = hr_reader_open(source, false, &reader);
    reader.stop = (hr_stop){keep_going, user};
    if (status == HR_OK) status = compare(&reader, found + strlen(blobs), &hasher, buffer, HR_MIB);
    hr_hasher_free(&hasher);
    hr_reader_close(&reader);
    hr_source_close(source);
    free(buffer);
    return status;
}
