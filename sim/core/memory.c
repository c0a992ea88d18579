/* Device, managed, pinned and registered memory: addresses, accounts, and what freeing waits for.
 * A device address is reserved and unreadable, as is any address for a while after it was freed. */
#include <search.h>

#include "reach.h"

enum { MOST_REMEMBERED = 1024, ROW_ALIGNMENT = 512 };
#define HIP_REGISTERED_BIT ((uintptr_t)1 << 55)
#define MOST_REMEMBERED_BYTES (64 * SIM_GIB)

static void *tree;
static uint64_t used[SIM_MAX_DEVICES];

static struct {
    sim_allocation *oldest, *newest;
    uint64_t count, bytes;
} remembered;

static struct {
    char *next;
    size_t left;
} packed;

const char *sim_memory_name(sim_memory memory) {
    static const char *const names[] = {"pageable", "device", "managed", "pinned", "registered"};
    return names[memory];
}

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right) {
    const sim_range *a = left;
    const sim_range *b = right;

    if ((uintptr_t)a->start < (uintptr_t)b->start) return (uintptr_t)b->start - (uintptr_t)a->start < a->size ? 0 : -1;
    return (uintptr_t)a->start - (uintptr_t)b->start < b->size ? 0 : 1;
}

static sim_allocation *overlapping(const void *start, size_t size) {
    void **found = tfind(&(sim_range){.start = (char *)start, .size = size}, &tree, compare);
    return found ? *found : NULL;
}

sim_allocation *sim_allocation_at(const void *address) { return overlapping(address, 1); }

sim_range sim_describe(const void *address) {
    const sim_allocation *allocation = sim_allocation_at(address);
    return allocation && !allocation->freed ? allocation->range : (sim_range){0};
}

static void tally(sim_objects *objects, const sim_range *range, uint64_t count) {
    uint64_t bytes = count * range->size;

    *(sim_is_on_device(range->memory) ? &objects->device_bytes : &objects->pinned_bytes) += bytes;
    *(sim_is_on_device(range->memory) ? &objects->device_allocations : &objects->pinned_allocations) += count;
    if (range->memory == SIM_MEMORY_MANAGED) objects->managed_bytes += bytes;
    if (range->memory == SIM_MEMORY_REGISTERED) objects->registered_bytes += bytes;
}

static void account(const sim_allocation *allocation, bool adding) {
    const sim_range *range = &allocation->range;
    uint64_t count = adding ? 1 : UINT64_MAX; /* which wraps to a subtraction */

    tally(&sim_alive, range, count);
    if (allocation->owed) tally(&sim_owed, range, count);
    if (sim_is_on_device(range->memory)) used[range->device] += count * range->size;
    if (sim_alive.device_bytes > sim_totals.peak_device_bytes) sim_totals.peak_device_bytes = sim_alive.device_bytes;
    if (sim_alive.pinned_bytes > sim_totals.peak_pinned_bytes) sim_totals.peak_pinned_bytes = sim_alive.pinned_bytes;
}

static void add(sim_allocation made) {
    sim_allocation *allocation = sim_new(sizeof *allocation);

    *allocation = made;
    allocation->owed = !sim_this_call.by_stand_in;
    sim_must(tsearch(allocation, &tree, compare));
    account(allocation, true);
}

static void place(sim_allocation *allocation) {
    size_t page = sim_os_page_size();
    size_t rounded = (allocation->range.size + page - 1) / page * page;

    allocation->packed = rounded <= packed.left;
    if (allocation->packed) {
        allocation->reserved = rounded;
        allocation->range.start = packed.next;
        packed.next += rounded;
        packed.left -= rounded;
    } else {
        allocation->reserved = rounded + page;
        allocation->range.start = sim_os_reserve(allocation->reserved);
    }
}

static void unplace(const sim_allocation *allocation) {
    if (allocation->reserved && !allocation->packed) sim_os_unreserve(allocation->range.start, allocation->reserved);
}

bool sim_pack_allocations(size_t bytes) {
    char *start = sim_os_reserve(bytes);

    sim_lock();
    packed.next = start;
    packed.left = start ? bytes : 0;
    sim_unlock();
    return start != NULL;
}

static sim_result admit(sim_range *range) {
    sim_this_call.record.bytes = range->size;
    SIM_TRY(sim_this_call.refusal);
    SIM_TRY(sim_device_current(&range->device));
    range->context = sim_context_or_first();
    if (range->size == 0) return SIM_INVALID_VALUE;
    return sim_capture_check_unsafe();
}

