#include "load/loader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_limits.h"
#include "base/sized.h"
#include "device/await.h"
#include "device/capture.h"
#include "load/gather.h"
#include "transfer/outbox.h"

hr_status hr_loader_init(hr_loader *loader, hr_device *device, const hr_load_options *options) {
    hr_status status;

    *loader = (hr_loader){.device = device};
    if (!device) return hr_fail_null("device");
    HR_TRY(hr_capture_forbid("a load", "load before the capture begins"));
    HR_TRY(hr_sized_read(options, "hr_load_options", &loader->options, sizeof loader->options));
    if (loader->options.report) HR_TRY(hr_sized_check(loader->options.report, "hr_load_report"));
    HR_ON_DEVICE(status, device, hr_stream_check_device(loader->options.stream, device));
    return status;
}

hr_status hr_loader_reserve(hr_loader *loader, size_t sources, size_t items) {
    loader->sources = calloc(hr_max(sources, 1), sizeof *loader->sources);
    loader->items = calloc(hr_max(items, 1), sizeof *loader->items);
    return loader->sources && loader->items ? HR_OK : hr_fail_memory("the plan of a load");
}

void hr_loader_destroy(hr_loader *loader) {
    for (size_t i = 0; i < loader->source_count; i++) hr_load_source_destroy(&loader->sources[i]);
    for (size_t i = 0; i < loader->item_count; i++) free(loader->items[i].pattern);
    free(loader->sources);
    free(loader->items);
    free(loader->chunks);
}

static hr_status locate(hr_item *item, hr_span span) {
    HR_TRY(hr_span_check_known(span, item->size));
    item->address = span.address;
    item->allocation = span.device->driver->allocation_of(span.address);
    return HR_OK;
}

hr_status hr_loader_set_span(const hr_loader *loader, hr_item *item, hr_span span) {
    hr_status status;

    if (item->size == 0) return HR_OK;
    HR_TRY(hr_span_check(span, item->size));
    if (span.device != loader->device) {
        return hr_fail(HR_INVALID_ARGUMENT, "its span is of another handle (%s) than the load (%s)", span.device->name,
                       loader->device->name);
    }
    HR_ON_DEVICE(status, loader->device, locate(item, span));
    return status;
}

static int by_address(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const hr_item *)left)->address;
    uintptr_t b = (uintptr_t)((const hr_item *)right)->address;

    return (a > b) - (a < b);
}

hr_status hr_loader_check_overlap(const hr_loader *loader, const char *noun) {
    hr_item *sorted = calloc(hr_max(loader->item_count, 1), sizeof *sorted);
    hr_status status = HR_OK;
    size_t count = 0;

    if (!sorted) return hr_fail_memory("the plan of a load");
    for (size_t i = 0; i < loader->item_count; i++) {
        if (loader->items[i].size > 0) sorted[count++] = loader->items[i];
    }
    qsort(sorted, count, sizeof *sorted, by_address);
    for (size_t i = 1; i < count && status == HR_OK; i++) {
        if ((uintptr_t)sorted[i].address - (uintptr_t)sorted[i - 1].address < sorted[i - 1].size) {
            status = hr_fail(HR_INVALID_ARGUMENT, "the spans of %s %zu and %zu overlap", noun, sorted[i - 1].number,
                             sorted[i].number);
        }
    }
    free(sorted);
    return status;
}

static hr_status report_progress(const hr_loader *loader, uint64_t done) {
    if (!loader->options.progress || loader->options.progress(loader->options.user, done, loader->total)) return HR_OK;
    return hr_fail(HR_CANCELLED, "the load was cancelled after %" PRIu64 " of %" PRIu64 " bytes", done, loader->total);
}

static hr_status tick(void *context) {
    const hr_loader *loader = context;
    uint64_t done = loader->done;

    return done < loader->total ? report_progress(loader, done) : HR_OK;
}

static hr_status wait_for_caller(hr_loader *loader) {
    const hr_load_options *options = &loader->options;

    return options->stream ? hr_stream_await(options->stream, options->progress ? tick : NULL, loader) : HR_OK;
}

static hr_status place_until(hr_loader *loader, size_t end) {
    if (!loader->place || loader->placed >= end) return HR_OK;
    for (; loader->placed < end; loader->placed++)
        HR_TRY(loader->place(loader->context, &loader->items[loader->placed]));
    /* A stream-ordered allocator hands out memory that work on its stream may still be using. */
    return wait_for_caller(loader);
}

static hr_status prepare(void *context, size_t chunk) {
    hr_loader *loader = context;

    return place_until(loader, chunk + 1 < loader->chunk_count ? loader->chunks[chunk].end_item : loader->item_count);
}

static uint64_t bytes_of(const hr_loader *loader, const hr_chunk *chunk) {
    uint64_t bytes = 0;

    for (size_t i = chunk->first_item; i < chunk->end_item; i++) bytes += hr_chunk_piece(chunk, &loader->items[i]).size;
    return bytes;
}

static hr_status finish(void *context, size_t chunk, const char *slot) {
    hr_loader *loader = context;

    (void)slot;
    loader->done += bytes_of(loader, &loader->chunks[chunk]);
    return HR_OK;
}

/* Judged at a few even steps through the load's bytes. A wrong guess costs only speed. */
static bool looks_resident(hr_loader *loader) {
    enum { SAMPLES = 4 };
    const uint64_t step = loader->total / SAMPLES;
    const hr_item *item = loader->items;
    uint64_t passed = 0;

    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint64_t at = step / 2 + i * step;

        if (i > 0 && at - passed < item->size) continue;
        while (at - passed >= item->size) passed += item++->size;
        if (!hr_source_is_resident(loader->sources[item->source].source, item->offset,
                                   item->pattern ? item->pattern->run : item->size)) {
            return false;
        }
    }
    return true;
}

