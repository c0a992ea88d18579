#include "check/hold.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "base/checked.h"
#include "base/os_memory.h"
#include "check/digest.h"
#include "check/journal.h"
#include "check/state.h"

#define MS UINT64_C(1000000)

enum {
    MOST_WATCHES = 64,
    PIECE = 4096,
    MOST_PIECES = 4096, /* of a larger read, so many are compared, spread evenly */
};

static const uint64_t longest_hold = 200 * MS;
static const uint64_t longest_drain = 250 * MS;
static const uint64_t glance = MS; /* enough to find a stream idle, or a wait not to depend on a hold */

typedef struct watch {
    hr_read read;
    hr_site *site;
    uint64_t digest;
    uint64_t ticket; /* 0 once it is called off */
} watch;

/* Its host function frees it. */
typedef struct hold {
    hr_queue queue;
    hr_site *site; /* pays for it */
    uint64_t started, deadline;
    uint64_t waited_for; /* when a wait of the program's will have lasted long enough to end it, or 0 */
    bool ended;
    bool queued, gated; /* reads may join it after the first and until the second */
    bool is_blocking;
    bool can_find_fault; /* it has a read whose range is known */
    hr_condition changed;
    size_t works; /* the calls that `watches` are of */
    size_t count;
    watch watches[MOST_WATCHES];
    struct hold *next;
} hold;

static hold *_Atomic holds; /* those that have not ended */
static uint64_t tickets;

/* The first stream that may have written pinned memory, and whether there was another. */
static hr_queue first_writer;
static atomic_bool several_writers;

/* ---- Comparing ---- */

static size_t extent_of(const hr_read *read) { return (read->rows - 1) * read->pitch + read->width; }

bool hr_is_pinned(const hr_driver *driver, const hr_read *read) {
    hr_memory_kind kind = driver->classify(read->start, extent_of(read));

    return kind == HR_MEMORY_PINNED || kind == HR_MEMORY_REGISTERED;
}

static uint64_t digest_of(const hr_read *read) {
    size_t in_row = (read->width + PIECE - 1) / PIECE;
    size_t pieces = in_row * read->rows;
    size_t taken = hr_min(pieces, MOST_PIECES);
    uint64_t digest = 0;

    for (size_t i = 0; i < taken; i++) {
        size_t piece = taken == pieces ? i : i * (pieces - 1) / (taken - 1);
        size_t offset = piece % in_row * PIECE;

        digest =
            hr_digest(digest, read->start + piece / in_row * read->pitch + offset, hr_min(PIECE, read->width - offset));
    }
    return digest;
}

/* A program may unmap memory that is still registered, as the device holds on to its pages. */
static bool is_unmapped(const hr_read *read) {
    size_t lead = (uintptr_t)read->start % hr_page_size();

    return msync((void *)(read->start - lead), lead + extent_of(read), MS_ASYNC) != 0 && errno == ENOMEM;
}

/* One piece of work is one event, however many of its ranges changed. */
static void judge(const hold *held) {
    uint64_t reported = 0;

    for (const watch *at = held->watches; at < held->watches + held->count; at++) {
        bool is_exposure = at->read.cause == HR_CAUSE_KERNEL_RACE;
        uint64_t event = 2 * at->ticket + is_exposure;

        if (!at->ticket || event == reported || (is_exposure && at->site->in_headrace)) continue;
        if (is_unmapped(&at->read) || digest_of(&at->read) == at->digest) continue;
        hr_record(at->read.cause, at->site, at->read.kernel, 1, is_exposure ? 0 : at->read.width * at->read.rows);
        reported = event;
    }
}

/* ---- A hold's life ---- */

static void retire(hold *held) {
    if (holds == held) holds = held->next;
    for (hold *at = holds; at; at = at->next)
        if (at->next == held) at->next = held->next;
    held->ended = true;
    hr_wake_all(&held->changed);
}

static void end(hold *held) {
    uint64_t now = hr_now_ns();

    judge(held);
    hr_totals()->watched += held->works;
    hr_totals()->unwatched -= held->works;
    hr_budget_charge(&held->site->budget, hr_min(now, held->deadline) - held->started + (hr_now_ns() - now));
    retire(held);
}

static void discard(hold *held) {
    hr_condition_destroy(&held->changed);
    free(held);
}

static void hold_back(void *argument) {
    hold *held = argument;

    hr_check_lock();
    while (!held->ended) {
        uint64_t until = held->waited_for ? hr_min(held->waited_for, held->deadline) : held->deadline;

        if (hr_now_ns() >= until) {
            end(held);
        } else {
            hr_wait_until(&held->changed, hr_check_mutex(), until);
        }
    }
    hr_check_unlock();
    discard(held);
}

/* A forked child has neither the driver's threads nor, with some drivers, its pinned pages. */
static void forget_holds(void) { holds = NULL; }

__attribute__((constructor)) static void forget_in_children(void) { pthread_atfork(NULL, NULL, forget_holds); }

/* A signal's handler may call exit() on a thread that has the lock. Its holds then stay untested. */
static void at_exit(void) {
    struct timespec patience = {.tv_sec = time(NULL) + 2};

    if (pthread_mutex_timedlock(hr_check_mutex(), &patience) != 0) return;
    while (holds) end(holds);
    hr_check_unlock();
}

/* Not a constructor's work: it must come after the driver's own handler, to run before it. */
static void end_holds_at_exit(void) { (void)atexit(at_exit); }

static hold *hold_on(const hr_queue *queue) {
    hold *held = holds;

    while (held && !hr_same_queue(&held->queue, queue)) held = held->next;
    return held;
}

/* ---- Watching ---- */

