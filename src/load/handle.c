/* The public handle: a loader that outlives its calls, and keeps count for each tensor. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "device/capture.h"
#include "load/loader.h"
#include "load/strided.h"

/* Tallies come in pages, so that a loop of loads of one tensor each takes linear time. */
enum { TALLIES_IN_PAGE = 256 };

typedef struct handle {
    hr_loader loader;
    unsigned generation;
    hr_close_hook hook;
    struct handle *next; /* among those that their device has yet to halt; guarded by the state lock, like `hook` */

    hr_mutex adding;              /* over the loader's arena and `claims` */
    void *claims;                 /* a tsearch() tree of the spans since the last move that followed all others */
    _Atomic(hr_tally *) *tallies; /* owned, by page; the pages are the arena's */

    /* Under the loader's lock: the first stream that was fenced, which is held, and the chunks that it waits for. */
    _Atomic(hr_stream *) fenced_stream;
    uint64_t fenced_thread; /* a native stream can mean another one on each thread */
    size_t fenced;
} handle;

typedef struct claim {
    uintptr_t begin;
    uintptr_t end;
    const hr_tally *tally;
    size_t first_item; /* among those of its hr_loader_add() */
} claim;

static handle *handles;

static handle *handle_of(hr_loader *loader) { return (handle *)loader; }

static bool is_inherited(const handle *self) { return self->generation != hr_fork_generation(); }

static hr_status check_handle(hr_loader *loader) {
    if (!loader) return hr_fail_null("loader");
    if (!is_inherited(handle_of(loader))) return HR_OK;
    return hr_fail(HR_UNSUPPORTED, "this load began before a fork, and goes on in the parent alone; start another");
}

/* Each handle has a hook of its own, and each run halts one of them. */
static void halt_one(hr_device *device) {
    handle **link = &handles;

    hr_lock(hr_state_lock());
    while ((*link)->loader.device != device) link = &(*link)->next;
    handle *self = *link;
    *link = self->next;
    hr_unlock(hr_state_lock());
    if (is_inherited(self)) return;

    hr_message message;
    hr_message_save(&message);
    hr_pipeline_note(&self->loader.pipeline, hr_fail(HR_CANCELLED, "%s was closed during the load", device->name));
    hr_message_restore(&message);
    hr_loader_halt(&self->loader);
}

static void enlist(handle *self) {
    hr_device *device = self->loader.device;

    hr_lock(hr_state_lock());
    self->hook = (hr_close_hook){.next = device->hooks, .run = halt_one};
    device->hooks = &self->hook;
    self->next = handles;
    handles = self;
    hr_unlock(hr_state_lock());
}

static void discharge(handle *self) {
    hr_close_hook **hook = &self->loader.device->hooks;
    handle **link = &handles;

    hr_lock(hr_state_lock());
    while (*hook && *hook != &self->hook) hook = &(*hook)->next;
    if (*hook) *hook = self->hook.next;
    while (*link && *link != self) link = &(*link)->next;
    if (*link) *link = self->next;
    hr_unlock(hr_state_lock());
}

static hr_status start(handle *self, const hr_checkpoint *checkpoint, hr_device *device,
                       const hr_load_options *options) {
    hr_item *expected = NULL;
    size_t count = 0;

    HR_TRY(hr_loader_choose(&self->loader, checkpoint, device, options, &expected, &count));
    if (self->loader.options.stream)
        return hr_fail(HR_INVALID_ARGUMENT, "hr_load_options.stream must be NULL; give it to hr_loader_add()");
    self->tallies = calloc(hr_checkpoint_tensor_count(checkpoint) / TALLIES_IN_PAGE + 1, sizeof *self->tallies);
    if (!self->tallies) return hr_fail_memory("a load");
    return hr_loader_begin(&self->loader, expected, count, false);
}

