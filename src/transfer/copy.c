/* Every copy between host and device comes through here: it is checked once, then sent down one route. */
#include "transfer/copy.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "device/await.h"
#include "device/capture.h"
#include "device/memory.h"
#include "transfer/routes.h"
#include "transfer/tiling.h"

/* A copy with no stream goes on the legacy stream itself up to this size, as an event there would take a good part of
 * its time. A larger one only waits for that stream, so that it holds up no other work. */
static const size_t most_on_default_stream = 4 * HR_MIB;

static hr_rows one_row(size_t size) {
    return (hr_rows){.width = size, .rows = 1, .host_pitch = size, .device_pitch = size};
}

/* Checks both ranges, and makes rows with no gaps between them one row. */
static hr_status measure(hr_copy *copy, hr_span span, hr_copy_facts *facts, size_t *device_extent) {
    hr_rows shape = copy->whole.shape;

    if (shape.width == 0 || shape.rows == 0) return hr_span_check(span, 0);
    HR_TRY(hr_rows_extent(shape.width, shape.rows, shape.host_pitch, "host", &facts->host_extent));
    HR_TRY(hr_rows_extent(shape.width, shape.rows, shape.device_pitch, "device", device_extent));
    HR_TRY(hr_span_check(span, *device_extent));
    if (!copy->whole.host) return hr_fail_null("the host address");
    if (!hr_fits((uintptr_t)copy->whole.host, facts->host_extent, UINTPTR_MAX)) {
        return hr_fail(HR_INVALID_ARGUMENT, "%zu bytes at %p leave the address space", facts->host_extent,
                       (void *)copy->whole.host);
    }
    facts->size = shape.width * shape.rows;
    if (facts->host_extent == facts->size && *device_extent == facts->size) copy->whole.shape = one_row(facts->size);
    return HR_OK;
}

static hr_status choose(const hr_policy *policy, const hr_copy_facts *facts, hr_route asked, hr_choice *choice) {
    if (asked == HR_ROUTE_AUTO) {
        *choice = hr_policy_route(policy, facts);
        return choice->route == HR_ROUTE_AUTO ? hr_fail(HR_UNSUPPORTED, "%s", choice->reason) : HR_OK;
    }
    const char *objection = hr_policy_objection(policy, facts, asked);
    if (objection) return hr_fail(HR_UNSUPPORTED, "the %s route is refused: %s", hr_route_name(asked), objection);
    *choice = (hr_choice){asked, "the caller asked for it"};
    return HR_OK;
}

static hr_status check_capture(const hr_copy *copy, const hr_copy_facts *facts, hr_route route) {
    if (!copy->asynchronous) {
        return hr_fail(HR_UNSUPPORTED,
                       "a blocking copy cannot be captured; use an asynchronous one with pinned memory");
    }
    if (!facts->host_is_pinned || route == HR_ROUTE_BOUNCE || route == HR_ROUTE_STAGED) {
        return hr_fail(HR_UNSUPPORTED,
                       "a copy with pageable memory cannot be captured; use memory from "
                       "hr_pinned_create() or hr_pinned_adopt() on the direct route, or copy before the capture");
    }
    return HR_OK;
}

/* A driver may read a source that is not pinned whenever the stream gets there. That it does not is known only of one
 * run of plain pageable memory, which a discrete device's driver must stage. */
static bool must_outlast_upload(const hr_copy *copy, const hr_copy_facts *facts, hr_route route) {
    const hr_device *device = copy->device;
    const hr_traits *traits = &device->policy.traits;

    if (!copy->asynchronous || copy->direction != HR_UPLOAD || facts->host_is_pinned) return false;
    if (traits->integrated || traits->host_page_tables || route != HR_ROUTE_DIRECT || copy->whole.shape.rows > 1)
        return true;
    return device->driver->classify(copy->whole.host, 1) != HR_MEMORY_PAGEABLE;
}

