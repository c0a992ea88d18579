/* A checkpoint on its way into a folder: first all its files as drafts, then the change from the old one to it. */
#ifndef HR_SAVE_SHARDS_H
#define HR_SAVE_SHARDS_H

#include "save/readers.h"
#include "save/saver.h"

/* The shards' names, and an index that lists those. */
typedef struct hr_naming {
    hr_file_name *shards;
    hr_draft index;
} hr_naming;

typedef struct hr_shard_set {
    hr_output_folder folder;
    hr_saver *saver;
    const char *stem;
    hr_file_name single; /* the name of a checkpoint that is one file */
    hr_file_name index;
    size_t count; /* if it is 1, there is no index */
    hr_draft *drafts;
    hr_naming usual;
    hr_naming interim; /* for as long as old shards have the usual names */
    hr_access index_access;
} hr_shard_set;

/* Makes the drafts the folder's checkpoint, and removes the old one. The folder is locked. */
hr_status hr_shard_set_commit(hr_shard_set *set);

#endif