/* Reads from storage want to be large. Reads from memory are half as fast again if a thread's slots together fit in its
 * core's cache, so it gets one slot, in parts. */
static size_t slot_parts(const hr_loader *loader) {
    const hr_device *device = loader->device;
    bool staged = !device->policy.traits.host_addressable && device->policy.traits.can_pin;

    return loader->resident && staged ? hr_policy_slot_parts(hr_outbox_batches(device)) : 1;
}

/* A thread that reads on where it left off has the kernel read ahead for it, so the disk works while it copies. Gathers
 * stay together, as their mappings are dropped behind them. */
static size_t longest_run(const hr_loader *loader, bool may_read_direct) {
    enum { RUN = 64, RUNS_IN_A_FILE = 8 }; /* so that threads share files, and few are open */
    size_t files = 0;

    if (loader->resident || may_read_direct) return 1;
    for (size_t i = 0; i < loader->item_count; i++) {
        if (loader->items[i].pattern) return 1;
    }
    for (size_t i = 0; i < loader->source_count; i++) files += loader->sources[i].chunks_left > 0;
    return hr_clamp(loader->chunk_count / hr_max(files, 1) / RUNS_IN_A_FILE, 1, RUN);
}

/* `*may_read_direct` says whether any source can be read past the page cache. */
static hr_status plan(hr_loader *loader, bool *may_read_direct) {
    const hr_policy *policy = &loader->device->policy;
    uint64_t footprint = 0; /* in the page cache or on the device, whichever is more */

    for (size_t i = 0; i < loader->item_count; i++) {
        const hr_item *item = &loader->items[i];

        if (!hr_add(footprint, hr_max(item->size, item->pattern ? hr_gather_footprint(item->pattern) : 0),
                    &footprint)) {
            return hr_fail(HR_INVALID_ARGUMENT, "the load's sizes overflow");
        }
        loader->total += item->size;
    }
    /* Asking how much RAM there is would take longer than a small load does. */
    uint64_t available_ram = footprint > 64 * HR_MIB ? hr_available_ram("") : UINT64_MAX;
    loader->spare_cache = !hr_policy_keeps_cache(policy, footprint, available_ram);
    *may_read_direct = loader->spare_cache;
    for (size_t i = 0; i < loader->source_count; i++) {
        if (loader->sources[i].source->traits.only_direct) *may_read_direct = true;
    }

    loader->resident = !*may_read_direct && loader->total > policy->chunk_size && looks_resident(loader);

    size_t capacity = policy->chunk_size / slot_parts(loader);
    /* A direct read is widened to whole blocks at both ends. */
    if (*may_read_direct) capacity -= 2 * (size_t)HR_DIRECT_ALIGNMENT;
    if (loader->resident && !policy->traits.host_addressable) capacity -= HR_SLOT_SLACK;
    HR_TRY(hr_plan_chunks(loader->items, loader->item_count, capacity, &loader->chunks, &loader->chunk_count));
    for (size_t i = 0; i < loader->chunk_count; i++) loader->sources[loader->chunks[i].source].chunks_left++;
    return HR_OK;
}

static void report(const hr_loader *loader, const hr_job_outcome *outcome) {
    const hr_device *device = loader->device;
    bool direct = device->policy.traits.host_addressable || loader->total == 0;
    hr_load_report facts = {.bytes = loader->total,
                            .bytes_past_cache = loader->past_cache,
                            .readers = outcome->threads,
                            .route = direct            ? HR_ROUTE_DIRECT
                                     : outcome->pinned ? HR_ROUTE_STAGED
                                                       : HR_ROUTE_WINDOWED};

    if (loader->options.report) hr_sized_write(loader->options.report, &facts, sizeof facts);
    hr_device_log(device,
                  "%s: load of %" PRIu64 " bytes on the %s route: %zu chunks, %zu readers, %" PRIu64
                  " bytes past the page cache",
                  device->name, facts.bytes, hr_route_name(facts.route), loader->chunk_count, outcome->threads,
                  facts.bytes_past_cache);
}

hr_status hr_loader_run(hr_loader *loader) {
    const hr_policy *policy = &loader->device->policy;
    bool may_read_direct = false;
    hr_job_outcome outcome;

    HR_TRY(plan(loader, &may_read_direct));
    hr_job job = {.device = loader->device,
                  .context = loader,
                  .chunks = loader->chunk_count,
                  .threads = policy->threads,
                  .threads_when_waiting = policy->readers,
                  .longest_run = longest_run(loader, may_read_direct),
                  .slots = policy->traits.host_addressable && !may_read_direct ? HR_NO_SLOTS : HR_ANY_SLOTS,
                  .parts = slot_parts(loader),
                  .start = hr_loader_move_chunk,
                  .finish = finish,
                  .prepare = loader->place ? prepare : NULL,
                  .tick = loader->options.progress ? tick : NULL};

    /* Before any slot or worker is taken, so that a stalled stream holds nothing that others need. */
    HR_TRY(wait_for_caller(loader));
    HR_TRY(tick(loader));
    HR_TRY(hr_pipeline_run(&job, &outcome));
    HR_TRY(place_until(loader, loader->item_count));
    HR_TRY(report_progress(loader, loader->total));
    report(loader, &outcome);
    return HR_OK;
}
