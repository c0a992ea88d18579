/* Copies and fills: their checks, when each kind touches host memory, and the faults of the integrated devices. */
#include "internal.h"

enum { ONE_PAGE_LOST_IN = 8, CHUNK = 16 * 1024, TO = 0, FROM = 1 };

/* What CUDA stages of a pageable source before it blocks the caller instead: of one copy, and for one stream. */
#define MOST_STAGED (4 * SIM_MIB)
#define MOST_STAGED_IN_STREAM (64 * SIM_MIB)

typedef struct copy {
    sim_operation operation; /* uses[TO] and uses[FROM] are NULL for pageable memory */
    sim_transfer transfer;
    bool loses_pages;
    uint32_t pattern; /* of a fill */
    char staged[];    /* the source's rows, packed */
} copy;

/* ---- Running ---- */

static sim_store *store_of(sim_allocation *allocation) {
    return allocation && sim_is_on_device(allocation->range.memory) ? &allocation->store : NULL;
}

static size_t offset_in(const sim_allocation *allocation, const char *address) {
    return (size_t)(address - allocation->range.start);
}

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static void put(sim_allocation *target, char *to, const char *from, size_t size) {
    if (store_of(target))
        sim_store_write(&target->store, offset_in(target, to), from, size);
    else
        memmove(to, from, size);
}

static void move(const copy *work, char *to, const char *from, size_t size) {
    sim_allocation *target = work->operation.uses[TO];
    sim_allocation *source = work->operation.uses[FROM];
    char chunk[CHUNK];

    if (!store_of(source)) {
        put(target, to, from, size);
    } else if (!store_of(target)) {
        sim_store_read(&source->store, offset_in(source, from), to, size);
    } else {
        for (size_t done = 0; done < size; done += CHUNK) {
            sim_store_read(&source->store, offset_in(source, from + done), chunk, smaller(CHUNK, size - done));
            put(target, to + done, chunk, smaller(CHUNK, size - done));
        }
    }
}

/* The destination's first page is always among those lost, so that the smallest copy shows the fault. */
static void move_losing_pages(const copy *work, char *to, const char *from, size_t size) {
    size_t page = sim_os_page_size();
    uintptr_t first_page = (uintptr_t)work->transfer.to / page;

    for (size_t done = 0, piece; done < size; done += piece) {
        uintptr_t address = (uintptr_t)to + done;

        piece = smaller(page - address % page, size - done);
        if ((address / page - first_page) % ONE_PAGE_LOST_IN != 0) move(work, to + done, from + done, piece);
    }
}

static void run_copy(const sim_operation *operation) {
    const copy *work = (const copy *)operation;
    const sim_transfer *transfer = &work->transfer;

    for (size_t row = 0; row < transfer->rows; row++)
        (work->loses_pages ? move_losing_pages : move)(work, transfer->to + row * transfer->to_pitch,
                                                       transfer->from + row * transfer->from_pitch, transfer->width);
}

static void run_fill(const sim_operation *operation) {
    const copy *work = (const copy *)operation;
    const sim_transfer *transfer = &work->transfer;
    uint32_t chunk[CHUNK / sizeof(uint32_t)];

    for (size_t i = 0; i < CHUNK / sizeof *chunk; i++) chunk[i] = work->pattern;
    for (size_t row = 0; row < transfer->rows; row++)
        for (size_t done = 0; done < transfer->width; done += CHUNK)
            put(operation->uses[TO], transfer->to + row * transfer->to_pitch + done, (const char *)chunk,
                smaller(CHUNK, transfer->width - done));
}

/* ---- Checking ---- */

/* From the first byte to the last, or SIZE_MAX where that overflows. */
static size_t reach_of(const sim_transfer *transfer, size_t pitch) {
    size_t reach;

    if (transfer->width == 0 || transfer->rows == 0) return 0;
    if (__builtin_mul_overflow(transfer->rows - 1, pitch, &reach)) return SIZE_MAX;
    return __builtin_add_overflow(reach, transfer->width, &reach) ? SIZE_MAX : reach;
}

static sim_result find_live(const char *address, sim_allocation **allocation) {
    *allocation = sim_allocation_at(address);
    if (!*allocation || !(*allocation)->freed) return SIM_OK;
    sim_misuse("%s memory at %p is used after it was freed", sim_memory_name((*allocation)->range.memory),
               (const void *)address);
    return SIM_INVALID_VALUE;
}

/* Pinned memory is mapped, so it serves as a device address too. */
static sim_result find_device_side(const char *address, size_t reach, sim_allocation **allocation) {
    SIM_TRY(find_live(address, allocation));
    return *allocation && sim_holds(*allocation, address, reach) ? SIM_OK : SIM_INVALID_VALUE;
}

static sim_result find_host_side(const char *address, size_t reach, sim_allocation **allocation) {
    if (!address || reach > UINTPTR_MAX - (uintptr_t)address) return SIM_INVALID_VALUE;
    const sim_allocation *found = sim_allocation_at(address);

    /* Memory that is being unregistered is pageable again. A range that starts in pinned memory must end there. */
    *allocation = NULL;
    if (!found || (found->freed && found->range.memory == SIM_MEMORY_REGISTERED)) return SIM_OK;
    SIM_TRY(find_device_side(address, reach, allocation));
    return found->range.memory == SIM_MEMORY_DEVICE ? SIM_INVALID_VALUE : SIM_OK;
}

