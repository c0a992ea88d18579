/* Choosing a checkpoint's tensors, and the blocking loads of them: into our memory, into the caller's spans, or where
 * a callback says. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/sized.h"
#include "format/catalogue.h"
#include "load/loader.h"
#include "load/strided.h"

struct hr_weights {
    hr_buffer *buffer; /* owned */
    size_t count;
    hr_span spans[]; /* by tensor number; with no device if it was not loaded */
};

static int by_number(const void *left, const void *right) {
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;

    return (a > b) - (a < b);
}

_Static_assert(offsetof(hr_view, tensor) == 0, "by_number() orders views too");

hr_status hr_load_choose(const hr_checkpoint *checkpoint, const hr_load_options *options, size_t *tensors,
                         size_t *count) {
    hr_load_options given;

    if (count) *count = 0;
    if (!checkpoint || !tensors || !count)
        return hr_fail_null(!checkpoint ? "checkpoint" : !tensors ? "tensors" : "count");
    HR_TRY(hr_sized_read(options, "hr_load_options", &given, sizeof given));
    if (!given.tensors) {
        if (given.tensor_count > 0) return hr_fail_null("hr_load_options.tensors");
        for (size_t i = 0; i < hr_checkpoint_tensor_count(checkpoint); i++) {
            if (given.include_unlisted || !hr_checkpoint_tensor(checkpoint, i)->unlisted) tensors[(*count)++] = i;
        }
        return HR_OK;
    }
    for (size_t i = 0; i < given.tensor_count; i++) {
        HR_TRY(hr_check_tensor_number(checkpoint, given.tensors[i]));
        tensors[i] = given.tensors[i];
    }
    qsort(tensors, given.tensor_count, sizeof *tensors, by_number);
    for (size_t i = 0; i < given.tensor_count; i++) {
        if (i == 0 || tensors[i] != tensors[*count - 1]) tensors[(*count)++] = tensors[i];
    }
    return HR_OK;
}

static void *allocate_array(hr_loader *loader, size_t count, size_t each) {
    size_t size;

    return hr_multiply(count, each, &size) ? hr_arena_allocate(&loader->arena, size) : NULL;
}

static hr_status sort_views(hr_loader *loader, hr_view **out) {
    const hr_load_options *options = &loader->options;

    if (options->float_dtype && !hr_dtype_can_cast(HR_DTYPE_F32, options->float_dtype))
        return hr_fail(HR_INVALID_ARGUMENT, "hr_load_options.float_dtype must be F64, F32, F16, BF16 or 0");
    if (!options->views && options->view_count > 0) return hr_fail_null("hr_load_options.views");
    hr_view *views = *out = allocate_array(loader, options->view_count, sizeof *views);
    if (!views) return hr_fail_memory("the plan of a load");
    for (size_t i = 0; i < options->view_count; i++) {
        HR_TRY(hr_check_tensor_number(loader->checkpoint, options->views[i].tensor));
        views[i] = options->views[i];
    }
    qsort(views, options->view_count, sizeof *views, by_number);
    for (size_t i = 1; i < options->view_count; i++) {
        if (views[i].tensor != views[i - 1].tensor) continue;
        return hr_blame_tensor(hr_fail(HR_INVALID_ARGUMENT, "it has two views"), loader->checkpoint, views[i].tensor);
    }
    return HR_OK;
}

static hr_status make_item(hr_loader *loader, size_t number, const hr_view *views, hr_item *out) {
    const hr_view *view = bsearch(&number, views, loader->options.view_count, sizeof *views, by_number);
    const hr_tensor_info *tensor = hr_checkpoint_tensor(loader->checkpoint, number);
    hr_box box;

    /* With tens of thousands of tensors, the link would wait milliseconds for their boxes. */
    if (!view && !tensor->strides && !tensor->obstacle &&
        !hr_dtype_can_cast(tensor->dtype, loader->options.float_dtype)) {
        out->offset = tensor->offset;
        out->size = tensor->size;
        return HR_OK;
    }
    hr_move move = {.view = view ? *view : (hr_view){.tensor = number}};
    HR_TRY(hr_box_resolve(loader->checkpoint, &move, loader->options.float_dtype, &box));
    if (tensor->strides && box.size > 0) {
        hr_view *kept = allocate_array(loader, 1, sizeof *kept);

        if (!kept) return hr_fail_memory("the plan of a load");
        *kept = move.view;
        out->strided = kept;
        box.offset = tensor->origin;
        box.rank = 0;
    }
    return hr_item_shape(out, &box, loader->device->policy.traits.host_addressable, &loader->arena);
}

