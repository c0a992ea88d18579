/* URLs as text. */
#ifndef HR_SOURCE_HTTP_URL_H
#define HR_SOURCE_HTTP_URL_H

#include "base/error.h"

#define HR_ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* One that a session token has signed takes several thousand bytes. A zeroed one is empty. */
typedef struct hr_url {
    size_t size;
    bool too_long;
    char text[16384];
} hr_url;

void hr_url_add(hr_url *url, const char *format, ...) HR_PRINTF(2, 3);

/* Percent-encodes all but the unreserved characters and those in `spared`, as a signature's canonical form has it.
 * A '%' is spared only where it starts an escape. */
void hr_url_encode(hr_url *url, const char *text, const char *spared);

/* In place. An escape that is malformed or stands for a NUL stays as it is. */
void hr_url_decode(char *text);

/* Whether `text` starts with a scheme such as "s3://", in any case. */
bool hr_url_has_scheme(const char *text, const char *scheme);
bool hr_url_is_web(const char *text);

/* How many bytes come before its path. */
size_t hr_url_origin_size(const char *text);
bool hr_url_same_origin(const char *a, const char *b);

#endif
