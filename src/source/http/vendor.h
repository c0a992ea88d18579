/* The parts of libcurl and libcrypto that we use. tests/source/remote checks them against the real headers. */
#ifndef HR_SOURCE_HTTP_VENDOR_H
#define HR_SOURCE_HTTP_VENDOR_H

#include <stddef.h>

/* X(name, value). Each becomes a constant with HR_ in front. */
#define HR_CURL_CONSTANTS(X)                                                                                           \
    X(CURL_GLOBAL_DEFAULT, 3)                                                                                          \
    X(CURLE_OK, 0)                                                                                                     \
    X(CURLE_UNSUPPORTED_PROTOCOL, 1)                                                                                   \
    X(CURLE_URL_MALFORMAT, 3)                                                                                          \
    X(CURLE_PARTIAL_FILE, 18)                                                                                          \
    X(CURLE_PEER_FAILED_VERIFICATION, 60)                                                                              \
    X(CURLE_SSL_CACERT_BADFILE, 77)                                                                                    \
    X(CURLM_OK, 0)                                                                                                     \
    X(CURLMSG_DONE, 1)                                                                                                 \
    X(CURLPAUSE_CONT, 0)                                                                                               \
    X(CURL_WRITEFUNC_PAUSE, 0x10000001)                                                                                \
    X(CURL_HTTP_VERSION_1_1, 2)                                                                                        \
    X(CURLAUTH_BEARER, 64)                                                                                             \
    X(CURLINFO_REDIRECT_URL, 0x100000 + 31)                                                                            \
    X(CURLINFO_RESPONSE_CODE, 0x200000 + 2)                                                                            \
    X(CURLOPT_NOBODY, 44)                                                                                              \
    X(CURLOPT_FRESH_CONNECT, 74)                                                                                       \
    X(CURLOPT_HTTP_VERSION, 84)                                                                                        \
    X(CURLOPT_DNS_CACHE_TIMEOUT, 92)                                                                                   \
    X(CURLOPT_BUFFERSIZE, 98)                                                                                          \
    X(CURLOPT_NOSIGNAL, 99)                                                                                            \
    X(CURLOPT_HTTPAUTH, 107)                                                                                           \
    X(CURLOPT_PATH_AS_IS, 234)                                                                                         \
    X(CURLOPT_SUPPRESS_CONNECT_HEADERS, 265)                                                                           \
    X(CURLOPT_QUICK_EXIT, 322)                                                                                         \
    X(CURLOPT_WRITEDATA, 10001)                                                                                        \
    X(CURLOPT_URL, 10002)                                                                                              \
    X(CURLOPT_RANGE, 10007)                                                                                            \
    X(CURLOPT_USERAGENT, 10018)                                                                                        \
    X(CURLOPT_HTTPHEADER, 10023)                                                                                       \
    X(CURLOPT_HEADERDATA, 10029)                                                                                       \
    X(CURLOPT_CAINFO, 10065)                                                                                           \
    X(CURLOPT_CAPATH, 10097)                                                                                           \
    X(CURLOPT_USERNAME, 10173)                                                                                         \
    X(CURLOPT_PASSWORD, 10174)                                                                                         \
    X(CURLOPT_XOAUTH2_BEARER, 10220)                                                                                   \
    X(CURLOPT_PROXY_CAINFO, 10246)                                                                                     \
    X(CURLOPT_AWS_SIGV4, 10305)                                                                                        \
    X(CURLOPT_WRITEFUNCTION, 20011)                                                                                    \
    X(CURLOPT_HEADERFUNCTION, 20079)

#define HR_CURL_ENUMERATOR(name, value) HR_##name = (value),
enum { HR_CURL_CONSTANTS(HR_CURL_ENUMERATOR) };
#undef HR_CURL_ENUMERATOR

typedef struct hr_curl_easy hr_curl_easy;
typedef struct hr_curl_multi hr_curl_multi;
typedef struct hr_curl_list hr_curl_list;
typedef struct hr_curl_waiter hr_curl_waiter;
typedef int hr_curl_code;
typedef int hr_curl_multi_code;
typedef int hr_curl_option;
typedef int hr_curl_info;

typedef struct hr_curl_message {
    int kind;
    hr_curl_easy *easy;
    union {
        void *whatever;
        hr_curl_code result;
    } data;
} hr_curl_message;

typedef struct hr_evp_context hr_evp_context;
typedef struct hr_evp_kind hr_evp_kind;
typedef struct hr_evp_engine hr_evp_engine;

/* X(REQUIRED, result, exported name, (parameters)). */
/* clang-format off */
#define HR_CURL_FUNCTIONS(X)                                                                                           \
    X(REQUIRED, hr_curl_code, curl_global_init, (long flags))                                                          \
    X(REQUIRED, char *, curl_version, (void))                                                                          \
    X(REQUIRED, hr_curl_easy *, curl_easy_init, (void))                                                                \
    X(REQUIRED, void, curl_easy_cleanup, (hr_curl_easy *easy))                                                         \
    X(REQUIRED, hr_curl_code, curl_easy_setopt, (hr_curl_easy *easy, hr_curl_option option, ...))                      \
    X(REQUIRED, hr_curl_code, curl_easy_getinfo, (hr_curl_easy *easy, hr_curl_info info, ...))                         \
    X(REQUIRED, hr_curl_code, curl_easy_pause, (hr_curl_easy *easy, int what))                                         \
    X(REQUIRED, const char *, curl_easy_strerror, (hr_curl_code code))                                                 \
    X(REQUIRED, hr_curl_list *, curl_slist_append, (hr_curl_list *list, const char *text))                             \
    X(REQUIRED, void, curl_slist_free_all, (hr_curl_list *list))                                                       \
    X(REQUIRED, hr_curl_multi *, curl_multi_init, (void))                                                              \
    X(REQUIRED, hr_curl_multi_code, curl_multi_cleanup, (hr_curl_multi *multi))                                        \
    X(REQUIRED, hr_curl_multi_code, curl_multi_add_handle, (hr_curl_multi *multi, hr_curl_easy *easy))                 \
    X(REQUIRED, hr_curl_multi_code, curl_multi_remove_handle, (hr_curl_multi *multi, hr_curl_easy *easy))              \
    X(REQUIRED, hr_curl_multi_code, curl_multi_perform, (hr_curl_multi *multi, int *running))                          \
    X(REQUIRED, hr_curl_multi_code, curl_multi_poll,                                                                   \
      (hr_curl_multi *multi, hr_curl_waiter *others, unsigned count, int milliseconds, int *ready))                    \
    X(REQUIRED, hr_curl_message *, curl_multi_info_read, (hr_curl_multi *multi, int *left))

#define HR_CRYPTO_FUNCTIONS(X)                                                                                         \
    X(REQUIRED, hr_evp_context *, EVP_MD_CTX_new, (void))                                                              \
    X(REQUIRED, void, EVP_MD_CTX_free, (hr_evp_context *context))                                                      \
    X(REQUIRED, const hr_evp_kind *, EVP_sha1, (void))                                                                 \
    X(REQUIRED, const hr_evp_kind *, EVP_sha256, (void))                                                               \
    X(REQUIRED, int, EVP_DigestInit_ex, (hr_evp_context *context, const hr_evp_kind *kind, hr_evp_engine *engine))     \
    X(REQUIRED, int, EVP_DigestUpdate, (hr_evp_context *context, const void *data, size_t size))                       \
    X(REQUIRED, int, EVP_DigestFinal_ex, (hr_evp_context *context, unsigned char *out, unsigned *size))
/* clang-format on */

#endif
