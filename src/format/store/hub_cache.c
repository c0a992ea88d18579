/* huggingface_hub's cache: blobs/HASH, a link to it at snapshots/COMMIT/NAME, and the commit in refs/REVISION. We add
 * .headrace/COMMIT.json, the listing that the choice of a checkpoint needs when the Hub cannot be asked. Every file
 * appears whole, in one step, so no lock is taken. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os_path.h"
#include "format/folder.h"
#include "format/names.h"
#include "format/store/hub.h"
#include "source/http/blob.h"

bool hr_hub_path(const hr_hub *hub, hr_path *out, const char *format, ...) {
    va_list arguments;

    if (!hub->folder) return false;
    size_t at = (size_t)snprintf(out->text, sizeof out->text, "%s/", hub->folder);
    if (at >= sizeof out->text) return false;
    va_start(arguments, format);
    at += (size_t)vsnprintf(out->text + at, sizeof out->text - at, format, arguments);
    va_end(arguments);
    return at < sizeof out->text;
}

static hr_path_kind kind_of(const hr_path *path) {
    hr_path_kind kind;

    return hr_path_examine(path->text, &kind) == HR_OK ? kind : HR_PATH_ABSENT;
}

hr_path_kind hr_hub_examine(const hr_hub *hub, const char *folder, const char *name, hr_path *out) {
    return hr_hub_path(hub, out, "%s/%s/%s", folder, hub->commit.text, name) ? kind_of(out) : HR_PATH_ABSENT;
}

static bool write_whole(const hr_path *path, hr_bytes contents) {
    size_t folder_size = hr_path_folder_size(path->text);
    hr_path folder = *path;
    hr_blob blob;

    folder.text[folder_size] = '\0';
    hr_blob_init(&blob, folder.text, path->text + folder_size, contents.size, contents);
    bool written = hr_blob_publish(&blob);
    hr_blob_free(&blob);
    return written;
}

static bool take_commit(const char *text, hr_digest *out) {
    if (strlen(text) != HR_SHA1_DIGITS || !hr_is_digest(text)) return false;
    memcpy(out->text, text, HR_SHA1_DIGITS + 1);
    return true;
}

bool hr_hub_recall_commit(const hr_hub *hub, hr_digest *out) {
    hr_arena arena = {0};
    hr_path path;
    hr_text ref;
    bool found = take_commit(hub->revision, out) ||
                 (hr_hub_path(hub, &path, "refs/%s", hub->revision) &&
                  hr_hub_read_ref(&arena, path.text, &ref) == HR_OK && take_commit(ref.data, out));

    hr_arena_free(&arena);
    return found;
}

static hr_status add_name(hr_hub *hub, hr_text name) {
    if (strlen(name.data) != name.size || !hr_hub_is_plain(name.data)) return HR_OK;

    if (!hr_arena_keep(&hub->store.arena, &name)) return hr_fail_memory(hub->store.root);
    return HR_APPEND(&hub->names, name, hub->store.root);
}

/* The Hub's form: "siblings": [{"rfilename": NAME}]. */
static hr_status take_siblings(hr_hub *hub, hr_json *json) {
    hr_text key;
    hr_text name;

    hub->listed = hr_json_enter_array(json);
    while (hr_json_next_item(json) && hr_json_enter_object(json)) {
        while (hr_json_next_key(json, &key)) {
            if (!hr_text_is(key, "rfilename")) {
                hr_json_skip(json);
            } else if (hr_json_string(json, &name)) {
                HR_TRY(add_name(hub, name));
            }
        }
    }
    return HR_OK;
}

/* The form of huggingface_hub's trees/COMMIT.json: "files": {NAME: ...}. */
static hr_status take_tree(hr_hub *hub, hr_json *json) {
    hr_text name;

    hub->listed = hr_json_enter_object(json);
    while (hr_json_next_key(json, &name) && hr_json_skip(json)) HR_TRY(add_name(hub, name));
    return HR_OK;
}

static hr_status parse_listing(hr_hub *hub, hr_json *json) {
    hr_text key;
    hr_text commit;

    hub->names.count = 0;
    hub->listed = false;
    hr_json_enter_object(json);
    while (hr_json_next_key(json, &key)) {
        if (hr_text_is(key, "siblings")) {
            HR_TRY(take_siblings(hub, json));
        } else if (hr_text_is(key, "files") && !hub->online) {
            HR_TRY(take_tree(hub, json));
        } else if (hr_text_is(key, "sha") && hub->online) {
            if (hr_json_string(json, &commit)) (void)take_commit(commit.data, &hub->commit);
        } else {
            hr_json_skip(json);
        }
    }
    hub->listed = hr_json_finish(json) && hub->listed && hub->commit.text[0];
    if (!hub->listed)
        return hr_fail(HR_IO_ERROR, "%s: the reply is no repository's; check HF_ENDPOINT", hub->store.root);
    hr_list_sort(&hub->names, sizeof(hr_text));
    return HR_OK;
}

