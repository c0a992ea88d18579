/* Sending one request, and taking its reply as it comes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "source/http/flow.h"

enum { LONGEST_REFUSAL = 16 * 1024, RECEIVE_BUFFER = 128 * 1024 };

static const hr_reply no_reply = {.size = HR_UNKNOWN_SIZE, .linked_size = HR_UNKNOWN_SIZE};
static const char hash_of_nothing[] = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

static bool differ(const hr_field *pinned, const hr_field *given) {
    return pinned->text[0] && given->text[0] && strcmp(pinned->text, given->text) != 0;
}

static hr_verdict verdict_on(const hr_attempt *attempt) {
    const hr_reply *reply = &attempt->reply;
    const hr_resource *resource = attempt->flow->resource;
    const hr_fetch *fetch = attempt->flow->fetch;

    if (resource->known && (reply->status == 412 || reply->status == 416)) return HR_CHANGED;
    if (reply->status != 200 && reply->status != 206) return HR_REFUSED;
    if (reply->encoded || (reply->status == 206 ? !reply->has_range : reply->first > 0)) return HR_WRONG_RANGE;
    if (reply->first > attempt->flow->at) return HR_WRONG_RANGE;
    if (reply->has_range && reply->length > reply->end - reply->first) return HR_WRONG_RANGE;
    if (fetch && fetch->kind == HR_FETCH_WHOLE && reply->has_range) return HR_WRONG_RANGE;
    if (!resource->known) return HR_ACCEPTED;
    if (reply->size != HR_UNKNOWN_SIZE && reply->size != resource->size) return HR_CHANGED;
    if (differ(&resource->etag, &reply->etag) || differ(&resource->modified, &reply->modified)) return HR_CHANGED;
    /* With neither its size nor its ETag, it could be a proxy's own page. */
    if (!fetch && reply->size == HR_UNKNOWN_SIZE && !(resource->etag.text[0] && reply->etag.text[0]))
        return HR_WRONG_RANGE;
    return HR_ACCEPTED;
}

void hr_attempt_judge(hr_attempt *attempt) {
    hr_client *client = attempt->flow->client;

    if (attempt->verdict != HR_UNJUDGED) return;
    (void)hr_curl.curl_easy_getinfo(attempt->easy, HR_CURLINFO_RESPONSE_CODE, &attempt->reply.status);
    attempt->verdict = verdict_on(attempt);
    attempt->at = attempt->reply.first;
    if (attempt->verdict != HR_ACCEPTED) return;

    uint64_t waited = hr_now_ns() - attempt->started_ns;
    client->first_byte_ns = client->first_byte_ns ? (client->first_byte_ns * 7 + waited) / 8 : waited;
    if (!attempt->lacks_bundle && hr_url_has_scheme(attempt->url, "https://")) client->uses_bundle = true;
    if (attempt->keep_url) hr_resource_set_location(attempt->flow->resource, attempt->url);
}

static size_t keep(hr_attempt *attempt, const char *data, size_t size, size_t limit) {
    hr_bytes *body = &attempt->body;
    size_t taken = hr_min(size, limit - body->size);

    if (body->size + taken >= attempt->capacity) {
        size_t capacity = hr_min(2 * (body->size + taken), limit) + 1;
        char *grown = realloc(body->data, capacity);

        if (!grown) return 0;
        body->data = grown;
        attempt->capacity = capacity;
    }
    memcpy(body->data + body->size, data, taken);
    body->size += taken;
    body->data[body->size] = '\0';
    attempt->full = taken < size;
    return taken;
}

/* Data that is not all wanted yet pauses the transfer. libcurl offers it again later, and the part that was taken
 * then lies before the flow's place, like the bytes of a gap or those that a rival has brought. */
static size_t deliver(hr_attempt *attempt, const char *data, size_t size) {
    hr_flow *flow = attempt->flow;
    size_t behind = hr_min(flow->at - attempt->at, size);
    size_t taken = hr_min(size - behind, flow->wanted);

    memcpy(flow->to, data + behind, taken);
    flow->to += taken;
    flow->at += taken;
    flow->wanted -= taken;
    attempt->delivered |= taken > 0;
    if (behind + taken == size) {
        attempt->at += size;
        return size;
    }
    attempt->paused = true;
    return HR_CURL_WRITEFUNC_PAUSE;
}

