/* Reading a checkpoint into the page cache while a GPU's driver starts, which takes a good part of a second. */
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_limits.h"
#include "base/os_memory.h"
#include "base/settings.h"
#include "base/sized.h"
#include "format/catalogue.h"
#include "headrace/load.h"
#include "policy/reading.h"

enum { THREADS = 16 };

typedef struct prefetcher {
    const hr_checkpoint *checkpoint;
    size_t *tensors; /* owned */
    size_t count;
    _Atomic uint64_t fetched;

    hr_mutex lock; /* over what follows */
    size_t next;   /* of the tensors */
    size_t file;
    uint64_t offset; /* in that file, up to which huge pages have been taken */
    uint64_t budget;
} prefetcher;

/* The next huge page that holds bytes of a chosen tensor. */
static bool take(prefetcher *self, size_t *file, uint64_t *offset) {
    bool found = false;

    hr_lock(&self->lock);
    for (; !found && self->next < self->count && self->budget >= HR_HUGE_PAGE; self->next += !found) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(self->checkpoint, self->tensors[self->next]);

        *file = tensor->file;
        *offset = hr_max(hr_round_down(tensor->offset, HR_HUGE_PAGE), tensor->file == self->file ? self->offset : 0);
        found = tensor->size > 0 && *offset < tensor->offset + tensor->size;
    }
    if (found) {
        self->file = *file;
        self->offset = *offset + HR_HUGE_PAGE;
        self->budget -= HR_HUGE_PAGE;
    }
    hr_unlock(&self->lock);
    return found;
}

/* Any fault is left for the load to report. */
static void *fetch(void *argument) {
    prefetcher *self = argument;
    hr_reader reader = {0};
    uint64_t offset = 0;
    size_t file = 0;

    while (take(self, &file, &offset)) {
        hr_source *source = hr_checkpoint_source(self->checkpoint, file);
        size_t size = hr_min(HR_HUGE_PAGE, source->size - offset);

        if (reader.source != source) hr_reader_close(&reader);
        if (!hr_policy_prefetches(&source->traits, false, SIZE_MAX)) break;
        if (!reader.source && hr_reader_open(source, false, &reader) != HR_OK) break;
        hr_reader_prefetch(&reader, offset, size);
        self->fetched += size;
    }
    hr_reader_close(&reader);
    return NULL;
}

static bool is_cold(const prefetcher *self) {
    for (size_t i = 0; i < self->count; i++) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(self->checkpoint, self->tensors[i]);

        /* The header's reader has brought in what follows it. */
        if (tensor->size == 0 || (tensor->offset + tensor->size < 16 * HR_MIB && i + 1 < self->count)) continue;
        return !hr_source_is_resident(hr_checkpoint_source(self->checkpoint, tensor->file), tensor->offset,
                                      tensor->size);
    }
    return false;
}

hr_status hr_load_open_device(const hr_checkpoint *checkpoint, const hr_load_options *options, const char *name,
                              const hr_settings *settings, uint64_t *bytes_read, hr_device **out) {
    prefetcher self = {.checkpoint = checkpoint};
    hr_setting_info list[HR_SETTING_COUNT];
    hr_thread threads[THREADS];
    hr_load_options chosen;
    hr_settings gathered;
    size_t started = 0;

    if (out) *out = NULL;
    if (!checkpoint || !bytes_read) return hr_fail_null(!checkpoint ? "checkpoint" : "bytes_read");
    *bytes_read = 0;
    HR_TRY(hr_settings_gather(settings, &gathered, list));
    HR_TRY(hr_sized_read(options, "hr_load_options", &chosen, sizeof chosen));
    self.tensors =
        calloc(hr_max(hr_max(chosen.tensor_count, hr_checkpoint_tensor_count(checkpoint)), 1), sizeof(size_t));
    if (!self.tensors) return hr_fail_memory("the plan of a load");
    hr_status status = hr_load_choose(checkpoint, options, self.tensors, &self.count);

    hr_mutex_init(&self.lock);
    if (status == HR_OK) self.budget = hr_policy_early_bytes(&gathered, hr_available_ram(""));
    for (bool wanted = self.budget > 0 && is_cold(&self); wanted && started < THREADS; started += wanted)
        wanted = hr_thread_start(&threads[started], fetch, &self);
    if (status == HR_OK) status = hr_device_open(name, settings, out);
    hr_lock(&self.lock);
    self.budget = 0;
    hr_unlock(&self.lock);
    while (started > 0) hr_thread_join(threads[--started]);
    hr_mutex_destroy(&self.lock);
    free(self.tensors);
    *bytes_read = self.fetched;
    return status;
}
