/* Finding and opening a store's files. */
#include <errno.h>

#include "base/checked.h"
#include "base/workers.h"
#include "format/path.h"
#include "format/store/store.h"

enum { MOST_OPENERS = 32, OPENERS_POLL_NS = 10000000 };

const char *hr_store_name_of(const hr_store *store, const char *path) {
    path += strlen(store->root);
    return path + (*path == '/');
}

typedef struct opened {
    const char *path; /* the arena's */
    hr_source *source;
} opened;

static opened *find_opened(hr_store *store, const char *path) {
    opened *all = store->opened.items;

    while (store->first_opened < store->opened.count && !all[store->first_opened].source) store->first_opened++;
    for (size_t i = store->first_opened; i < store->opened.count; i++) {
        if (all[i].source && strcmp(all[i].path, path) == 0) return &all[i];
    }
    return NULL;
}

static hr_status add_opened(hr_store *store, hr_text folder, const char *name, hr_source *source) {
    opened file = {.source = source};

    HR_TRY(hr_path_join(&store->arena, folder, name, &file.path));
    return HR_APPEND(&store->opened, file, file.path);
}

void hr_store_forget_opened(hr_store *store) {
    HR_EACH(opened, file, store->opened) hr_source_close(file->source);
    hr_list_free(&store->opened);
    store->first_opened = 0;
}

hr_status hr_store_source(hr_store *store, const char *path, hr_source **out) {
    opened *ahead = store ? find_opened(store, path) : NULL;
    bool is_page = false;

    *out = NULL;
    if (!store) return hr_source_from_file(path, out);
    if (!ahead) return store->kind->open(store, path, store->client.opening, &is_page, out);
    *out = ahead->source;
    ahead->source = NULL;
    return HR_OK;
}

bool hr_store_lacks(hr_store *store, const char *path) {
    hr_path_kind kind;

    return store || (hr_path_examine(path, &kind) == HR_OK && kind == HR_PATH_ABSENT);
}

hr_status hr_store_pin_folder(const hr_store *store, const char *path, hr_arena *arena, hr_text *out) {
    if (!store || !store->kind->pin_folder) return HR_OK;

    hr_url address = {0};
    store->kind->pin_folder(store, path, &address);
    if (address.too_long) return hr_fail(HR_INVALID_ARGUMENT, "%s: its name is too long", path);
    *out = hr_text_of(address.text);
    return hr_arena_keep(arena, out) ? HR_OK : hr_fail_memory(path);
}

static hr_status take_only_source(hr_store *store, void *out) { return hr_store_source(store, store->path, out); }

hr_status hr_source_from_path(const char *path, hr_source **out) {
    *out = NULL;
    return hr_is_address(path) ? hr_store_run(path, NULL, take_only_source, (void *)out)
                               : hr_source_from_file(path, out);
}

/* To someone who may not list a bucket, S3 denies a key that does not exist. */
static bool note_denial(hr_store *store, hr_status status) {
    if (status != HR_IO_ERROR || hr_last_errno() != EACCES || store->kind->tells_absence) return false;
    if (!store->denied) hr_message_save(&store->denial);
    store->denied = true;
    return true;
}

hr_status hr_store_probe(hr_store *store, const char *path, bool pages_count) {
    hr_source *source = NULL;
    bool is_page = false;

    if (find_opened(store, path)) return HR_OK;
    hr_status status = store->kind->open(store, path, store->client.opening, &is_page, &source);
    if (note_denial(store, status)) return HR_NOT_FOUND;
    if (is_page && !pages_count) status = hr_fail(HR_NOT_FOUND, "%s: it is a page of HTML", path);
    if (status == HR_OK) status = add_opened(store, hr_text_of(""), path, source);
    if (status != HR_OK) hr_source_close(source);
    return status;
}

typedef struct openers {
    hr_store *store;
    atomic_size_t next;
    atomic_bool stopped;
    hr_status status; /* these two are of the thread that set `stopped` */
    hr_message message;
} openers;

static bool is_wanted(void *user) { return !((openers *)user)->stopped; }

static void stop_on_failure(openers *self, hr_status status) {
    if (status == HR_OK || atomic_exchange(&self->stopped, true)) return;
    self->status = status;
    hr_message_save(&self->message);
}

static void open_some(void *argument) {
    openers *self = argument;
    hr_store *store = self->store;
    bool is_page = false;

    for (size_t i; !self->stopped && (i = self->next++) < store->opened.count;) {
        opened *file = (opened *)store->opened.items + i;

        stop_on_failure(self,
                        store->kind->open(store, file->path, (hr_stop){is_wanted, self}, &is_page, &file->source));
    }
}

hr_status hr_store_open_ahead(hr_store *store, hr_text folder, const hr_text *names, size_t count) {
    openers self = {.store = store};
    hr_workers workers = {0};
    hr_crew crew;

    if (!store || count < 2) return HR_OK;
    hr_store_forget_opened(store);
    for (size_t i = 0; i < count; i++) HR_TRY(add_opened(store, folder, names[i].data, NULL));

    hr_crew_init(&crew, &workers, open_some, &self);
    crew.most = hr_min(hr_min(count, MOST_OPENERS), store->client.connections);
    for (size_t i = 0; i < crew.most && hr_crew_hire(&crew); i++) continue;
    while (!hr_crew_wait(&crew, hr_now_ns() + OPENERS_POLL_NS))
        stop_on_failure(&self, hr_stop_check(store->client.opening, store->path));
    hr_crew_finish(&crew);
    hr_workers_stop(&workers);

    /* Whoever asks for a missing file knows better what to say. */
    if (self.status == HR_OK || self.status == HR_NOT_FOUND) return HR_OK;
    hr_message_restore(&self.message);
    return self.status;
}

typedef struct name_filter {
    size_t prefix_size;
    bool nested;
    hr_name_visitor *visit;
    void *context;
} name_filter;

/* As on disk, hidden files and folders are passed over. */
static hr_status filter_name(void *context, const char *name) {
    const name_filter *filter = context;

    name += filter->prefix_size;
    const char *slash = strchr(name, '/');
    if (!*name || *name == '.' || hr_path_escape(name) || filter->nested != (slash != NULL)) return HR_OK;
    return slash && (!slash[1] || strchr(slash + 1, '/')) ? HR_OK : filter->visit(filter->context, name);
}

hr_status hr_store_list(hr_store *store, const char *folder, bool nested, hr_name_visitor *visit, void *context) {
    const char *prefix;

    if (!store->kind->list) return HR_UNSUPPORTED;
    HR_TRY(hr_path_join(&store->arena, hr_text_of(hr_store_name_of(store, folder)), "", &prefix));

    name_filter filter = {strlen(prefix), nested, visit, context};
    hr_status status = store->kind->list(store, prefix, nested, filter_name, &filter);
    return note_denial(store, status) ? HR_UNSUPPORTED : status;
}
