#include "transfer/outbox.h"

#include <string.h>

void hr_outbox_init(hr_outbox *outbox, hr_device *device, void *stream, size_t batch_size) {
    *outbox = (hr_outbox){.device = device, .stream = stream, .batch_size = batch_size, .open = 1};
    hr_mutex_init(&outbox->posting);
    hr_mutex_init(&outbox->sending);
}

void hr_outbox_destroy(hr_outbox *outbox) {
    hr_entry entry;

    if (outbox->open > 1 && hr_device_enter_to_free(outbox->device, &entry)) {
        for (size_t i = 0; i < HR_OUTBOX_EVENTS; i++) {
            if (outbox->events[i]) outbox->device->driver->event_destroy(outbox->events[i]);
        }
        hr_device_leave(outbox->device, &entry);
    }
    hr_mutex_destroy(&outbox->posting);
    hr_mutex_destroy(&outbox->sending);
}

static hr_status send_open(hr_outbox *outbox) {
    const hr_driver *driver = outbox->device->driver;
    hr_tile tiles[HR_LARGEST_BATCH];

    hr_lock(&outbox->posting);
    uint64_t batch = outbox->open++;
    size_t count = outbox->count;
    memcpy(tiles, outbox->tiles, count * sizeof *tiles);
    outbox->count = outbox->bytes = 0;
    outbox->due = false;
    hr_unlock(&outbox->posting);

    void **event = &outbox->events[batch % HR_OUTBOX_EVENTS];
    if (!*event) HR_TRY(driver->event_create(event));
    if (count > 0 && hr_outbox_batches(outbox->device)) {
        HR_TRY(driver->host_copy_batch(tiles, count, outbox->stream));
    } else {
        for (size_t i = 0; i < count; i++) HR_TRY(driver->host_copy(HR_UPLOAD, &tiles[i], outbox->stream));
    }
    HR_TRY(driver->event_record(*event, outbox->stream));
    outbox->sent = batch;
    return HR_OK;
}

/* Every batch before `batch` has been taken, so it is either sent or the open one. */
static hr_status see_sent(hr_outbox *outbox, uint64_t batch) {
    if (outbox->sent >= batch) return HR_OK;
    hr_lock(&outbox->sending);
    if (outbox->status != HR_OK) {
        hr_message_restore(&outbox->message);
    } else if (outbox->sent < batch) {
        outbox->status = send_open(outbox);
        if (outbox->status != HR_OK) hr_message_save(&outbox->message);
    }
    hr_status status = outbox->status;
    hr_unlock(&outbox->sending);
    return status;
}

/* No batch takes a strided copy, so it goes at once, and the event of the batch that is open afterwards marks it. */
static hr_status send_rows(hr_outbox *outbox, const hr_tile *tile, uint64_t *batch) {
    hr_status status = outbox->device->driver->host_copy(HR_UPLOAD, tile, outbox->stream);

    hr_lock(&outbox->posting);
    *batch = outbox->open;
    hr_unlock(&outbox->posting);
    return status;
}

hr_status hr_outbox_post(hr_outbox *outbox, const hr_tile *tile, uint64_t *batch) {
    if (tile->shape.rows > 1) return send_rows(outbox, tile, batch);
    for (bool posted = false; !posted;) {
        hr_lock(&outbox->posting);
        *batch = outbox->open;
        posted = outbox->count < HR_LARGEST_BATCH;
        if (posted) {
            outbox->tiles[outbox->count++] = *tile;
            outbox->bytes += tile->shape.width;
        }
        bool filled = !outbox->due && outbox->bytes >= outbox->batch_size;
        outbox->due = outbox->due || filled;
        hr_unlock(&outbox->posting);
        if (filled || !posted) HR_TRY(see_sent(outbox, *batch));
    }
    return HR_OK;
}

hr_status hr_outbox_flush(hr_outbox *outbox) {
    hr_lock(&outbox->posting);
    uint64_t last = outbox->count > 0 ? outbox->open : outbox->open - 1;
    hr_unlock(&outbox->posting);
    return see_sent(outbox, last);
}

hr_status hr_outbox_wait(hr_outbox *outbox, uint64_t batch) {
    uint64_t finished = outbox->finished;

    if (finished >= batch) return HR_OK;
    HR_TRY(see_sent(outbox, batch));
    HR_TRY(outbox->device->driver->event_synchronize(outbox->events[batch % HR_OUTBOX_EVENTS]));
    while (finished < batch && !atomic_compare_exchange_weak(&outbox->finished, &finished, batch)) continue;
    return HR_OK;
}
