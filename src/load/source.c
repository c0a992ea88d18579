#include "load/source.h"

#include "base/error.h"

void hr_load_source_init(hr_load_source *self, hr_source *source, bool owned) {
    *self = (hr_load_source){.source = source, .owned = owned};
    hr_mutex_init(&self->lock);
}

void hr_load_source_destroy(hr_load_source *self) {
    hr_reader_close(&self->reader);
    if (self->owned) hr_source_close(self->source);
    hr_mutex_destroy(&self->lock);
}

static hr_status open_reader(hr_load_source *self, bool spare_cache) {
    HR_TRY(hr_reader_open(self->source, spare_cache, &self->reader));
    self->cold = !self->reader.spares_cache && self->source->traits.storage == HR_STORAGE_DISK &&
                 self->chunks_left > 1 && hr_reader_residence(&self->reader, 0, self->source->size) == HR_NOT_CACHED;
    return HR_OK;
}

hr_status hr_load_source_begin_chunk(hr_load_source *self, bool spare_cache) {
    hr_lock(&self->lock);
    hr_status status = self->reader.source ? HR_OK : open_reader(self, spare_cache);
    hr_unlock(&self->lock);
    return status;
}

hr_status hr_load_source_end_chunk(hr_load_source *self) {
    hr_status status = HR_OK;

    hr_lock(&self->lock);
    if (--self->chunks_left == 0) {
        status = hr_reader_check(&self->reader);
        hr_reader_close(&self->reader);
    }
    hr_unlock(&self->lock);
    return status;
}
