/* Requests to one service, which are retried, raced and redirected within bounds. flow.c states those. */
#ifndef HR_SOURCE_HTTP_CLIENT_H
#define HR_SOURCE_HTTP_CLIENT_H

#include <stdatomic.h>

#include "base/os_private.h"
#include "source/http/url.h"
#include "source/source.h"

#define HR_UNKNOWN_SIZE UINT64_MAX
#define HR_SECOND_NS UINT64_C(1000000000)

typedef struct hr_client hr_client;
typedef struct hr_flow hr_flow;

/* A header's value, or "". */
typedef struct hr_field {
    char text[160];
} hr_field;

typedef struct hr_reply {
    long status;
    uint64_t first;  /* the offset of its body in the whole */
    uint64_t end;    /* of its range, if it has one */
    uint64_t size;   /* of the whole, or HR_UNKNOWN_SIZE */
    uint64_t length; /* that it gives for its body, or 0 */
    uint64_t wait;   /* the seconds that the server asks for before another try */
    bool has_range;
    bool encoded; /* its body is compressed */
    bool is_page; /* of HTML */
    hr_field etag;
    hr_field modified;
    hr_field region;
    hr_field code;        /* the service's word for an error */
    hr_field linked_etag; /* the Hub's, for the file that it redirects to */
    uint64_t linked_size;
} hr_reply;

/* What a service fills in to have a request accepted. */
typedef struct hr_request {
    hr_url url;
    bool is_plain; /* `url` is as `locate` gave it, so it has been neither redirected nor signed */
    bool lasts;    /* set it if `url` is now signed, and can be used until it is refused */
    hr_url token;  /* a bearer's */
    hr_field region;
    const char *key; /* optional, for SigV4 in `region` */
    const char *secret;
    const char *session;
} hr_request;

/* All but `locate` and `close` are optional. Any thread may call them. */
typedef struct hr_service {
    void (*locate)(hr_client *client, const char *key, hr_url *out);
    /* It is asked only about URLs of the origin that `locate` gives, so no credential follows a redirect elsewhere. */
    hr_status (*authorize)(hr_client *client, hr_request *request);
    /* Whether a refusal has told it how to ask. */
    bool (*learn)(hr_client *client, const hr_reply *reply);
    const char *if_denied; /* the remedy */
    void (*close)(hr_client *client);
} hr_service;

/* The start of each service's own struct. */
struct hr_client {
    const hr_service *service;
    atomic_size_t references;
    uint64_t timeout_ns;
    const char *ca_bundle; /* borrowed, optional; like the next */
    const char *ca_folder;
    atomic_bool tries_folder; /* see set_trust() */
    size_t connections;
    size_t connections_with_bundle; /* each of which holds a copy of it */
    atomic_bool uses_bundle;
    hr_stop opening; /* for the thread that opens a checkpoint, and only until it has */
    hr_stop reading; /* for a reader that is given no other */

    /* What its requests have been like. Races between updates cost only precision. */
    _Atomic uint64_t first_byte_ns;
    _Atomic uint64_t bytes_per_second;
    _Atomic uint64_t reads; /* that have succeeded */
    atomic_size_t races;    /* under way */
    atomic_size_t readers;  /* that are open */
    atomic_size_t held;     /* bytes that wait in memory for their turn to be hashed */

    hr_flow *parked; /* owned; under the state lock, like the next */
    unsigned generation;
};

/* One thing on the server. */
typedef struct hr_resource {
    const char *name; /* borrowed: for messages, with no secret in it */
    const char *key;  /* borrowed: for `locate` */
    char *location;   /* owned, optional, under the state lock: the redirected or signed URL that last worked */

    /* Once it is `known`, any reply that differs from these fails. */
    bool known;
    bool ranged; /* its server honours Range */
    uint64_t size;
    hr_field etag;
    hr_field modified;
} hr_resource;

typedef enum hr_fetch_kind {
    HR_FETCH_WHOLE,   /* a body that is longer than `limit` fails */
    HR_FETCH_START,   /* up to `limit` bytes */
    HR_FETCH_HEADERS, /* a redirect to another origin counts as the reply */
} hr_fetch_kind;

/* A request whose reply is kept in memory. */
typedef struct hr_fetch {
    hr_fetch_kind kind;
    size_t limit;
    uint64_t hurry_ns; /* optional: one try, of at most this long */
    hr_reply reply;
    hr_bytes body; /* owned by the caller, whatever the result */
} hr_fetch;

/* Failure: HR_NOT_FOUND for a 404; HR_IO_ERROR, with EACCES for a 401 or 403; HR_BAD_FILE if it changed. */
hr_status hr_client_fetch(hr_client *client, hr_resource *resource, hr_fetch *fetch, hr_stop stop);

/* Says that the reader is about to read this range of a known resource in order, so that one request serves it. */
void hr_client_announce(hr_client *client, hr_resource *resource, const hr_reader *reader, uint64_t begin,
                        uint64_t end);

hr_status hr_client_read(hr_client *client, hr_resource *resource, const hr_reader *reader, uint64_t offset, void *to,
                         size_t size);

/* Ends the resource's unfinished requests: those of one reader, or with NULL all of them. */
void hr_client_forget(hr_client *client, const hr_resource *resource, const hr_reader *reader);

hr_client *hr_client_retain(hr_client *client);
void hr_client_release(hr_client *client);

#endif
