/* Loading a checkpoint's tensors: into our memory, into the caller's spans, or where a callback says. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "format/catalogue.h"
#include "load/cast.h"
#include "load/loader.h"

struct hr_weights {
    hr_buffer *buffer; /* owned */
    size_t count;
    hr_span spans[]; /* by tensor number; with no device if it was not loaded */
};

/* What the options say of one tensor. */
typedef struct wish {
    bool chosen;
    const hr_view *view;
} wish;

/* For a range of numbers only, so that a loop of loads of one tensor each takes linear time. */
typedef struct wish_list {
    wish *wishes; /* owned */
    size_t first;
    size_t end;
} wish_list;

static hr_status fail_for_tensor(hr_status status, const hr_checkpoint *checkpoint, size_t number, const char *cause) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, number);

    return hr_fail(status, "%s: tensor '%s': %s", hr_checkpoint_file(checkpoint, tensor->file)->path,
                   hr_shorten(tensor->name.data, tensor->name.size).text, cause);
}

static hr_status check_number(const hr_checkpoint *checkpoint, size_t number) {
    size_t count = hr_checkpoint_tensor_count(checkpoint);

    if (number < count) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%s has %zu tensors, so none has the number %zu",
                   hr_checkpoint_path(checkpoint), count, number);
}

static hr_status take_in(const hr_checkpoint *checkpoint, size_t number, wish_list *list) {
    HR_TRY(check_number(checkpoint, number));
    list->first = hr_min(list->first, number);
    list->end = hr_max(list->end, number + 1);
    return HR_OK;
}

/* Checks the options, and makes room for the tensors from the first that they speak of to the last. */
static hr_status create_wishes(const hr_checkpoint *checkpoint, const hr_load_options *options, wish_list *out) {
    size_t count = hr_checkpoint_tensor_count(checkpoint);

    *out = options->tensors ? (wish_list){.first = count} : (wish_list){.end = count};
    if (!options->tensors && options->tensor_count > 0) return hr_fail_null("hr_load_options.tensors");
    for (size_t i = 0; i < options->tensor_count; i++) HR_TRY(take_in(checkpoint, options->tensors[i], out));
    if (options->float_dtype && !hr_cast_writes(options->float_dtype)) {
        return hr_fail(HR_INVALID_ARGUMENT, "hr_load_options.float_dtype must be F64, F32, F16, BF16 or 0");
    }
    if (!options->views && options->view_count > 0) return hr_fail_null("hr_load_options.views");
    for (size_t i = 0; i < options->view_count; i++) HR_TRY(take_in(checkpoint, options->views[i].tensor, out));

    out->first = hr_min(out->first, out->end);
    out->wishes = calloc(hr_max(out->end - out->first, 1), sizeof *out->wishes);
    return out->wishes ? HR_OK : hr_fail_memory("the plan of a load");
}

static wish *wish_for(const wish_list *list, size_t number) { return &list->wishes[number - list->first]; }

static void mark_chosen(const hr_checkpoint *checkpoint, const hr_load_options *options, const wish_list *list) {
    if (options->tensors) {
        for (size_t i = 0; i < options->tensor_count; i++) wish_for(list, options->tensors[i])->chosen = true;
        return;
    }
    for (size_t i = list->first; i < list->end; i++) {
        wish_for(list, i)->chosen = options->include_unlisted || !hr_checkpoint_tensor(checkpoint, i)->unlisted;
    }
}

static hr_status mark_views(const hr_checkpoint *checkpoint, const hr_load_options *options, const wish_list *list) {
    for (size_t i = 0; i < options->view_count; i++) {
        size_t number = options->views[i].tensor;
        wish *wished = wish_for(list, number);

        if (wished->view) return fail_for_tensor(HR_INVALID_ARGUMENT, checkpoint, number, "it has two views");
        wished->view = &options->views[i];
    }
    return HR_OK;
}

static hr_status resolve(const hr_checkpoint *checkpoint, size_t number, const hr_view *view, hr_dtype float_dtype,
                         hr_share *out) {
    hr_status status = hr_view_resolve(hr_checkpoint_tensor(checkpoint, number), view, float_dtype, out);

    return status == HR_OK ? HR_OK : fail_for_tensor(status, checkpoint, number, hr_last_error());
}

