#include "check/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/error.h"
#include "check/digest.h"

enum { MOST_YIELDS = 1000 };

static hr_journal *journal;

static void open_journal(void) {
    const char *path = getenv(HR_JOURNAL_VARIABLE);
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *mapped = MAP_FAILED;

    if (file >= 0 && ftruncate(file, sizeof *journal) == 0)
        mapped = mmap(NULL, sizeof *journal, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) {
        journal = mapped;
    } else {
        hr_log("warning: process %d is not checked, as it cannot reach `headrace check`: %s", (int)getpid(),
               path ? strerror(errno) : HR_JOURNAL_VARIABLE " is not set");
    }
    if (file >= 0) close(file);
}

hr_journal_totals *hr_totals(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static hr_journal_totals unread;

    pthread_once(&once, open_journal);
    return journal ? &journal->totals : &unread;
}

/* Returns 1 + its index. */
static uint64_t new_entry(hr_cause cause, const hr_site *site, const char *kernel) {
    uint64_t index = journal->totals.entries++;

    if (index < HR_JOURNAL_ENTRIES) {
        hr_journal_entry *entry = &journal->entries[index];

        entry->cause = cause;
        entry->place = site->place;
        snprintf(entry->kernel, sizeof entry->kernel, "%s", kernel);
    }
    return index + 1;
}

static hr_journal_entry *entry_for(hr_cause cause, const hr_site *site, const char *kernel) {
    uint64_t key = hr_digest(site->key + cause, kernel, strlen(kernel)) | 1;

    for (size_t step = 0; step < HR_COUNT(journal->index); step++) {
        __auto_type slot = &journal->index[((key >> 1) + step) % HR_COUNT(journal->index)];
        uint64_t found = 0;

        if (atomic_compare_exchange_strong(&slot->key, &found, key)) {
            slot->entry = new_entry(cause, site, kernel);
        } else if (found != key) {
            continue;
        }
        for (int yields = 0; !slot->entry && yields < MOST_YIELDS; yields++) sched_yield();
        if (!slot->entry) continue; /* its maker was stopped or killed */
        return slot->entry <= HR_JOURNAL_ENTRIES ? &journal->entries[slot->entry - 1] : NULL;
    }
    return NULL;
}

void hr_record(hr_cause cause, const hr_site *site, const char *kernel, uint64_t count, uint64_t size) {
    hr_journal_totals *totals = hr_totals();
    hr_journal_entry *entry = journal ? entry_for(cause, site, kernel ? kernel : "") : NULL;

    if (!entry) {
        totals->lost += count;
        return;
    }
    uint64_t largest = entry->largest;
    while (size > largest && !atomic_compare_exchange_weak(&entry->largest, &largest, size)) continue;
    entry->count += count;
}
