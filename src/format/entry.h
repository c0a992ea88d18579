/* What a file's name says about it. */
#ifndef HR_FORMAT_ENTRY_H
#define HR_FORMAT_ENTRY_H

#include "format/storage.h"

/* Where files of several of these kinds have one stem, the first kind stands for them all. */
typedef enum hr_entry_kind {
    HR_ENTRY_INDEX,
    HR_ENTRY_SAFETENSORS,
    HR_ENTRY_SHARD,
    HR_ENTRY_GGUF,
    HR_ENTRY_PIECE, /* of a file that was cut at any byte */
    HR_ENTRY_PICKLE_INDEX,
    HR_ENTRY_PICKLE, /* by its suffix, a file of torch.save */
    HR_ENTRY_PICKLE_SHARD,
    HR_ENTRY_DISTRIBUTED,
    HR_ENTRY_OTHER,
} hr_entry_kind;

typedef enum hr_entry_role {
    HR_ROLE_MODEL,
    HR_ROLE_ADD_ON, /* as an adapter: published in a folder of its own, but not what is meant beside a model */
    HR_ROLE_SIDE,   /* as a projector or an optimizer's state: never what a folder stands for */
} hr_entry_role;

typedef struct hr_entry {
    hr_text name;       /* from the folder, so with a slash if it is in a subfolder */
    const char *stem;   /* in lower case, with no suffix or numbering: "model.fp16" */
    size_t plain_size;  /* of the stem without a variant's tag: 5 */
    const char *series; /* the name in lower case with no part's number, which all parts of one model share */
    hr_entry_kind kind;
    hr_entry_role role;
    bool nested;  /* in a subfolder */
    bool claimed; /* an index lists it, or a load has used it */
    bool stands;  /* it stands for a checkpoint of its own */
} hr_entry;

hr_entry_kind hr_entry_kind_of(const char *name);

static inline bool hr_is_index(hr_entry_kind kind) { return kind == HR_ENTRY_INDEX || kind == HR_ENTRY_PICKLE_INDEX; }

/* Its strings live in the arena. */
hr_status hr_entry_describe(hr_arena *arena, const char *name, hr_entry *out);

/* Whether two names differ at most in the case of ASCII letters. */
bool hr_equal_but_for_case(const char *a, const char *b);

#endif