hr_status hr_view_size(const hr_checkpoint *checkpoint, const hr_view *view, uint64_t *out) {
    hr_share share;

    if (out) *out = 0;
    if (!checkpoint || !view || !out) return hr_fail_null(!checkpoint ? "checkpoint" : !view ? "view" : "out");
    HR_TRY(check_number(checkpoint, view->tensor));
    HR_TRY(resolve(checkpoint, view->tensor, view, 0, &share));
    free(share.pattern);
    *out = share.size;
    return HR_OK;
}

static hr_status add_items(hr_loader *loader, const hr_checkpoint *checkpoint, const wish_list *list) {
    hr_share share;

    mark_chosen(checkpoint, &loader->options, list);
    HR_TRY(mark_views(checkpoint, &loader->options, list));
    for (size_t i = list->first; i < list->end; i++) {
        if (!wish_for(list, i)->chosen) continue;
        HR_TRY(resolve(checkpoint, i, wish_for(list, i)->view, loader->options.float_dtype, &share));
        loader->items[loader->item_count++] = (hr_item){.source = hr_checkpoint_tensor(checkpoint, i)->file,
                                                        .offset = share.offset,
                                                        .size = share.size,
                                                        .pattern = share.pattern,
                                                        .number = i};
    }
    return HR_OK;
}

static hr_status begin(hr_loader *loader, const hr_checkpoint *checkpoint, hr_device *device,
                       const hr_load_options *options) {
    HR_TRY(hr_loader_init(loader, device, options));
    if (!checkpoint) return hr_fail_null("checkpoint");

    size_t count = hr_checkpoint_tensor_count(checkpoint);
    if (loader->options.tensors) count = hr_min(count, loader->options.tensor_count);
    HR_TRY(hr_loader_reserve(loader, hr_checkpoint_file_count(checkpoint), count));
    for (size_t i = 0; i < hr_checkpoint_file_count(checkpoint); i++) {
        hr_load_source_init(&loader->sources[loader->source_count++], hr_checkpoint_source(checkpoint, i), false);
    }

    wish_list list;
    HR_TRY(create_wishes(checkpoint, &loader->options, &list));
    hr_status status = add_items(loader, checkpoint, &list);
    free(list.wishes);
    return status;
}

static void evict_sources(const hr_loader *loader) {
    for (size_t i = 0; i < loader->source_count; i++) {
        hr_source_evict(loader->sources[i].source, 0, loader->sources[i].source->size);
    }
}

/* The driver's figure for free memory is never asked first: only a failed allocation refuses a model. */
static hr_status allocate(const hr_loader *loader, const hr_checkpoint *checkpoint, size_t size, hr_buffer **out) {
    hr_device *device = loader->device;
    hr_status status = hr_buffer_create(device, size, out);

    /* An integrated device's driver may not reclaim the page cache, where these very files may be. */
    if (status == HR_OUT_OF_MEMORY && device->policy.traits.integrated) {
        evict_sources(loader);
        status = hr_buffer_create(device, size, out);
    }
    if (status != HR_OUT_OF_MEMORY) return status;
    return hr_fail(status,
                   "%s: its %zu bytes of tensors do not fit in the free memory of %s, which has %" PRIu64
                   " bytes in all (%s)",
                   hr_checkpoint_path(checkpoint), size, device->name, device->info.total_memory, hr_last_error());
}

static hr_status create_weights(hr_loader *loader, const hr_checkpoint *checkpoint, hr_weights **out) {
    size_t count = hr_checkpoint_tensor_count(checkpoint);
    size_t size = 0;

    for (size_t i = 0; i < loader->item_count; i++) {
        /* An item has less than 2^63 bytes, so rounding it up cannot overflow. */
        if (!hr_add(size, hr_round_up(loader->items[i].size, HR_ALIGNMENT), &size)) {
            return hr_fail(HR_OUT_OF_MEMORY, "%s: its tensors' sizes overflow", hr_checkpoint_path(checkpoint));
        }
    }
    hr_weights *weights = *out = calloc(1, sizeof *weights + count * sizeof *weights->spans);
    if (!weights) return hr_fail_memory("the table of weights");
    weights->count = count;
    HR_TRY(allocate(loader, checkpoint, size, &weights->buffer));

    size_t at = 0;
    for (size_t i = 0; i < loader->item_count; i++) {
        hr_item *item = &loader->items[i];

        HR_TRY(hr_span_slice(hr_buffer_span(weights->buffer), at, item->size, &weights->spans[item->number]));
        item->address = weights->spans[item->number].address;
        at += hr_round_up(item->size, HR_ALIGNMENT);
    }
    loader->owns_padding = true;
    return HR_OK;
}

