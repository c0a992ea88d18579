/* A flow brings one range, or one small reply, by as many attempts as it takes. The thread that wants the bytes drives
 * it, and they go straight to that thread's memory; between reads they wait in the socket. One thread has it at a time.
 */
#ifndef HR_SOURCE_HTTP_FLOW_H
#define HR_SOURCE_HTTP_FLOW_H

#include "source/http/client.h"
#include "source/http/libraries.h"

/* The widest gap that costs less to receive than a new request does. */
enum { HR_NETWORK_GAP = 1024 * 1024 };

/* libcurl keeps all of a reply's headers, and before 8.3 it has no limit of its own. */
enum { HR_LONGEST_HEADERS = 128 * 1024 };

typedef enum hr_verdict {
    HR_UNJUDGED,
    HR_ACCEPTED,
    HR_REFUSED,     /* by its status, so its body only explains */
    HR_CHANGED,     /* it is of another version */
    HR_WRONG_RANGE, /* or compressed */
    HR_TOO_MANY_HEADERS,
    HR_TOO_LONG,
} hr_verdict;

/* One request, on one connection. */
typedef struct hr_attempt {
    hr_flow *flow;
    hr_curl_easy *easy;    /* owned; NULL if the attempt is not under way */
    hr_curl_list *headers; /* owned */
    char *url;             /* owned */
    unsigned redirects;
    bool reused;   /* it began at the resource's `location` */
    bool keep_url; /* as the resource's `location`, if it works */
    bool lacks_bundle;
    bool paused;
    bool full;      /* it has all that the flow wants of it */
    bool delivered; /* some bytes that no other had */
    hr_verdict verdict;
    hr_reply reply;
    hr_bytes body; /* of a fetch or a refusal */
    size_t capacity;
    size_t header_bytes;
    uint64_t at; /* the offset of its next byte */
    uint64_t received;
    uint64_t started_ns;
} hr_attempt;

struct hr_flow {
    hr_client *client;
    hr_flow *next;        /* among the parked */
    hr_curl_multi *multi; /* owned; it keeps the connections */

    /* Its task; hr_flow_reset() clears it. */
    hr_resource *resource;
    const hr_reader *reader; /* only compared */
    hr_fetch *fetch;         /* NULL for a range */
    bool started;
    uint64_t at; /* the offset of the next byte that is wanted */
    uint64_t end;
    char *to;
    size_t wanted;          /* by the current read */
    hr_attempt attempts[2]; /* one may race the other */
    hr_attempt *racer;
    unsigned races;
    uint64_t window_ns;    /* the time that reads have waited for the leading attempt since it was last judged */
    uint64_t window_bytes; /* what it has brought in that time */
};

static inline bool hr_is_of_trust(hr_curl_code result) {
    return result == HR_CURLE_PEER_FAILED_VERIFICATION || result == HR_CURLE_SSL_CACERT_BADFILE;
}

/* flow.c */

hr_flow *hr_flow_create(hr_client *client);
void hr_flow_destroy(hr_flow *flow);
void hr_flow_reset(hr_flow *flow);

/* Until the read or the fetch is complete. */
hr_status hr_flow_run(hr_flow *flow, hr_stop stop);

/* attempt.c */

/* Asks for what the flow still lacks: at `redirect`, if the attempt has just been sent there. */
hr_status hr_attempt_start(hr_attempt *attempt, const char *redirect, bool new_connection);
void hr_attempt_end(hr_attempt *attempt);

/* Sets the verdict once the headers are in. */
void hr_attempt_judge(hr_attempt *attempt);

/* NULL forgets it. */
void hr_resource_set_location(hr_resource *resource, const char *url);

/* reply.c */

void hr_reply_take_header(hr_reply *reply, const char *line, size_t size);
void hr_reply_take_refusal(hr_reply *reply, const char *body);

/* The error for an attempt that ended with `result`. It quotes no URL, and of the server's words only a code. */
hr_status hr_attempt_explain(const hr_attempt *attempt, hr_curl_code result, unsigned tries);

#endif
