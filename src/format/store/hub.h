/* hf://: one commit of a Hugging Face repository, whose files come from huggingface_hub's cache or go into it. */
#ifndef HR_FORMAT_STORE_HUB_H
#define HR_FORMAT_STORE_HUB_H

#include "format/store/store.h"

enum { HR_LONGEST_HUB_LISTING = 64 * 1024 * 1024 };

typedef struct hr_hub {
    hr_store store;
    const char *repo;
    const char *revision;
    const char *folder; /* the repository's in the cache; NULL if there is no cache */
    const char *blobs;  /* within that; NULL if it cannot be written */

    hr_digest commit;
    bool online;
    bool listed;
    hr_list names; /* of hr_text, sorted: all of the commit's files */

    hr_mutex lock;   /* over what follows */
    hr_list awaited; /* of owned strings: the files that were opened from the network, and are not cached yet */
    bool is_open;
} hr_hub;

/* hub_address.c */

/* Reads the address and the settings. */
hr_status hr_hub_start(hr_store *store, const char *address);

/* Turns the URL of a model's page, folder or file on the Hub's website into its address. Leaves any other. */
void hr_hub_respell(hr_url *url);

/* Whether it is a relative path with no empty name, "." or "..". */
bool hr_hub_is_plain(const char *path);

/* hub_cache.c. A failure to write is never an error. */

/* False if there is no cache or the path is too long. */
bool hr_hub_path(const hr_hub *hub, hr_path *out, const char *format, ...) HR_PRINTF(3, 4);

/* What the cache has at FOLDER/COMMIT/NAME, whose path `out` gets. Absent if it cannot tell. */
hr_path_kind hr_hub_examine(const hr_hub *hub, const char *folder, const char *name, hr_path *out);

/* The commit that the revision had when it was last cached. */
bool hr_hub_recall_commit(const hr_hub *hub, hr_digest *out);

/* Takes the names, and the commit if it is there, from the Hub's reply or a listing in the cache. */
hr_status hr_hub_take_listing(hr_hub *hub, const hr_bytes *text);
void hr_hub_recall_listing(hr_hub *hub);

/* Also sets `blobs`. */
hr_status hr_hub_record_listing(hr_hub *hub, const hr_bytes *text);

/* Puts a blob that is in the cache into the commit's snapshot. */
bool hr_hub_link(const hr_hub *hub, const char *name, const hr_digest *digest);

/* The revision comes to lead to the commit once it is open and all files that it awaits are cached. Until then an
 * earlier commit stays the one that loads offline. */
hr_status hr_hub_await(hr_hub *hub, const char *name);
void hr_hub_update_ref(hr_hub *hub, bool is_open);

#endif
