/* Checkpoints at an address: hf://owner/name[@revision][/path], s3://bucket/prefix, gs://bucket/prefix, or an http or
 * https URL. hr_checkpoint_open() and hr_load_ranges() take one wherever they take a path. */
#ifndef HEADRACE_REMOTE_H
#define HEADRACE_REMOTE_H

#include "headrace/settings.h"

HR_BEGIN_DECLS

/** Text is copied. A field that is zero leaves the choice to the variables that are named beside it. */
typedef struct hr_remote_options {
    size_t struct_size;

    /** Optional. Runs on the calling thread, at least 20 times a second, while hr_checkpoint_open() or
     *  hr_checkpoint_read() waits for a server. Return false to make that call fail with HR_CANCELLED. */
    bool (*keep_waiting)(void *user);

    /** Optional. Writes a credential and a NUL to `out`, or leaves it empty to have the standard variables used.
     *  For the `service` "s3" it is `url` presigned for a GET in `region`. For "hf" and "gs" it is a bearer token.
     *  It is asked again whenever a server refuses the last one, on any thread, until the checkpoint closes.
     *  If it fails, it may leave a reason in `out` for the message. */
    hr_status (*authorize)(void *user, const char *service, const char *url, const char *region, char *out,
                           size_t capacity);
    void *user;

    const char *revision;  /**< Of a Hub repository whose address names none. */
    const char *endpoint;  /**< HF_ENDPOINT; AWS_ENDPOINT_URL_S3, then AWS_ENDPOINT_URL; STORAGE_EMULATOR_HOST. */
    const char *region;    /**< AWS_REGION, then AWS_DEFAULT_REGION. */
    const char *ca_bundle; /**< AWS_CA_BUNDLE for S3, then SSL_CERT_FILE, CURL_CA_BUNDLE and REQUESTS_CA_BUNDLE. */
    const char *hub_cache; /**< HF_HUB_CACHE, then HF_HOME. */
    uint64_t timeout;      /**< HEADRACE_NETWORK_TIMEOUT: the seconds that a read may go without progress. */
    uint64_t connections;  /**< HEADRACE_CONNECTIONS: how many requests a load keeps under way. */
    hr_switch hub_offline; /**< HF_HUB_OFFLINE. */
    uint32_t reserved;     /**< Ignored. */
} hr_remote_options;

/** Whether `path` starts with hf://, s3://, gs://, http:// or https://. Nothing else reaches the network.
 *  Thread-safe. Does not block. */
HR_API bool hr_is_address(const char *path);

/** Copies a path or an address without the user name, password, query and fragment that a URL may have, so that it
 *  is safe to show. Writes at most `capacity` bytes, a NUL included; the result is never longer than `path`.
 *  Thread-safe. Does not block. */
HR_API void hr_redact(const char *path, char *out, size_t capacity);

/** Reads a file of a Hugging Face cache and compares it with the hash that names it. `*checked` is false, and nothing
 *  is read, for any other path. `keep_going` is optional, and runs on this thread between reads.
 *  Failure: HR_BAD_FILE if they differ, or HR_CANCELLED. Thread-safe. Blocks. */
HR_API hr_status hr_check_cached_file(const char *path, bool (*keep_going)(void *user), void *user, bool *checked);

HR_END_DECLS

#endif