hr_status hr_hub_take_listing(hr_hub *hub, const hr_bytes *text) {
    char *copy = malloc(text->size + HR_JSON_PADDING);

    if (!copy) return hr_fail_memory(hub->store.root);
    if (text->size > 0) memcpy(copy, text->data, text->size);
    hr_json json = hr_json_begin(copy, text->size, HR_JSON_PYTHON);
    hr_status status = parse_listing(hub, &json);
    free(copy);
    return status;
}

/* Never the names of the files that happen to be cached, among which a variant could pass for the model. */
void hr_hub_recall_listing(hr_hub *hub) {
    static const char *const folders[] = {".headrace", "trees"};

    hub->listed = false;
    for (size_t i = 0; i < 2 && !hub->listed; i++) {
        hr_header header = {0};
        hr_path path;
        hr_json json;

        hub->listed = hr_hub_path(hub, &path, "%s/%s.json", folders[i], hub->commit.text) &&
                      hr_header_open(path.text, &header) == HR_OK && hr_header_read_document(&header, &json) == HR_OK &&
                      parse_listing(hub, &json) == HR_OK;
        hr_header_close(&header);
    }
}

static bool make_folder_of(const hr_path *path) {
    hr_output_folder folder;
    bool made = hr_output_open(path->text, hr_path_folder_size(path->text), true, &folder) == HR_OK;

    hr_output_close(&folder);
    return made;
}

hr_status hr_hub_record_listing(hr_hub *hub, const hr_bytes *text) {
    hr_path path;

    /* huggingface_hub takes a repository without this folder for a damaged one. */
    if (!hr_hub_path(hub, &path, "snapshots/") || !make_folder_of(&path)) return HR_OK;
    if (!hr_hub_path(hub, &path, ".headrace/%s.json", hub->commit.text)) return HR_OK;
    if (kind_of(&path) != HR_PATH_FILE && !write_whole(&path, *text)) return HR_OK;
    return hr_store_keep(&hub->store, &hub->blobs, "%s/blobs", hub->folder);
}

bool hr_hub_link(const hr_hub *hub, const char *name, const hr_digest *digest) {
    hr_url target = {0};
    hr_path path;

    if (!hr_hub_path(hub, &path, "snapshots/%s/%s", hub->commit.text, name)) return false;
    for (const char *at = name; (at = strchr(at, '/')); at++) hr_url_add(&target, "../");
    hr_url_add(&target, "../../blobs/%s", digest->text);
    return make_folder_of(&path) && hr_link_make(target.text, path.text);
}

hr_status hr_hub_await(hr_hub *hub, const char *name) {
    char *copy = strdup(name);

    hr_lock(&hub->lock);
    hr_status status = copy ? HR_APPEND(&hub->awaited, copy, name) : hr_fail_memory(name);
    hr_unlock(&hub->lock);
    if (status != HR_OK) free(copy);
    return status;
}

void hr_hub_update_ref(hr_hub *hub, bool is_open) {
    hr_digest known;
    hr_path path;

    hr_lock(&hub->lock);
    hub->is_open |= is_open;
    while (hub->awaited.count > 0) {
        char *last = ((char **)hub->awaited.items)[hub->awaited.count - 1];

        if (hr_hub_examine(hub, "snapshots", last, &path) != HR_PATH_FILE) break;
        free(last);
        hub->awaited.count--;
    }
    bool is_due = hub->is_open && (hr_hub_recall_commit(hub, &known)
                                       ? hub->awaited.count == 0 && strcmp(known.text, hub->commit.text) != 0
                                       : hub->blobs != NULL);
    /* huggingface_hub takes a ref without a snapshot for a damaged cache. */
    if (is_due && hr_hub_examine(hub, "snapshots", "", &path) == HR_PATH_FOLDER &&
        hr_hub_path(hub, &path, "refs/%s", hub->revision))
        (void)write_whole(&path, (hr_bytes){hub->commit.text, HR_SHA1_DIGITS});
    hr_unlock(&hub->lock);
}
