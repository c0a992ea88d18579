/* hf://[models/]owner/name[@revision][/path], and the settings that huggingface_hub reads. */
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/os_environment.h"
#include "base/settings.h"
#include "format/entry.h"
#include "format/store/hub.h"

static const char name_letters[] = HR_ALPHANUMERIC "_-.";

bool hr_hub_is_plain(const char *path) {
    for (;; path++) {
        size_t size = strcspn(path, "/\\");

        if ((size <= 2 && strspn(path, ".") >= size) || path[size] == '\\') return false;
        path += size;
        if (!*path) return true;
    }
}

static size_t revision_size(const char *text) {
    static const char pull_request[] = "refs/pr/";
    size_t start = hr_starts_with(text, pull_request) ? strlen(pull_request) : 0;

    return start + strcspn(text + start, "/");
}

static bool is_of_another_kind(const char *text) {
    return hr_starts_with(text, "datasets/") || hr_starts_with(text, "spaces/") || hr_starts_with(text, "buckets/");
}

static size_t repo_size(const char *text) {
    size_t owner = strspn(text, name_letters);

    return text[owner] == '/' ? owner + 1 + strspn(text + owner + 1, name_letters) : owner;
}

void hr_hub_respell(hr_url *url) {
    static const char *const views[] = {"/tree/", "/blob/", "/resolve/"};

    if (!hr_url_has_scheme(url->text, "https://huggingface.co/") && !hr_url_has_scheme(url->text, "https://hf.co/"))
        return;
    hr_url page = *url;
    char *repo = page.text + hr_url_origin_size(page.text) + 1;
    repo[strcspn(repo, "?#")] = '\0';
    size_t size = repo_size(repo);
    char *revision = repo[size + strspn(repo + size, "/")] ? NULL : repo + strlen(repo);

    for (size_t i = 0; i < HR_COUNT(views); i++) {
        if (hr_starts_with(repo + size, views[i])) revision = repo + size + strlen(views[i]);
    }
    if (!revision || is_of_another_kind(repo)) return;
    size_t named = revision_size(revision);
    hr_url_decode(revision + named);
    url->size = 0;
    hr_url_add(url, "hf://%.*s%s%s", (int)size, repo, named > 0 ? "@" : "", revision);
}

static hr_status settle_revision(hr_hub *hub, const char *named, size_t size) {
    const char *option = hub->store.options.revision;
    hr_url text = {0};

    hr_url_add(&text, "%.*s", (int)size, named);
    hr_url_decode(text.text);
    if (option && *option && size > 0 && strcmp(option, text.text) != 0) {
        return hr_fail(HR_INVALID_ARGUMENT, "%s names one revision, and the option another, '%s'", hub->store.root,
                       option);
    }
    HR_TRY(hr_store_keep(&hub->store, &hub->revision, "%s",
                         size > 0            ? text.text
                         : option && *option ? option
                                             : "main"));
    if (hr_hub_is_plain(hub->revision)) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "'%s' is no branch, tag or commit", hub->revision);
}

static hr_status parse(hr_hub *hub, const char *address) {
    hr_store *store = &hub->store;
    const char *rest = address + strlen("hf://");
    size_t size = strlen(rest);

    while (size > 0 && rest[size - 1] == '/') size--;
    HR_TRY(hr_store_keep(store, &rest, "%.*s", (int)size, rest));
    (void)hr_take_word(&rest, "models/");
    size = repo_size(rest);
    size_t named = rest[size] == '@' ? revision_size(rest + size + 1) : 0;
    const char *within = rest + size + (named > 0 ? 1 + named : 0);

    HR_TRY(hr_store_keep(store, &hub->repo, "%.*s", (int)size, rest));
    if (!hr_hub_is_plain(rest) || !hr_hub_is_plain(hub->repo) || strstr(hub->repo, "--") ||
        (*within && *within != '/') || is_of_another_kind(rest)) {
        return hr_fail(HR_NOT_FOUND, "a model's address is hf://owner/name[@revision][/path]");
    }
    HR_TRY(hr_store_keep(store, &store->root, "hf://%.*s", (int)(within - rest), rest));
    HR_TRY(hr_store_keep(store, &store->path, "%s%s", store->root, within));
    return settle_revision(hub, rest + size + (named > 0), named);
}

