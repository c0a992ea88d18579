/* libcurl and libcrypto, each opened on first need, so that a local load needs neither. */
#ifndef HR_SOURCE_HTTP_LIBRARIES_H
#define HR_SOURCE_HTTP_LIBRARIES_H

#include "base/os_library.h"
#include "source/http/vendor.h"

/* Each table is filled once its library has been opened. */
extern struct hr_curl_table { HR_CURL_FUNCTIONS(HR_FUNCTION_MEMBER) } hr_curl;

extern struct hr_crypto_table { HR_CRYPTO_FUNCTIONS(HR_FUNCTION_MEMBER) } hr_crypto;

/* Failure: HR_UNSUPPORTED, with what to install. */
hr_status hr_curl_open(void);
hr_status hr_crypto_open(void);

/* Before 7.86 it leaves headers out of a signature that S3 wants in. */
bool hr_curl_signs_for_s3(void);

#endif
