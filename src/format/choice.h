/* The choice of a checkpoint among a folder's files, wherever that folder is.
 * docs/reference/checkpoints.md has the rules. */
#ifndef HR_FORMAT_CHOICE_H
#define HR_FORMAT_CHOICE_H

#include "format/builder.h"
#include "format/entry.h"
#include "format/index.h"

typedef struct hr_folder hr_folder;

/* Whoever lists the folder fills in the fields up to `store`, and adds the names. */
struct hr_folder {
    const char *path;
    /* Where a small file of the folder can be read, in the arena. HR_NOT_FOUND if there is none. */
    hr_status (*locate)(hr_folder *folder, const char *name, const char **out);
    /* Optional: adds the files of the subfolders, which most choices have no need of. */
    hr_status (*descend)(hr_folder *folder);
    bool unlisted;   /* only `locate` can tell whether there is a file */
    hr_store *store; /* that `locate` gives paths in; NULL for this machine */

    const char *name;   /* of the tensor file or index that was chosen */
    const char *choice; /* its path */
    hr_arena arena;     /* owns every string */
    hr_list entries;    /* of hr_entry */
};

hr_status hr_folder_add(hr_folder *folder, const char *name);

/* Once hr_folder_decide() has begun. */
hr_entry *hr_folder_find(const hr_folder *folder, const char *name);

/* Sets `name` and `choice`. Warnings go to `checkpoint`. */
hr_status hr_folder_decide(hr_folder *folder, hr_checkpoint *checkpoint);
void hr_folder_free(hr_folder *folder);

/* The file that `transformers_weights` names in a config.json, in the arena; NULL if it names none. */
hr_status hr_config_weights(const char *path, hr_checkpoint *checkpoint, hr_arena *arena, const char **name);

/* ---- advice.c ---- */

/* Names for a message. A zeroed one is empty. */
typedef struct hr_roll {
    size_t count;
    size_t shown;
    size_t size;
    char text[HR_MESSAGE_SIZE / 2]; /* "a, b, c and 2 more" */
} hr_roll;

void hr_roll_add(hr_roll *roll, hr_text name);

/* Fails, and says what the folder holds and what to pass in its place. `stands` is set in its entries. */
hr_status hr_folder_refuse(const hr_folder *folder);

/* If the name in `path` is of a file that no load can take, fails with what to do. Otherwise it gives `status`. */
hr_status hr_advise_by_name(const char *path, hr_status status);

#endif