hr_status hr_hub_suggest(const char *path, hr_status status) {
    const char *start = path + strspn(path, " \t\r\n");
    size_t scheme = strspn(start, name_letters);

    /* The rest could hold a secret. One letter is a drive. */
    if (scheme > 1 && hr_starts_with(start + scheme, ":/")) {
        return hr_fail(status,
                       "'%.*s...': there is no such file, and an address is a string that starts with hf://, s3://, "
                       "gs://, http:// or https://",
                       (int)(start + scheme + 1 + strspn(start + scheme + 1, "/") - path), path);
    }
    size_t owner = strspn(path, name_letters);
    size_t size = repo_size(path);
    hr_path_kind kind = HR_PATH_FILE;
    hr_path part;

    if (owner == 0 || *path == '.' || !strchr("/@", path[size]) || size >= sizeof part.text) return status;
    (void)snprintf(part.text, sizeof part.text, "%.*s", (int)size, path);
    if (hr_entry_kind_of(part.text) != HR_ENTRY_OTHER || strstr(part.text, ".json")) return status;
    part.text[owner] = '\0';
    HR_QUIETLY((void)hr_path_examine(part.text, &kind));
    if (kind != HR_PATH_ABSENT) return status;
    return hr_fail(status, "%s (for a repository on the Hugging Face Hub, pass 'hf://%s')", hr_last_error(), path);
}

/* The variable's path, with a leading ~ expanded; else `name` within `parent`; else NULL. */
static hr_status settle_path(hr_store *store, const char **path, const char *const *variables, const char *parent,
                             const char *name) {
    const char *home = hr_variable("HOME");
    char *absolute = NULL;

    HR_TRY(hr_store_settle(store, path, variables));
    if (!*path && parent) HR_TRY(hr_store_keep(store, path, "%s/%s", parent, name));
    if (!*path) return HR_OK;
    if (home && hr_starts_with(*path, "~/")) HR_TRY(hr_store_keep(store, path, "%s%s", home, *path + 1));
    HR_TRY(hr_path_absolute(*path, &absolute));
    hr_status status = hr_store_keep(store, path, "%s", absolute);
    free(absolute);
    return status;
}

static hr_status settle_token(hr_store *store, const char *home) {
    static const char blanks[] = " \t\r\n";
    hr_switch disabled = HR_DEFAULT;
    const char *path = NULL;
    hr_file_identity file;
    hr_url text = {0};
    int descriptor;

    HR_TRY(hr_switch_gather("HF_HUB_DISABLE_IMPLICIT_TOKEN", "", &disabled));
    if (disabled == HR_ON) return HR_OK;
    HR_TRY(hr_store_settle(store, &store->token, HR_VARIABLES("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")));
    HR_TRY(settle_path(store, &path, HR_VARIABLES("HF_TOKEN_PATH"), home, "token"));
    if (!store->token && path && hr_file_open(path, &descriptor, &file) == HR_OK) {
        hr_status status = hr_file_read(descriptor, path, 0, text.text, hr_min(file.size, sizeof text.text - 1));

        hr_file_close(descriptor);
        HR_TRY(status);
    }
    const char *token = store->token ? store->token : text.text;
    token += strspn(token, blanks);
    return hr_store_keep(store, &store->token, "%.*s", (int)strcspn(token, blanks), token);
}

hr_status hr_hub_start(hr_store *store, const char *address) {
    hr_hub *hub = (hr_hub *)store;
    hr_remote_options *options = &store->options;
    const char *home = NULL;
    hr_path caches;

    hr_mutex_init(&hub->lock);
    HR_TRY(parse(hub, address));
    HR_TRY(hr_switch_gather("HF_HUB_OFFLINE", "hr_remote_options.hub_offline", &options->hub_offline));
    HR_TRY(hr_store_settle_endpoint(store, HR_VARIABLES("HF_ENDPOINT")));
    if (!options->endpoint) options->endpoint = "https://huggingface.co";

    bool has_caches = hr_user_cache_folder(caches.text, sizeof caches.text);
    HR_TRY(settle_path(store, &home, HR_VARIABLES("HF_HOME"), has_caches ? caches.text : NULL, "huggingface"));
    HR_TRY(settle_token(store, home));
    HR_TRY(settle_path(store, &options->hub_cache, HR_VARIABLES("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), home, "hub"));
    if (!options->hub_cache) return HR_OK;

    const char *slash = strchr(hub->repo, '/');
    return hr_store_keep(store, &hub->folder, "%s/models--%.*s%s%s", options->hub_cache, (int)strcspn(hub->repo, "/"),
                         hub->repo, slash ? "--" : "", slash ? slash + 1 : "");
}