static size_t take_body(char *data, size_t one, size_t size, void *user) {
    hr_attempt *attempt = user;
    const hr_fetch *fetch = attempt->flow->fetch;

    (void)one;
    hr_attempt_judge(attempt);
    if (attempt->verdict == HR_REFUSED) return keep(attempt, data, size, LONGEST_REFUSAL);
    if (attempt->verdict != HR_ACCEPTED) return 0;
    attempt->received += size;
    if (!fetch) return deliver(attempt, data, size);

    size_t taken = keep(attempt, data, size, fetch->limit);
    if (attempt->full && fetch->kind == HR_FETCH_WHOLE) attempt->verdict = HR_TOO_LONG;
    return taken;
}

static size_t take_header(char *line, size_t one, size_t size, void *user) {
    hr_attempt *attempt = user;

    (void)one;
    attempt->header_bytes += size;
    if (attempt->header_bytes > HR_LONGEST_HEADERS) {
        attempt->verdict = HR_TOO_MANY_HEADERS;
        return 0;
    }
    if (attempt->verdict != HR_UNJUDGED) return size;
    /* Interim replies may come first. */
    if (size > strlen("HTTP/") && memcmp(line, "HTTP/", strlen("HTTP/")) == 0) attempt->reply = no_reply;
    hr_reply_take_header(&attempt->reply, line, size);
    return size;
}

void hr_resource_set_location(hr_resource *resource, const char *url) {
    char *copy = url ? strdup(url) : NULL;

    hr_lock(hr_state_lock());
    char *old = resource->location;
    resource->location = copy;
    hr_unlock(hr_state_lock());
    free(old);
}

static hr_status aim(hr_attempt *attempt, const char *redirect, hr_request *request) {
    hr_client *client = attempt->flow->client;
    const hr_resource *resource = attempt->flow->resource;
    hr_url elsewhere = {0};

    client->service->locate(client, resource->key, &request->url);
    hr_lock(hr_state_lock());
    if (redirect || resource->location) hr_url_add(&elsewhere, "%s", redirect ? redirect : resource->location);
    hr_unlock(hr_state_lock());

    request->is_plain = !elsewhere.text[0];
    bool at_home = request->is_plain || hr_url_same_origin(elsewhere.text, request->url.text);
    if (!request->is_plain) request->url = elsewhere;
    if (!redirect) attempt->reused = !request->is_plain;
    if (at_home && client->service->authorize) HR_TRY(client->service->authorize(client, request));
    attempt->keep_url = redirect || request->lasts;
    if (request->url.too_long) return hr_fail(HR_INVALID_ARGUMENT, "%s: its URL is too long", resource->name);
    if (strpbrk(request->token.text, "\r\n") || (request->session && strpbrk(request->session, "\r\n")))
        return hr_fail(HR_INVALID_ARGUMENT, "%s: the token for it has a line break in it", resource->name);
    return HR_OK;
}

static bool add_header(hr_attempt *attempt, const char *name, const char *value) {
    hr_url line = {0};

    hr_url_add(&line, "%s: %s", name, value);
    hr_curl_list *longer = hr_curl.curl_slist_append(attempt->headers, line.text);
    if (longer) attempt->headers = longer;
    return longer != NULL;
}

#define SET(option, value) (hr_curl.curl_easy_setopt(attempt->easy, HR_CURLOPT_##option, value) == HR_CURLE_OK)

static bool set_credentials(hr_attempt *attempt, const hr_request *request) {
    char scope[sizeof request->region.text + 16];

    if (request->token.text[0])
        return SET(HTTPAUTH, (long)HR_CURLAUTH_BEARER) && SET(XOAUTH2_BEARER, request->token.text);
    if (!request->key) return true;
    (void)snprintf(scope, sizeof scope, "aws:amz:%s:s3", request->region.text);
    return SET(AWS_SIGV4, scope) && SET(USERNAME, request->key) && SET(PASSWORD, request->secret) &&
           add_header(attempt, "x-amz-content-sha256", hash_of_nothing) &&
           (!request->session || add_header(attempt, "x-amz-security-token", request->session));
}