sim_result sim_allocate(sim_memory memory, size_t size, unsigned flags, void **address) {
    sim_allocation made = {.range = {.size = size, .memory = memory, .flags = flags}};
    bool on_device = sim_is_on_device(memory);

    if (!address) return SIM_INVALID_VALUE;
    SIM_TRY(admit(&made.range));
    if (size > SIZE_MAX / 2) return SIM_OUT_OF_MEMORY;
    if (on_device && size > sim_the_profile()->memory - used[made.range.device]) return SIM_OUT_OF_MEMORY;

    place(&made);
    if (!made.range.start) return SIM_OUT_OF_MEMORY;
    if (!sim_store_create(&made.store, size, memory == SIM_MEMORY_DEVICE ? NULL : made.range.start, on_device)) {
        unplace(&made);
        return SIM_OUT_OF_MEMORY;
    }
    add(made);
    sim_totals.managed_allocations += memory == SIM_MEMORY_MANAGED;
    *address = made.range.start;
    return SIM_OK;
}

sim_result sim_allocate_rows(size_t width, size_t rows, size_t *pitch, void **address) {
    size_t size;

    if (!pitch || width > SIM_MAX_PITCH) return SIM_INVALID_VALUE;
    *pitch = (width + ROW_ALIGNMENT - 1) / ROW_ALIGNMENT * ROW_ALIGNMENT;
    if (__builtin_mul_overflow(*pitch, rows, &size)) return SIM_OUT_OF_MEMORY;
    return sim_allocate(SIM_MEMORY_DEVICE, size, 0, address);
}

sim_result sim_register(void *host, size_t size, unsigned flags) {
    sim_range range = {.start = host, .size = size, .memory = SIM_MEMORY_REGISTERED, .flags = flags};
    uint64_t limit = sim_the_profile()->pin_limit;

    SIM_TRY(admit(&range));
    if (!host || size > UINTPTR_MAX - (uintptr_t)host || !sim_os_is_mapped(host, size)) return SIM_INVALID_VALUE;
    const sim_allocation *other = overlapping(host, size);
    if (other) return other->range.memory == SIM_MEMORY_REGISTERED ? SIM_ALREADY_REGISTERED : SIM_INVALID_VALUE;
    if (limit && size > limit) return SIM_INVALID_VALUE; /* as HIP says of any failure to register */
    add((sim_allocation){.range = range});
    return SIM_OK;
}

static void forget(sim_allocation *allocation) {
    tdelete(allocation, &tree, compare);
    unplace(allocation);
    free(allocation);
}

static void remember(sim_allocation *allocation) {
    *(remembered.count++ ? &remembered.newest->next_freed : &remembered.oldest) = allocation;
    remembered.newest = allocation;
    remembered.bytes += allocation->reserved;
    while (remembered.count > MOST_REMEMBERED || (remembered.count > 1 && remembered.bytes > MOST_REMEMBERED_BYTES)) {
        sim_allocation *oldest = remembered.oldest;

        remembered.oldest = oldest->next_freed;
        remembered.count--;
        remembered.bytes -= oldest->reserved;
        forget(oldest);
    }
}

static void release(sim_allocation *allocation) {
    if (allocation->range.memory == SIM_MEMORY_REGISTERED) {
        forget(allocation);
        return;
    }
    if (allocation->store.visible && !sim_os_decommit(allocation->range.start, allocation->reserved)) sim_must(NULL);
    sim_store_destroy(&allocation->store);
    allocation->store = (sim_store){0};
    remember(allocation);
}

static sim_result find_to_free(sim_memory memory, void *address, sim_allocation **out) {
    sim_allocation *allocation = sim_allocation_at(address);

    if (allocation && allocation->freed) {
        sim_misuse("%s memory at %p is freed twice", sim_memory_name(allocation->range.memory), address);
    } else if (!allocation || allocation->range.start != address ||
               (sim_is_on_device(allocation->range.memory) ? SIM_MEMORY_DEVICE : allocation->range.memory) != memory) {
        sim_misuse("%p is not the start of any %s memory", address, sim_memory_name(memory));
    } else {
        *out = allocation;
        return SIM_OK;
    }
    return memory == SIM_MEMORY_REGISTERED ? SIM_NOT_REGISTERED : SIM_INVALID_VALUE;
}