typedef struct request {
    const hr_queue *queue;
    const hr_read *reads;
    size_t count;
    hr_site *site;
    uint64_t duration;
} request;

static bool can_find_fault(const request *asked) {
    for (size_t i = 0; i < asked->count; i++)
        if (asked->reads[i].cause != HR_CAUSE_KERNEL_RACE) return true;
    return false;
}

static uint64_t join(hold *held, const request *asked) {
    uint64_t start = hr_now_ns();
    uint64_t ticket = ++tickets;

    for (size_t i = 0; i < asked->count && held->count < MOST_WATCHES; i++)
        held->watches[held->count++] = (watch){asked->reads[i], asked->site, digest_of(&asked->reads[i]), ticket};
    uint64_t now = hr_now_ns();
    held->deadline = hr_max(held->deadline, hr_min(now + asked->duration, held->started + longest_hold));
    held->can_find_fault |= can_find_fault(asked);
    held->works++;
    asked->site->budget.watches++;
    hr_budget_charge(&asked->site->budget, now - start);
    return ticket;
}

/* A blocking stream may have come to follow another's write, by way of the legacy stream, since the hold began. */
static bool is_open(const hold *held) {
    bool others_write = several_writers || (first_writer.library && !hr_same_queue(&first_writer, &held->queue));

    return held->queued && !held->gated && held->count < MOST_WATCHES && !(held->is_blocking && others_write);
}

/* A read that cannot join a hold has its own only if that one ends first, which cuts short its watches. */
static bool takes_over(const hold *held, const request *asked) {
    if (held->can_find_fault != can_find_fault(asked)) return !held->can_find_fault;
    return asked->site->budget.watches < held->site->budget.watches;
}

static bool is_listed(const hold *held, uint64_t ticket) {
    for (const hold *at = holds; at; at = at->next)
        if (at == held) return at->watches[0].ticket == ticket;
    return false;
}

static uint64_t start_hold(const request *asked, uint64_t patience) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint64_t start = hr_now_ns();
    bool drained = hr_queue_drain(asked->queue, patience);
    uint64_t now = hr_now_ns();
    hold *held = drained ? hr_check_allocate(sizeof *held) : NULL;
    bool is_blocking = drained && hr_queue_is_blocking(asked->queue);
    uint64_t ticket = 0;

    pthread_once(&once, end_holds_at_exit);
    hr_check_lock();
    hr_budget_charge(&asked->site->budget, now - start);
    if (held) {
        *held = (hold){
            .queue = *asked->queue, .site = asked->site, .started = now, .is_blocking = is_blocking, .next = holds};
        hr_condition_init(&held->changed);
        ticket = join(held, asked);
        holds = held;
    }
    hr_check_unlock();
    if (!held) return 0;

    bool queued = hr_queue_call_host(asked->queue, hold_back, held);
    hr_check_lock();
    /* Another thread's read may join only now that its work is sure to come after the host function. */
    if (is_listed(held, ticket)) held->queued = true;
    if (!queued) retire(held);
    hr_check_unlock();
    if (!queued) discard(held);
    return queued ? ticket : 0;
}

uint64_t hr_watch(const hr_queue *queue, const hr_read *reads, size_t count) {
    request asked = {queue, reads, count, .site = hr_calling_site(reads->kernel)};
    uint64_t ticket = 0;

    hr_totals()->unwatched++; /* until it is judged, which a process that is killed never does */
    hr_check_lock();
    asked.duration = hr_budget_grant(&asked.site->budget);
    hold *held = hold_on(queue);
    bool joins = asked.duration && held && is_open(held);
    bool starts = asked.duration && !joins && (!held || takes_over(held, &asked));
    if (joins) ticket = join(held, &asked);
    if (starts && held) end(held);
    /* The stream may be waiting for another that is held. */
    uint64_t patience = holds ? glance : longest_drain;
    hr_check_unlock();

    return starts ? start_hold(&asked, patience) : ticket;
}

void hr_unwatch(uint64_t ticket) {
    hr_check_lock();
    for (hold *held = holds; held; held = held->next)
        for (size_t i = 0; i < held->count; i++)
            if (held->watches[i].ticket == ticket) held->watches[i].ticket = 0;
    hr_check_unlock();
}

/* ---- What the program does meanwhile ---- */

void hr_note_writer(const hr_queue *queue) {
    if (several_writers) return;
    hr_check_lock();
    if (!first_writer.library) first_writer = *queue;
    if (!hr_same_queue(&first_writer, queue)) several_writers = true;
    hr_check_unlock();
}

void hr_close_hold(const hr_queue *queue) {
    if (!holds) return;
    hr_check_lock();
    /* The legacy stream and the blocking ones wait for each other's gates. */
    for (hold *held = holds; held; held = held->next)
        held->gated |= hr_same_queue(&held->queue, queue) || !queue->stream || !held->queue.stream;
    hr_check_unlock();
}

void hr_begin_wait(const hr_queue *queue) {
    if (!holds) return;
    hr_check_lock();
    for (hold *held = holds, *next; held; held = next) {
        next = held->next;
        if (queue && hr_same_queue(&held->queue, queue)) {
            end(held);
        } else if (!held->waited_for) {
            held->waited_for = hr_now_ns() + glance;
            hr_wake_all(&held->changed);
        }
    }
    hr_check_unlock();
}

void hr_end_wait(void) {
    if (!holds) return;
    hr_check_lock();
    for (hold *held = holds; held; held = held->next) held->waited_for = 0;
    hr_check_unlock();
}

void hr_end_holds(void) {
    if (!holds) return;
    hr_check_lock();
    while (holds) end(holds);
    hr_check_unlock();
}