static hr_status route_copy(const hr_copy *copy, hr_copy_facts *facts, hr_route asked, hr_choice *choice) {
    hr_device *device = copy->device;
    hr_capture_state capture = {0};

    HR_TRY(copy->stream ? hr_capture_state_of(copy->stream, &capture)
                        : hr_capture_forbid("a blocking copy",
                                            "use an asynchronous one with pinned memory, or copy before the capture"));
    /* Most small copies go direct whatever the memory is, and are spared the question. */
    *choice = hr_policy_route(&device->policy, facts);
    bool must_ask = capture.capturing || (copy->asynchronous && copy->direction == HR_UPLOAD);
    if (choice->route == HR_ROUTE_DIRECT && asked == HR_ROUTE_AUTO && !must_ask) return HR_OK;

    HR_TRY(hr_host_is_pinned(device, copy->direction, copy->whole.host, facts->host_extent, capture.capturing,
                             &facts->host_is_pinned));
    HR_TRY(choose(&device->policy, facts, asked, choice));
    if (!capture.capturing) return HR_OK;
    HR_TRY(check_capture(copy, facts, choice->route));
    HR_TRY(hr_capture_note(&capture, copy->whole.host));
    return hr_capture_note(&capture, copy->whole.device);
}

static hr_status carry(const hr_copy *copy, const hr_copy_facts *facts, hr_choice *choice) {
    if (copy->after_default_stream && choice->route == HR_ROUTE_DIRECT && copy->whole.shape.rows == 1 &&
        facts->size <= most_on_default_stream) {
        bool barred = false;

        HR_TRY(hr_default_stream_is_barred(copy->device, &barred));
        if (!barred) return hr_copy_on_default_stream(copy);
    }
    /* The waits come before any slot is taken, so that a stalled stream holds nothing that other copies need. */
    if (copy->after_default_stream) HR_TRY(hr_default_stream_await(copy->device, NULL, NULL));
    if (copy->stream && (choice->route == HR_ROUTE_STAGED || choice->route == HR_ROUTE_BOUNCE)) {
        HR_TRY(hr_stream_await_turn(copy->stream, NULL, NULL));
    }
    if (choice->route == HR_ROUTE_STAGED) {
        bool moved = false;

        HR_TRY(hr_copy_by_staging(copy->device, copy->direction, &(hr_staged_tile){.whole = copy->whole}, 1,
                                  facts->size, &moved));
        if (moved) return HR_OK;
        *choice = (hr_choice){hr_policy_unstaged_route(&copy->device->policy, facts).route, "no pinned slot was free"};
    }
    if (choice->route == HR_ROUTE_BOUNCE) {
        bool pinned = false;
        hr_status status = hr_copy_by_bounce(copy, &pinned);
        hr_route plain = hr_policy_driver_route(&copy->device->policy, facts).route;

        if (pinned || status != HR_OUT_OF_MEMORY || plain == HR_ROUTE_AUTO) return status;
        *choice = (hr_choice){plain, "no bounce could be pinned"};
    }
    return hr_copy_by_driver(copy, choice->route == HR_ROUTE_WINDOWED ? HR_WINDOW : SIZE_MAX);
}

static hr_status run(hr_copy *copy, hr_copy_facts *facts, hr_span span, hr_route *route) {
    hr_choice choice;

    if (facts->size == 0) {
        *route = HR_ROUTE_DIRECT;
        return copy->stream && !copy->asynchronous ? hr_stream_synchronize(copy->stream) : HR_OK;
    }
    HR_TRY(route_copy(copy, facts, *route, &choice));
    /* A driver checks the range of one call itself. Of several, it would find the fault only part way. */
    if (choice.route != HR_ROUTE_DIRECT || copy->whole.shape.rows > 1) HR_TRY(hr_span_check_known(span, span.size));
    if (must_outlast_upload(copy, facts, choice.route)) copy->asynchronous = false;
    HR_TRY(carry(copy, facts, &choice));
    hr_device_log(copy->device, "%s: %s of %zu bytes on the %s route: %s", copy->device->name,
                  copy->direction == HR_UPLOAD ? "upload" : "download", facts->size, hr_route_name(choice.route),
                  choice.reason);
    *route = choice.route;
    return HR_OK;
}

