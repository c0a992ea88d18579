#include "format/store/hub.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os_path.h"
#include "format/names.h"

/* How long the Hub has to answer before a cached commit is tried. */
static const uint64_t cached_wait_ns = 3 * HR_SECOND_NS;

static void locate(hr_client *client, const char *key, hr_url *out) {
    hr_url_add(out, "%s/%s", ((hr_store *)client)->options.endpoint, key);
}

static void note_cached(hr_client *client, const char *path, const hr_digest *digest) {
    hr_hub *hub = (hr_hub *)client;

    if (hr_hub_link(hub, hr_store_name_of(&hub->store, path), digest)) hr_hub_update_ref(hub, false);
}

static bool take_digest(const hr_reply *reply, hr_digest *out) {
    const char *tag = reply->linked_etag.text[0] ? reply->linked_etag.text : reply->etag.text;

    (void)hr_take_word(&tag, "W/");
    tag += *tag == '"';
    size_t size = strcspn(tag, "\"");
    (void)snprintf(out->text, sizeof out->text, "%.*s", (int)size, tag);
    return size < sizeof out->text && hr_is_digest(out->text);
}

/* A blob of another commit may be this file too. */
static bool open_blob(hr_hub *hub, const char *name, const hr_digest *digest, uint64_t size, hr_source **out) {
    hr_path path;

    if (!hr_hub_path(hub, &path, "blobs/%s", digest->text) || hr_source_from_file(path.text, out) != HR_OK)
        return false;
    bool whole = (*out)->size == size;
    bool linked = whole && hr_hub_link(hub, name, digest);
    if (whole && !linked) return true;
    hr_source_close(*out);
    *out = NULL;
    return linked && hr_hub_path(hub, &path, "snapshots/%s/%s", hub->commit.text, name) &&
           hr_source_from_file(path.text, out) == HR_OK;
}

static hr_status open_resolved(hr_hub *hub, hr_resource *resource, const hr_reply *reply, hr_stop stop,
                               hr_source **out) {
    const char *name = hr_store_name_of(&hub->store, resource->name);
    hr_ledger_terms terms = {.folder = hub->blobs, .cached = note_cached};

    resource->size = reply->status == 200 && reply->linked_size == HR_UNKNOWN_SIZE ? reply->size : reply->linked_size;
    if (!take_digest(reply, &terms.digest) || resource->size == HR_UNKNOWN_SIZE) {
        return hr_fail(HR_IO_ERROR, "%s: the server did not give its hash and size, as the Hub does; check HF_ENDPOINT",
                       resource->name);
    }
    if (open_blob(hub, name, &terms.digest, resource->size, out)) return HR_OK;
    HR_TRY(hr_hub_await(hub, name));
    return hr_object_open_hashed(&hub->store.client, resource, &terms, stop, out);
}

static hr_status download(hr_hub *hub, const char *path, hr_stop stop, hr_source **out) {
    hr_fetch fetch = {.kind = HR_FETCH_HEADERS};
    hr_url key = {0};

    hr_url_add(&key, "%s/resolve/%s/", hub->repo, hub->commit.text);
    hr_url_encode(&key, hr_store_name_of(&hub->store, path), "/");
    if (key.too_long) return hr_fail(HR_INVALID_ARGUMENT, "%s: its name is too long", path);

    hr_resource resource = {.name = path, .key = key.text};
    hr_status status = hr_client_fetch(&hub->store.client, &resource, &fetch, stop);
    if (status == HR_OK) status = open_resolved(hub, &resource, &fetch.reply, stop, out);
    free(fetch.body.data);
    free(resource.location);
    return status;
}

/* HR_NOT_FOUND only where the Hub has said so, now or earlier. Otherwise another file could be chosen in its place. */
static hr_status open_file(hr_store *store, const char *path, hr_stop stop, bool *is_page, hr_source **out) {
    hr_hub *hub = (hr_hub *)store;
    const char *name = hr_store_name_of(store, path);
    hr_path local;

    *is_page = false;
    bool absent = hub->listed ? !hr_list_search(&hub->names, sizeof(hr_text), name)
                              : hr_hub_examine(hub, ".no_exist", name, &local) == HR_PATH_FILE;
    hr_path_kind kind = absent ? HR_PATH_ABSENT : hr_hub_examine(hub, "snapshots", name, &local);
    if (absent || !*name || kind == HR_PATH_FOLDER) return hr_fail(HR_NOT_FOUND, "%s: there is no such file", path);
    if (kind == HR_PATH_FILE) return hr_source_from_file(local.text, out);
    return hub->online ? download(hub, path, stop, out) : hr_fail(HR_IO_ERROR, "the cache lacks %s", name);
}

static hr_status list(hr_store *store, const char *prefix, bool deep, hr_name_visitor *visit, void *context) {
    const hr_hub *hub = (const hr_hub *)store;

    (void)deep;
    if (!hub->listed) return HR_UNSUPPORTED;
    HR_EACH(const hr_text, name, hub->names) {
        if (hr_starts_with(name->data, prefix)) HR_TRY(visit(context, name->data));
    }
    return HR_OK;
}