/* Unless the tensors are `certain` to be loaded, one that cannot be counts as empty, and fails only its own move. */
static hr_status choose(hr_loader *loader, const hr_checkpoint *checkpoint, hr_device *device,
                        const hr_load_options *options, bool certain, hr_item **items, size_t *count) {
    hr_view *views = NULL;

    HR_TRY(hr_loader_init(loader, device, options));
    if (!checkpoint) return hr_fail_null("checkpoint");
    loader->checkpoint = checkpoint;
    HR_TRY(hr_loader_reserve(loader, hr_checkpoint_file_count(checkpoint)));
    for (size_t i = 0; i < loader->input_count; i++) loader->inputs[i].source = hr_checkpoint_source(checkpoint, i);

    size_t most = loader->options.tensors ? loader->options.tensor_count : hr_checkpoint_tensor_count(checkpoint);
    size_t *numbers = allocate_array(loader, most, sizeof *numbers);
    if (!numbers) return hr_fail_memory("the plan of a load");
    HR_TRY(hr_load_choose(checkpoint, options, numbers, count));
    HR_TRY(sort_views(loader, &views));
    *items = allocate_array(loader, *count, sizeof **items);
    if (!*items) return hr_fail_memory("the plan of a load");
    for (size_t i = 0; i < *count; i++) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, numbers[i]);

        (*items)[i] = (hr_item){.source = tensor->file, .number = numbers[i]};
        if (certain || !tensor->obstacle) HR_TRY(make_item(loader, numbers[i], views, &(*items)[i]));
    }
    return HR_OK;
}

hr_status hr_loader_choose(hr_loader *loader, const hr_checkpoint *checkpoint, hr_device *device,
                           const hr_load_options *options, hr_item **items, size_t *count) {
    return choose(loader, checkpoint, device, options, false, items, count);
}

/* The driver's figure for free memory is never asked first: only a failed allocation refuses a model. */
static hr_status allocate(const hr_loader *loader, size_t size, hr_buffer **out) {
    hr_device *device = loader->device;
    hr_status status = hr_buffer_create(device, size, out);

    if (status == HR_OUT_OF_MEMORY && hr_loader_make_room(loader)) status = hr_buffer_create(device, size, out);
    if (status != HR_OUT_OF_MEMORY) return status;
    return hr_fail(
        status,
        "%s: its %zu bytes of tensors do not fit in the free memory of %s, which has %" PRIu64 " bytes in all (%s)",
        hr_checkpoint_path(loader->checkpoint), size, device->name, device->info.total_memory, hr_last_error());
}

static hr_status create_weights(hr_loader *loader, hr_item *items, size_t count, hr_weights **out) {
    size_t tensors = hr_checkpoint_tensor_count(loader->checkpoint);
    size_t size = 0;

    for (size_t i = 0; i < count; i++) {
        /* An item has less than 2^63 bytes, so rounding it up cannot overflow. */
        if (!hr_add(size, hr_round_up(items[i].size, HR_ALIGNMENT), &size))
            return hr_fail(HR_OUT_OF_MEMORY, "%s: its tensors' sizes overflow", hr_checkpoint_path(loader->checkpoint));
    }
    hr_weights *weights = *out = calloc(1, sizeof *weights + tensors * sizeof *weights->spans);
    if (!weights) return hr_fail_memory("the table of weights");
    weights->count = tensors;
    HR_TRY(allocate(loader, size, &weights->buffer));

    char *at = hr_buffer_span(weights->buffer).address;
    for (hr_item *item = items; at && item < items + count; at += hr_round_up(item++->size, HR_ALIGNMENT))
        item->address = at;
    loader->owns_memory = true;
    return HR_OK;
}

static hr_status list_spans(hr_weights *weights, const hr_item *items, size_t count) {
    hr_span all = hr_buffer_span(weights->buffer);

    for (const hr_item *item = items; item < items + count; item++)
        HR_TRY(hr_span_slice(all, (uintptr_t)item->address - (uintptr_t)all.address, item->size,
                             &weights->spans[item->number]));
    return HR_OK;
}

static hr_status submit_strided(hr_loader *loader, const hr_item *whole, hr_list *made) {
    hr_box box;

    HR_TRY(hr_box_resolve(loader->checkpoint, &(hr_move){.view = *whole->strided}, loader->options.float_dtype, &box));
    made->count = 0;
    HR_TRY(hr_items_of_tensor(*whole, hr_checkpoint_tensor(loader->checkpoint, whole->number), &box,
                              loader->reading.capacity, loader->device->policy.traits.host_addressable, &loader->arena,
                              made));
    hr_item *items = allocate_array(loader, made->count, sizeof *items);
    if (!items) return hr_fail_memory("the plan of a load");
    memcpy(items, made->items, made->count * sizeof *items);
    return hr_loader_submit(loader, items, made->count, loader->options.stream, false);
}

