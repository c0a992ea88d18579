/* Recognises storages and tensors among a pickle's references and calls, by the names that PyTorch gives them. */
#include <inttypes.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/torch/torch.h"

static const char quantized[] = "it is one of PyTorch's quantized tensors";

/* The classes of storages, and the dtypes that have none. A quantized one is given by its width. */
static const struct element {
    const char *name;
    hr_dtype dtype;
    const char *obstacle;
} elements[] = {
    {"FloatStorage", HR_DTYPE_F32, NULL},
    {"BFloat16Storage", HR_DTYPE_BF16, NULL},
    {"HalfStorage", HR_DTYPE_F16, NULL},
    {"DoubleStorage", HR_DTYPE_F64, NULL},
    {"LongStorage", HR_DTYPE_I64, NULL},
    {"IntStorage", HR_DTYPE_I32, NULL},
    {"ShortStorage", HR_DTYPE_I16, NULL},
    {"CharStorage", HR_DTYPE_I8, NULL},
    {"ByteStorage", HR_DTYPE_U8, NULL},
    {"UntypedStorage", HR_DTYPE_U8, NULL},
    {"BoolStorage", HR_DTYPE_BOOL, NULL},
    {"ComplexFloatStorage", HR_DTYPE_C64, NULL},
    {"ComplexDoubleStorage", HR_DTYPE_C128, NULL},
    {"QInt8Storage", HR_DTYPE_I8, quantized},
    {"QInt32Storage", HR_DTYPE_I32, quantized},
    {"QUInt8Storage", HR_DTYPE_U8, quantized},
    {"QUInt4x2Storage", HR_DTYPE_U8, quantized},
    {"QUInt2x4Storage", HR_DTYPE_U8, quantized},
    {"uint16", HR_DTYPE_U16, NULL},
    {"uint32", HR_DTYPE_U32, NULL},
    {"uint64", HR_DTYPE_U64, NULL},
    {"float8_e5m2", HR_DTYPE_F8_E5M2, NULL},
    {"float8_e4m3fn", HR_DTYPE_F8_E4M3, NULL},
    {"float8_e8m0fnu", HR_DTYPE_F8_E8M0, NULL},
    {"float8_e4m3fnuz", HR_DTYPE_F8_E4M3FNUZ, NULL},
    {"float8_e5m2fnuz", HR_DTYPE_F8_E5M2FNUZ, NULL},
    {"float8_e5m3fnu", HR_DTYPE_F8_E5M3FNU, NULL},
    {"float4_e2m1fn_x2", HR_DTYPE_F4, NULL},
    {"complex32", HR_DTYPE_C32, NULL},
    {"bcomplex32", HR_DTYPE_BC32, NULL},
    {"bits8", HR_DTYPE_BITS8, NULL},
    {"bits16", HR_DTYPE_BITS16, NULL},
    {"bits1x8", HR_DTYPE_BITS1X8, NULL},
    {"bits2x4", HR_DTYPE_BITS2X4, NULL},
    {"bits4x2", HR_DTYPE_BITS4X2, NULL},
};

/* The functions of torch._utils that make tensors whose values are not simply in a storage. */
static const struct {
    const char *function;
    size_t shape; /* its place among the arguments, if it is there */
    const char *obstacle;
} unloadable[] = {
    {"_rebuild_qtensor", 2, quantized},
    {"_rebuild_sparse_tensor", SIZE_MAX, "it is a sparse tensor"},
    {"_rebuild_sparse_csr_tensor", SIZE_MAX, "it is a sparse tensor"},
    {"_rebuild_nested_tensor", SIZE_MAX, "it is a nested tensor"},
    {"_rebuild_meta_tensor_no_storage", 1, "it was saved from the meta device, so it has no values"},
    {"_rebuild_wrapper_subclass", 2, "it is of a class that wraps other tensors, as DTensor does"},
    {"_rebuild_device_tensor_from_numpy", SIZE_MAX, "it was saved as a NumPy array"},
};

static bool is_of_torch(hr_value value) {
    if (value.kind != HR_VALUE_GLOBAL) return false;

    hr_text module = value.global->module;
    return hr_text_is(module, "torch") || hr_text_is(module, "torch.storage") || hr_text_is(module, "torch.cuda");
}

static const struct element *element_named(hr_value name) {
    for (size_t i = 0; is_of_torch(name) && i < HR_COUNT(elements); i++) {
        if (hr_text_is(name.global->name, elements[i].name)) return &elements[i];
    }
    return NULL;
}

static bool is_count(hr_value value) { return value.kind == HR_VALUE_INTEGER && value.integer >= 0; }

