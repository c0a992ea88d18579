/* Walks a pickle's containers and objects, and names what they hold by the keys that lead to it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/metadata_text.h"
#include "format/torch/torch.h"

/* A node's `visit`. One that proved to hold no tensor is not entered again. */
enum { UNSEEN, ENTERED, BARREN };

/* What the walk pays for a step, and for an entry beside its name and shape. */
enum { STEP_COST = 8, ENTRY_COST = 128 };

enum { LONGEST_VALUE = 1024, MOST_PLAIN_VALUES = 10000 };

typedef struct named_tensor {
    hr_text name;
    const hr_torch_tensor *tensor;
} named_tensor;

typedef struct walker {
    hr_torch_file *file;
    hr_list tensors;  /* of named_tensor */
    hr_list metadata; /* of hr_metadata_entry */
    size_t allowance;
    size_t spent;
    size_t depth;
    size_t objects; /* how many unknown ones it is within */
    size_t name_size;
    char name[HR_MAX_TORCH_NAME_SIZE];
} walker;

static hr_short_text here(const walker *self) { return hr_shorten(self->name, self->name_size); }

/* Shared containers can give a short pickle any number of names. */
static hr_status spend(walker *self, size_t cost) {
    self->spent += cost;
    if (self->spent <= self->allowance) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: the list of its contents is over the limit of %zu bytes for a pickle of its size",
                   self->file->path, self->allowance);
}

static hr_status keep_name(walker *self, const char *at_root, hr_arena *arena, hr_text *out) {
    *out = self->depth > 0 ? (hr_text){self->name + 1, self->name_size - (self->name_size > 0)} : hr_text_of(at_root);
    HR_TRY(spend(self, ENTRY_COST + out->size));
    return hr_arena_keep(arena, out) ? HR_OK : hr_fail_memory(self->file->path);
}

static hr_status add_tensor(walker *self, const hr_torch_tensor *tensor) {
    size_t rank = tensor->shape.kind == HR_VALUE_TUPLE ? tensor->shape.node->first->count : 1;
    named_tensor entry = {.tensor = tensor};

    HR_TRY(hr_catalogue_count_tensors(self->file->checkpoint, 1));
    HR_TRY(spend(self, 2 * rank * sizeof(uint64_t)));
    HR_TRY(keep_name(self, "tensor", &self->file->checkpoint->arena, &entry.name));

    return HR_APPEND(&self->tensors, entry, self->file->path);
}

static hr_status add_value(walker *self, hr_text value) {
    hr_metadata_entry entry = {.value = value};

    HR_TRY(spend(self, value.size));
    HR_TRY(keep_name(self, "object", &self->file->arena, &entry.key));
    if (!hr_arena_keep(&self->file->arena, &entry.value)) return hr_fail_memory(self->file->path);
    return hr_catalogue_gather_metadata(self->file->checkpoint, &self->metadata, entry);
}

typedef struct spelling {
    char text[2 * sizeof(hr_short_text) + 4];
} spelling;

/* As Python would print it, or with a NULL `data` if it is no string, integer, bool or None. */
static hr_text spell_plain(hr_value value, size_t longest, spelling *room) {
    switch (value.kind) {
    case HR_VALUE_NONE: return hr_text_of("None");
    case HR_VALUE_BOOL: return hr_text_of(value.integer ? "True" : "False");
    case HR_VALUE_INTEGER: (void)snprintf(room->text, sizeof room->text, "%" PRId64, value.integer); break;
    case HR_VALUE_TEXT:
        return value.size <= longest && hr_is_utf8(hr_value_text(value)) ? hr_value_text(value) : (hr_text){0};
    default: return (hr_text){0};
    }
    return hr_text_of(room->text);
}

static hr_text spell_class(hr_value value, spelling *room) {
    hr_value maker = value.kind == HR_VALUE_CALL ? hr_call_function(value) : value;

    if (value.kind == HR_VALUE_TEXT) return hr_text_of("<str>");
    if (value.kind == HR_VALUE_HUGE) return hr_text_of("<int>");
    if (value.kind == HR_VALUE_BYTES || hr_is_global(maker, "_codecs", "encode")) return hr_text_of("<bytes>");
    if (maker.kind != HR_VALUE_GLOBAL) return hr_text_of("<object>");
    (void)snprintf(room->text, sizeof room->text, "<%s.%s>", hr_shown(maker.global->module).text,
                   hr_shown(maker.global->name).text);
    return hr_text_of(room->text);
}