static bool set_range(hr_attempt *attempt) {
    const hr_flow *flow = attempt->flow;
    const char *etag = flow->resource->etag.text;
    char range[48];

    if (flow->fetch && flow->fetch->kind != HR_FETCH_START)
        return SET(NOBODY, (long)(flow->fetch->kind == HR_FETCH_HEADERS));
    (void)snprintf(range, sizeof range, "%" PRIu64 "-%" PRIu64, flow->at,
                   (flow->fetch ? flow->fetch->limit : flow->end) - 1);
    /* A weak ETag never matches, so that one is only compared. */
    return SET(RANGE, range) && (etag[0] != '"' || add_header(attempt, "If-Match", etag));
}

/* Each connection parses a bundle of authorities anew, which for a system's takes 50 ms and most of a MiB. From a
 * folder it reads only the one that it needs. So where both are trusted, the bundle is left out until a certificate
 * fails. */
static bool set_trust(hr_attempt *attempt) {
    const hr_client *client = attempt->flow->client;

    /* A bundle that the user names replaces the system's folder. Not every TLS library takes a folder. */
    if (client->ca_folder || client->ca_bundle) (void)SET(CAPATH, client->ca_folder);
    if (client->ca_bundle) (void)SET(PROXY_CAINFO, client->ca_bundle);
    attempt->lacks_bundle = client->tries_folder;
    if (attempt->lacks_bundle) return SET(CAINFO, (const char *)NULL);
    return !client->ca_bundle || SET(CAINFO, client->ca_bundle);
}

/* A server limits each connection's rate, so requests must not share one as they would in HTTP/2. */
static bool set_transport(hr_attempt *attempt, bool new_connection) {
    /* Since libcurl 7.87: a name's look-up that hangs is left behind, and not waited for. */
    (void)SET(QUICK_EXIT, 1L);
    if (!set_trust(attempt)) return false;
    if (new_connection && !(SET(FRESH_CONNECT, 1L) && SET(DNS_CACHE_TIMEOUT, 0L))) return false;
    return SET(HTTP_VERSION, (long)HR_CURL_HTTP_VERSION_1_1) && SET(NOSIGNAL, 1L) && SET(PATH_AS_IS, 1L) &&
           SET(SUPPRESS_CONNECT_HEADERS, 1L) && SET(BUFFERSIZE, (long)RECEIVE_BUFFER) && SET(USERAGENT, "headrace") &&
           SET(WRITEFUNCTION, take_body) && SET(WRITEDATA, attempt) && SET(HEADERFUNCTION, take_header) &&
           SET(HEADERDATA, attempt);
}

hr_status hr_attempt_start(hr_attempt *attempt, const char *redirect, bool new_connection) {
    hr_flow *flow = attempt->flow;
    unsigned redirects = redirect ? attempt->redirects + 1 : 0;
    hr_request request = {0};
    hr_status status = aim(attempt, redirect, &request);
    hr_attempt next = {.flow = flow,
                       .redirects = redirects,
                       .reused = attempt->reused,
                       .keep_url = attempt->keep_url,
                       .reply = no_reply,
                       .started_ns = hr_now_ns()};

    hr_attempt_end(attempt); /* which frees `redirect` */
    HR_TRY(status);
    *attempt = next;
    if (!flow->multi) flow->multi = hr_curl.curl_multi_init();
    attempt->easy = flow->multi ? hr_curl.curl_easy_init() : NULL;
    attempt->url = strdup(request.url.text);
    if (attempt->easy && attempt->url && SET(URL, attempt->url) && set_transport(attempt, new_connection) &&
        set_range(attempt) && set_credentials(attempt, &request) &&
        add_header(attempt, "Accept-Encoding", "identity") && SET(HTTPHEADER, attempt->headers) &&
        hr_curl.curl_multi_add_handle(flow->multi, attempt->easy) == HR_CURLM_OK) {
        return HR_OK;
    }
    hr_attempt_end(attempt);
    return hr_fail(HR_OUT_OF_MEMORY, "%s: libcurl could not set up a request", flow->resource->name);
}

void hr_attempt_end(hr_attempt *attempt) {
    /* Some releases hand over what a paused transfer holds when it is removed. */
    attempt->verdict = HR_TOO_LONG;
    if (attempt->easy) {
        (void)hr_curl.curl_multi_remove_handle(attempt->flow->multi, attempt->easy);
        hr_curl.curl_easy_cleanup(attempt->easy);
    }
    hr_curl.curl_slist_free_all(attempt->headers);
    free(attempt->url);
    free(attempt->body.data);

    hr_flow *flow = attempt->flow;
    memset(attempt, 0, sizeof *attempt);
    attempt->flow = flow;
}
