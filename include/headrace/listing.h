/* The rules by which hr_checkpoint_open() chooses within a folder, for files that are not here yet, such as a
 * repository's. They tell a caller which files to download. */
#ifndef HEADRACE_LISTING_H
#define HEADRACE_LISTING_H

#include "headrace/status.h"

HR_BEGIN_DECLS

typedef struct hr_listing {
    size_t struct_size;
    const char *address; /**< What messages call the listing's root, such as "hf://owner/name". */

    /** Every file's path from the root, with '/' between names, in any order. NULL if the files cannot be listed:
     *  `fetch` is then asked for each name that the rules know, and only those are found. */
    const char *const *names;
    size_t count;

    /** Makes one file readable, and sets `*path` to where, valid until the next callback. With `names` it is asked
     *  only for config.json and indexes. It returns HR_NOT_FOUND only if it knows that there is no such file. */
    hr_status (*fetch)(void *user, const char *name, const char **path);

    /** Gets the path from the root of each file of the checkpoint. The first is the one to open. */
    hr_status (*take)(void *user, const char *name);
    void *user;
} hr_listing;

/** Finds the checkpoint that `within` names: a file or a folder of the listing, or "" for its root.
 *  Failure: HR_NOT_FOUND, HR_BAD_FILE if several could be meant, or the status that a callback returned.
 *  Thread-safe. Blocks. Callbacks run on the calling thread. */
HR_API hr_status hr_listing_choose(const hr_listing *listing, const char *within);

HR_END_DECLS

#endif
