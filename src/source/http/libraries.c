#include "source/http/libraries.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_thread.h"

struct hr_curl_table hr_curl;
struct hr_crypto_table hr_crypto;

typedef struct library {
    const char *files[2];
    const char *wanted;
    bool (*start)(void);
    atomic_bool ready;
} library;

static hr_mutex opening = HR_MUTEX_INIT;

static hr_status fill(const library *self, const hr_symbol *symbols, size_t count) {
    void *opened = NULL;

    if (hr_library_open(self->files[0], &opened) != HR_OK && hr_library_open(self->files[1], &opened) != HR_OK)
        return hr_fail(HR_UNSUPPORTED, "%s cannot be opened; install %s", self->files[0], self->wanted);
    const char *missing = hr_library_fill(opened, symbols, count);
    if (missing)
        return hr_fail(HR_UNSUPPORTED, "%s lacks %s; install %s", hr_library_path(opened), missing, self->wanted);
    return !self->start || self->start() ? HR_OK : hr_fail(HR_UNSUPPORTED, "%s failed to start", self->files[0]);
}

static hr_status open_once(library *self, const hr_symbol *symbols, size_t count) {
    if (!hr_has_remote_loads())
        return hr_fail(HR_UNSUPPORTED, "this system's build does not do remote loads; download the files first");
    if (self->ready) return HR_OK;
    hr_lock(&opening);
    hr_status status = self->ready ? HR_OK : fill(self, symbols, count);
    self->ready = status == HR_OK;
    hr_unlock(&opening);
    return status;
}

static bool start_curl(void) { return hr_curl.curl_global_init(HR_CURL_GLOBAL_DEFAULT) == HR_CURLE_OK; }

hr_status hr_curl_open(void) {
#define CURL_SYMBOL(need, result, name, parameters) HR_SYMBOL(hr_curl, need, name)
    static const hr_symbol symbols[] = {HR_CURL_FUNCTIONS(CURL_SYMBOL)};
    static library curl = {.files = {"libcurl.so.4", "libcurl-gnutls.so.4"},
                           .wanted = "libcurl 7.66 or later, which Debian and Ubuntu call libcurl4",
                           .start = start_curl};

    return open_once(&curl, symbols, HR_COUNT(symbols));
}

hr_status hr_crypto_open(void) {
#define CRYPTO_SYMBOL(need, result, name, parameters) HR_SYMBOL(hr_crypto, need, name)
    static const hr_symbol symbols[] = {HR_CRYPTO_FUNCTIONS(CRYPTO_SYMBOL)};
    static library crypto = {.files = {"libcrypto.so.3", "libcrypto.so.1.1"},
                             .wanted = "OpenSSL's libcrypto, which Debian and Ubuntu call libssl3"};

    return open_once(&crypto, symbols, HR_COUNT(symbols));
}

bool hr_curl_signs_for_s3(void) {
    char *rest = NULL;
    long major = strtol(hr_curl.curl_version() + strlen("libcurl/"), &rest, 10);

    return major > 7 || strtol(rest + 1, NULL, 10) >= 86;
}