/* Not inlined, so that its buffers stay out of the recursion. */
static __attribute__((noinline)) hr_status list_value(walker *self, hr_value value) {
    spelling room;

    if (self->objects > 0 || (value.kind < HR_VALUE_GLOBAL && self->metadata.count >= MOST_PLAIN_VALUES)) return HR_OK;

    hr_text text = spell_plain(value, LONGEST_VALUE, &room);
    hr_metadata_value real = {.type = HR_METADATA_F64, .count = 1, .items.f64 = &value.real};
    if (value.kind == HR_VALUE_FLOAT && !hr_metadata_text(&self->file->arena, &real, &text)) {
        return hr_fail_memory(self->file->path);
    }
    return add_value(self, text.data ? text : spell_class(value, &room));
}

/* A key that has no spelling, such as a tuple, is called by its place. */
static __attribute__((noinline)) hr_status extend_name(walker *self, hr_value key, size_t place) {
    spelling room;
    hr_text word = spell_plain(key, HR_MAX_TORCH_NAME_SIZE, &room);

    if (!word.data) {
        (void)snprintf(room.text, sizeof room.text, "%s%zu", key.kind == HR_VALUE_ABSENT ? "" : "#", place);
        word = hr_text_of(room.text);
    }
    HR_TRY(spend(self, key.kind == HR_VALUE_TEXT ? hr_min(key.size, HR_MAX_TORCH_NAME_SIZE) : word.size));
    if (word.size >= sizeof self->name - self->name_size) {
        return hr_fail(HR_BAD_FILE, "%s: a name in it is over the limit of %d bytes", self->file->path,
                       HR_MAX_TORCH_NAME_SIZE - 1);
    }
    self->name[self->name_size] = '.';
    memcpy(self->name + self->name_size + 1, word.data, word.size);
    self->name_size += 1 + word.size;
    return HR_OK;
}

/* NOLINTBEGIN(misc-no-recursion): visit() bounds the depth. */

static hr_status visit(walker *self, hr_value value);

/* The three dicts of a torch.nn.Module are left out of names, which are then those of its state_dict(). */
static bool is_transparent(const walker *self, hr_value key) {
    if (self->objects == 0 || key.kind != HR_VALUE_TEXT) return false;

    hr_text name = hr_value_text(key);
    return hr_text_is(name, "_modules") || hr_text_is(name, "_parameters") || hr_text_is(name, "_buffers");
}

/* An item of a list has no key. Plain values are listed only under a key, as a list may have millions. */
static hr_status visit_under(walker *self, hr_value key, size_t place, hr_value value) {
    size_t size = self->name_size;
    bool passed_over = self->objects > 0 || key.kind == HR_VALUE_ABSENT || self->metadata.count >= MOST_PLAIN_VALUES;

    HR_TRY(spend(self, STEP_COST));
    if (value.kind < HR_VALUE_GLOBAL && passed_over) return HR_OK;
    if (!is_transparent(self, key)) HR_TRY(extend_name(self, key, place));

    hr_status status = visit(self, value);
    self->name_size = size;
    return status;
}

static hr_status visit_contents(walker *self, const hr_node *node) {
    size_t place = 0;

    for (const hr_batch *batch = node->first; batch; batch = batch->next) {
        const hr_value *values = batch->values;

        HR_TRY(spend(self, STEP_COST));
        for (size_t i = 0; batch->role == HR_BATCH_ITEMS && i < batch->count; i++) {
            HR_TRY(visit_under(self, (hr_value){0}, place++, values[i]));
        }
        for (size_t i = 0; batch->role == HR_BATCH_PAIRS && i < batch->count; i += 2) {
            HR_TRY(visit_under(self, values[i], place++, values[i + 1]));
        }
    }
    return HR_OK;
}

/* Python 2 gave an OrderedDict its contents as a list of [key, value]. */
static hr_status visit_listed_pairs(walker *self, hr_value list) {
    size_t place = 0;

    for (const hr_batch *batch = list.node->first; batch; batch = batch->next) {
        HR_TRY(spend(self, STEP_COST * (1 + (size_t)batch->count)));
        for (size_t i = 0; i < batch->count; i++) {
            const hr_batch *pair = batch->values[i].kind >= HR_VALUE_TUPLE ? batch->values[i].node->first : NULL;

            if (pair && pair->count == 2) HR_TRY(visit_under(self, pair->values[0], place++, pair->values[1]));
        }
    }
    return HR_OK;
}