static sim_result find_sides(const sim_transfer *transfer, sim_allocation *uses[2]) {
    size_t to_reach = reach_of(transfer, transfer->to_pitch);
    size_t from_reach = reach_of(transfer, transfer->from_pitch);
    bool to_host = transfer->direction == SIM_DOWNLOAD || transfer->direction == SIM_ON_HOST;
    bool from_host = transfer->direction == SIM_UPLOAD || transfer->direction == SIM_ON_HOST;

    SIM_TRY((to_host ? find_host_side : find_device_side)(transfer->to, to_reach, &uses[TO]));
    return (from_host ? find_host_side : find_device_side)(transfer->from, from_reach, &uses[FROM]);
}

sim_direction sim_infer_direction(const void *to, const void *from) {
    bool from_device = sim_is_on_device(sim_describe(from).memory);

    if (sim_is_on_device(sim_describe(to).memory)) return from_device ? SIM_ON_DEVICE : SIM_UPLOAD;
    return from_device ? SIM_DOWNLOAD : SIM_ON_HOST;
}

static sim_host_side host_side_of(const char *host, size_t reach) {
    sim_range range = sim_describe(host);

    if (range.memory == SIM_MEMORY_PAGEABLE || reach > range.size - (size_t)(host - range.start)) return SIM_PAGEABLE;
    if (range.memory == SIM_MEMORY_PINNED) return SIM_PINNED;
    if (range.memory == SIM_MEMORY_REGISTERED) return SIM_REGISTERED;
    return range.memory == SIM_MEMORY_MANAGED ? SIM_MANAGED : SIM_NO_HOST;
}

static void note(const sim_transfer *transfer) {
    sim_call *call = &sim_this_call.record;
    bool upload = transfer->direction == SIM_UPLOAD;
    size_t reach = reach_of(transfer, upload ? transfer->from_pitch : transfer->to_pitch);

    call->direction = transfer->direction;
    call->bytes = transfer->width * transfer->rows;
    sim_totals.synchronous_copies += transfer->synchronous;
    if (transfer->direction == SIM_ON_DEVICE || transfer->direction == SIM_ON_HOST) return;

    call->host = upload ? transfer->from : transfer->to;
    call->host_side = host_side_of(call->host, reach);
    sim_note_copying_thread();
    *(upload ? &sim_totals.uploads : &sim_totals.downloads) += 1;
    *(upload ? &sim_totals.uploaded_bytes : &sim_totals.downloaded_bytes) += call->bytes;
    sim_totals.registered_writes += !upload && call->host_side == SIM_REGISTERED;
    if (call->host_side != SIM_PAGEABLE) return;
    *(upload ? &sim_totals.pageable_uploads : &sim_totals.pageable_writes) += 1;
    if (upload && reach > sim_totals.largest_pageable_source) sim_totals.largest_pageable_source = reach;
}

static bool has_pageable_source(const sim_transfer *transfer) {
    return transfer->direction == SIM_UPLOAD && sim_this_call.record.host_side == SIM_PAGEABLE;
}

static sim_result admit(const sim_transfer *transfer, const void *stream_handle, sim_stream **stream) {
    int device;

    sim_this_call.record.stream = stream_handle;
    SIM_TRY(sim_this_call.refusal);
    SIM_TRY(sim_device_current(&device));
    if (transfer->synchronous && sim_is_hip()) SIM_TRY(sim_capture_check_none());
    return sim_stream_use(stream_handle, stream);
}

static sim_result check(const sim_transfer *transfer, const void *stream_handle, sim_stream **stream,
                        sim_allocation *uses[2]) {
    uint64_t pin_limit = sim_the_profile()->pin_limit;

    SIM_TRY(admit(transfer, stream_handle, stream));
    if (transfer->width == 0 || transfer->rows == 0) return SIM_OK;
    SIM_TRY(find_sides(transfer, uses));
    if (pin_limit && has_pageable_source(transfer) && reach_of(transfer, transfer->from_pitch) > pin_limit)
        return SIM_OUT_OF_MEMORY;
    return SIM_OK;
}

/* ---- Queueing ---- */

typedef enum timing {
    LATE,   /* host memory is touched when the stream gets there */
    STAGED, /* the source is read now, and reaches the device late */
    AT_ONCE,
} timing;

/* Where CUDA may or may not block, it does not: that is the case in which a missing wait does harm. */
static timing timing_of(const sim_transfer *transfer, const sim_stream *stream) {
    bool pageable = sim_this_call.record.host_side == SIM_PAGEABLE;

    if (stream->capture || transfer->direction == SIM_ON_DEVICE) return LATE;
    if (transfer->direction == SIM_ON_HOST) return AT_ONCE;
    if (sim_is_hip() && transfer->direction == SIM_UPLOAD && transfer->from_pitch > 0) return LATE; /* a 2D copy */
    if (sim_is_hip()) return pageable || transfer->synchronous ? AT_ONCE : LATE;
    if (!has_pageable_source(transfer)) return transfer->synchronous ? AT_ONCE : LATE;
    if (sim_the_profile()->uses_host_page_tables && !transfer->synchronous) return LATE;
    return sim_this_call.record.bytes <= MOST_STAGED && stream->staged_bytes < MOST_STAGED_IN_STREAM ? STAGED : AT_ONCE;
}

