#include "source/http/ledger.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "source/http/blob.h"

enum {
    MOST_HELD = 96 * 1024 * 1024, /* by all of a client's files */
    BLOCK = 1024 * 1024,
    /* A load that leaves out up to this share of a file, as a model does a tied weight, still counts as whole. */
    SPARED_SHARE = 16,
    LONGEST_PADDING = 4096,
    WAIT_NS = 100000000,
};

typedef enum whereabouts { ARRIVING, ON_DISK, IN_MEMORY, GONE } whereabouts;

typedef struct piece {
    uint64_t begin;
    uint64_t end;
    whereabouts where;
    void *kept; /* owned: the bytes if they are in memory, or their hr_digest if they are gone */
} piece;

/* A range that was fetched for the hash alone. Whoever reads it later must get the bytes that were hashed. */
typedef struct filler {
    struct filler *earlier; /* in the file */
    piece range;            /* gone, so its `kept` is `digest` */
    hr_digest digest;
} filler;

struct hr_ledger {
    const hr_source *source;
    hr_client *client;
    hr_ledger_terms terms;
    hr_range_fetcher *download;
    unsigned generation;
    hr_blob blob;
    hr_hasher hasher; /* for the thread that is `hashing` */

    hr_mutex lock; /* over what follows */
    hr_condition changed;
    piece *pieces; /* owned: those from `hashed` on, in order */
    size_t count;
    size_t capacity;
    filler *fillers; /* owned: the last one */
    uint64_t hashed;
    uint64_t claimed;  /* bytes that are hashed or in a piece */
    uint64_t stuck_at; /* a value of `hashed` at which nobody was reading */
    bool hashing;
    bool intact; /* all that is hashed is in the blob */
    bool judged;
    bool wrong;
    atomic_bool cached;
};

bool hr_ledger_is_cached(const hr_ledger *ledger) { return ledger->cached; }

static hr_status verdict(const hr_ledger *self) {
    if (!self->wrong) return HR_OK;
    return hr_fail(HR_BAD_FILE,
                   "%s: the bytes that arrived do not have its hash, %s, so discard them and open it again",
                   self->source->name, self->terms.digest.text);
}

