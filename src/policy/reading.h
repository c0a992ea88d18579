/* Pure functions from the traits of a device and of its sources to the way that a load reads. */
#ifndef HR_POLICY_READING_H
#define HR_POLICY_READING_H

#include "policy/policy.h"
#include "source/source.h"

enum {
    HR_MOST_SLOT_PARTS = 8,
    HR_MOST_SHARERS = 64,
    /* What a chunk of a resident load leaves free in its slot. */
    HR_SLOT_SLACK = HR_ALIGNMENT,
};

/* What a load is expected to be. */
typedef struct hr_load_facts {
    uint64_t size;          /* on the device */
    uint64_t footprint;     /* in the page cache or on the device, whichever is more */
    uint64_t available_ram; /* UINT64_MAX if hr_policy_asks_ram() says no */
    size_t sources;
    size_t depth;                   /* the most that one of them wishes for */
    const hr_source_traits *remote; /* if some are on a server: of the one that takes the fewest requests */
    bool only_direct;               /* one of them is */
    bool gathers;                   /* some move is strided in its source */
    bool resident;    /* samples of its bytes are in memory; false if hr_policy_asks_residence() says no */
    bool has_batches; /* of copies */
} hr_load_facts;

typedef struct hr_reading {
    bool spares_cache; /* what is not in the page cache yet is not to be */
    bool resident;
    bool needs_slots;
    size_t parts;       /* of a thread's one slot; with 1, a thread may have two slots */
    size_t capacity;    /* of a chunk */
    size_t longest_run; /* of consecutive chunks that one thread takes */
    size_t shortest_run;
    size_t sharers; /* threads to a slot */
    size_t threads;
    size_t readers; /* once reads wait for storage */
} hr_reading;

/* Whether a fact that takes time to learn matters, given those before it. */
bool hr_policy_asks_ram(const hr_load_facts *load);
bool hr_policy_asks_residence(const hr_policy *policy, const hr_load_facts *load);

hr_reading hr_policy_reading(const hr_policy *policy, const hr_load_facts *load);

/* Whether a source that is not all cached has its `chunks` fetched in huge pages before they are read. */
bool hr_policy_prefetches(const hr_source_traits *source, bool spares_cache, size_t chunks);

/* The most bytes to read into the page cache before the device is known. */
uint64_t hr_policy_early_bytes(const hr_settings *settings, uint64_t available_ram);

/* One chunk of a strided move. */
typedef struct hr_gather_facts {
    uint64_t gap;    /* between its closest runs; 0 if it is one run */
    uint64_t extent; /* from its first byte in the source to its last */
    bool resident;
} hr_gather_facts;

typedef struct hr_gathering {
    bool maps;           /* one system call copies a thousand runs out of a mapping */
    uint64_t widest_gap; /* that a read goes through otherwise */
} hr_gathering;

hr_gathering hr_policy_gathering(const hr_source_traits *source, const hr_gather_facts *gather);

#endif
