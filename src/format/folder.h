/* A model folder: which of its files is the checkpoint. */
#ifndef HR_FORMAT_FOLDER_H
#define HR_FORMAT_FOLDER_H

#include "format/choice.h"

/* For a hub cache's repository, the folder is its snapshot. Free `folder` whatever this returns. */
hr_status hr_folder_choose(const char *path, hr_checkpoint *checkpoint, hr_folder *folder);

/* Once the choice has been read, warns of the folder's tensor files and indexes that played no part. */
hr_status hr_folder_warn_of_strays(hr_folder *folder, hr_checkpoint *checkpoint);

/* After the choice has failed with `status`, adds the folder's unnumbered tensor files to the message. */
hr_status hr_folder_point_to_others(hr_folder *folder, hr_status status);

/* Whether the folder would now give another choice. It may set a message. */
bool hr_folder_has_moved_on(const hr_folder *folder, hr_checkpoint *checkpoint);

/* If there is no file at `path`, but one whose name differs only in case, gives `path` that name. */
hr_status hr_folder_match_case(char *path);

/* If `*path` is a repository in a Hugging Face cache, makes it that of the snapshot to use, in the arena. */
hr_status hr_hub_snapshot(hr_arena *arena, const char **path);

/* The snapshot that a file in such a repository's refs/ names, in the arena. */
hr_status hr_hub_read_ref(hr_arena *arena, const char *path, hr_text *name);

/* hr_folder_choose() for a checkpoint that has a store. */
hr_status hr_store_choose(const char *path, hr_checkpoint *checkpoint, hr_folder *folder);

/* Whether the store's address names a file, or else may name a folder. */
hr_status hr_store_examine(hr_store *store, hr_path_kind *out);

#endif
