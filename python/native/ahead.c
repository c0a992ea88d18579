/* Reading ahead for a loader that copies one tensor at a time, so that the link does not idle between its copies.
 *
 * A parameter cannot be written before its `copy_`. So the first rows of the coming tensors go to a ring on the device,
 * and `copy_` takes them from there and sends for the rest. What is wanted of a tensor is guessed from its counterpart
 * in an earlier layer. A wrong guess costs time, and never changes a result. */
#include "load.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_AXES = 4,
    MOST_PIECES = 256,
    TOLERANCE = 16, /* guessing stops while more than one byte in so many has been sent in vain */
};

/* Parts of the ring. One share takes at most the first, so that others are on the link while its rest is sent for.
 * Each top-up costs calls of the driver, so it waits for the second to be free. No share is cut to less than the last.
 */
enum { LARGEST_SHARE = 2, LEAST_TOP_UP = 8, LEAST_CUT = 64 };

/* What a loader takes of some tensor, as it lies densely in the ring. The first axis counts its rows. */
typedef struct share {
    hr_dtype dtype; /* 0 for bytes */
    uint64_t first;
    size_t rank;
    hr_dimension axes[MOST_AXES];
} share;

/* Rows of a share that are in the ring, or on their way. */
typedef struct piece {
    size_t place;
    share share;
    uint64_t first_row;
    uint64_t rows;
    uint64_t position; /* counts on through the ring's laps */
    bool is_fenced;
} piece;

/* A tensor. They are known by their places in the expected order. */
typedef struct coming {
    size_t tensor;
    size_t kind;    /* the place of the first of its counterparts, which has the habit of them all */
    size_t earlier; /* that of the one before it, or SIZE_MAX */
    size_t latest;  /* of its kind, while these are worked out */
    share *habit;   /* owned: what was taken of the last of its kind */
    size_t habit_count;
    size_t habit_capacity;
    bool was_taken; /* one of its kind */
} coming;

typedef struct cursor {
    size_t place;
    size_t share; /* in its habit */
    uint64_t row;
} cursor;

struct read_ahead {
    const hr_checkpoint *checkpoint;
    coming *order;
    size_t count;
    size_t *places; /* by tensor; `count` for one that is not expected */

    size_t passed;    /* one more than the place of the last copy */
    cursor next;      /* to guess */
    bool takes_whole; /* every copy so far was of a whole tensor, as it is stored */
    uint64_t delivered;
    uint64_t wasted;

    hr_span ring;
    bool drains;   /* another is to take its place */
    uint64_t end;  /* the position behind the newest piece */
    size_t oldest; /* these two count on through the laps of `pieces` */
    size_t newest; /* one past it */
    piece pieces[MOST_PIECES];

    hr_move moves[1 + MOST_PIECES]; /* of the next add */
    hr_dimension axes[1 + MOST_PIECES][MOST_AXES];
    size_t move_count;
};

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

read_ahead *ahead_create(const hr_checkpoint *checkpoint, const size_t *order, const size_t *kinds, size_t count) {
    size_t tensors = hr_checkpoint_tensor_count(checkpoint);
    read_ahead *self = calloc(1, sizeof *self);

    if (!self) return NULL;
    self->order = calloc(count + 1, sizeof *self->order);
    self->places = calloc(tensors + 1, sizeof *self->places);
    if (!self->order || !self->places) {
        ahead_destroy(self);
        return NULL;
    }
    self->checkpoint = checkpoint;
    self->count = count;
    self->takes_whole = true;
    for (size_t i = 0; i < tensors; i++) self->places[i] = count;
    for (size_t place = 0; place < count; place++) {
        coming *first = &self->order[kinds[place]];

        self->places[order[place]] = place;
        self->order[place] = (coming){
            .tensor = order[place], .kind = kinds[place], .earlier = kinds[place] < place ? first->latest : SIZE_MAX};
        first->latest = place;
    }
    return self;
}

void ahead_destroy(read_ahead *self) {
    if (!self) return;
    for (size_t place = 0; place < self->count; place++) free(self->order[place].habit);
    free(self->order);
    free(self->places);
    free(self);
}

static size_t width_of(hr_dtype dtype) { return dtype ? hr_dtype_block_bytes(dtype) : 1; }

static uint64_t row_size(const share *some) { return some->axes[0].to_stride * width_of(some->dtype); }

static bool is_same(const share *a, const share *b) {
    return a->dtype == b->dtype && a->first == b->first && a->rank == b->rank &&
           memcmp(a->axes, b->axes, a->rank * sizeof *a->axes) == 0;
}

/* False unless each row is one run in the target, as a copy out of the ring needs. */
static bool share_of(const hr_move *move, share *out) {
    uint64_t dense = 1;

    if (move->rank > MOST_AXES) return false;
    *out = (share){.dtype = move->view.dtype, .first = move->first, .rank = move->rank};
    for (size_t i = move->rank; i-- > 0;) {
        hr_dimension axis = move->dimensions[i];

        if (axis.length == 0 || (i > 0 ? axis.to_stride != dense : axis.to_stride < dense)) return false;
        out->axes[i] = (hr_dimension){axis.length, axis.from_stride, dense};
        dense *= axis.length;
    }
    return true;
}

