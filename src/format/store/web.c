/* http:// and https://. A file's neighbours have its URL's folder, user and query. A folder cannot be listed. */
#include "base/os_path.h"
#include "format/store/store.h"

typedef struct web_store {
    hr_store store;
    const char *url;    /* without its query */
    const char *query;  /* "" or with its '?' */
    size_t folder_size; /* of `url` */
    size_t shown_size;  /* of that folder in the store's paths */
} web_store;

static void locate(hr_client *client, const char *path, hr_url *out) {
    const web_store *self = (const web_store *)client;

    if (strcmp(path, self->store.path) == 0) {
        hr_url_add(out, "%s", self->url);
    } else {
        hr_url_add(out, "%.*s", (int)self->folder_size, self->url);
        hr_url_encode(out, path + self->shown_size, "/");
    }
    hr_url_add(out, "%s", self->query);
}

static hr_status keep_shown(hr_store *store, const char *url, size_t size, const char **out) {
    hr_url part = {0};
    hr_url shown;

    hr_url_add(&part, "%.*s", (int)size, url);
    hr_redact(part.text, shown.text, sizeof shown.text);
    hr_url_decode(shown.text);
    return hr_store_keep(store, out, "%s", shown.text);
}

/* A password with a '/', '?' or '#' in it ends the host early, and would be shown as a part of that. */
static bool has_valid_port(const char *address, size_t origin) {
    const char *host = strchr(address, '/');
    const char *at = address + origin;

    while (at > host && !strchr(":@]", at[-1])) at--;
    return at == host || at[-1] != ':' || at + strspn(at, "0123456789") == address + origin;
}

static hr_status start(hr_store *store, const char *address) {
    web_store *self = (web_store *)store;
    size_t origin = hr_url_origin_size(address);
    const char *folder;
    hr_url url = {0};

    if (!has_valid_port(address, origin))
        return hr_fail(HR_INVALID_ARGUMENT, "the URL's port is no number; if that is a password, percent-encode it");
    /* Browsers show spaces and other scripts as they are, so people copy them so. */
    hr_url_add(&url, "%.*s%s", (int)origin, address, address[origin] == '/' ? "" : "/");
    hr_url_encode(&url, address + origin, "%/:?#[]@!$&'()*+,;=");
    if (url.too_long) return hr_fail(HR_INVALID_ARGUMENT, "the URL is too long");
    url.text[strcspn(url.text, "#")] = '\0';

    size_t size = strcspn(url.text, "?");
    HR_TRY(hr_store_keep(store, &self->url, "%.*s", (int)size, url.text));
    HR_TRY(hr_store_keep(store, &self->query, "%s", url.text + size));
    self->folder_size = hr_path_folder_size(self->url);
    HR_TRY(keep_shown(store, self->url, origin, &store->root));
    HR_TRY(keep_shown(store, self->url, self->folder_size, &folder));
    self->shown_size = strlen(folder);
    return keep_shown(store, self->url, size, &store->path);
}

static hr_status open_file(hr_store *store, const char *path, hr_stop stop, bool *is_page, hr_source **out) {
    return hr_object_open(&store->client, path, path, stop, is_page, out);
}

const hr_store_kind hr_web_kind = {
    .service = {.locate = locate,
                .if_denied = "check the URL, and if it is signed, that it has not expired",
                .close = hr_store_close},
    .size = sizeof(web_store),
    .connections = 64,
    .start = start,
    .open = open_file,
};