static bool is_label(hr_value value) {
    if (value.kind != HR_VALUE_TEXT || value.size == 0 || value.size > HR_MAX_STORAGE_KEY_SIZE) return false;
    for (size_t i = 0; i < value.size; i++) {
        if (value.data[i] < ' ' || value.data[i] > '~') return false;
    }
    return true;
}

static bool is_unset(hr_value value) { return value.kind == HR_VALUE_ABSENT || value.kind == HR_VALUE_NONE; }

static hr_status malformed(const hr_torch_file *file, const char *what) {
    return hr_fail(HR_BAD_FILE, "%s: its pickle describes %s in a way that torch.save does not", file->path, what);
}

/* ("storage", class, key, location, count), and None after that in the old form. The old form also refers to classes.
 */
static hr_status read_reference(const hr_torch_file *file, hr_value reference, hr_torch_storage *out,
                                const struct element **element) {
    hr_value id = hr_call_function(reference);
    hr_value tag = hr_tuple_item(id, 0);
    hr_value key = hr_tuple_item(id, 2);
    hr_value location = hr_tuple_item(id, 3);
    hr_value count = hr_tuple_item(id, 4);

    *element = NULL;
    if (reference.kind != HR_VALUE_PERSISTENT) return HR_OK;
    if (tag.kind == HR_VALUE_TEXT && hr_text_is(hr_value_text(tag), "module")) return HR_OK;
    *element = element_named(hr_tuple_item(id, 1));
    if (tag.kind != HR_VALUE_TEXT || !hr_text_is(hr_value_text(tag), "storage") || !*element || !is_label(key) ||
        !is_label(location) || !is_count(count) || !is_unset(hr_tuple_item(id, 5))) {
        return malformed(file, "a storage");
    }
    *out = (hr_torch_storage){hr_value_text(key), hr_value_text(location), .count = (uint64_t)count.integer};
    if (hr_multiply(out->count, hr_dtype_block_bytes((*element)->dtype), &out->size)) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: the size of storage '%s' overflows", file->path, hr_shown(out->key).text);
}

hr_status hr_torch_find_storages(hr_torch_file *file) {
    const hr_value *calls = file->pickle.calls.items;

    /* Backwards, as the last of a key stays in the list, and its first mention is the one that counts. */
    for (size_t i = file->pickle.calls.count; i-- > 0;) {
        const struct element *element;
        hr_torch_storage storage;

        HR_TRY(read_reference(file, calls[i], &storage, &element));
        if (element) HR_TRY(HR_APPEND(&file->storages, storage, file->path));
    }
    return hr_names_build(&file->storage_names, &file->storages, sizeof(hr_torch_storage), 0);
}

static hr_status keep(hr_torch_file *file, hr_torch_tensor tensor, const hr_torch_tensor **out) {
    hr_torch_tensor *kept = hr_arena_allocate(&file->arena, sizeof tensor);

    if (!kept) return hr_fail_memory(file->path);
    *kept = tensor;
    *out = kept;
    file->has_objects |= tensor.obstacle != NULL;
    return HR_OK;
}

static hr_status resolve_reference(hr_torch_file *file, hr_value reference, const hr_torch_tensor **out) {
    const struct element *element;
    hr_torch_storage named;

    HR_TRY(read_reference(file, reference, &named, &element));
    if (!element) return HR_OK;

    const hr_torch_storage *storage = file->storages.items;
    storage += hr_names_find(&file->storage_names, named.key);
    if (storage->size != named.size) {
        return hr_fail(HR_BAD_FILE, "%s: its pickle gives storage '%s' both %" PRIu64 " and %" PRIu64 " bytes",
                       file->path, hr_shown(named.key).text, storage->size, named.size);
    }
    return keep(file, (hr_torch_tensor){.storage = storage, .obstacle = element->obstacle, .dtype = element->dtype},
                out);
}

static size_t rank_of(hr_value shape) { return shape.kind == HR_VALUE_TUPLE ? shape.node->first->count : 0; }

static uint64_t count_at(hr_value counts, size_t place) { return (uint64_t)hr_tuple_item(counts, place).integer; }

static bool is_counts(hr_value counts) {
    if (counts.kind != HR_VALUE_TUPLE || rank_of(counts) > HR_MAX_TORCH_RANK) return false;
    for (size_t i = 0; i < rank_of(counts); i++) {
        if (!is_count(hr_tuple_item(counts, i))) return false;
    }
    return true;
}

