/* A profiler's library of the least kind, for NVTX and for ROCTx. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#pragma GCC visibility push(default)
typedef void (*function)(void);
uint64_t roctxRangeStartA(const char *name);
void roctxRangeStop(uint64_t id);
int InitializeInjectionNvtx2(const void *(*exports)(uint32_t));
char profiler_seen[2048];
#pragma GCC visibility pop

static size_t length;

uint64_t roctxRangeStartA(const char *name) {
    length += (size_t)snprintf(profiler_seen + length, sizeof profiler_seen - length, "%s", name);
    return 77;
}

void roctxRangeStop(uint64_t id) {
    length += (size_t)snprintf(profiler_seen + length, sizeof profiler_seen - length, " ended %d", (int)id);
}

int InitializeInjectionNvtx2(const void *(*exports)(uint32_t)) {
    const struct {
        size_t size;
        int (*table_of)(int module, function ***table, unsigned *size);
    } *callbacks = exports(1);
    function **table = NULL;
    unsigned size = 0;

    if (!callbacks->table_of(1, &table, &size) || size < 8) return 0;
    *table[5] = (function)roctxRangeStartA;
    *table[7] = (function)roctxRangeStop;
    return 1;
}
