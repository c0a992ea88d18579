#include "steps.h"

#include <string.h>

#include "support/system.h"

enum { REMEMBERED = 512 };

step_plan steps;

static uint64_t synced_files[REMEMBERED];
static size_t synced_count;
static bool shards_unsynced;
static bool switch_unsynced;

void reset_steps(void) {
    steps = (step_plan){0};
    synced_count = 0;
    shards_unsynced = switch_unsynced = false;
}

bool switch_is_synced(void) { return !switch_unsynced; }

static bool fails(bool removal) {
    size_t number = ++steps.taken;

    if (number == steps.killing) kill_self();
    return number == steps.failing || (steps.lasting && number > steps.failing && !removal);
}

static bool naming_fails(bool removal) {
    if (steps.before_each) steps.before_each();
    return fails(removal);
}

static bool was_synced(uint64_t file) {
    for (size_t i = 0; i < synced_count; i++) {
        if (synced_files[i] == file) return true;
    }
    return false;
}

static bool is_shard(const char *name) { return strstr(name, "-of-") != NULL; }

bool step_fails(void) { return fails(false); }

bool sync_fails(bool is_folder, uint64_t file) {
    if (fails(false)) return true;
    if (is_folder) {
        shards_unsynced = switch_unsynced = false;
    } else if (synced_count < REMEMBERED) {
        synced_files[synced_count++] = file;
    }
    return false;
}

bool link_fails(const char *name) {
    if (naming_fails(false)) return true;
    if (is_shard(name)) shards_unsynced = true;
    return false;
}

bool rename_fails(uint64_t file, const char *name) {
    if (naming_fails(false)) return true;
    if (!was_synced(file) || (!is_shard(name) && shards_unsynced)) steps.out_of_order = true;
    *(is_shard(name) ? &shards_unsynced : &switch_unsynced) = true;
    return false;
}

bool removal_fails(const char *name) {
    if (naming_fails(true)) {
        steps.removal_failed = true;
        return true;
    }
    if (name[0] != '.' && switch_unsynced) steps.out_of_order = true;
    if (name[0] != '.' && !is_shard(name)) switch_unsynced = true;
    return false;
}