/* False if it would pass 2^62 bytes with its zero lengths left out. */
static bool measure(hr_value shape, hr_dtype dtype, uint64_t *size) {
    uint64_t product = hr_dtype_block_bytes(dtype);
    bool empty = false;

    for (size_t i = 0; i < rank_of(shape); i++) {
        empty |= count_at(shape, i) == 0;
        if (!hr_multiply(product, hr_max(count_at(shape, i), 1), &product) || product > INT64_MAX / 2) return false;
    }
    *size = empty ? 0 : product;
    return true;
}

static hr_status check_bounds(const hr_torch_file *file, hr_torch_tensor *tensor, uint64_t first) {
    hr_text key = tensor->storage->key;
    size_t width = hr_dtype_block_bytes(tensor->dtype);
    uint64_t last = first;
    uint64_t size = 0;
    bool fits = measure(tensor->shape, tensor->dtype, &size);

    if (fits && size == 0) return HR_OK;
    for (size_t i = 0; fits && i < rank_of(tensor->shape); i++) {
        uint64_t reach;

        fits = hr_multiply(count_at(tensor->shape, i) - 1, count_at(tensor->strides, i), &reach) &&
               hr_add(last, reach, &last);
    }
    tensor->start = first * width;
    if (fits && last < tensor->storage->size / width) return HR_OK;
    return hr_fail(HR_BAD_FILE,
                   "%s: a tensor's offset, shape or strides reach past the %" PRIu64 " bytes of storage '%s'",
                   file->path, tensor->storage->size, hr_shown(key).text);
}

static const hr_torch_tensor *meaning_of(hr_value value, hr_value_kind kind) {
    return value.kind == kind ? value.node->meaning : NULL;
}

/* The catalogue counts 4-bit values, so PyTorch's pairs of them must lie side by side. */
static bool splits_pairs(const hr_torch_tensor *tensor) {
    size_t rank = rank_of(tensor->shape);

    if (tensor->dtype != HR_DTYPE_F4) return false;
    return rank == 0 || (count_at(tensor->shape, rank - 1) > 1 && count_at(tensor->strides, rank - 1) != 1);
}

/* (storage, offset, shape, strides, requires_grad, hooks, dtype if `typed`, flags) */
static hr_status resolve_view(hr_torch_file *file, hr_value arguments, bool typed, const hr_torch_tensor **out) {
    const hr_torch_tensor *storage = meaning_of(hr_tuple_item(arguments, 0), HR_VALUE_PERSISTENT);
    const struct element *element = typed ? element_named(hr_tuple_item(arguments, 6)) : NULL;
    hr_value first = hr_tuple_item(arguments, 1);
    hr_value flags = hr_tuple_item(arguments, typed ? 7 : 6);

    if (!storage || !is_count(first)) return malformed(file, "a tensor's storage or offset");

    hr_torch_tensor tensor = *storage;
    tensor.shape = hr_tuple_item(arguments, 2);
    tensor.strides = hr_tuple_item(arguments, 3);
    if (rank_of(tensor.shape) > HR_MAX_TORCH_RANK) {
        return hr_fail(HR_BAD_FILE, "%s: a tensor is over the limit of %d dimensions", file->path, HR_MAX_TORCH_RANK);
    }
    if (!is_counts(tensor.shape) || !is_counts(tensor.strides) || rank_of(tensor.shape) != rank_of(tensor.strides)) {
        return malformed(file, "a tensor's shape or strides");
    }
    if (typed) tensor.dtype = element ? element->dtype : HR_DTYPE_U8;
    HR_TRY(check_bounds(file, &tensor, (uint64_t)first.integer));
    if (typed && !element) tensor.obstacle = "its type is unknown to this release";
    if (splits_pairs(&tensor)) tensor.obstacle = "its 4-bit values do not lie in rows";
    if (!is_unset(flags) && (flags.kind != HR_VALUE_DICT || flags.node->first)) {
        tensor.obstacle = "it was saved as a conjugate or negative view of other values";
    }
    return keep(file, tensor, out);
}

static bool is_helper(hr_value function, const char *name) { return hr_is_global(function, "torch._utils", name); }

