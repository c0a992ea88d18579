#include "source/http/object.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "source/http/flow.h"

enum {
    /* The first request brings this much, which is most headers and small files whole. */
    HEAD_SIZE = 64 * 1024,
    /* Hundreds of threads each have one read under way, so this decides a load's memory. */
    BEST_READ = 512 * 1024,
    /* A draft starts on its way to the disk in writes of this size. */
    BEST_CACHED_READ = 1024 * 1024,
    /* At 50 MB/s this takes ten times as long as the wait for a reply. */
    LONGEST_REQUEST = 16 * 1024 * 1024,
    /* Together these fit in the memory where bytes wait to be hashed. */
    UNCACHED_DEPTH = 16,
    UNCACHED_REQUEST = 4 * 1024 * 1024,
};

typedef struct object {
    hr_source source;
    hr_client *client; /* a reference */
    hr_resource resource;
    char *key;         /* owned */
    hr_bytes head;     /* owned */
    hr_ledger *ledger; /* owned, optional */
} object;

static hr_status open_reader(hr_reader *reader, bool spare_cache) {
    hr_client *client = ((object *)reader->source)->client;

    (void)spare_cache;
    client->readers++;
    reader->stop = client->reading;
    return HR_OK;
}

static void close_reader(hr_reader *reader) {
    object *self = (object *)reader->source;

    self->client->readers--;
    hr_client_forget(self->client, &self->resource, reader);
}

static void announce(const hr_reader *reader, uint64_t begin, uint64_t end) {
    object *self = (object *)reader->source;

    if (self->ledger && hr_ledger_is_cached(self->ledger)) return;
    hr_client_announce(self->client, &self->resource, reader, hr_max(begin, self->head.size), end);
}

static hr_status download(const hr_reader *reader, uint64_t offset, void *to, size_t size) {
    object *self = (object *)reader->source;

    return hr_client_read(self->client, &self->resource, reader, offset, to, size);
}

static hr_status read_part(const hr_reader *reader, uint64_t offset, char *to, size_t size) {
    object *self = (object *)reader->source;

    if (offset < self->head.size) {
        size_t known = hr_min(size, self->head.size - offset);

        memcpy(to, self->head.data + offset, known);
        offset += known;
        to += known;
        size -= known;
    }
    if (size == 0) return HR_OK;
    return self->ledger ? hr_ledger_read(self->ledger, reader, offset, to, size) : download(reader, offset, to, size);
}

static hr_status read_parts(const hr_reader *reader, uint64_t offset, hr_io_part *parts, size_t count) {
    if (count > 1) announce(reader, offset, offset + hr_io_size(parts, count));
    for (size_t i = 0; i < count; offset += parts[i++].iov_len)
        HR_TRY(read_part(reader, offset, parts[i].iov_base, parts[i].iov_len));
    return HR_OK;
}

static hr_status settle(const hr_reader *reader) {
    const object *self = (const object *)reader->source;

    return self->ledger ? hr_ledger_settle(self->ledger, reader) : HR_OK;
}

static hr_status is_replaced(hr_source *source, bool *out) {
    object *self = (object *)source;
    hr_fetch fetch = {.kind = HR_FETCH_START, .limit = 1};

    if (self->ledger) return HR_OK;
    hr_status status = hr_client_fetch(self->client, &self->resource, &fetch, self->client->opening);
    free(fetch.body.data);
    *out = status == HR_BAD_FILE;
    return *out ? HR_OK : status;
}

static void close_object(hr_source *source) {
    object *self = (object *)source;

    hr_client_forget(self->client, &self->resource, NULL);
    hr_ledger_destroy(self->ledger);
    hr_client_release(self->client);
    free(self->resource.location);
    free(self->head.data);
    free(self->key);
}

static hr_status create(hr_client *client, const char *name, const char *key, hr_source **out) {
    static const hr_source_kind kind = {.open_reader = open_reader,
                                        .close_reader = close_reader,
                                        .read = read_parts,
                                        .announce = announce,
                                        .settle = settle,
                                        .is_replaced = is_replaced,
                                        .close = close_object};

    HR_TRY(hr_source_create(&kind, sizeof(object), name, name, out));
    object *self = (object *)*out;
    self->client = hr_client_retain(client);
    self->key = strdup(key);
    self->resource = (hr_resource){.name = self->source.name, .key = self->key};
    return self->key ? HR_OK : hr_fail_memory(name);
}

