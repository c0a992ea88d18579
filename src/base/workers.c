#include "base/workers.h"

#include <stdlib.h>

#include "base/os_limits.h"

/* Room for two loads that wait for storage at once. Past it, operations run on their callers' threads. */
enum { MOST_WORKERS = 64 };

/* Waking a sleeping thread takes tens of microseconds, a good part of a copy of a few MiB. */
enum { SPIN_NS = 100000 };

typedef struct hr_worker {
    struct hr_worker *next;
    hr_thread thread;
    hr_condition wake;
    const char *pci_address;
    size_t least_cpus;
    hr_crew *crew; /* NULL while idle */
    bool running;
    bool stopping;
} hr_worker;

static void dismiss(hr_worker *worker) {
    if (--worker->crew->busy == 0) hr_wake_all(&worker->crew->finished);
    worker->crew = NULL;
    worker->running = false;
}

static void *work(void *argument) {
    hr_worker *worker = argument;

    if (worker->pci_address) hr_stay_beside("", worker->pci_address, worker->least_cpus);
    hr_lock(hr_state_lock());
    while (!worker->stopping) {
        hr_crew *crew = worker->crew;

        if (!crew) {
            hr_wait(&worker->wake, hr_state_lock());
            continue;
        }
        worker->running = true;
        hr_unlock(hr_state_lock());
        crew->task(crew->argument);
        hr_lock(hr_state_lock());
        dismiss(worker);
    }
    hr_unlock(hr_state_lock());
    return NULL;
}

/* Takes the state lock. In a forked child the parent's threads are gone, and only their records remain. */
static void lock_workers(hr_workers *workers) {
    hr_lock(hr_state_lock());
    if (workers->generation == hr_fork_generation()) return;
    while (workers->all) {
        hr_worker *gone = workers->all;

        workers->all = gone->next;
        free(gone);
    }
    *workers = (hr_workers){.generation = hr_fork_generation()};
}

static bool start_worker(hr_crew *crew) {
    hr_worker *worker = calloc(1, sizeof *worker);
    bool started = false;

    if (worker) {
        worker->crew = crew;
        worker->pci_address = crew->workers->pci_address;
        worker->least_cpus = crew->workers->least_cpus;
        hr_condition_init(&worker->wake);
        started = hr_thread_start(&worker->thread, work, worker);
        if (!started) hr_condition_destroy(&worker->wake);
    }
    hr_lock(hr_state_lock());
    if (started) {
        worker->next = crew->workers->all;
        crew->workers->all = worker;
    } else {
        crew->workers->count--;
        crew->busy--;
        free(worker);
    }
    hr_unlock(hr_state_lock());
    return started;
}

void hr_crew_init(hr_crew *crew, hr_workers *workers, void (*task)(void *argument), void *argument) {
    *crew = (hr_crew){.workers = workers, .task = task, .argument = argument, .most = MOST_WORKERS};
    hr_condition_init(&crew->finished);
}

bool hr_crew_hire(hr_crew *crew) {
    hr_workers *workers = crew->workers;

    lock_workers(workers);
    hr_worker *idle = workers->all;
    while (idle && idle->crew) idle = idle->next;
    bool room = !idle && workers->count < crew->most;
    if (idle) idle->crew = crew;
    if (room) workers->count++;
    if (idle || room) crew->busy++;
    hr_unlock(hr_state_lock());

    if (idle) hr_wake_all(&idle->wake);
    return idle || (room && start_worker(crew));
}

void hr_crew_recall(hr_crew *crew) {
    lock_workers(crew->workers);
    for (hr_worker *worker = crew->workers->all; worker; worker = worker->next) {
        if (worker->crew == crew && !worker->running) dismiss(worker);
    }
    hr_unlock(hr_state_lock());
}

bool hr_crew_wait(hr_crew *crew, uint64_t deadline_ns) {
    hr_lock(hr_state_lock());
    while (crew->busy > 0 && hr_now_ns() < deadline_ns) hr_wait_until(&crew->finished, hr_state_lock(), deadline_ns);
    hr_unlock(hr_state_lock());
    return crew->busy == 0;
}

void hr_crew_finish(hr_crew *crew) {
    for (uint64_t end = hr_now_ns() + SPIN_NS; crew->busy > 0 && hr_now_ns() < end;) continue;

    hr_lock(hr_state_lock());
    while (crew->busy > 0) hr_wait(&crew->finished, hr_state_lock());
    hr_unlock(hr_state_lock());
    hr_condition_destroy(&crew->finished);
}

void hr_workers_stop(hr_workers *workers) {
    lock_workers(workers);
    hr_worker *all = workers->all;
    *workers = (hr_workers){.generation = workers->generation};
    for (hr_worker *worker = all; worker; worker = worker->next) {
        worker->stopping = true;
        hr_wake_all(&worker->wake);
    }
    hr_unlock(hr_state_lock());

    while (all) {
        hr_worker *worker = all;

        all = worker->next;
        hr_thread_join(worker->thread);
        hr_condition_destroy(&worker->wake);
        free(worker);
    }
}
