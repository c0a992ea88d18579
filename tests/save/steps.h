/* The system calls by which a save changes storage, counted as steps that a test can fail or watch. */
#ifndef HR_TESTS_SAVE_STEPS_H
#define HR_TESTS_SAVE_STEPS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct step_plan {
    size_t failing; /* the step that finds the disk full, from 1; 0 for none */
    bool lasting;   /* so do all later ones, but for removals */
    size_t killing; /* the step before which the process is killed */
    void (*before_each)(void);
    bool no_unnamed_files;
    bool no_links;
    bool no_pages; /* for a mapping */
    bool short_writes;
    bool no_rename;
    bool shared;       /* the folder is on NFS */
    bool in_order;     /* a write at an offset fails */
    bool stalls_write; /* the first of a tensor, until other threads have turned to a mapping */

    atomic_size_t taken;
    atomic_size_t writes;
    atomic_size_t populated;
    atomic_uint created_mode; /* the bits of every mode that a draft was created with */
    atomic_bool removal_failed;
    /* A file was named before it was synced, or a name changed while one that it relies on could still be lost. */
    atomic_bool out_of_order;
} step_plan;

extern step_plan steps;

void reset_steps(void);

/* Whether the last change to what a reader finds has been synced. */
bool switch_is_synced(void);

/* For each system's wrappers: each takes a step, and is true if that is to find the disk full. `file` is the system's
 * number for a file, and `name` has no folder. */
bool step_fails(void);
bool sync_fails(bool is_folder, uint64_t file);
bool link_fails(const char *name);
bool rename_fails(uint64_t file, const char *name);
bool removal_fails(const char *name);

#endif
