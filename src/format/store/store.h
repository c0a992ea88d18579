/* The place that an address leads to: a web server, a bucket or a Hub repository. Its files have paths, which start
 * with its root and hold no secret, so that the rules for folders, indexes and parts work on them unchanged.
 * It is used by the opening thread alone. Its sources keep it alive. */
#ifndef HR_FORMAT_STORE_STORE_H
#define HR_FORMAT_STORE_STORE_H

#include "format/header.h"
#include "format/storage.h"
#include "headrace/remote.h"
#include "source/http/object.h"

typedef hr_status hr_store_task(hr_store *store, void *context);

typedef struct hr_store_kind {
    hr_service service;
    const char *label; /* for the caller's `authorize` */
    size_t size;       /* of its own struct, which starts with an hr_store */
    size_t connections;
    /* Sets `root` and `path`. */
    hr_status (*start)(hr_store *store, const char *address);
    /* Optional: runs the task, as often as it has places to try. Some need no libcurl, so it opens that itself. */
    hr_status (*run)(hr_store *store, hr_store_task *task, void *context);
    /* On any thread. */
    hr_status (*open)(hr_store *store, const char *path, hr_stop stop, bool *is_page, hr_source **out);
    /* Optional: visits the paths from the root that start with `prefix`; those in its subfolders too if `deep`.
     * HR_UNSUPPORTED, with no visit, if it cannot. */
    hr_status (*list)(hr_store *store, const char *prefix, bool deep, hr_name_visitor *visit, void *context);
    /* Optional, where the files' paths may be a cache's: the address of the folder that holds `path`, at the version
     * that is being read. */
    void (*pin_folder)(const hr_store *store, const char *path, hr_url *out);

    bool keeps_strays;  /* its folders usually hold other checkpoints too, so those get no warning */
    bool tells_absence; /* it never denies access in place of saying that there is no such file */
} hr_store_kind;

struct hr_store {
    hr_client client;
    const hr_store_kind *kind;
    hr_remote_options options; /* its text is the arena's */
    hr_arena arena;
    const char *root;  /* with no slash at its end */
    const char *path;  /* that the address names */
    const char *token; /* optional: a bearer's, from the variables */

    hr_list opened; /* of sources that were opened before they were asked for */
    size_t first_opened;
    bool denied; /* a refusal has been taken to mean that there is no such file or listing */
    hr_message denial;
    bool cancelled;
    uint64_t next_question_ns;
};

extern const hr_store_kind hr_web_kind;
extern const hr_store_kind hr_s3_kind;
extern const hr_store_kind hr_gs_kind;
extern const hr_store_kind hr_hub_kind;

/* Runs `task` on the address's store. `options` may be NULL. */
hr_status hr_store_run(const char *address, const hr_remote_options *options, hr_store_task *task, void *context);

/* These three take NULL for this machine's files. */
hr_status hr_store_source(hr_store *store, const char *path, hr_source **out);
bool hr_store_lacks(hr_store *store, const char *path); /* after HR_NOT_FOUND: whether it is not even a broken link */
hr_status hr_store_pin_folder(const hr_store *store, const char *path, hr_arena *arena, hr_text *out); /* if it can */

/* For a path that is missing: if it looks like an address or a repository's name, the message says how to write it. */
hr_status hr_hub_suggest(const char *path, hr_status status);

/* A file, or the one object at an address. */
hr_status hr_source_from_path(const char *path, hr_source **out);

/* Whether there is such a file: HR_OK or HR_NOT_FOUND. A page of HTML counts only if `pages_count`. */
hr_status hr_store_probe(hr_store *store, const char *path, bool pages_count);

/* Opens files of one folder side by side, for the calls of hr_store_source() that follow in this order. */
hr_status hr_store_open_ahead(hr_store *store, hr_text folder, const hr_text *names, size_t count);
void hr_store_forget_opened(hr_store *store);

/* Visits the names of a folder's files, or with `nested` those one level down. HR_UNSUPPORTED if it cannot. */
hr_status hr_store_list(hr_store *store, const char *folder, bool nested, hr_name_visitor *visit, void *context);

/* ---- For the kinds. ---- */

const char *hr_store_name_of(const hr_store *store, const char *path);

/* A formatted text in the store's arena. */
hr_status hr_store_keep(hr_store *store, const char **out, const char *format, ...) HR_PRINTF(3, 4);

/* A copy of `*text` if that is set, else of the first of the variables that is, else NULL. */
#define HR_VARIABLES(...) ((const char *const[]){__VA_ARGS__, NULL})
hr_status hr_store_settle(hr_store *store, const char **text, const char *const *variables);

/* The same for options.endpoint, which is then checked and loses any slash at its end. */
hr_status hr_store_settle_endpoint(hr_store *store, const char *const *variables);

/* Asks the caller's `authorize`. `out` stays empty if that has nothing. */
hr_status hr_store_ask_caller(hr_store *store, const hr_request *request, hr_url *out);

/* The `authorize` of a service that takes a bearer's token: the caller's, or else `token`. */
hr_status hr_store_bear_token(hr_client *client, hr_request *request);

/* The `close` of a kind's service. */
void hr_store_close(hr_client *client);

#endif