hr_status hr_loader_start(const hr_checkpoint *checkpoint, hr_device *device, const hr_load_options *options,
                          hr_loader **out) {
    if (!out) return hr_fail_null("out");
    *out = NULL;

    handle *self = calloc(1, sizeof *self);
    if (!self) return hr_fail_memory("a load");
    hr_status status = start(self, checkpoint, device, options);
    if (status != HR_OK) {
        (void)hr_loader_end(&self->loader, status);
        free((void *)self->tallies);
        free(self);
        return status;
    }
    self->generation = hr_fork_generation();
    self->loader.all.used = true;
    hr_mutex_init(&self->adding);
    enlist(self);
    *out = &self->loader;
    return HR_OK;
}

static hr_status make_tally(handle *self, size_t tensor, hr_tally **out) {
    hr_tally *page = self->tallies[tensor / TALLIES_IN_PAGE];

    if (!page) {
        page = hr_arena_allocate(&self->loader.arena, TALLIES_IN_PAGE * sizeof *page);
        if (!page) return hr_fail_memory("the plan of a load");
        self->tallies[tensor / TALLIES_IN_PAGE] = memset(page, 0, TALLIES_IN_PAGE * sizeof *page);
    }
    *out = &page[tensor % TALLIES_IN_PAGE];
    return HR_OK;
}

static hr_status take_move(handle *self, const hr_move *move, hr_list *items, claim *out) {
    hr_loader *loader = &self->loader;
    hr_item whole = {.number = move->view.tensor};
    hr_box box;

    HR_TRY(hr_box_resolve(loader->checkpoint, move, loader->options.float_dtype, &box));
    whole.size = box.size;
    HR_TRY(
        hr_blame_tensor(hr_loader_set_span(loader, &whole, move->span, box.extent), loader->checkpoint, whole.number));
    HR_TRY(make_tally(self, whole.number, &whole.tally));
    const hr_tensor_info *tensor = hr_checkpoint_tensor(loader->checkpoint, whole.number);
    whole.source = tensor->file;
    *out = (claim){(uintptr_t)whole.address, (uintptr_t)whole.address + box.extent, whole.tally, items->count};
    return hr_items_of_tensor(whole, tensor, &box, loader->reading.capacity,
                              loader->device->policy.traits.host_addressable, &loader->arena, items);
}

/* Claims that overlap are equal. */
static int by_place(const void *left, const void *right) {
    const claim *a = left;
    const claim *b = right;

    return (a->begin >= b->end) - (a->end <= b->begin);
}

static void forget_claims(handle *self) {
    while (self->claims) (void)tdelete(*(claim **)self->claims, &self->claims, by_place);
}

/* Whether the driver has its copies, which later ones then follow. */
static bool has_lapsed(hr_loader *loader, const claim *old) {
    hr_lock(&loader->lock);
    bool lapsed = old->tally->left == 0 && old->tally->stamp <= loader->flushed;
    hr_unlock(&loader->lock);
    return lapsed;
}

static hr_status stake(handle *self, claim *next, bool *overlaps) {
    *overlaps = false;
    if (next->begin == next->end) return HR_OK;

    for (claim **found; (found = (claim **)tsearch(next, &self->claims, by_place));) {
        if (*found == next) return HR_OK;
        *overlaps = !has_lapsed(&self->loader, *found);
        if (*overlaps) forget_claims(self);
        if (!*overlaps) (void)tdelete(*found, &self->claims, by_place);
    }
    return hr_fail_memory("the plan of a load");
}

/* A move that overlaps an earlier one follows all that came before it. */
static hr_status submit(handle *self, const hr_item *items, size_t item_count, claim *claims, size_t count,
                        hr_stream *stream) {
    bool follows = false;
    size_t first = 0;

    for (size_t i = 0; i < count; i++) {
        bool overlaps = false;

        HR_TRY(stake(self, &claims[i], &overlaps));
        if (!overlaps) continue;
        HR_TRY(hr_loader_submit(&self->loader, items + first, claims[i].first_item - first, stream, follows));
        first = claims[i].first_item;
        follows = true;
    }
    return hr_loader_submit(&self->loader, items + first, item_count - first, stream, follows);
}