static share whole_of(const read_ahead *self, size_t place) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(self->checkpoint, self->order[place].tensor);
    hr_dtype dtype = hr_dtype_block_size(tensor->dtype) > 1 ? 0 : tensor->dtype;

    return (share){.dtype = dtype, .rank = 1, .axes = {{tensor->size / width_of(dtype), 1, 1}}};
}

/* `all` has the span of the first of those rows. */
static void send_rows(read_ahead *self, hr_move all, uint64_t first_row, uint64_t rows) {
    hr_dimension *axes = memcpy(self->axes[self->move_count], all.dimensions, all.rank * sizeof *axes);

    axes[0].length = rows;
    all.dimensions = axes;
    all.first += first_row * axes[0].from_stride;
    self->moves[self->move_count++] = all;
}

static hr_span rest_of(hr_span span, uint64_t offset) {
    return (hr_span){.address = (char *)span.address + offset, .size = span.size - offset, .device = span.device};
}

static piece *piece_at(read_ahead *self, size_t number) { return &self->pieces[number % MOST_PIECES]; }

static piece *oldest_piece(read_ahead *self) {
    return self->oldest < self->newest ? piece_at(self, self->oldest) : NULL;
}

/* The stream waits for it, so work there may read it, and a move that follows that work may reuse its room. */
static hr_status pop(read_ahead *self, load_call *call) {
    const piece *popped = piece_at(self, self->oldest++);

    /* Adding nothing still refuses a capture, and a load that has failed. */
    if (popped->is_fenced) return hr_loader_add(call->load->loader, NULL, 0, call->stream);
    for (size_t i = self->oldest; i < self->newest && piece_at(self, i)->place == popped->place; i++)
        piece_at(self, i)->is_fenced = true;
    return load_await(call, self->order[popped->place].tensor);
}

static hr_status hand_over(const read_ahead *self, const piece *from, const hr_move *move, hr_stream *stream) {
    size_t row = row_size(&from->share);
    hr_device_rows shape = {.width = row,
                            .rows = from->rows,
                            .to_pitch = move->dimensions[0].to_stride * width_of(from->share.dtype),
                            .from_pitch = row};

    return hr_copy_on_device_2d(rest_of(move->span, from->first_row * shape.to_pitch),
                                rest_of(self->ring, from->position % self->ring.size), shape, stream);
}

/* Lets go of the pieces that the loader has passed, and hands over the first `*rows` of `wanted`, which may be NULL. */
static hr_status take(read_ahead *self, load_call *call, const hr_move *move, const share *wanted, uint64_t *rows) {
    size_t place = self->places[move->view.tensor];
    bool goes_on = place + 1 >= self->passed;
    hr_status status = HR_OK;

    for (const piece *next; status == HR_OK && (next = oldest_piece(self)) && !(goes_on && next->place > place);) {
        bool serves = wanted && next->place == place && next->first_row == *rows && is_same(&next->share, wanted);

        if (!serves && *rows > 0) break;
        status = pop(self, call);
        if (serves && status == HR_OK) status = hand_over(self, next, move, call->stream);
        if (serves) *rows += next->rows;
        if (!serves) self->wasted += next->rows * row_size(&next->share);
        if (!serves) self->takes_whole = false;
    }
    if (!goes_on || self->next.place < place || (self->next.place == place && *rows == 0)) {
        self->next = (cursor){.place = place + 1};
    } else if (self->next.place == place && self->next.row > 0 && !oldest_piece(self)) {
        self->next = (cursor){.place = place, .share = self->next.share + 1};
    }
    return status;
}

static void learn(read_ahead *self, size_t place, const share *taken) {
    coming *kind = &self->order[self->order[place].kind];
    share whole = whole_of(self, place);

    if (!kind->was_taken) self->takes_whole = self->takes_whole && taken && is_same(taken, &whole);
    if (place + 1 != self->passed) kind->habit_count = 0;
    kind->was_taken = true;
    self->passed = place + 1;
    if (taken && kind->habit_count == kind->habit_capacity) {
        share *larger = realloc(kind->habit, (2 * kind->habit_capacity + 1) * sizeof *larger);

        if (!larger) return;
        kind->habit = larger;
        kind->habit_capacity = 2 * kind->habit_capacity + 1;
    }
    if (taken) kind->habit[kind->habit_count++] = *taken;
}