static hr_status read_options(const hr_copy_options *given, hr_copy_options *options) {
    HR_TRY(hr_sized_read(given, "hr_copy_options", options, sizeof *options));
    if ((unsigned)options->route > HR_ROUTE_STAGED) {
        return hr_fail(HR_INVALID_ARGUMENT, "%d is no route", (int)options->route);
    }
    if (options->asynchronous && !options->stream) return hr_fail_null("the stream of an asynchronous copy");
    return HR_OK;
}

static hr_status submit(hr_copy *copy, hr_span span, hr_route *route) {
    hr_copy_facts facts = {.direction = copy->direction};
    hr_span touched = {.address = span.address, .device = span.device};
    hr_status status;

    HR_TRY(measure(copy, span, &facts, &touched.size));
    HR_TRY(hr_stream_check_device(copy->stream, copy->device));
    HR_ON_DEVICE(status, copy->device, run(copy, &facts, touched, route));
    return status;
}

static hr_status copy_rows(hr_direction direction, hr_span span, void *host, hr_rows shape,
                           const hr_copy_options *given) {
    hr_copy_options options;

    HR_TRY(read_options(given, &options));
    hr_copy copy = {.device = span.device,
                    .direction = direction,
                    .whole = {.host = host, .device = span.address, .shape = shape},
                    .stream = options.stream,
                    .asynchronous = options.asynchronous,
                    .after_default_stream = !options.stream};

    HR_TRY(submit(&copy, span, &options.route));
    if (options.route_taken) *options.route_taken = options.route;
    return HR_OK;
}

/* Checks every range. Those of pageable memory go to the front of `tiles`, and the pinned ones to its end. */
static hr_status sort_ranges(const hr_copy *all, const hr_copy_range *ranges, size_t count, hr_staged_tile *tiles,
                             size_t *pageable, size_t *pageable_size) {
    for (size_t i = 0, end = count; i < count; i++) {
        hr_span span = ranges[i].span;
        hr_copy one = {.whole = {.host = ranges[i].host, .device = span.address, .shape = one_row(span.size)}};
        hr_copy_facts facts = {0};
        size_t extent = 0;

        HR_TRY(measure(&one, span, &facts, &extent));
        HR_TRY(hr_stream_check_device(all->stream, span.device));
        if (span.size > 0) {
            HR_TRY(hr_span_check_known(span, span.size));
            HR_TRY(hr_host_is_pinned(all->device, all->direction, one.whole.host, span.size, false,
                                     &facts.host_is_pinned));
        }
        bool stages = span.size > 0 && !facts.host_is_pinned;
        if (stages && !hr_add(*pageable_size, span.size, pageable_size))
            return hr_fail(HR_INVALID_ARGUMENT, "the sum of the ranges' sizes overflows");
        tiles[stages ? (*pageable)++ : --end].whole = one.whole;
    }
    return HR_OK;
}

static hr_status run_many(const hr_copy *all, const hr_copy_range *ranges, size_t count, hr_staged_tile *tiles) {
    hr_copy_facts together = {.direction = all->direction};
    hr_capture_state capture = {0};
    size_t pageable = 0;
    bool moved = false;

    HR_TRY(hr_capture_state_of(all->stream, &capture));
    if (capture.capturing) return check_capture(all, &together, HR_ROUTE_STAGED);
    HR_TRY(sort_ranges(all, ranges, count, tiles, &pageable, &together.size));
    if (hr_policy_route(&all->device->policy, &together).route == HR_ROUTE_STAGED) {
        HR_TRY(hr_stream_await_turn(all->stream, NULL, NULL));
        HR_TRY(hr_copy_by_staging(all->device, all->direction, tiles, pageable, together.size, &moved));
    }
    for (size_t i = moved ? pageable : 0; i < count; i++) {
        hr_copy one = *all;
        hr_route route = HR_ROUTE_AUTO;

        one.whole = tiles[i].whole;
        HR_TRY(submit(&one, (hr_span){.address = one.whole.device, .size = one.whole.shape.width, .device = one.device},
                      &route));
    }
    return HR_OK;
}