static hr_status refuse_capture(hr_device *device, const hr_stream *stream) {
    bool capturing = false;

    HR_TRY(hr_stream_check_device(stream, device));
    if (stream) HR_TRY(device->driver->stream_is_capturing(stream->native, &capturing));
    return capturing ? hr_fail(HR_UNSUPPORTED, "a load cannot be captured; load before the capture begins") : HR_OK;
}

static hr_status add(handle *self, const hr_move *moves, size_t count, hr_stream *stream, hr_list *made) {
    hr_loader *loader = &self->loader;
    size_t size = 0;
    hr_status status;

    HR_TRY(hr_pipeline_status(&loader->pipeline));
    HR_ON_DEVICE(status, loader->device, refuse_capture(loader->device, stream));
    if (status != HR_OK || count == 0) return status;
    claim *claims = hr_multiply(count, sizeof *claims, &size) ? hr_arena_allocate(&loader->arena, size) : NULL;
    if (!claims) return hr_fail_memory("the plan of a load");
    for (size_t i = 0; i < count; i++) HR_TRY(take_move(self, &moves[i], made, &claims[i]));
    hr_item *items = hr_arena_allocate(&loader->arena, made->count * sizeof *items);
    if (!items) return hr_fail_memory("the plan of a load");
    memcpy(items, made->items, made->count * sizeof *items);

    /* All are counted first, or a tensor could seem whole while its later moves are still to be submitted. */
    hr_loader_count(loader, items, made->count);
    status = submit(self, items, made->count, claims, count, stream);
    hr_pipeline_note(&loader->pipeline, status);
    return status;
}

hr_status hr_loader_add(hr_loader *loader, const hr_move *moves, size_t count, hr_stream *stream) {
    hr_list made = {0};

    HR_TRY(check_handle(loader));
    if (!moves && count > 0) return hr_fail_null("moves");
    HR_TRY(hr_capture_forbid("a load", "load before the capture begins"));
    hr_lock(&handle_of(loader)->adding);
    hr_status status = add(handle_of(loader), moves, count, stream, &made);
    hr_unlock(&handle_of(loader)->adding);
    hr_list_free(&made);
    return status;
}

static hr_status find_tally(hr_loader *loader, size_t tensor, hr_tally **out) {
    *out = &loader->all;
    if (tensor == HR_ALL_TENSORS) return HR_OK;
    HR_TRY(hr_check_tensor_number(loader->checkpoint, tensor));

    hr_tally *page = handle_of(loader)->tallies[tensor / TALLIES_IN_PAGE];
    if (page) *out = &page[tensor % TALLIES_IN_PAGE];
    if (page && (*out)->used) return HR_OK;
    return hr_blame_tensor(hr_fail(HR_NOT_FOUND, "the load has no move of it"), loader->checkpoint, tensor);
}

/* Has `stream`, or without one this thread, wait for every copy that has been queued. */
static hr_status outlast_copies(hr_loader *loader, const hr_stream *stream) {
    const hr_driver *driver = loader->device->driver;
    void *event = NULL;

    HR_TRY(driver->event_create(&event));
    hr_status status = hr_pipeline_flush(&loader->pipeline, event);
    if (status == HR_OK)
        status = stream ? driver->stream_wait(stream->native, event) : driver->event_synchronize(event);
    driver->event_destroy(event);
    return status;
}

static uint64_t this_thread(void) {
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t number;

    if (number == 0) number = ++threads;
    return number;
}

static bool is_fenced_stream(const handle *self, const hr_stream *stream) {
    return stream && stream == self->fenced_stream && self->fenced_thread == this_thread();
}