static copy *new_copy(const sim_transfer *transfer, bool staged) {
    size_t staged_bytes = staged ? transfer->width * transfer->rows : 0;
    sim_host_side side = sim_this_call.record.host_side;
    copy *work = sim_must(malloc(sizeof *work + staged_bytes));

    *work = (copy){.operation = {.run = run_copy, .staged_bytes = staged_bytes}, .transfer = *transfer};
    work->loses_pages = sim_the_profile()->loses_pages && transfer->direction == SIM_DOWNLOAD &&
                        (side == SIM_PAGEABLE || side == SIM_REGISTERED);
    return work;
}

static void stage(copy *work) {
    sim_transfer *transfer = &work->transfer;

    sim_unlock();
    for (size_t row = 0; row < transfer->rows; row++)
        memcpy(work->staged + row * transfer->width, transfer->from + row * transfer->from_pitch, transfer->width);
    sim_lock();
    transfer->from = work->staged;
    transfer->from_pitch = transfer->width;
}

sim_result sim_copy(sim_transfer transfer, void *stream_handle) {
    sim_allocation *uses[2] = {0};
    sim_stream *stream;

    note(&transfer);
    SIM_TRY(check(&transfer, stream_handle, &stream, uses));
    if (transfer.width == 0 || transfer.rows == 0) return SIM_OK;

    timing when = timing_of(&transfer, stream);
    copy *work = new_copy(&transfer, when == STAGED);
    if (when == STAGED) {
        stage(work);
        sim_result result = check(&work->transfer, stream_handle, &stream, uses); /* the lock was let go */
        if (result != SIM_OK) {
            free(work);
            return result;
        }
    }
    if (work->loses_pages)
        sim_misuse("the download into %s memory at %p leaves pages unwritten, as it may on this device; download "
                   "through headrace or into pinned memory, or start the program with `headrace run`",
                   sim_this_call.record.host_side == SIM_PAGEABLE ? "pageable" : "registered", (void *)transfer.to);
    memcpy((void *)work->operation.uses, (void *)uses, sizeof uses);
    sim_stream_note_copy(stream);
    sim_stream_submit(stream, &work->operation);
    if (when == AT_ONCE) sim_finish(sim_mark_now(stream));
    return SIM_OK;
}

sim_result sim_copy_synchronous(sim_transfer transfer) {
    transfer.synchronous = true;
    return sim_copy(transfer, NULL);
}

sim_result sim_copy_between_devices(void *to, const void *from, size_t size) {
    sim_finish_device(-1);
    SIM_TRY(sim_copy_synchronous(sim_linear(SIM_ON_DEVICE, to, from, size)));
    sim_finish_device(-1);
    return SIM_OK;
}

static uint32_t pattern_of(const sim_filling *filling) {
    if (filling->value_size == 1) return (filling->value & UINT8_MAX) * 0x01010101U;
    return filling->value_size == 2 ? (filling->value & UINT16_MAX) * 0x00010001U : filling->value;
}

/* The forms that take no stream wait only if the host can see the memory. */
sim_result sim_fill_rows(sim_filling filling, void *stream_handle) {
    sim_transfer transfer = {.direction = SIM_ON_DEVICE,
                             .to = filling.to,
                             .rows = filling.rows,
                             .to_pitch = filling.pitch,
                             .synchronous = filling.synchronous};
    sim_allocation *target;
    sim_stream *stream;

    if (__builtin_mul_overflow(filling.count, filling.value_size, &transfer.width)) return SIM_INVALID_VALUE;
    note(&transfer);
    SIM_TRY(admit(&transfer, stream_handle, &stream));
    if (transfer.width == 0 || transfer.rows == 0) return SIM_OK;
    if ((uintptr_t)filling.to % filling.value_size != 0) return SIM_INVALID_VALUE;
    if (transfer.rows > 1 && transfer.width > transfer.to_pitch) return SIM_INVALID_VALUE;
    SIM_TRY(find_device_side(transfer.to, reach_of(&transfer, transfer.to_pitch), &target));
    copy *work = sim_new(sizeof *work);
    *work =
        (copy){.operation = {.run = run_fill, .uses = {target}}, .transfer = transfer, .pattern = pattern_of(&filling)};
    sim_stream_note_copy(stream);
    sim_stream_submit(stream, &work->operation);
    if (filling.synchronous && target->range.memory != SIM_MEMORY_DEVICE) sim_finish(sim_mark_now(stream));
    return SIM_OK;
}

sim_result sim_fill(void *to, unsigned char value, size_t size, void *stream_handle) {
    return sim_fill_rows((sim_filling){.to = to, .value = value, .value_size = 1, .count = size, .rows = 1},
                         stream_handle);
}
