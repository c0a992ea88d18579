/* A store's settings and lifetime. */
#include "format/store/store.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/os_environment.h"
#include "base/settings.h"
#include "base/sized.h"
#include "format/store/hub.h"
#include "source/http/libraries.h"

enum {
    DEFAULT_TIMEOUT = 60,
    LONGEST_TIMEOUT = 86400,
    MOST_CONNECTIONS = 1024,
    BUNDLE_CONNECTIONS = 96,
    DESCRIPTORS_A_CONNECTION = 6, /* libcurl takes three, and the host program keeps half of all */
    QUESTION_NS = 50000000,
};

hr_status hr_store_keep(hr_store *store, const char **out, const char *format, ...) {
    hr_url text;
    va_list arguments;

    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(text.text, sizeof text.text, format, arguments);
    va_end(arguments);
    if (size >= sizeof text.text) return hr_fail(HR_INVALID_ARGUMENT, "an address or one of its settings is too long");

    hr_text kept = {text.text, size};
    if (!hr_arena_keep(&store->arena, &kept)) return hr_fail_memory("an address");
    *out = kept.data;
    return HR_OK;
}

hr_status hr_store_settle(hr_store *store, const char **text, const char *const *variables) {
    const char *value = *text;

    while (!(value && *value) && *variables) value = hr_variable(*variables++);
    *text = NULL;
    return value && *value ? hr_store_keep(store, text, "%s", value) : HR_OK;
}

hr_status hr_store_settle_endpoint(hr_store *store, const char *const *variables) {
    const char **endpoint = &store->options.endpoint;

    HR_TRY(hr_store_settle(store, endpoint, variables));
    if (!*endpoint) return HR_OK;
    if (!hr_url_is_web(*endpoint) || strpbrk(*endpoint, "?#"))
        return hr_fail(HR_INVALID_ARGUMENT, "%s, or the option for it, must be as in https://host[:port]", *variables);

    size_t size = strlen(*endpoint);
    while ((*endpoint)[size - 1] == '/') size--;
    return hr_store_keep(store, endpoint, "%.*s", (int)size, *endpoint);
}

hr_status hr_store_ask_caller(hr_store *store, const hr_request *request, hr_url *out) {
    const hr_remote_options *options = &store->options;

    if (!options->authorize) return HR_OK;
    hr_status status = options->authorize(options->user, store->kind->label, request->url.text, request->region.text,
                                          out->text, sizeof out->text);
    out->text[sizeof out->text - 1] = '\0';
    out->size = strlen(out->text);
    return status == HR_OK ? HR_OK : hr_fail(status, "%s: no credentials could be had: %s", store->path, out->text);
}

hr_status hr_store_bear_token(hr_client *client, hr_request *request) {
    hr_store *store = (hr_store *)client;

    HR_TRY(hr_store_ask_caller(store, request, &request->token));
    if (request->token.size == 0 && store->token) hr_url_add(&request->token, "%s", store->token);
    return HR_OK;
}

void hr_store_close(hr_client *client) {
    hr_arena_free(&((hr_store *)client)->arena);
    free(client);
}

static bool keep_opening(void *user) {
    hr_store *store = user;

    if (store->cancelled || !store->options.keep_waiting || hr_now_ns() < store->next_question_ns)
        return !store->cancelled;
    store->cancelled = !store->options.keep_waiting(store->options.user);
    store->next_question_ns = hr_now_ns() + QUESTION_NS;
    return !store->cancelled;
}

static hr_status settle_transport(hr_store *store) {
    hr_remote_options *options = &store->options;
    hr_client *client = &store->client;

    HR_TRY(
        hr_count_gather("HEADRACE_NETWORK_TIMEOUT", "hr_remote_options.timeout", LONGEST_TIMEOUT, &options->timeout));
    HR_TRY(hr_count_gather("HEADRACE_CONNECTIONS", "hr_remote_options.connections", MOST_CONNECTIONS,
                           &options->connections));
    HR_TRY(hr_store_settle(store, &options->ca_bundle,
                           HR_VARIABLES("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")));
    HR_TRY(hr_store_settle(store, &client->ca_folder, HR_VARIABLES("SSL_CERT_DIR")));
    client->ca_bundle = options->ca_bundle;
    client->timeout_ns = (options->timeout ? options->timeout : DEFAULT_TIMEOUT) * HR_SECOND_NS;
    client->connections = hr_clamp(hr_descriptor_limit() / DESCRIPTORS_A_CONNECTION, 1,
                                   options->connections ? options->connections : store->kind->connections);
    client->connections_with_bundle = hr_min(client->connections, options->connections ? SIZE_MAX : BUNDLE_CONNECTIONS);
    client->tries_folder = !client->ca_bundle || client->ca_folder;
    client->reading = (hr_stop){options->keep_waiting, options->user};
    client->opening = (hr_stop){keep_opening, store};
    return HR_OK;
}

static hr_status start(hr_store *store, const char *address, const hr_remote_options *options) {
    HR_TRY(hr_sized_read(options, "hr_remote_options", &store->options, sizeof store->options));
    HR_TRY(store->kind->start(store, address));
    HR_TRY(settle_transport(store));
    if (store->kind->run || hr_curl_open() == HR_OK) return HR_OK;
    return hr_fail(HR_UNSUPPORTED, "%s: %s", store->path, hr_last_error());
}

/* As a browser does, this ignores blanks that were copied with a URL. A bucket's key may end in one. */
static const char *respell(const char *address, hr_url *out) {
    if (!hr_url_is_web(address)) return address;

    size_t size = strlen(address);
    while (isspace((unsigned char)address[size - 1])) size--;
    hr_url_add(out, "%.*s", (int)size, address);
    if (out->too_long) return address;
    hr_hub_respell(out);
    return out->text;
}

hr_status hr_store_run(const char *address, const hr_remote_options *options, hr_store_task *task, void *context) {
    hr_url respelled = {0};

    address = respell(address, &respelled);
    const hr_store_kind *kind = hr_url_has_scheme(address, "hf://")   ? &hr_hub_kind
                                : hr_url_has_scheme(address, "s3://") ? &hr_s3_kind
                                : hr_url_has_scheme(address, "gs://") ? &hr_gs_kind
                                                                      : &hr_web_kind;
    hr_store *store = calloc(1, kind->size);

    if (!store) return hr_fail_memory("an address");
    store->kind = kind;
    store->client.service = &kind->service;
    store->client.references = 1;

    hr_status status = start(store, address, options);
    if (status == HR_OK) status = kind->run ? kind->run(store, task, context) : task(store, context);
    if (status == HR_NOT_FOUND && store->denied) {
        hr_message_restore(&store->denial);
        status = HR_IO_ERROR;
    }
    store->client.opening = (hr_stop){0};
    hr_store_forget_opened(store);
    hr_client_release(&store->client);
    return status;
}