static void note_fence(handle *self, hr_stream *stream, size_t queued) {
    if (!self->fenced_stream) {
        hr_stream_hold(&self->fenced_stream, stream);
        self->fenced_thread = this_thread();
    }
    if (is_fenced_stream(self, stream)) self->fenced = hr_max(self->fenced, queued);
}

static hr_status wait_for(hr_loader *loader, size_t tensor, uint64_t timeout, hr_stream *stream) {
    handle *self = handle_of(loader);
    hr_tally *tally = NULL;
    hr_status status;

    HR_TRY(find_tally(loader, tensor, &tally));
    HR_TRY(hr_loader_await(loader, tally, timeout));
    hr_lock(&loader->lock);
    size_t queued = loader->queued;
    if (loader->device->policy.traits.host_addressable) loader->arrived = loader->flushed = queued;
    bool arrived = tally->stamp <= loader->arrived || (is_fenced_stream(self, stream) && tally->stamp <= self->fenced);
    hr_unlock(&loader->lock);
    if (arrived) return HR_OK;

    HR_ON_DEVICE(status, loader->device, outlast_copies(loader, stream));
    if (status != HR_OK) {
        hr_pipeline_note(&loader->pipeline, status);
        hr_loader_cancel(loader);
        return hr_loader_failure(loader);
    }
    hr_lock(&loader->lock);
    loader->flushed = hr_max(loader->flushed, queued);
    if (!stream) loader->arrived = hr_max(loader->arrived, queued);
    if (stream) note_fence(self, stream, queued);
    hr_unlock(&loader->lock);
    return HR_OK;
}

hr_status hr_loader_wait(hr_loader *loader, size_t tensor, uint64_t timeout) {
    HR_TRY(check_handle(loader));
    return wait_for(loader, tensor, timeout, NULL);
}

hr_status hr_loader_fence(hr_loader *loader, size_t tensor, uint64_t timeout, hr_stream *stream) {
    hr_status status;

    HR_TRY(check_handle(loader));
    if (!stream) return hr_fail_null("stream");
    HR_ON_DEVICE(status, loader->device, refuse_capture(loader->device, stream));
    return status == HR_OK ? wait_for(loader, tensor, timeout, stream) : status;
}

void hr_loader_progress(const hr_loader *loader, uint64_t *done, uint64_t *total) {
    if (done) *done = loader ? loader->done : 0;
    if (total) *total = loader ? loader->total : 0;
}

hr_status hr_loader_allocate(hr_loader *loader, bool (*allocate)(void *user), void *user) {
    hr_entry entry;

    HR_TRY(check_handle(loader));
    if (!allocate) return hr_fail_null("allocate");
    HR_TRY(hr_device_enter(loader->device, &entry));
    bool allocated = allocate(user) || (hr_loader_make_room(loader) && allocate(user));
    hr_device_leave(loader->device, &entry);
    return allocated ? HR_OK : hr_fail(HR_OUT_OF_MEMORY, "the caller's allocation on %s failed", loader->device->name);
}

void hr_loader_cancel(hr_loader *loader) {
    static const _Atomic uint64_t never = 1;
    hr_message message;

    if (!loader || is_inherited(handle_of(loader))) return;
    hr_message_save(&message);
    hr_pipeline_note(&loader->pipeline, hr_fail(HR_CANCELLED, "the load was cancelled"));
    hr_message_restore(&message);
    while (!hr_pipeline_await(&loader->pipeline, &never, hr_now_ns() + HR_TICK_NS)) continue;
}

hr_status hr_loader_finish(hr_loader *loader) {
    handle *self = handle_of(loader);

    if (!loader) return HR_OK;
    /* The parent's threads may have held its locks, or been changing what those guard, so all of it is left. */
    HR_TRY(check_handle(loader));
    discharge(self);
    forget_claims(self);
    hr_status status = hr_loader_end(loader, HR_OK);
    hr_stream_hold(&self->fenced_stream, NULL);
    hr_mutex_destroy(&self->adding);
    free((void *)self->tallies);
    free(self);
    return status;
}
