/* Compiles only if source/http/vendor.h agrees with libcurl's and OpenSSL's headers. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <openssl/evp.h>

#include "../../../driver/vendor/declarations/check.h"
#include "source/http/vendor.h"

/* The header wraps these in macros that count their arguments. */
#undef curl_easy_setopt
#undef curl_easy_getinfo

#if LIBCURL_VERSION_NUM < 0x075700
#define CURLOPT_QUICK_EXIT HR_CURLOPT_QUICK_EXIT
#endif

HR_CURL_CONSTANTS(CHECK_CONSTANT)

CHECK_SCALAR(hr_curl_code, CURLcode);
CHECK_SCALAR(hr_curl_multi_code, CURLMcode);
CHECK_SCALAR(hr_curl_option, CURLoption);
CHECK_SCALAR(hr_curl_info, CURLINFO);
CHECK_STRUCT(hr_curl_message, CURLMsg);
CHECK_FIELD(hr_curl_message, kind, CURLMsg, msg);
// NOLINTNEXTLINE(bugprone-sizeof-expression): it compares the sizes of two pointers
CHECK_FIELD(hr_curl_message, easy, CURLMsg, easy_handle);
CHECK_FIELD(hr_curl_message, data.result, CURLMsg, data.result);

#define hr_curl_easy CURL
#define hr_curl_multi CURLM
#define hr_curl_list struct curl_slist
#define hr_curl_waiter struct curl_waitfd
#define hr_curl_code CURLcode
#define hr_curl_multi_code CURLMcode
#define hr_curl_option CURLoption
#define hr_curl_info CURLINFO
#define hr_curl_message CURLMsg
#define hr_evp_context EVP_MD_CTX
#define hr_evp_kind EVP_MD
#define hr_evp_engine ENGINE

HR_CURL_FUNCTIONS(CHECK_FUNCTION)
HR_CRYPTO_FUNCTIONS(CHECK_FUNCTION)