static hr_status submit(hr_loader *loader, const hr_item *items, size_t count) {
    hr_status status = HR_OK;
    hr_list made = {0};
    size_t first = 0;

    for (size_t i = 0; i < count && status == HR_OK; i++) {
        if (!items[i].strided) continue;
        if (i > first) status = hr_loader_submit(loader, items + first, i - first, loader->options.stream, false);
        if (status == HR_OK) status = submit_strided(loader, &items[i], &made);
        first = i + 1;
    }
    hr_list_free(&made);
    return status == HR_OK ? hr_loader_submit(loader, items + first, count - first, loader->options.stream, false)
                           : status;
}

static hr_status move_all(hr_loader *loader, const hr_item *items, size_t count) {
    size_t first = hr_min(count, 4096); /* these move while the rest are planned */

    HR_TRY(hr_loader_begin(loader, items, count, true));
    HR_TRY(submit(loader, items, first));
    return first < count ? submit(loader, items + first, count - first) : HR_OK;
}

hr_status hr_load(const hr_checkpoint *checkpoint, hr_device *device, const hr_load_options *options,
                  hr_weights **out) {
    hr_weights *weights = NULL;
    hr_item *items = NULL;
    size_t count = 0;
    hr_loader loader;

    if (!out) return hr_fail_null("out");
    *out = NULL;
    hr_status status = choose(&loader, checkpoint, device, options, true, &items, &count);
    if (status == HR_OK) status = create_weights(&loader, items, count, &weights);
    if (status == HR_OK) status = move_all(&loader, items, count);
    if (status == HR_OK) status = list_spans(weights, items, count); /* while the bytes move */
    status = hr_loader_end(&loader, status);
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

static hr_status set_span(const hr_loader *loader, hr_item *item, hr_span span) {
    return hr_blame_tensor(hr_loader_set_span(loader, item, span, item->size), loader->checkpoint, item->number);
}

hr_status hr_load_into(const hr_checkpoint *checkpoint, hr_device *device, const hr_span *spans,
                       const hr_load_options *options) {
    hr_item *items = NULL;
    size_t count = 0;
    hr_loader loader;
    hr_status status = choose(&loader, checkpoint, device, options, true, &items, &count);

    if (status == HR_OK && !spans && count > 0) status = hr_fail_null("spans");
    for (size_t i = 0; i < count && status == HR_OK; i++) status = set_span(&loader, &items[i], spans[items[i].number]);
    if (status == HR_OK) status = hr_check_overlap(items, count, "tensors");
    if (status == HR_OK) status = move_all(&loader, items, count);
    return hr_loader_end(&loader, status);
}

/* Items are handed over a slot's worth at a time at first, and then in steps that waste less of their last chunk. */
static hr_status place_all(hr_loader *loader, hr_item *items, size_t count, hr_place_fn place, void *user) {
    uint64_t handed = 0;
    uint64_t held = 0;

    for (size_t i = 0, first = 0; i < count; i++) {
        hr_span span = {0};

        if (!place(user, items[i].number, &span)) {
            (void)hr_loader_make_room(loader);
            return hr_blame_tensor(hr_fail(HR_CANCELLED, "it was given no place, so the load stopped"),
                                   loader->checkpoint, items[i].number);
        }
        HR_TRY(set_span(loader, &items[i], span));
        held += items[i].size;
        hr_loader_tick(loader);
        HR_TRY(hr_pipeline_status(&loader->pipeline));
        if (i + 1 < count && held < hr_max(loader->device->policy.chunk_size, handed / 64)) continue;
        HR_TRY(submit(loader, items + first, i + 1 - first));
        first = i + 1;
        handed += held;
        held = 0;
    }
    return hr_check_overlap(items, count, "tensors");
}

hr_status hr_load_placed(const hr_checkpoint *checkpoint, hr_device *device, hr_place_fn place, void *user,
                         const hr_load_options *options) {
    hr_item *items = NULL;
    size_t count = 0;
    hr_loader loader;

    if (!place) return hr_fail_null("place");
    hr_status status = choose(&loader, checkpoint, device, options, true, &items, &count);
    if (status == HR_OK) status = hr_loader_begin(&loader, items, count, true);
    if (status == HR_OK) status = place_all(&loader, items, count, place, user);
    return hr_loader_end(&loader, status);
}
