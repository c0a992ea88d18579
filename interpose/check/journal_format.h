/* The file that all processes of a checked run map and count in, and that the command reads when the run is over.
 * It needs no process to end in good order, and does not grow with the length of the run. */
#ifndef HR_CHECK_JOURNAL_FORMAT_H
#define HR_CHECK_JOURNAL_FORMAT_H

#include <stdint.h>

#define HR_JOURNAL_VARIABLE "HEADRACE_CHECK_JOURNAL"

/* Faults come first, and in this order they are shown. */
typedef enum hr_cause {
    HR_CAUSE_COPY_RACE,
    HR_CAUSE_GRAPH_RACE,
    HR_CAUSE_LARGE_LAUNCH,
    HR_CAUSE_WORKSPACES,
    HR_CAUSE_KERNEL_RACE,
    HR_CAUSE_LARGE_UPLOAD,
    HR_CAUSE_PAGEABLE_DOWNLOAD,
    HR_CAUSE_REGISTERED_DOWNLOAD,
    HR_CAUSE_COUNT,
} hr_cause;

enum { HR_JOURNAL_ENTRIES = 8192, HR_SYMBOL_SIZE = 2048, HR_PATH_SIZE = 512 };

typedef struct hr_python_line {
    char file[HR_PATH_SIZE]; /* empty if there is none */
    char function[124];
    uint32_t line;
} hr_python_line;

/* Where a driver call came from. All text is untrusted, and is followed by zeros. */
typedef struct hr_place {
    char library[HR_PATH_SIZE];
    char function[HR_SYMBOL_SIZE]; /* mangled; empty if the library has no name for it */
    uint64_t offset;               /* in the function, or else in the library */
    hr_python_line python;         /* the innermost */
    hr_python_line script;         /* the innermost outside installed packages, if that is another */
} hr_place;

/* The events of one cause at one place. */
typedef struct hr_journal_entry {
    _Atomic uint64_t count;   /* 0 until the rest can be read */
    _Atomic uint64_t largest; /* in bytes, or for a launch in threads */
    uint64_t cause;
    hr_place place;
    char kernel[HR_SYMBOL_SIZE]; /* mangled, or empty */
} hr_journal_entry;

/* Pageable copies in one direction that are large enough for `headrace run` to speed up. */
typedef struct hr_slow_copies {
    _Atomic uint64_t count, bytes, nanoseconds;
} hr_slow_copies;

typedef struct hr_journal_totals {
    _Atomic uint64_t calls; /* of any kind that has a hook */
    _Atomic uint64_t copies, launches, graph_launches;
    _Atomic uint64_t watched, unwatched; /* queued reads of pinned memory that were held back, and that were not */
    hr_slow_copies slow[2];              /* by hr_direction */
    _Atomic uint64_t entries;            /* taken; it may pass HR_JOURNAL_ENTRIES */
    _Atomic uint64_t lost;               /* events that found no room */
} hr_journal_totals;

typedef struct hr_journal {
    hr_journal_totals totals;
    hr_journal_entry entries[HR_JOURNAL_ENTRIES];
    /* An open hash table from a finding to its entry. */
    struct {
        _Atomic uint64_t key;   /* 0 while it is free */
        _Atomic uint64_t entry; /* 1 + its index, or 0 while it is being made */
    } index[2 * HR_JOURNAL_ENTRIES];
} hr_journal;

#endif
