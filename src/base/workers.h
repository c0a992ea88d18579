/* Threads that start on first need and are kept for the next. A task never queues behind another, so one that is
 * stalled delays no other. */
#ifndef HR_BASE_WORKERS_H
#define HR_BASE_WORKERS_H

#include <stdatomic.h>

#include "base/os_thread.h"

/* All zero is an empty set. Guarded by the state lock. */
typedef struct hr_workers {
    struct hr_worker *all; /* owned */
    size_t count;
    unsigned generation;

    /* Optional, and set before the first starts: see hr_stay_beside(). */
    const char *pci_address;
    size_t least_cpus;
} hr_workers;

/* The workers that run one task for one operation. */
typedef struct hr_crew {
    hr_workers *workers;
    void (*task)(void *argument);
    void *argument;
    size_t most; /* workers that the set may have for it to start another; may be raised after hr_crew_init() */
    atomic_size_t busy;
    hr_condition finished;
} hr_crew;

void hr_crew_init(hr_crew *crew, hr_workers *workers, void (*task)(void *argument), void *argument);

/* Runs the task on one more thread. False if none is idle and no more can start. A task may call it too. */
bool hr_crew_hire(hr_crew *crew);

/* Takes the task back from workers that have not woken yet, for a caller that has done their share itself. */
void hr_crew_recall(hr_crew *crew);

/* True if every task has ended, false if the deadline came first. */
bool hr_crew_wait(hr_crew *crew, uint64_t deadline_ns);

/* Waits for every task to end, and frees what the crew holds. */
void hr_crew_finish(hr_crew *crew);

/* Ends the threads. No crew may be at work. */
void hr_workers_stop(hr_workers *workers);

#endif
