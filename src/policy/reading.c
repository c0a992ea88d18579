#include "policy/reading.h"

#include "base/checked.h"

/* Asking takes longer than a small load does. */
bool hr_policy_asks_ram(const hr_load_facts *load) { return load->footprint > 64 * HR_MIB; }

static bool spares_cache(const hr_policy *policy, const hr_load_facts *load) {
    uint64_t spare = load->available_ram - load->available_ram / 8;
    bool weights_take_ram = policy->traits.host_addressable || policy->managed;

    return policy->no_page_cache || policy->traits.integrated ||
           load->footprint > (weights_take_ram ? spare / 2 : spare);
}

static bool may_read_direct(const hr_policy *policy, const hr_load_facts *load) {
    return load->only_direct || spares_cache(policy, load);
}

bool hr_policy_asks_residence(const hr_policy *policy, const hr_load_facts *load) {
    return !load->remote && !may_read_direct(policy, load) && load->size > policy->chunk_size;
}

/* Reads from storage want to be large. Reads from memory are half as fast again if a thread's slots together fit in its
 * core's cache, so it gets one slot, in parts. Smaller parts leave more time for their copies to finish, but only in
 * batches do they keep the link busy. A gather costs more for each chunk, and so gets larger ones. */
static size_t slot_parts(const hr_policy *policy, const hr_load_facts *load) {
    if (!load->resident || policy->traits.host_addressable || !policy->traits.can_pin) return 1;
    if (!load->has_batches) return 2;
    return load->gathers ? HR_MOST_SLOT_PARTS / 2 : HR_MOST_SLOT_PARTS;
}

/* A thread that reads on where it left off has the kernel read ahead for it, so the disk works while it copies. Gathers
 * stay together, as their mappings are dropped behind them. */
static size_t longest_run(const hr_policy *policy, const hr_load_facts *load) {
    enum { RUN = 64, RUNS_IN_A_FILE = 8 }; /* so that threads share files, and few are open */

    if (load->resident || load->gathers || may_read_direct(policy, load)) return 1;
    return hr_clamp(load->size / policy->chunk_size / hr_max(load->sources, 1) / RUNS_IN_A_FILE, 1, RUN);
}

/* A server gives each connection little, so each of many threads keeps one request going through a run of chunks. The
 * chunks are small, so that those threads share a few slots. */
static void read_from_afar(const hr_policy *policy, const hr_source_traits *source, hr_reading *reading) {
    enum { SHORTEST_REQUEST = 2 * 1024 * 1024 };

    reading->sharers = hr_clamp(policy->chunk_size / source->best_read, 1, HR_MOST_SHARERS);
    reading->capacity =
        hr_min(hr_round_down(policy->chunk_size / reading->sharers, HR_DIRECT_ALIGNMENT), source->best_read);
    reading->longest_run = source->longest_request / reading->capacity;
    reading->shortest_run = hr_min(SHORTEST_REQUEST / reading->capacity, reading->longest_run);
    reading->threads = reading->readers = source->depth;
}

hr_reading hr_policy_reading(const hr_policy *policy, const hr_load_facts *load) {
    bool direct = may_read_direct(policy, load);
    hr_reading reading = {.spares_cache = spares_cache(policy, load),
                          .resident = load->resident,
                          .needs_slots = direct || !policy->traits.host_addressable,
                          .parts = slot_parts(policy, load),
                          .longest_run = longest_run(policy, load),
                          .threads = policy->threads,
                          .readers = load->depth ? hr_max(load->depth, policy->threads) : policy->readers};

    reading.capacity = policy->chunk_size / reading.parts;
    if (load->remote) read_from_afar(policy, load->remote, &reading);
    /* A direct read is widened to whole blocks at both ends. */
    if (direct) reading.capacity -= 2 * (size_t)HR_DIRECT_ALIGNMENT;
    if (load->resident && !policy->traits.host_addressable) reading.capacity -= HR_SLOT_SLACK;
    return reading;
}

bool hr_policy_prefetches(const hr_source_traits *source, bool spares_cache, size_t chunks) {
    return !spares_cache && source->storage == HR_STORAGE_DISK && chunks > 1;
}

/* The device may turn out to be one whose memory the page cache takes. */
uint64_t hr_policy_early_bytes(const hr_settings *settings, uint64_t available_ram) {
    return settings->no_page_cache == HR_ON || settings->integrated == HR_ON ? 0
                                                                             : hr_min(available_ram / 16, 4 * HR_GIB);
}

hr_gathering hr_policy_gathering(const hr_source_traits *source, const hr_gather_facts *gather) {
    enum {
        /* The widest gap that costs less to copy from the page cache than to skip with another read. */
        CACHED_GAP = 6 * 1024,
        /* A mapping pays for itself between these gaps, over this extent or more. The small pages of tmpfs take longer
         * to map than to copy. */
        LEAST_MAPPED_GAP = 1024,
        MOST_MAPPED_GAP = 64 * 1024,
        LEAST_MAPPED_EXTENT = 256 * 1024,
    };

    return (hr_gathering){.maps = gather->resident && source->storage == HR_STORAGE_DISK &&
                                  gather->extent >= LEAST_MAPPED_EXTENT && gather->gap >= LEAST_MAPPED_GAP &&
                                  gather->gap <= MOST_MAPPED_GAP,
                          .widest_gap = gather->resident ? CACHED_GAP : source->skip_gap};
}