static void pin_folder(const hr_store *store, const char *path, hr_url *out) {
    const hr_hub *hub = (const hr_hub *)store;
    const char *name = hr_store_name_of(store, path);

    hr_url_add(out, "hf://models/%s@%s/%.*s", hub->repo, hub->commit.text, (int)hr_path_folder_size(name), name);
}

static hr_status ask(hr_hub *hub, uint64_t hurry_ns) {
    hr_fetch fetch = {.kind = HR_FETCH_WHOLE, .limit = HR_LONGEST_HUB_LISTING, .hurry_ns = hurry_ns};
    hr_client *client = &hub->store.client;
    hr_url key = {0};

    if (hr_curl_open() != HR_OK) return hr_fail(HR_UNSUPPORTED, "%s: %s", hub->store.root, hr_last_error());
    hr_url_add(&key, "api/models/%s/revision/", hub->repo);
    hr_url_encode(&key, hub->revision, "");
    hub->online = true;
    hub->commit = (hr_digest){0};

    hr_resource resource = {.name = hub->store.root, .key = key.text};
    hr_status status = hr_client_fetch(client, &resource, &fetch, client->opening);
    if (status == HR_OK) status = hr_hub_take_listing(hub, &fetch.body);
    if (status == HR_OK) status = hr_hub_record_listing(hub, &fetch.body);
    free(fetch.body.data);
    free(resource.location);
    return status;
}

/* Gives the checkpoint that the Hub's listing would, or fails. */
static hr_status run_offline(hr_hub *hub, hr_store_task *task, void *context) {
    hub->online = false;
    if (!hr_hub_recall_commit(hub, &hub->commit)) return hr_fail(HR_NOT_FOUND, "it is not cached");
    hr_hub_recall_listing(hub);

    hr_status status = task(&hub->store, context);
    hr_store_forget_opened(&hub->store);
    return status;
}

static hr_status run_online(hr_hub *hub, hr_store_task *task, void *context) {
    HR_TRY(task(&hub->store, context));
    hr_hub_update_ref(hub, true);
    return HR_OK;
}

static hr_status run(hr_store *store, hr_store_task *task, void *context) {
    hr_hub *hub = (hr_hub *)store;
    hr_message lack;
    hr_message failure;
    hr_digest cached;

    if (store->options.hub_offline == HR_ON) {
        hr_status status = run_offline(hub, task, context);

        if (status != HR_NOT_FOUND && status != HR_IO_ERROR) return status;
        return hr_fail(HR_NOT_FOUND, "%s: HF_HUB_OFFLINE is set, and %s", store->path, hr_last_error());
    }
    bool is_cached = hr_hub_recall_commit(hub, &cached);
    bool is_pinned = is_cached && strcmp(cached.text, hub->revision) == 0;
    if (is_pinned && run_offline(hub, task, context) == HR_OK) return HR_OK;

    bool hurries = is_cached && !is_pinned;
    hr_status status = ask(hub, hurries ? cached_wait_ns : 0);
    if (status == HR_OK) return run_online(hub, task, context);
    if (status == HR_CANCELLED || status == HR_OUT_OF_MEMORY) return status;
    bool refused = status == HR_NOT_FOUND || hr_last_errno() == EACCES;
    hr_message_save(&failure);
    if (run_offline(hub, task, context) == HR_OK) return HR_OK;
    hr_message_save(&lack);

    if (hurries && !refused) {
        status = ask(hub, 0);
        if (status == HR_OK) return run_online(hub, task, context);
        hr_message_save(&failure);
    }
    if (status != HR_IO_ERROR && status != HR_NOT_FOUND) return hr_fail(status, "%s", failure.text);
    if (!refused) return hr_fail(HR_NOT_FOUND, "the Hub was not reached, and %s: %s", lack.text, failure.text);
    return hr_fail(HR_NOT_FOUND, "the repository is unknown, needs a login or has no revision '%s': %s", hub->revision,
                   failure.text);
}

static void close_hub(hr_client *client) {
    hr_hub *hub = (hr_hub *)client;

    HR_EACH(char *, name, hub->awaited) free(*name);
    hr_list_free(&hub->awaited);
    hr_list_free(&hub->names);
    hr_mutex_destroy(&hub->lock);
    hr_store_close(client);
}

const hr_store_kind hr_hub_kind = {
    .service = {.locate = locate,
                .authorize = hr_store_bear_token,
                .if_denied =
                    "if it is private or gated, get access on the Hub, and set HF_TOKEN or run 'hf auth login'",
                .close = close_hub},
    .label = "hf",
    .size = sizeof(hr_hub),
    .connections = 64,
    .start = hr_hub_start,
    .run = run,
    .open = open_file,
    .list = list,
    .pin_folder = pin_folder,
    .keeps_strays = true,
    .tells_absence = true,
};