sim_result sim_free(sim_memory memory, void *address) {
    sim_allocation *allocation;
    int device;

    SIM_TRY(sim_device_current(&device));
    if (!address) return memory == SIM_MEMORY_REGISTERED ? SIM_INVALID_VALUE : SIM_OK;
    SIM_TRY(sim_capture_check_unsafe());
    SIM_TRY(find_to_free(memory, address, &allocation));
    if (allocation->pending && memory != SIM_MEMORY_DEVICE)
        sim_misuse("%s memory at %p is given up while a copy that uses it is pending", sim_memory_name(memory),
                   address);

    allocation->freed = true;
    sim_finish_device(allocation->range.device);
    if (allocation->pending) sim_finish_device(-1);
    account(allocation, false);
    release(allocation);
    return SIM_OK;
}

/* The walk takes no context, and the lock guards this. */
static struct {
    int context;
    sim_allocation *found; /* linked by next_freed */
} sweep;

static void collect(const void *node, VISIT order, int depth) {
    sim_allocation *allocation = *(sim_allocation *const *)node;

    (void)order, (void)depth;
    if (allocation->freed || allocation->range.context != sweep.context) return;
    allocation->freed = true;
    allocation->next_freed = sweep.found;
    sweep.found = allocation;
    account(allocation, false);
}

void sim_memory_close_context(int context) {
    sweep.context = context;
    twalk(tree, collect);
    for (sim_allocation *allocation; (allocation = sweep.found);) {
        sweep.found = allocation->next_freed;
        /* Another context's stream still needs it, and waiting here would let the context be reopened half closed. */
        if (allocation->pending)
            sim_misuse("memory at %p is closed while a copy in another context uses it",
                       (void *)allocation->range.start);
        else
            release(allocation);
    }
}

sim_result sim_memory_figures(size_t *free_bytes, size_t *total_bytes) {
    const sim_profile *profile = sim_the_profile();
    int device;

    SIM_TRY(sim_device_current(&device));
    uint64_t left = profile->memory - used[device];
    if (free_bytes) *free_bytes = profile->free_figure == SIM_FREE_IS_ALMOST_NOTHING ? left / 1024 : left;
    if (total_bytes) *total_bytes = profile->memory / (profile->free_figure == SIM_FREE_IS_ABOVE_TOTAL ? 2 : 1);
    return SIM_OK;
}

/* Turns a host address of registered memory into HIP's device address for it, and back. */
static char *other_address(const void *address) {
    return (char *)((uintptr_t)address ^ HIP_REGISTERED_BIT); /* NOLINT(performance-no-int-to-ptr): a tag */
}

sim_result sim_device_address(const void *host, void **address) {
    sim_memory memory = sim_describe(host).memory;

    if (!address || memory == SIM_MEMORY_PAGEABLE || memory == SIM_MEMORY_DEVICE) return SIM_INVALID_VALUE;
    *address = sim_is_hip() && memory == SIM_MEMORY_REGISTERED ? other_address(host) : (void *)host;
    return SIM_OK;
}

/* An allocation counts as freed while the free still waits for the work that uses it, but keeps its store till then. */
char *sim_reach(const void *address) {
    sim_allocation *allocation = sim_allocation_at(address);

    if (sim_is_hip() && sim_describe(other_address(address)).memory == SIM_MEMORY_REGISTERED)
        return other_address(address);
    if (!allocation) allocation = sim_allocation_at((const char *)address - 1);
    if (!allocation) return sim_the_profile()->uses_host_page_tables ? (char *)address : NULL;
    if (allocation->range.memory == SIM_MEMORY_REGISTERED) return sim_is_hip() ? NULL : (char *)address;
    if (allocation->store.size == 0) return NULL;
    return sim_store_expose(&allocation->store) + ((const char *)address - allocation->range.start);
}

static sim_allocation *readable(const void *address, size_t size) {
    sim_allocation *allocation = sim_allocation_at(address);

    if (!allocation || allocation->freed || !sim_is_on_device(allocation->range.memory)) return NULL;
    return sim_holds(allocation, address, size) ? allocation : NULL;
}

bool sim_peek(const void *address, void *to, size_t size) {
    sim_lock();
    const sim_allocation *found = readable(address, size);
    if (found) sim_store_read(&found->store, (size_t)((const char *)address - found->range.start), to, size);
    sim_unlock();
    return found != NULL;
}

bool sim_poke(void *address, const void *from, size_t size) {
    sim_lock();
    sim_allocation *found = readable(address, size);
    if (found) sim_store_write(&found->store, (size_t)((char *)address - found->range.start), from, size);
    sim_unlock();
    return found != NULL;
}
