/* Files that get their names only once they are whole and stored, and the folder that they go to. */
#ifndef HR_BASE_OS_OUTPUT_H
#define HR_BASE_OS_OUTPUT_H

#include <stdatomic.h>

#include "base/os_file.h"
#include "base/os_private.h"

/* Held open, so that a change of the working folder or a rename above it cannot part the files of one save. */
typedef struct hr_output_folder {
    int descriptor;
    int lock;
    hr_path path; /* for messages: "" or with a slash at its end */

    /* What the file system cannot do, as on an object store's mount. A failure that shows one of these sets it, and
     * the save is then worth another try. */
    atomic_bool in_order; /* a file takes only writes at its end */
    bool no_rename;       /* so a draft is written under its final name, and in order */
#ifdef _WIN32
    hr_path route; /* absolute, with links resolved */
#endif
} hr_output_folder;

/* Takes the first `size` bytes of `path`, where none means the working folder. Close it whatever this returns. */
hr_status hr_output_open(const char *path, size_t size, bool create, hr_output_folder *out);
void hr_output_close(hr_output_folder *folder);

/* Paths for messages: of the folder, and of a file in it, cut if it is too long. */
const char *hr_output_name(const hr_output_folder *folder);
hr_path hr_output_path(const hr_output_folder *folder, const char *name);

/* A path by which the folder itself reaches `name`. */
hr_path hr_output_route(const hr_output_folder *folder, const char *name);

hr_status hr_output_list(const hr_output_folder *folder, hr_name_visitor *visit, void *context);

/* Runs `attempt`, and again if its failure has shown a limit of the folder's file system. It must leave no draft. */
hr_status hr_output_persist(const hr_output_folder *folder, hr_status (*attempt)(void *context), void *context);

/* Keeps other saves, of any process or machine, from changing names until it is unlocked or closed. False if one of
 * them has the lock; true also where none can be made. */
bool hr_output_try_lock(hr_output_folder *folder);
void hr_output_unlock(hr_output_folder *folder);

/* A link counts as a file, wherever it leads. */
hr_status hr_output_examine(const hr_output_folder *folder, const char *name, hr_path_kind *out);

/* Whether no read of it could work: it is forbidden, or a link in a loop or to something that is no file. */
bool hr_output_is_barred(const hr_output_folder *folder, const char *name);

/* Gives the file `from` the further name `to`. `*linked` is false where the file system has no hard links. */
hr_status hr_output_link(const hr_output_folder *folder, const char *from, const char *to, bool *linked);

/* It is no failure if there is no such file. */
hr_status hr_output_remove(const hr_output_folder *folder, const char *name);

/* Makes the changes of names so far survive a loss of power. */
hr_status hr_output_sync(const hr_output_folder *folder);

/* Removes the drafts of dead saves, among the folder's first `most_entries`. It sets no message. */
void hr_output_sweep(const hr_output_folder *folder, size_t most_entries);

/* Who may use a file. A zeroed one stands for what the folder gives a new file. */
typedef struct hr_access {
    bool known;
    uint32_t mode;
    uint32_t owner;
    uint32_t group;
    const char *list_kind;
    size_t list_size;
    _Alignas(8) char list[4096]; /* the access control list */
} hr_access;

/* Takes in the file that `name` leads to, if there is one. The result is no more open than any file taken in. */
hr_status hr_access_include(hr_access *access, const hr_output_folder *folder, const char *name);

/* Sixteen hexadecimal digits that no other save will use. */
typedef struct hr_token {
    char text[17];
} hr_token;

hr_token hr_token_make(void);

/* A file being written. It has no name where the file system allows, so that a killed process leaves nothing. */
typedef struct hr_draft {
    hr_output_folder *folder; /* NULL in a draft that holds nothing */
    const char *target;       /* borrowed: its name in messages */
    int descriptor;
    char hidden[80]; /* its name until it is placed, or "" */
    bool exposed;    /* it has the name `target` already, as the folder has no rename */
    uint64_t size;
    char *mapping;
    bool in_memory;
    bool in_order;       /* as its folder was when it began */
    atomic_bool writing; /* a thread is in the system's write call */
} hr_draft;

/* It is never more open than `access`. Discard `out` whatever this returns. */
hr_status hr_draft_create(hr_output_folder *folder, const char *target, uint64_t size, const hr_access *access,
                          hr_draft *out);

/* Writes up to HR_IO_PARTS parts one after another, and uses `parts` up. Threads may write different ranges at once,
 * unless it is `in_order`. */
hr_status hr_draft_write(hr_draft *draft, uint64_t offset, hr_io_part *parts, size_t count);

/* Ends the writing, and returns when the bytes are on storage. */
hr_status hr_draft_sync(hr_draft *draft);

/* Trades a synced draft's descriptor for a hidden name. */
hr_status hr_draft_close(hr_draft *draft);

/* Gives a synced draft the name `name`, in one step. An exposed one keeps the name that it has. */
hr_status hr_draft_place(hr_draft *draft, const char *name);

/* Frees the draft, and removes its file unless that was placed. It sets no message. */
void hr_draft_discard(hr_draft *draft);

#endif