hr_status hr_load(const hr_checkpoint *checkpoint, hr_device *device, const hr_load_options *options,
                  hr_weights **out) {
    hr_weights *weights = NULL;
    hr_loader loader;

    if (!out) return hr_fail_null("out");
    *out = NULL;
    hr_status status = begin(&loader, checkpoint, device, options);
    if (status == HR_OK) status = create_weights(&loader, checkpoint, &weights);
    if (status == HR_OK) status = hr_loader_run(&loader);
    hr_loader_destroy(&loader);
    if (status == HR_OK) {
        *out = weights;
    } else {
        hr_weights_destroy(weights);
    }
    return status;
}

hr_status hr_weights_span(const hr_weights *weights, size_t tensor, hr_span *out) {
    if (!weights || !out) return hr_fail_null(!weights ? "weights" : "out");
    *out = tensor < weights->count ? weights->spans[tensor] : (hr_span){0};
    return out->device ? HR_OK : hr_fail(HR_NOT_FOUND, "tensor number %zu was not loaded", tensor);
}

void hr_weights_destroy(hr_weights *weights) {
    if (!weights) return;
    hr_buffer_destroy(weights->buffer);
    free(weights);
}

static hr_status set_span(const hr_loader *loader, const hr_checkpoint *checkpoint, hr_item *item, hr_span span) {
    hr_status status = hr_loader_set_span(loader, item, span);

    return status == HR_OK ? HR_OK : fail_for_tensor(status, checkpoint, item->number, hr_last_error());
}

hr_status hr_load_into(const hr_checkpoint *checkpoint, hr_device *device, const hr_span *spans,
                       const hr_load_options *options) {
    hr_loader loader;
    hr_status status = begin(&loader, checkpoint, device, options);

    if (status == HR_OK && !spans && loader.item_count > 0) status = hr_fail_null("spans");
    for (size_t i = 0; i < loader.item_count && status == HR_OK; i++) {
        status = set_span(&loader, checkpoint, &loader.items[i], spans[loader.items[i].number]);
    }
    if (status == HR_OK) status = hr_loader_check_overlap(&loader, "tensors");
    if (status == HR_OK) status = hr_loader_run(&loader);
    hr_loader_destroy(&loader);
    return status;
}

typedef struct placer {
    const hr_loader *loader;
    const hr_checkpoint *checkpoint;
    hr_place_fn place;
    void *user;
} placer;

static hr_status place_item(void *context, hr_item *item) {
    const placer *self = context;
    hr_span span = {0};

    if (!self->place(self->user, item->number, &span)) {
        /* The caller's allocator may have met what allocate() does, and can then try again. */
        if (self->loader->device->policy.traits.integrated) evict_sources(self->loader);
        return fail_for_tensor(HR_CANCELLED, self->checkpoint, item->number,
                               "it was given no place, so the load stopped");
    }
    return set_span(self->loader, self->checkpoint, item, span);
}

hr_status hr_load_placed(const hr_checkpoint *checkpoint, hr_device *device, hr_place_fn place, void *user,
                         const hr_load_options *options) {
    hr_loader loader;
    placer self = {.loader = &loader, .checkpoint = checkpoint, .place = place, .user = user};

    if (!place) return hr_fail_null("place");
    hr_status status = begin(&loader, checkpoint, device, options);
    loader.place = place_item;
    loader.context = &self;
    if (status == HR_OK) status = hr_loader_run(&loader);
    hr_loader_destroy(&loader);
    return status;
}