/* Moves the cursor on to a share that is likely to be wanted. False at a tensor of which that is not known yet. */
static bool foresee(read_ahead *self, share *out) {
    for (cursor *next = &self->next; next->place < self->count; *next = (cursor){.place = next->place + 1}) {
        const coming *tensor = &self->order[next->place];
        const coming *kind = &self->order[tensor->kind];

        if (hr_checkpoint_tensor(self->checkpoint, tensor->tensor)->obstacle) continue;
        if (next->share < kind->habit_count) {
            *out = kind->habit[next->share];
            return true;
        }
        if (kind->was_taken || tensor->earlier < self->passed || next->share > 0) continue;
        *out = whole_of(self, next->place);
        return self->takes_whole && self->delivered >= self->ring.size;
    }
    return false;
}

static uint64_t ring_limit(read_ahead *self) {
    return (oldest_piece(self) ? oldest_piece(self)->position : self->end) + self->ring.size;
}

/* Gives the piece its position, and fewer rows if not all fit. */
static void find_room(read_ahead *self, piece *made) {
    uint64_t row = row_size(&made->share);
    uint64_t cut = self->ring.size / LEAST_CUT;
    uint64_t fewest = least(made->rows * row, cut > row ? cut : row);
    uint64_t at = self->end + (made->first_row > 0 ? 0 : -self->end % HR_ALIGNMENT);

    if (self->ring.size - at % self->ring.size < fewest) at += self->ring.size - at % self->ring.size;
    uint64_t room = least(self->ring.size - at % self->ring.size, ring_limit(self) - least(at, ring_limit(self)));
    if (room > HR_ALIGNMENT * row && room < made->rows * row) room -= room % (HR_ALIGNMENT * row);
    made->rows = room < fewest ? 0 : least(made->rows, room / row);
    made->position = at;
}

static void send_piece(read_ahead *self, const piece *made) {
    piece *last = oldest_piece(self) ? piece_at(self, self->newest - 1) : NULL;
    uint64_t offset = made->position % self->ring.size;
    hr_move all = {
        .view = {.tensor = self->order[made->place].tensor, .dtype = made->share.dtype, .as_bytes = !made->share.dtype},
        .span = rest_of(self->ring, offset),
        .dimensions = made->share.axes,
        .rank = made->share.rank,
        .first = made->share.first};

    send_rows(self, all, made->first_row, made->rows);
    self->end = made->position + made->rows * row_size(&made->share);
    if (last && made->first_row > 0 && offset > 0 && is_same(&last->share, &made->share)) {
        last->rows += made->rows;
        last->is_fenced = false;
    } else {
        *piece_at(self, self->newest++) = *made;
    }
}

static void guess(read_ahead *self) {
    piece made = {0};

    if (self->ring.size == 0 || self->drains || self->wasted * TOLERANCE > self->delivered) return;
    if (!oldest_piece(self)) self->end = 0;
    if (ring_limit(self) - self->end < self->ring.size / LEAST_TOP_UP) return;
    while (self->newest - self->oldest < MOST_PIECES && self->move_count <= MOST_PIECES && foresee(self, &made.share)) {
        uint64_t rows = least(made.share.axes[0].length, self->ring.size / LARGEST_SHARE / row_size(&made.share));

        if (self->next.row < rows) {
            made.place = self->next.place;
            made.first_row = self->next.row;
            made.rows = rows - made.first_row;
            find_room(self, &made);
            if (made.rows == 0) return;
            send_piece(self, &made);
            self->next.row += made.rows;
        }
        if (self->next.row >= rows) self->next = (cursor){.place = self->next.place, .share = self->next.share + 1};
    }
}

bool ahead_set_ring(read_ahead *self, hr_span ring) {
    self->drains = oldest_piece(self) != NULL;
    if (!self->drains) self->ring = ring;
    return !self->drains;
}

hr_status ahead_deliver(read_ahead *self, load_call *call, const hr_move *move, bool is_sent) {
    hr_loader *loader = call->load->loader;
    size_t tensor = move->view.tensor;
    uint64_t all_rows = move->dimensions[0].length;
    uint64_t rows = 0;
    hr_status status = HR_OK;
    share found;

    self->move_count = 0;
    if (tensor < hr_checkpoint_tensor_count(self->checkpoint) && self->places[tensor] < self->count) {
        const share *wanted = share_of(move, &found) ? &found : NULL;

        status = take(self, call, move, wanted, &rows);
        learn(self, self->places[tensor], wanted);
        if (wanted) self->delivered += all_rows * row_size(wanted);
    }
    if (rows == 0) {
        if (!is_sent) self->moves[self->move_count++] = *move;
    } else if (rows < all_rows) {
        hr_move rest = *move;

        rest.span = rest_of(move->span, rows * move->dimensions[0].to_stride * width_of(move->view.dtype));
        send_rows(self, rest, rows, all_rows - rows);
    }
    if (status == HR_OK) guess(self);
    if (status == HR_OK && self->move_count > 0)
        status = hr_loader_add(loader, self->moves, self->move_count, call->stream);
    return status == HR_OK && rows < all_rows ? load_await(call, tensor) : status;
}
