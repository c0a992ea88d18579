/* What a sharded save finds in its folder, and which of that it may remove. */
#ifndef HR_SAVE_PREVIOUS_H
#define HR_SAVE_PREVIOUS_H

#include "format/index.h"
#include "save/shards.h"

typedef struct hr_previous {
    const hr_shard_set *set;
    bool had_single;
    bool had_index;
    hr_index index; /* empty if there is none that can be read */

    hr_arena arena;
    hr_list shared;     /* of hr_text, sorted: the files of our name that other indexes list */
    hr_list tensors;    /* of hr_text: the names in the new checkpoint */
    hr_names new_names; /* of those */
} hr_previous;

/* Refuses a save that would destroy a tensor or another checkpoint. Free `out` whatever this returns. */
hr_status hr_previous_survey(const hr_shard_set *set, hr_previous *out);
void hr_previous_free(hr_previous *self);

/* Who may read the files of tensors, and who the index. */
hr_status hr_previous_access(const hr_previous *self, hr_access *tensors, hr_access *index);

/* Reads the other indexes again, since one may be a link to ours. */
hr_status hr_previous_find_shared(hr_previous *self);
bool hr_previous_is_shared(const hr_previous *self, const char *name);

/* Whether it is a shard of our name that no other index lists, and whose tensors have all been superseded. One that is
 * damaged counts if the old index lists it or if its name is `needed`. */
hr_status hr_previous_is_spent(const hr_previous *self, const char *name, bool needed, bool *out);

#endif
