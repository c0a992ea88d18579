/* s3:// and gs://, which speak one protocol and differ in their credentials. */
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "format/store/store.h"

enum { LONGEST_PAGE = 16 * 1024 * 1024, MOST_PAGES = 1000, MOST_DEEP_PAGES = 10, MOST_NAMES = 1000000 };

typedef struct bucket_store {
    hr_store store;
    const char *bucket;
    hr_field region; /* under the state lock */
    const char *key; /* these three are optional */
    const char *secret;
    const char *session;
} bucket_store;

static bool has_only(const char *text, const char *allowed) { return !text[strspn(text, allowed)]; }

static hr_field region_of(const bucket_store *self) {
    hr_lock(hr_state_lock());
    hr_field region = self->region;
    hr_unlock(hr_state_lock());
    return region;
}

/* A key here is the rest of a URL, encoded already. A name with a dot does not match S3's wildcard certificate. */
static void locate(hr_client *client, const char *key, hr_url *out) {
    const bucket_store *self = (const bucket_store *)client;
    hr_field region = region_of(self);
    const char *domain = hr_starts_with(region.text, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";

    if (self->store.options.endpoint) {
        hr_url_add(out, "%s/%s/%s", self->store.options.endpoint, self->bucket, key);
    } else if (!has_only(self->bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")) {
        hr_url_add(out, "https://s3.%s.%s/%s/%s", region.text, domain, self->bucket, key);
    } else {
        hr_url_add(out, "https://%s.s3.%s.%s/%s", self->bucket, region.text, domain, key);
    }
}

static hr_status sign(hr_client *client, hr_request *request) {
    bucket_store *self = (bucket_store *)client;
    hr_url presigned = {0};

    if (strstr(request->url.text, "X-Amz-Signature=")) return HR_OK;
    request->region = region_of(self);
    HR_TRY(hr_store_ask_caller(&self->store, request, &presigned));
    if (presigned.size > 0) {
        if (!hr_url_is_web(presigned.text)) return hr_fail(HR_INVALID_ARGUMENT, "`authorize` gave no URL for S3");
        request->url = presigned;
        request->lasts = true;
        return HR_OK;
    }
    if (self->key && !hr_curl_signs_for_s3()) {
        return hr_fail(HR_UNSUPPORTED,
                       "%s: this libcurl is too old to sign for S3; install 7.86 or later, or in Python botocore",
                       self->store.path);
    }
    request->key = self->key;
    request->secret = self->secret;
    request->session = self->session;
    return HR_OK;
}

static bool learn_region(hr_client *client, const hr_reply *reply) {
    if (!reply->region.text[0] || (reply->status != 301 && reply->status != 307 && reply->status != 400)) return false;
    hr_lock(hr_state_lock());
    hr_field *region = &((bucket_store *)client)->region;
    bool is_news = strcmp(region->text, reply->region.text) != 0;
    *region = reply->region;
    hr_unlock(hr_state_lock());
    return is_news;
}

static hr_status parse(bucket_store *self, const char *address) {
    hr_store *store = &self->store;
    const char *rest = address + strlen("s3://");
    size_t size = strcspn(rest, "/");

    HR_TRY(hr_store_keep(store, &self->bucket, "%.*s", (int)size, rest));
    if (size == 0 || !has_only(self->bucket, HR_ALPHANUMERIC "-._") || self->bucket[0] == '.') {
        return hr_fail(HR_INVALID_ARGUMENT, "the address has no valid bucket name; write it as %s://bucket/prefix",
                       store->kind->label);
    }
    HR_TRY(hr_store_keep(store, &store->root, "%s://%s", store->kind->label, self->bucket));
    return hr_store_keep(store, &store->path, "%s%s", store->root, rest[size] ? rest + size : "/");
}

static hr_status start_s3(hr_store *store, const char *address) {
    bucket_store *self = (bucket_store *)store;
    const char **region = &store->options.region;

    HR_TRY(parse(self, address));
    HR_TRY(hr_store_settle_endpoint(store, HR_VARIABLES("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")));
    HR_TRY(hr_store_settle(store, &store->options.ca_bundle, HR_VARIABLES("AWS_CA_BUNDLE")));
    HR_TRY(hr_store_settle(store, region, HR_VARIABLES("AWS_REGION", "AWS_DEFAULT_REGION")));
    if (*region && (!has_only(*region, HR_ALPHANUMERIC "-_") || strlen(*region) >= sizeof self->region.text))
        return hr_fail(HR_INVALID_ARGUMENT, "AWS_REGION, or the option for it, must be a name such as eu-west-1");
    (void)snprintf(self->region.text, sizeof self->region.text, "%s", *region ? *region : "us-east-1");
    HR_TRY(hr_store_settle(store, &self->key, HR_VARIABLES("AWS_ACCESS_KEY_ID")));
    HR_TRY(hr_store_settle(store, &self->secret, HR_VARIABLES("AWS_SECRET_ACCESS_KEY")));
    if (!self->key != !self->secret)
        return hr_fail(HR_INVALID_ARGUMENT, "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    return hr_store_settle(store, &self->session, HR_VARIABLES("AWS_SESSION_TOKEN"));
}

static hr_status start_gs(hr_store *store, const char *address) {
    HR_TRY(parse((bucket_store *)store, address));
    HR_TRY(hr_store_settle_endpoint(store, HR_VARIABLES("STORAGE_EMULATOR_HOST")));
    if (!store->options.endpoint) store->options.endpoint = "https://storage.googleapis.com";
    return hr_store_settle(store, &store->token,
                           HR_VARIABLES("GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN"));
}

static hr_status open_object(hr_store *store, const char *path, hr_stop stop, bool *is_page, hr_source **out) {
    const char *name = hr_store_name_of(store, path);
    hr_url key = {0};

    hr_url_encode(&key, name, "/");
    if (key.too_long) return hr_fail(HR_INVALID_ARGUMENT, "%s: its key is too long", path);
    if (!*name) return hr_fail(HR_NOT_FOUND, "%s: it is a bucket, and no file", path);
    return hr_object_open(&store->client, path, key.text, stop, is_page, out);
}

/* The character that the reference at `*text` stands for; or '&', where it is none that a key would need. */
static char take_reference(char **text) {
    static const struct {
        const char *name;
        char value;
    } named[] = {{"&amp;", '&'}, {"&lt;", '<'}, {"&gt;", '>'}, {"&quot;", '"'}, {"&apos;", '\''}};
    char *at = *text;

    for (size_t i = 0; i < HR_COUNT(named); i++) {
        if (!hr_starts_with(at, named[i].name)) continue;
        *text += strlen(named[i].name);
        return named[i].value;
    }
    long value = at[1] != '#' ? 0 : at[2] == 'x' ? strtol(at + 3, &at, 16) : strtol(at + 2, &at, 10);
    bool valid = value > 0 && value < 0x80 && *at == ';';
    *text = (valid ? at : *text) + 1;
    return (char)(valid ? value : '&');
}

/* Decodes the text of the next element that starts with `tag` where it lies, and moves `*at` past it. */
static const char *take_text(char **at, const char *tag) {
    char *text = strstr(*at, tag);

    if (!text) return NULL;
    text += strlen(tag);
    char *to = text;
    char *from = text;
    while (*from && *from != '<') *to++ = (char)(*from == '&' ? take_reference(&from) : *from++);
    *at = from + (*from != '\0');
    *to = '\0';
    return text;
}

typedef struct lister {
    hr_store *store;
    const char *prefix;
    bool deep;
    hr_name_visitor *visit;
    void *context;
    size_t names;
    hr_url token; /* for the next page, encoded; empty after the last */
} lister;

static hr_status take_page(lister *self, char *page) {
    static const char token_tag[] = "<NextContinuationToken>";
    const char *path = self->store->path;

    if (!page || !strstr(page, "</ListBucketResult>"))
        return hr_fail(HR_IO_ERROR, "%s: the server's reply is no listing of a bucket; check the endpoint", path);
    bool goes_on = strstr(page, "<IsTruncated>true") != NULL;
    const char *token = strstr(page, token_tag);
    hr_url element = {0};
    char *at = element.text;

    self->token = (hr_url){0};
    if (goes_on && token) {
        hr_url_add(&element, "%.*s", (int)(strlen(token_tag) + strcspn(token + strlen(token_tag), "<")), token);
        hr_url_encode(&self->token, take_text(&at, token_tag), "");
    }
    if (goes_on && self->token.size == 0) return hr_fail(HR_IO_ERROR, "%s: the server cut its listing short", path);
    for (const char *key; (key = take_text(&page, "<Key>")); self->names++) {
        if (hr_starts_with(key, self->prefix)) HR_TRY(self->visit(self->context, key));
    }
    return HR_OK;
}

/* libcurl signs the query as it is, so it is written in canonical order. */
static hr_status list_page(lister *self) {
    hr_fetch fetch = {.kind = HR_FETCH_WHOLE, .limit = LONGEST_PAGE};
    hr_url query = {0};

    hr_url_add(&query, "?");
    if (self->token.size > 0) hr_url_add(&query, "continuation-token=%s&", self->token.text);
    hr_url_add(&query, "%slist-type=2%s", self->deep ? "" : "delimiter=%2F&", *self->prefix ? "&prefix=" : "");
    hr_url_encode(&query, self->prefix, "");
    if (query.too_long) return hr_fail(HR_INVALID_ARGUMENT, "%s: its prefix is too long", self->store->path);

    hr_resource resource = {.name = self->store->path, .key = query.text};
    hr_status status = hr_client_fetch(&self->store->client, &resource, &fetch, self->store->client.opening);
    if (status == HR_OK) status = take_page(self, fetch.body.data);
    free(fetch.body.data);
    free(resource.location);
    return status;
}

static hr_status list(hr_store *store, const char *prefix, bool deep, hr_name_visitor *visit, void *context) {
    lister self = {.store = store, .prefix = prefix, .deep = deep, .visit = visit, .context = context};

    for (size_t pages = 1; pages <= MOST_PAGES && self.names <= MOST_NAMES; pages++) {
        HR_TRY(list_page(&self));
        if (self.token.size == 0 || (deep && pages == MOST_DEEP_PAGES)) return HR_OK;
    }
    return hr_fail(HR_BAD_FILE, "%s: its listing is over the limit of %d pages or %d names, so name the file",
                   store->path, MOST_PAGES, MOST_NAMES);
}

/* S3 gives a connection about 50 MB/s, so these fill a link of 50 Gb/s. */
enum { CONNECTIONS = 160 };

const hr_store_kind hr_s3_kind = {
    .service = {.locate = locate,
                .authorize = sign,
                .learn = learn_region,
                .if_denied = "check the address, the region, and that your AWS credentials are set, are current and "
                             "may read it",
                .close = hr_store_close},
    .label = "s3",
    .size = sizeof(bucket_store),
    .connections = CONNECTIONS,
    .start = start_s3,
    .open = open_object,
    .list = list,
};

const hr_store_kind hr_gs_kind = {
    .service = {.locate = locate,
                .authorize = hr_store_bear_token,
                .if_denied = "check the address, and that GOOGLE_OAUTH_ACCESS_TOKEN holds a current token that may "
                             "read it",
                .close = hr_store_close},
    .label = "gs",
    .size = sizeof(bucket_store),
    .connections = CONNECTIONS,
    .start = start_gs,
    .open = open_object,
    .list = list,
};