hr_status hr_copy_many(hr_direction direction, const hr_copy_range *ranges, size_t count, hr_stream *stream) {
    hr_status status;

    if (!stream || (!ranges && count > 0)) return hr_fail_null(!stream ? "stream" : "ranges");
    if ((unsigned)direction > HR_DOWNLOAD) return hr_fail(HR_INVALID_ARGUMENT, "%d is no direction", (int)direction);
    if (count == 0) return hr_stream_synchronize(stream);
    hr_copy all = {.device = stream->device, .direction = direction, .stream = stream};
    hr_staged_tile *tiles = calloc(count, sizeof *tiles);
    if (!tiles) return hr_fail_memory("a list of copies");
    HR_ON_DEVICE(status, all.device, run_many(&all, ranges, count, tiles));
    free(tiles);
    return status;
}

hr_status hr_download_at_once(void *to, hr_span from) {
    hr_copy copy = {.device = from.device,
                    .direction = HR_DOWNLOAD,
                    .whole = {.host = to, .device = from.address, .shape = one_row(from.size)}};
    hr_route route = HR_ROUTE_AUTO;

    return submit(&copy, from, &route);
}

hr_status hr_upload_2d(hr_span to, const void *from, hr_rows shape, const hr_copy_options *options) {
    return copy_rows(HR_UPLOAD, to, (void *)from, shape, options);
}

hr_status hr_download_2d(void *to, hr_span from, hr_rows shape, const hr_copy_options *options) {
    return copy_rows(HR_DOWNLOAD, from, to, shape, options);
}

hr_status hr_upload_with(hr_span to, const void *from, size_t size, const hr_copy_options *options) {
    return hr_upload_2d(to, from, one_row(size), options);
}

hr_status hr_download_with(void *to, hr_span from, size_t size, const hr_copy_options *options) {
    return hr_download_2d(to, from, one_row(size), options);
}

hr_status hr_upload(hr_span to, const void *from, size_t size) { return hr_upload_with(to, from, size, NULL); }

hr_status hr_download(void *to, hr_span from, size_t size) { return hr_download_with(to, from, size, NULL); }

hr_status hr_upload_async(hr_span to, const void *from, size_t size, hr_stream *stream) {
    hr_copy_options options = {.struct_size = sizeof options, .stream = stream, .asynchronous = true};

    return hr_upload_with(to, from, size, &options);
}

hr_status hr_download_async(void *to, hr_span from, size_t size, hr_stream *stream) {
    hr_copy_options options = {.struct_size = sizeof options, .stream = stream, .asynchronous = true};

    return hr_download_with(to, from, size, &options);
}

hr_status hr_route_for(const hr_device *device, hr_direction direction, size_t size, bool host_is_pinned,
                       hr_route *route, const char **reason) {
    hr_copy_facts facts = {.direction = direction, .size = size, .host_extent = size, .host_is_pinned = host_is_pinned};
    hr_choice choice;

    if (!device || !route) return hr_fail_null(!device ? "device" : "route");
    if ((unsigned)direction > HR_DOWNLOAD) return hr_fail(HR_INVALID_ARGUMENT, "%d is no direction", (int)direction);
    hr_status status = choose(&device->policy, &facts, HR_ROUTE_AUTO, &choice);
    *route = choice.route;
    if (reason) *reason = choice.reason;
    return status;
}
