#include "transfer/routes.h"

#include "base/checked.h"
#include "base/error.h"
#include "device/await.h"
#include "transfer/pipeline.h"
#include "transfer/relay.h"

/* Below this, a piece costs more in driver calls than overlap or another thread wins. */
static const size_t smallest_piece = 256 * HR_KIB;
static const size_t bytes_worth_a_thread = HR_MIB;

/* The relay starts sooner, and the pipeline runs faster. On an H100 they draw level between 256 and 512 MiB. */
static const size_t smallest_relayed = 2 * HR_MIB;
static const size_t largest_relayed_alone = 256 * HR_MIB;

static hr_status queue_windows(const hr_copy *copy, size_t window, void *stream) {
    hr_tiling windows = hr_tiling_make(&copy->whole, window, copy->whole.shape.host_pitch);

    for (size_t i = 0; i < windows.count; i++) {
        hr_tile tile = hr_tiling_at(&windows, i);

        HR_TRY(copy->device->driver->host_copy(copy->direction, &tile, stream));
    }
    return HR_OK;
}

hr_status hr_copy_by_driver(const hr_copy *copy, size_t window) {
    hr_pool *pool = NULL;
    hr_own_stream *ours = NULL;

    if (!copy->stream) {
        HR_TRY(hr_pool_of(copy->device, &pool));
        HR_TRY(hr_pool_lease_stream(pool, &ours));
    }
    void *stream = copy->stream ? copy->stream->native : ours->native;
    hr_status status = queue_windows(copy, window, stream);
    if (!copy->asynchronous) status = hr_wait_after(status, copy->device, stream);
    hr_pool_return_stream(pool, ours);
    return status;
}

hr_status hr_copy_on_default_stream(const hr_copy *copy) {
    hr_status status = copy->device->driver->host_copy(copy->direction, &copy->whole, NULL);
    hr_message message;

    if (status == HR_OK) return hr_default_stream_finish(copy->device);
    hr_message_save(&message);
    (void)hr_default_stream_finish(copy->device);
    hr_message_restore(&message);
    return status;
}

static size_t piece_size(size_t size, size_t pieces, size_t largest) {
    return hr_min(hr_max(hr_round_up(size / pieces, HR_CHUNK_UNIT), smallest_piece), largest);
}

/* The bounce's halves take turns: the device fills one while this thread empties the other. */
static hr_status bounce_through(const hr_copy *copy, const hr_slot *bounce, void *stream) {
    const hr_driver *driver = copy->device->driver;
    hr_rows shape = copy->whole.shape;
    size_t half = copy->device->policy.chunk_size / 2;
    hr_tiling pieces = hr_tiling_make(&copy->whole, piece_size(shape.width * shape.rows, 4, half), shape.width);

    for (size_t i = 0; i <= pieces.count; i++) {
        hr_status status = HR_OK;

        if (i < pieces.count) {
            hr_tile next = hr_tile_in_slot(hr_tiling_at(&pieces, i), bounce->host + i % 2 * half);

            status = driver->host_copy(HR_DOWNLOAD, &next, stream);
        }
        if (i > 0) {
            hr_tile arrived = hr_tiling_at(&pieces, i - 1);

            hr_tile_unpack(&arrived, bounce->host + (i - 1) % 2 * half);
        }
        if (i < pieces.count) HR_TRY(hr_wait_after(status, copy->device, stream));
    }
    return HR_OK;
}

hr_status hr_copy_by_bounce(const hr_copy *copy, bool *pinned) {
    hr_pool *pool = NULL;
    hr_own_stream *stream = NULL;
    hr_slot *bounce = NULL;

    HR_TRY(hr_pool_of(copy->device, &pool));
    HR_TRY(hr_pool_lease_stream(pool, &stream));
    hr_status status = hr_pool_lease_bounce(pool, &bounce);
    *pinned = status == HR_OK;
    if (status == HR_OK) status = bounce_through(copy, bounce, stream->native);
    hr_pool_return(pool, bounce);
    hr_pool_return_stream(pool, stream);
    return status;
}

typedef struct staging {
    const hr_staged_tile *tiles;
    size_t count;
} staging;

static hr_tile chunk_at(const staging *job, size_t chunk) {
    size_t low = 0;

    for (size_t high = job->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;

        *(job->tiles[middle].first_chunk <= chunk ? &low : &high) = middle;
    }
    return hr_tiling_at(&job->tiles[low].chunks, chunk - job->tiles[low].first_chunk);
}

static hr_status start_upload(void *context, size_t chunk, hr_carrier *carrier, char *slot) {
    hr_tile tile = chunk_at(context, chunk);
    hr_tile packed = hr_tile_in_slot(tile, slot);

    hr_tile_pack(&tile, slot);
    return hr_carrier_copy(carrier, HR_UPLOAD, &packed);
}

static hr_status start_download(void *context, size_t chunk, hr_carrier *carrier, char *slot) {
    hr_tile packed = hr_tile_in_slot(chunk_at(context, chunk), slot);

    return hr_carrier_copy(carrier, HR_DOWNLOAD, &packed);
}

static hr_status finish_download(void *context, size_t chunk, const char *slot) {
    hr_tile tile = chunk_at(context, chunk);

    hr_tile_unpack(&tile, slot);
    return HR_OK;
}

static hr_status run_pipeline(hr_device *device, hr_direction direction, hr_staged_tile *tiles, size_t count,
                              size_t size, bool *moved) {
    size_t threads = hr_clamp(size / bytes_worth_a_thread, 1, device->policy.threads);
    size_t piece = piece_size(size, threads * 4, device->policy.chunk_size);
    bool up = direction == HR_UPLOAD;
    hr_job job = {.device = device,
                  .context = &(staging){tiles, count},
                  .threads = threads,
                  .slots = HR_PINNED_SLOTS,
                  .start = up ? start_upload : start_download,
                  .finish = up ? NULL : finish_download};
    hr_job_outcome outcome;

    for (size_t i = 0; i < count; i++) {
        tiles[i].chunks = hr_tiling_make(&tiles[i].whole, piece, tiles[i].whole.shape.width);
        tiles[i].first_chunk = job.chunks;
        job.chunks += tiles[i].chunks.count;
    }
    hr_status status = hr_pipeline_run(&job, &outcome);
    *moved = outcome.threads > 0;
    return status;
}

hr_status hr_copy_by_staging(hr_device *device, hr_direction direction, hr_staged_tile *tiles, size_t count,
                             size_t size, bool *moved) {
    /* The relay gives up at exit, where the CPU device must still work. */
    if (direction != HR_UPLOAD || count > 1 || tiles->whole.shape.rows > 1 || size < smallest_relayed ||
        hr_process_is_exiting())
        return run_pipeline(device, direction, tiles, count, size, moved);
    size_t uploads = ++device->staged_uploads;
    hr_status status = uploads == 1 && size > largest_relayed_alone
                           ? run_pipeline(device, direction, tiles, count, size, moved)
                           : hr_relay_upload(device, &tiles->whole, moved);
    device->staged_uploads--;
    return status;
}
