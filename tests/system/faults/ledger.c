#include "ledger.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "headrace/kernel.h"

enum { MOST_BLOCKS = 1 << 14, MOST_DESCRIPTORS = 96 };

/* With no lock, which a forked child could inherit. Inverted, or LeakSanitizer would take them for references. */
static atomic_uintptr_t blocks[MOST_BLOCKS];
static atomic_size_t used;
static _Atomic int64_t block_count, pages, threads;

void *ledger_add_block(void *block) {
    for (size_t i = 0; block; i++) {
        uintptr_t none = 0;

        if (i == MOST_BLOCKS) abort();
        if (blocks[i] != 0 || !atomic_compare_exchange_strong(&blocks[i], &none, ~(uintptr_t)block)) continue;
        for (size_t seen = used; seen <= i && !atomic_compare_exchange_weak(&used, &seen, i + 1);) continue;
        block_count++;
        break;
    }
    return block;
}

void ledger_remove_block(uintptr_t block) {
    for (size_t i = 0; block && i < used; i++) {
        if (blocks[i] != ~block) continue;
        blocks[i] = 0;
        block_count--;
        return;
    }
}

void ledger_count_pages(size_t bytes, int sign) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);

    pages += sign * (int64_t)((bytes + page - 1) / page);
}

void ledger_count_threads(int change) { threads += change; }

holdings ledger_now(void) {
    (void)hr_module_compile(NULL, NULL, NULL, NULL); /* frees the thread's log */
    holdings now = {.blocks = block_count, .pages = pages, .threads = threads, .device = sim_live()};

    for (int i = 0; i < MOST_DESCRIPTORS; i++) now.descriptors += fcntl(i, F_GETFD) >= 0;
    return now;
}

const char *ledger_host_difference(const holdings *before) {
    holdings now = ledger_now();

    if (now.blocks != before->blocks) return "heap memory";
    if (now.pages != before->pages) return "a mapping";
    return now.threads != before->threads ? "a thread" : NULL;
}

const char *ledger_difference(const holdings *before) {
    const char *on_host = ledger_host_difference(before);
    holdings now = ledger_now();

    if (on_host) return on_host;
    if (now.descriptors != before->descriptors) return "a descriptor";
    if (now.device.device_bytes != before->device.device_bytes) return "device memory";
    if (now.device.pinned_bytes != before->device.pinned_bytes) return "pinned memory";
    return memcmp(&now.device, &before->device, sizeof now.device) != 0 ? "a driver's handle" : NULL;
}