/* The first piece that ends after `offset`. */
static size_t find(const hr_ledger *self, uint64_t offset) {
    size_t low = 0;

    for (size_t high = self->count; low < high;) {
        size_t middle = (low + high) / 2;

        if (self->pieces[middle].end > offset) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

static hr_status claim(hr_ledger *self, size_t place, uint64_t begin, uint64_t end) {
    if (self->count == self->capacity) {
        piece *grown = realloc(self->pieces, (2 * self->capacity + 16) * sizeof *grown);

        if (!grown) return hr_fail_memory(self->source->name);
        self->pieces = grown;
        self->capacity = 2 * self->capacity + 16;
    }
    memmove(self->pieces + place + 1, self->pieces + place, (self->count++ - place) * sizeof(piece));
    self->pieces[place] = (piece){.begin = begin, .end = end, .where = ARRIVING};
    self->claimed += end - begin;
    return HR_OK;
}

static void discard(hr_ledger *self, size_t place) {
    const piece *gone = &self->pieces[place];

    if (gone->where == IN_MEMORY) self->client->held -= gone->end - gone->begin;
    free(gone->kept);
    memmove(self->pieces + place, gone + 1, (--self->count - place) * sizeof(piece));
}

static void join_to_previous(hr_ledger *self, size_t place) {
    if (place == 0 || place >= self->count) return;

    piece *before = &self->pieces[place - 1];
    if (before->where != ON_DISK || before[1].where != ON_DISK || before->end != before[1].begin) return;
    before->end = before[1].end;
    discard(self, place);
}

/* Outside the lock. `in_turn` says that it will be hashed at once. */
static hr_status stow(hr_ledger *self, piece *made, const char *data, bool in_turn) {
    size_t size = made->end - made->begin;

    made->where = ON_DISK;
    if (hr_blob_write(&self->blob, made->begin, data, size)) return HR_OK;
    made->where = IN_MEMORY;
    if ((atomic_fetch_add(&self->client->held, size) + size <= MOST_HELD || in_turn) && (made->kept = malloc(size))) {
        memcpy(made->kept, data, size);
        return HR_OK;
    }
    self->client->held -= size;
    made->where = GONE;
    made->kept = malloc(sizeof(hr_digest));
    return made->kept ? hr_digest_of(data, size, made->kept) : hr_fail_memory(self->source->name);
}

/* Under the lock, which it leaves meanwhile: fetches a range that no piece has. */
static hr_status bring(hr_ledger *self, const hr_reader *reader, uint64_t begin, uint64_t end, char *to) {
    piece made = {.begin = begin, .end = end};
    bool in_turn = begin == self->hashed;

    HR_TRY(claim(self, find(self, begin), begin, end));
    hr_unlock(&self->lock);
    hr_status status = self->download(reader, begin, to, end - begin);
    if (status == HR_OK) status = stow(self, &made, to, in_turn);
    hr_lock(&self->lock);

    size_t place = find(self, begin);
    self->pieces[place] = made;
    if (status == HR_OK) {
        join_to_previous(self, place + 1);
        join_to_previous(self, place);
    } else {
        discard(self, place);
        self->claimed -= end - begin;
    }
    hr_wake_all(&self->changed);
    return status;
}

/* Outside the lock: the bytes of a piece that is not in memory. */
static hr_status recall(hr_ledger *self, const hr_reader *reader, const piece *next, char *to) {
    size_t size = next->end - next->begin;
    hr_digest again;

    if (next->where == ON_DISK) return hr_blob_read(&self->blob, next->begin, to, size);
    HR_TRY(self->download(reader, next->begin, to, size));
    HR_TRY(hr_digest_of(to, size, &again));
    if (strcmp(again.text, next->kept) == 0) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: the server sent different bytes for one range, so discard them and open it again",
                   self->source->name);
}

static void judge(hr_ledger *self) {
    bool intact = self->intact;

    hr_unlock(&self->lock);
    bool wrong = strcmp(hr_hasher_finish(&self->hasher).text, self->terms.digest.text) != 0;
    bool cached = !wrong && intact && hr_blob_publish(&self->blob);
    if (cached) self->terms.cached(self->client, self->source->name, &self->terms.digest);
    hr_lock(&self->lock);
    self->wrong = wrong;
    self->cached = cached;
    self->judged = true;
}

static hr_status hash_next(hr_ledger *self, const hr_reader *reader) {
    piece next = self->pieces[0];

    if (next.where == ON_DISK) next.end = hr_min(next.end, next.begin + BLOCK);
    size_t size = next.end - next.begin;
    hr_unlock(&self->lock);
    char *buffer = next.where == IN_MEMORY ? NULL : malloc(size);
    hr_status status = hr_stop_check(reader->stop, self->source->name);
    if (status == HR_OK && next.where != IN_MEMORY)
        status = buffer ? recall(self, reader, &next, buffer) : hr_fail_memory(self->source->name);
    if (status == HR_OK) hr_hasher_add(&self->hasher, buffer ? buffer : next.kept, size);
    free(buffer);
    hr_lock(&self->lock);
    HR_TRY(status);

    self->intact &= next.where == ON_DISK;
    self->hashed = next.end;
    if (self->pieces[0].end == next.end) {
        discard(self, 0);
    } else {
        self->pieces[0].begin = next.end;
    }
    hr_wake_all(&self->changed);
    return HR_OK;
}

static bool is_next_claimed(const hr_ledger *self) { return self->count > 0 && self->pieces[0].begin == self->hashed; }

/* Whichever thread finds that nobody is hashing does so, for as long as the next bytes are here. */
static hr_status advance(hr_ledger *self, const hr_reader *reader, bool fetches_again) {
    hr_status status = HR_OK;

    if (self->hashing || self->judged) return HR_OK;
    self->hashing = true;
    while (status == HR_OK && is_next_claimed(self) && self->pieces[0].where != ARRIVING &&
           (fetches_again || self->pieces[0].where != GONE)) {
        status = hash_next(self, reader);
    }
    if (self->hashed == self->source->size) judge(self);
    self->hashing = false;
    hr_wake_all(&self->changed);
    return status;
}

static uint64_t end_of_gap(const hr_ledger *self) { return self->count ? self->pieces[0].begin : self->source->size; }

static hr_status fill_gap(hr_ledger *self, const hr_reader *reader) {
    uint64_t begin = self->hashed;
    uint64_t end = hr_min(end_of_gap(self), begin + BLOCK);
    filler *made = malloc(sizeof *made);
    char *buffer = made ? malloc(end - begin) : NULL;
    hr_status status = buffer ? bring(self, reader, begin, end, buffer) : hr_fail_memory(self->source->name);

    if (status == HR_OK) {
        *made = (filler){.earlier = self->fillers, .range = {begin, end, GONE, &made->digest}};
        self->fillers = made;
        status = hr_digest_of(buffer, end - begin, &made->digest);
    } else {
        free(made);
    }
    free(buffer);
    return status;
}

/* The filler that has `offset`, or NULL. `*end` is cut to the next edge of one. */
static const filler *find_filler(const hr_ledger *self, uint64_t offset, uint64_t *end) {
    for (const filler *each = self->fillers; each && each->range.end > offset; each = each->earlier) {
        *end = hr_min(*end, each->range.begin > offset ? each->range.begin : each->range.end);
        if (each->range.begin <= offset) return each;
    }
    return NULL;
}

/* Outside the lock. */
static hr_status read_filler(hr_ledger *self, const hr_reader *reader, const piece *range, uint64_t offset, char *to,
                             size_t size) {
    char *buffer = malloc(range->end - range->begin);
    hr_status status = buffer ? recall(self, reader, range, buffer) : hr_fail_memory(self->source->name);

    if (status == HR_OK) memcpy(to, buffer + (offset - range->begin), size);
    free(buffer);
    return status;
}

/* Whether another thread is about to move `hashed` on. */
static bool is_advancing(const hr_ledger *self) {
    return self->hashing || (is_next_claimed(self) && self->pieces[0].where == ARRIVING);
}

static hr_status await_change(hr_ledger *self, const hr_reader *reader, uint64_t until) {
    hr_wait_until(&self->changed, &self->lock, until);
    hr_unlock(&self->lock);
    hr_status status = hr_stop_check(reader->stop, self->source->name);
    hr_lock(&self->lock);
    return status;
}

/* Holds a reader back while memory is full and the bytes that would free some are on their way. */
static hr_status await_room(hr_ledger *self, const hr_reader *reader, uint64_t offset, size_t size) {
    uint64_t until = 0;

    while (offset > self->hashed && self->client->held + size > MOST_HELD && self->stuck_at != self->hashed) {
        bool comes = is_advancing(self);

        if (!comes && self->count > 0 && !is_next_claimed(self) && end_of_gap(self) - self->hashed <= LONGEST_PADDING) {
            HR_TRY(fill_gap(self, reader));
            HR_TRY(advance(self, reader, false));
            continue;
        }
        if (comes || until == 0) until = hr_now_ns() + WAIT_NS;
        if (hr_now_ns() >= until) self->stuck_at = self->hashed;
        HR_TRY(await_change(self, reader, until));
    }
    return HR_OK;
}

/* Reads from `offset` up to `*end`, or less far. Bytes that have come before are taken from the disk if they can be. */
static hr_status read_some(hr_ledger *self, const hr_reader *reader, uint64_t offset, uint64_t *end, char *to) {
    HR_TRY(await_room(self, reader, offset, *end - offset));

    size_t place = find(self, offset);
    const piece *next = place < self->count ? &self->pieces[place] : NULL;
    bool is_hashed = offset < self->hashed;
    if (!is_hashed && (!next || next->begin > offset)) {
        if (next) *end = hr_min(*end, next->begin);
        HR_TRY(bring(self, reader, offset, *end, to));
        return advance(self, reader, false);
    }
    bool on_disk = is_hashed ? self->intact : next->where == ON_DISK;
    *end = hr_min(*end, is_hashed ? self->hashed : next->end);
    const filler *filled = on_disk ? NULL : find_filler(self, offset, end);
    size_t size = *end - offset;
    hr_status status = HR_OK;
    hr_unlock(&self->lock);
    if (filled) {
        status = read_filler(self, reader, &filled->range, offset, to, size);
    } else if (!on_disk || hr_blob_read(&self->blob, offset, to, size) != HR_OK) {
        status = self->download(reader, offset, to, size);
    }
    hr_lock(&self->lock);
    return status;
}

static hr_status start(hr_ledger *self, const hr_source *source, hr_client *client, const hr_ledger_terms *terms,
                       hr_range_fetcher *download, hr_bytes head) {
    *self = (hr_ledger){.source = source,
                        .client = client,
                        .terms = *terms,
                        .download = download,
                        .generation = hr_fork_generation(),
                        .hashed = head.size,
                        .claimed = head.size,
                        .stuck_at = UINT64_MAX,
                        .intact = true};
    hr_mutex_init(&self->lock);
    hr_condition_init(&self->changed);
    hr_blob_init(&self->blob, terms->folder, self->terms.digest.text, source->size, head);
    HR_TRY(hr_hasher_begin(&self->hasher, strlen(terms->digest.text), source->size));
    hr_hasher_add(&self->hasher, head.data, head.size);
    return HR_OK;
}

/* The parent's threads may have held the locks, and the draft is the parent's. So a forked child keeps only a verdict
 * or a cached file, and otherwise starts again without the cache. */
static hr_status take_over(hr_ledger *self) {
    hr_ledger parents = *self;

    parents.terms.folder = NULL;
    hr_status status = start(self, parents.source, parents.client, &parents.terms, parents.download, parents.blob.head);
    if (status != HR_OK) self->generation = parents.generation;
    self->wrong = parents.wrong;
    self->judged = parents.wrong || parents.cached;
    if (!parents.cached) return status;
    self->blob.published = parents.blob.published;
    self->hashed = self->source->size;
    self->cached = true;
    return status;
}

static hr_status lock_in_this_process(hr_ledger *self) {
    hr_lock(hr_state_lock());
    hr_status status = self->generation == hr_fork_generation() ? HR_OK : take_over(self);
    hr_unlock(hr_state_lock());
    if (status == HR_OK) hr_lock(&self->lock);
    return status;
}

hr_status hr_ledger_read(hr_ledger *ledger, const hr_reader *reader, uint64_t offset, char *to, size_t size) {
    hr_status status = HR_OK;

    HR_TRY(lock_in_this_process(ledger));
    for (uint64_t at = offset, end; status == HR_OK && !ledger->wrong && at < offset + size; at = end) {
        end = hr_min(offset + size, at + 4 * (size_t)BLOCK);
        if (at == offset && end < offset + size) hr_reader_announce(reader, offset, offset + size);
        status = read_some(ledger, reader, at, &end, to + (at - offset));
    }
    if (status == HR_OK) status = verdict(ledger);
    hr_unlock(&ledger->lock);
    return status;
}

/* Has one request bring all that is missing or gone from here on, as far as that is unbroken. */
static void announce_rest(const hr_ledger *self, const hr_reader *reader) {
    size_t i = 0;

    while (i < self->count && self->pieces[i].where == GONE) i++;
    hr_reader_announce(reader, self->hashed, i < self->count ? self->pieces[i].begin : self->source->size);
}

static hr_status finish(hr_ledger *self, const hr_reader *reader) {
    uint64_t size = self->source->size;

    while (!self->judged && size - self->claimed <= size / SPARED_SHARE) {
        if (is_advancing(self)) {
            HR_TRY(await_change(self, reader, hr_now_ns() + WAIT_NS));
            continue;
        }
        announce_rest(self, reader);
        if (self->hashed < size && !is_next_claimed(self)) HR_TRY(fill_gap(self, reader));
        HR_TRY(advance(self, reader, true));
    }
    return verdict(self);
}

hr_status hr_ledger_settle(hr_ledger *ledger, const hr_reader *reader) {
    HR_TRY(lock_in_this_process(ledger));
    hr_status status = finish(ledger, reader);
    hr_unlock(&ledger->lock);
    return status;
}

hr_status hr_ledger_create(const hr_source *source, hr_client *client, const hr_ledger_terms *terms,
                           hr_range_fetcher *download, hr_bytes head, hr_ledger **out) {
    hr_ledger *self = *out = malloc(sizeof *self);

    if (!self) return hr_fail_memory(source->name);
    HR_TRY(start(self, source, client, terms, download, head));
    if (head.size < source->size) return HR_OK;

    hr_lock(&self->lock);
    judge(self);
    hr_unlock(&self->lock);
    return verdict(self);
}

void hr_ledger_destroy(hr_ledger *ledger) {
    if (!ledger || ledger->generation != hr_fork_generation()) return;
    while (ledger->count > 0) discard(ledger, ledger->count - 1);
    free(ledger->pieces);
    for (filler *last; (last = ledger->fillers); free(last)) ledger->fillers = last->earlier;
    hr_blob_free(&ledger->blob);
    hr_hasher_free(&ledger->hasher);
    hr_condition_destroy(&ledger->changed);
    hr_mutex_destroy(&ledger->lock);
    free(ledger);
}