static hr_status resolve_call(hr_torch_file *file, hr_value function, hr_value arguments, const hr_torch_tensor **out) {
    if (is_helper(function, "_rebuild_tensor_v2") || is_helper(function, "_rebuild_tensor")) {
        return resolve_view(file, arguments, false, out);
    }
    if (is_helper(function, "_rebuild_tensor_v3")) return resolve_view(file, arguments, true, out);
    if (is_helper(function, "_rebuild_parameter") || is_helper(function, "_rebuild_parameter_with_state") ||
        is_helper(function, "_rebuild_device_tensor_from_cpu_tensor") ||
        hr_is_global(function, "torch.nn.parameter", "Parameter")) {
        *out = meaning_of(hr_tuple_item(arguments, 0), HR_VALUE_CALL);
        file->has_objects |= !is_helper(function, "_rebuild_parameter");
        return HR_OK;
    }
    for (size_t i = 0; i < HR_COUNT(unloadable); i++) {
        if (!is_helper(function, unloadable[i].function)) continue;

        hr_torch_tensor tensor = {.obstacle = unloadable[i].obstacle, .dtype = HR_DTYPE_U8};
        hr_value shape = hr_tuple_item(arguments, unloadable[i].shape);
        uint64_t size;
        if (is_counts(shape) && measure(shape, tensor.dtype, &size)) tensor.shape = shape;
        return keep(file, tensor, out);
    }
    return HR_OK;
}

static hr_status resolve(hr_torch_file *file, hr_value call, const hr_torch_tensor **out) {
    hr_value function = hr_call_function(call);
    hr_value arguments = hr_call_arguments(call);

    if (call.kind == HR_VALUE_PERSISTENT) return resolve_reference(file, call, out);
    /* A subclass, or a tensor with attributes: (function, class, arguments, state). */
    if (hr_is_global(function, "torch._tensor", "_rebuild_from_type_v2") ||
        hr_is_global(function, "torch._tensor", "_rebuild_from_type")) {
        file->has_objects = true;
        return resolve_call(file, hr_tuple_item(arguments, 0), hr_tuple_item(arguments, 2), out);
    }
    return resolve_call(file, function, arguments, out);
}

/* With an argument, it would go through that, and could read a storage. */
static bool is_empty_dict(hr_value call) {
    hr_value arguments = hr_call_arguments(call);

    return hr_is_call_of(call, "collections", "OrderedDict") && arguments.kind == HR_VALUE_TUPLE &&
           arguments.node->first->count == 0;
}

hr_status hr_torch_find_tensors(hr_torch_file *file) {
    HR_EACH(const hr_value, call, file->pickle.calls) {
        const hr_torch_tensor *tensor = NULL;

        HR_TRY(resolve(file, *call, &tensor));
        /* PyTorch would take such a state for a new storage and shape. */
        if (tensor && call->node->first->next) return malformed(file, "a tensor's state");
        call->node->meaning = tensor;
        file->has_objects |= !tensor && !is_empty_dict(*call);
    }
    return HR_OK;
}

static bool is_dense(const hr_torch_tensor *tensor) {
    uint64_t stride = 1;

    for (size_t i = rank_of(tensor->shape); i-- > 0; stride *= count_at(tensor->shape, i)) {
        if (count_at(tensor->shape, i) > 1 && count_at(tensor->strides, i) != stride) return false;
    }
    return true;
}

bool hr_torch_describe(const hr_torch_tensor *tensor, hr_arena *arena, hr_tensor_info *out) {
    bool is_storage = tensor->storage && tensor->shape.kind == HR_VALUE_ABSENT;
    hr_dtype dtype = tensor->obstacle && tensor->dtype == HR_DTYPE_F4 ? HR_DTYPE_U8 : tensor->dtype;
    size_t block = hr_dtype_block_size(dtype);
    size_t rank = is_storage ? 1 : rank_of(tensor->shape);
    uint64_t *shape = hr_arena_allocate(arena, 2 * rank * sizeof *shape);

    if (!shape) return false;
    *out = (hr_tensor_info){.dtype = dtype, .rank = rank, .shape = shape, .obstacle = tensor->obstacle};
    if (is_storage) {
        out->size = tensor->storage->size;
        shape[0] = out->size / hr_dtype_block_bytes(dtype);
    } else {
        (void)measure(tensor->shape, dtype, &out->size);
        for (size_t i = 0; i < rank; i++) shape[i] = count_at(tensor->shape, i);
    }
    if (rank > 0) shape[rank - 1] *= block;
    out->offset = tensor->obstacle || !tensor->storage ? HR_NO_OFFSET : tensor->storage->offset + tensor->start;
    if (tensor->obstacle || out->size == 0 || is_dense(tensor)) return true;

    uint64_t *strides = shape + rank;
    for (size_t i = 0; i < rank; i++) strides[i] = shape[i] > 1 ? count_at(tensor->strides, i) * block : 0;
    if (block > 1) strides[rank - 1] = 1;
    out->strides = strides;
    out->origin = out->offset;
    return true;
}