/* Its attributes, and then its arguments: by their places, as in a named tuple, unless other tensors came first. */
static hr_status visit_insides(walker *self, hr_value call, size_t tensors_before) {
    static const hr_value label = {.kind = HR_VALUE_TEXT, .size = sizeof "args" - 1, .data = "args"};
    hr_value arguments = hr_call_arguments(call);

    for (const hr_batch *batch = call.node->first; batch; batch = batch->next) {
        if (batch->role == HR_BATCH_STATE) HR_TRY(visit(self, batch->values[0]));
    }
    return self->tensors.count > tensors_before ? visit_under(self, label, 0, arguments) : visit(self, arguments);
}

static hr_status visit_call(walker *self, hr_value call) {
    size_t tensors_before = self->tensors.count;
    hr_value first = hr_tuple_item(hr_call_arguments(call), 0);
    bool is_dict = hr_is_call_of(call, "collections", "OrderedDict");

    if (is_dict) HR_TRY(visit_contents(self, call.node));
    if (is_dict && first.kind == HR_VALUE_LIST) return visit_listed_pairs(self, first);
    self->objects++;

    hr_status status = is_dict ? HR_OK : visit_contents(self, call.node);
    if (status == HR_OK) status = visit_insides(self, call, tensors_before);
    self->objects--;
    return status;
}

static hr_status visit(walker *self, hr_value value) {
    if (value.kind < HR_VALUE_TUPLE) return list_value(self, value);

    hr_node *node = value.node;
    if (node->meaning) return add_tensor(self, node->meaning);
    if (value.kind >= HR_VALUE_CALL && !hr_is_call_of(value, "collections", "OrderedDict")) {
        HR_TRY(list_value(self, value));
    }
    /* Objects often point back to their owners, and that hides no tensor. */
    if (node->visit == BARREN || (node->visit == ENTERED && self->objects > 0)) return HR_OK;
    if (node->visit == ENTERED) {
        return hr_fail(HR_BAD_FILE, "%s: its pickle has a cycle: the container at '%s' holds itself", self->file->path,
                       here(self).text + (self->name_size > 0));
    }
    if (self->depth == HR_MAX_PICKLE_DEPTH) {
        return hr_fail(HR_BAD_FILE, "%s: its pickle is nested over the limit of %d levels", self->file->path,
                       HR_MAX_PICKLE_DEPTH);
    }

    size_t tensors_before = self->tensors.count;
    node->visit = ENTERED;
    self->depth++;
    hr_status status = value.kind == HR_VALUE_CALL ? visit_call(self, value) : visit_contents(self, node);
    self->depth--;
    node->visit = self->tensors.count > tensors_before ? UNSEEN : BARREN;
    return status;
}

/* NOLINTEND(misc-no-recursion) */

/* One tensor may be reached twice under one name, as in a dict that also has its items as attributes. */
static hr_status add_to_catalogue(walker *self) {
    hr_checkpoint *checkpoint = self->file->checkpoint;
    uint64_t bytes = 0;

    hr_list_sort(&self->tensors, sizeof(named_tensor));
    const named_tensor *entries = self->tensors.items;
    for (size_t i = 0; i < self->tensors.count; i++) {
        hr_text name = entries[i].name;
        hr_tensor_info info;

        if (i > 0 && hr_text_equal(name, entries[i - 1].name)) {
            if (entries[i].tensor == entries[i - 1].tensor) continue;
            return hr_fail(HR_BAD_FILE,
                           "%s: two of its tensors would both be named '%s'; headrace.torch.load_pt reads such a nest",
                           self->file->path, hr_shown(name).text);
        }
        if (!hr_torch_describe(entries[i].tensor, &checkpoint->arena, &info)) return hr_fail_memory(self->file->path);
        info.name = name;
        bytes += info.size;
        if (bytes > HR_MAX_TORCH_BYTES) {
            return hr_fail(HR_BAD_FILE, "%s: its tensors are over the limit of %" PRIu64 " bytes", self->file->path,
                           HR_MAX_TORCH_BYTES);
        }
        HR_TRY(hr_catalogue_adopt_tensor(checkpoint, &info));
    }
    return self->metadata.count > 0 ? hr_catalogue_set_metadata(checkpoint, &self->metadata) : HR_OK;
}

hr_status hr_torch_list_nest(hr_torch_file *file) {
    walker *self = calloc(1, sizeof *self);

    if (!self) return hr_fail_memory(file->path);
    self->file = file;
    self->allowance = hr_min(HR_NEST_ALLOWANCE + HR_NEST_GROWTH * file->pickle.bytes.size, HR_MAX_NEST_SIZE);

    hr_status status = visit(self, file->pickle.root);
    if (status == HR_OK) status = add_to_catalogue(self);
    hr_list_free(&self->tensors);
    hr_list_free(&self->metadata);
    free(self);
    return status;
}
