/* A pickle as data. A call in it becomes a record of what would be called with what, and nothing more. */
#ifndef HR_FORMAT_TORCH_PICKLE_H
#define HR_FORMAT_TORCH_PICKLE_H

#include "format/names.h"

typedef enum hr_value_kind {
    HR_VALUE_ABSENT,
    HR_VALUE_NONE,
    HR_VALUE_BOOL,
    HR_VALUE_INTEGER,
    HR_VALUE_HUGE, /* an integer past 64 bits */
    HR_VALUE_FLOAT,
    HR_VALUE_TEXT, /* which may not be UTF-8 */
    HR_VALUE_BYTES,
    HR_VALUE_GLOBAL,
    /* These have a node. */
    HR_VALUE_TUPLE,
    HR_VALUE_LIST, /* or a set */
    HR_VALUE_DICT,
    HR_VALUE_CALL,
    HR_VALUE_PERSISTENT, /* a reference to something outside the pickle */
} hr_value_kind;

typedef struct hr_global {
    hr_text module;
    hr_text name;
} hr_global;

typedef struct hr_value {
    hr_value_kind kind;
    uint32_t size; /* of text or bytes */
    union {
        int64_t integer; /* or a bool */
        double real;
        const char *data;
        const hr_global *global;
        struct hr_node *node;
    };
} hr_value;

typedef enum hr_batch_role {
    HR_BATCH_ITEMS,
    HR_BATCH_PAIRS, /* keys and values in turn */
    HR_BATCH_CALL,  /* what is called, and its arguments; or a reference's identifier */
    HR_BATCH_STATE,
} hr_batch_role;

/* The values that one instruction gave to a node. */
typedef struct hr_batch {
    struct hr_batch *next;
    hr_batch_role role;
    uint32_t count;
    hr_value values[];
} hr_batch;

/* Nodes may be shared, and may form cycles. That of a tuple, a call or a reference has a first batch. */
typedef struct hr_node {
    hr_batch *first;
    hr_batch *last;
    /* For the pickle's user; zero at first. */
    const void *meaning;
    unsigned visit;
} hr_node;

/* It borrows the bytes that it was read from. A zeroed one is empty. */
typedef struct hr_pickle {
    hr_text bytes;
    hr_value root;
    hr_list calls; /* of hr_value: every call and reference, each after those among its arguments */
    hr_arena arena;
} hr_pickle;

/* The size of the pickle that `bytes` start with, or 0 if they end within it. It checks the limit on steps, and
 * allocates nothing. */
hr_status hr_pickle_measure(const char *path, hr_text bytes, size_t *size);

/* Free `out` whatever this returns. */
hr_status hr_pickle_read(const char *path, hr_text bytes, hr_pickle *out);
void hr_pickle_free(hr_pickle *pickle);

static inline hr_text hr_value_text(hr_value value) { return (hr_text){value.data, value.size}; }

/* Absent past the end, or if it is no tuple. */
static inline hr_value hr_tuple_item(hr_value tuple, size_t place) {
    bool has = tuple.kind == HR_VALUE_TUPLE && place < tuple.node->first->count;

    return has ? tuple.node->first->values[place] : (hr_value){0};
}

static inline hr_value hr_call_function(hr_value call) { return call.node->first->values[0]; }

static inline hr_value hr_call_arguments(hr_value call) {
    return call.node->first->count > 1 ? call.node->first->values[1] : (hr_value){0};
}

static inline bool hr_is_global(hr_value value, const char *module, const char *name) {
    return value.kind == HR_VALUE_GLOBAL && hr_text_is(value.global->module, module) &&
           hr_text_is(value.global->name, name);
}

static inline bool hr_is_call_of(hr_value value, const char *module, const char *name) {
    return value.kind == HR_VALUE_CALL && hr_is_global(hr_call_function(value), module, name);
}

#endif