static void stamp(object *self, const char *version) {
    hr_url url = {0};

    self->client->service->locate(self->client, self->key, &url);
    (void)snprintf(self->source.version, sizeof self->source.version, "%" PRIx64 "-%" PRIx64 "-%" PRIx64,
                   hr_fingerprint(url.text, url.size), hr_fingerprint(version, strlen(version)), self->source.size);
}

static hr_status fetch_head(object *self, hr_stop stop, hr_reply *reply) {
    hr_fetch fetch = {.kind = HR_FETCH_START, .limit = HEAD_SIZE};
    hr_status status = hr_client_fetch(self->client, &self->resource, &fetch, stop);

    self->head = fetch.body;
    *reply = fetch.reply;
    HR_TRY(status);
    if (!self->resource.known) {
        self->resource.size =
            reply->size == HR_UNKNOWN_SIZE && self->head.size < HEAD_SIZE ? self->head.size : reply->size;
    }
    if (self->resource.size == HR_UNKNOWN_SIZE || self->resource.size < self->head.size) {
        return hr_fail(HR_UNSUPPORTED, "%s: the server does not tell its true size; download the file first",
                       self->source.name);
    }
    self->resource.ranged = reply->status == 206 || self->head.size == self->resource.size;
    self->resource.known = true;
    self->source.size = self->resource.size;

    const hr_client *client = self->client;
    size_t connections = client->uses_bundle ? client->connections_with_bundle : client->connections;
    self->source.traits = (hr_source_traits){.storage = HR_STORAGE_OTHER,
                                             .longest_request = LONGEST_REQUEST,
                                             .best_read = BEST_READ,
                                             .depth = self->resource.ranged ? connections : 1,
                                             .skip_gap = HR_NETWORK_GAP};
    return HR_OK;
}

static hr_status pin(object *self, hr_stop stop, bool *is_page) {
    hr_reply reply;
    hr_status status = fetch_head(self, stop, &reply);

    *is_page = reply.is_page;
    HR_TRY(status);
    self->resource.etag = reply.etag;
    /* Replicas that agree on the ETag may differ in their times. */
    if (!reply.etag.text[0]) self->resource.modified = reply.modified;
    if (!reply.etag.text[0] && !reply.modified.text[0] && self->head.size < self->source.size) {
        return hr_fail(HR_UNSUPPORTED,
                       "%s: the server sends neither ETag nor Last-Modified, so a load could mix two versions; "
                       "download the file first",
                       self->source.name);
    }
    stamp(self, reply.etag.text[0] ? reply.etag.text : reply.modified.text);
    return HR_OK;
}

static hr_status keep_if_good(hr_status status, hr_source **out) {
    if (status == HR_OK) return HR_OK;
    hr_source_close(*out);
    *out = NULL;
    return status;
}

hr_status hr_object_open(hr_client *client, const char *name, const char *key, hr_stop stop, bool *is_page,
                         hr_source **out) {
    hr_status status = create(client, name, key, out);

    return keep_if_good(status == HR_OK ? pin((object *)*out, stop, is_page) : status, out);
}

static hr_status start_ledger(object *self, hr_resource *resource, const hr_ledger_terms *terms, hr_stop stop) {
    hr_reply reply;

    self->resource.location = resource->location;
    resource->location = NULL;
    self->resource.known = resource->size > 0;
    self->resource.size = resource->size;
    HR_TRY(fetch_head(self, stop, &reply));
    stamp(self, terms->digest.text);
    if (terms->folder) {
        self->source.traits.best_read = BEST_CACHED_READ;
    } else {
        self->source.traits.depth = hr_min(self->source.traits.depth, UNCACHED_DEPTH);
        self->source.traits.longest_request = UNCACHED_REQUEST;
    }
    return hr_ledger_create(&self->source, self->client, terms, download, self->head, &self->ledger);
}

hr_status hr_object_open_hashed(hr_client *client, hr_resource *resource, const hr_ledger_terms *terms, hr_stop stop,
                                hr_source **out) {
    hr_status status = create(client, resource->name, resource->key, out);

    return keep_if_good(status == HR_OK ? start_ledger((object *)*out, resource, terms, stop) : status, out);
}
