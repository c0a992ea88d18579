/* What a reply says, and what we tell the user of one that will not do. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "source/http/flow.h"

static bool take_number(const char **text, uint64_t *out) {
    uint64_t value = 0;

    if (!hr_take_number(text, &value) || value > INT64_MAX) return false;
    *out = value;
    return true;
}

static void take_range(hr_reply *reply, const char *text) {
    uint64_t last = 0;

    if (strncasecmp(text, "bytes ", strlen("bytes ")) != 0) return;
    text += strlen("bytes ");
    reply->has_range = take_number(&text, &reply->first) && *text++ == '-' && take_number(&text, &last) &&
                       *text++ == '/' && take_number(&text, &reply->size) && reply->first <= last && last < reply->size;
    reply->end = last + 1;
}

/* A word goes into URLs and messages, so it may hold nothing else. */
static void keep_word(hr_field *to, const char *text, size_t size) {
    enum { LONGEST = 48 };

    if (size <= LONGEST && strspn(text, HR_ALPHANUMERIC "-") >= size)
        (void)snprintf(to->text, sizeof to->text, "%.*s", (int)size, text);
}

void hr_reply_take_header(hr_reply *reply, const char *line, size_t size) {
    const char *colon = memchr(line, ':', size);
    const char *end = line + size;
    hr_field value;

    if (!colon) return;
    const char *start = colon + 1;
    while (start < end && isspace((unsigned char)*start)) start++;
    while (end > start && isspace((unsigned char)end[-1])) end--;
    /* Cut short, a validator could be the same for two versions. */
    if ((size_t)(end - start) >= sizeof value.text) return;
    (void)snprintf(value.text, sizeof value.text, "%.*s", (int)(end - start), start);

    const char *text = value.text;
#define IS(name) ((size_t)(colon - line) == strlen(name) && strncasecmp(line, name, strlen(name)) == 0)
    if (IS("Content-Range")) take_range(reply, text);
    if (IS("Content-Length") && take_number(&text, &reply->length) && !reply->has_range) reply->size = reply->length;
    if (IS("Content-Encoding")) reply->encoded = *text && strcasecmp(text, "identity") != 0;
    if (IS("Content-Type")) reply->is_page = strncasecmp(text, "text/html", strlen("text/html")) == 0;
    if (IS("ETag")) reply->etag = value;
    if (IS("Last-Modified")) reply->modified = value;
    if (IS("X-Linked-ETag")) reply->linked_etag = value;
    if (IS("X-Linked-Size")) (void)take_number(&text, &reply->linked_size);
    if (IS("X-Error-Code")) keep_word(&reply->code, text, strlen(text));
    if (IS("X-Amz-Bucket-Region")) keep_word(&reply->region, text, strlen(text));
    if (IS("Retry-After")) (void)take_number(&text, &reply->wait);
    /* The Hub sends it with every reply, and it counts once no request remains. */
    if (IS("RateLimit") && (text = strstr(text, "r=0;t="))) {
        text += strlen("r=0;t=");
        (void)take_number(&text, &reply->wait);
    }
}

static void take_element(hr_field *to, const char *body, const char *tag) {
    const char *found = body ? strstr(body, tag) : NULL;

    if (found && !to->text[0]) keep_word(to, found + strlen(tag), strcspn(found + strlen(tag), "<"));
}

void hr_reply_take_refusal(hr_reply *reply, const char *body) {
    take_element(&reply->code, body, "<Code>");
    take_element(&reply->region, body, "<Region>");
}

static const char *remedy_for(const hr_attempt *attempt) {
    const hr_reply *reply = &attempt->reply;

    if (strcmp(reply->code.text, "RequestTimeTooSkewed") == 0) return "set this machine's clock";
    if (reply->status == 429) return "wait and try again, or lower HEADRACE_CONNECTIONS";
    if (reply->status >= 500) return "try again later";
    if (reply->status == 404 || reply->status == 410) return "check the address";
    if (reply->status < 400) return "its redirect loops, drops TLS or leads nowhere, so check the address and endpoint";
    return attempt->flow->client->service->if_denied;
}

static hr_status explain_status(const hr_attempt *attempt, const char *after) {
    const hr_reply *reply = &attempt->reply;
    bool absent = reply->status == 404 || reply->status == 410;
    char wait[80] = "";

    if (absent && attempt->flow->resource->known) {
        return hr_fail(HR_BAD_FILE, "%s: the object changed after it was opened: it is gone (HTTP %ld); open it again",
                       attempt->flow->resource->name, reply->status);
    }
    if (reply->wait) (void)snprintf(wait, sizeof wait, ", and asks for a wait of %" PRIu64 " s", reply->wait);
    hr_message_set("%s: the server answered HTTP %ld%s%s%s%s; %s", attempt->flow->resource->name, reply->status,
                   reply->code.text[0] ? " " : "", reply->code.text, after, wait, remedy_for(attempt));
    if (reply->status == 401 || reply->status == 403) hr_message_set_errno(EACCES);
    return absent ? HR_NOT_FOUND : HR_IO_ERROR;
}

hr_status hr_attempt_explain(const hr_attempt *attempt, hr_curl_code result, unsigned tries) {
    const char *name = attempt->flow->resource->name;
    char after[40] = "";

    if (tries > 1) (void)snprintf(after, sizeof after, " on the last of %u tries", tries);
    switch (attempt->verdict) {
    case HR_REFUSED: return explain_status(attempt, after);
    case HR_CHANGED:
        return hr_fail(HR_BAD_FILE, "%s: the object changed after it was opened (HTTP %ld); open it again", name,
                       attempt->reply.status);
    case HR_WRONG_RANGE:
        return hr_fail(HR_IO_ERROR, "%s: the server answered HTTP %ld with %s; download the file first", name,
                       attempt->reply.status,
                       attempt->reply.encoded ? "compressed bytes" : "other bytes than we asked for");
    case HR_TOO_MANY_HEADERS:
        return hr_fail(HR_BAD_FILE, "%s: the server's headers are over the limit of %d bytes", name,
                       HR_LONGEST_HEADERS);
    case HR_TOO_LONG:
        return hr_fail(HR_BAD_FILE, "%s: the server's reply is over the limit of %zu bytes", name,
                       attempt->flow->fetch->limit);
    default:
        return hr_fail(HR_IO_ERROR, "%s: the request failed%s: %s; %s", name, after,
                       hr_curl.curl_easy_strerror(result == HR_CURLE_OK ? HR_CURLE_PARTIAL_FILE : result),
                       hr_is_of_trust(result)
                           ? "if a private authority signed its certificate, name that one's in SSL_CERT_FILE"
                           : "check the address, the network and the proxy variables");
    }
}
