/* The core's one lock, and what happens to it and to the run at fork, at exit and on a bad access. */
#include "internal.h"

sim_phase sim_process_phase;

void sim_lock(void) { sim_os_lock(); }

void sim_unlock(void) { sim_os_unlock(); }

void *sim_must(void *pointer) {
    if (pointer) return pointer;
    sim_say("the host is out of memory");
    abort();
}

void *sim_new(size_t size) { return sim_must(calloc(1, size)); }

static void after_fork_in_child(void) {
    if (sim_process_phase == SIM_STARTED) sim_process_phase = SIM_FORKED;
    sim_os_forget_sleepers();
    sim_unlock();
}

static bool judge(void) {
    if (sim_os_holds_lock()) return false;
    sim_lock();
    bool forked = sim_process_phase == SIM_FORKED;
    if (sim_process_phase == SIM_STARTED) sim_report_leaks("at exit", &sim_owed);
    bool failed = !forked && sim_run_has_failed();
    sim_process_phase = SIM_ENDED;
    sim_unlock();
    return failed;
}

static void explain_bad_access(const void *address) {
    if (sim_os_holds_lock()) return;
    sim_lock();
    const sim_allocation *allocation = sim_allocation_at(address);
    if (allocation && sim_process_phase == SIM_STARTED)
        sim_say("the host touched %s%s memory at %p", allocation->freed ? "freed " : "",
                sim_memory_name(allocation->range.memory), address);
    sim_unlock();
}

__attribute__((constructor)) static void load(void) {
    static const sim_os_watchers watchers = {.before_fork = sim_lock,
                                             .after_fork = sim_unlock,
                                             .in_child = after_fork_in_child,
                                             .has_failed = judge,
                                             .bad_access = explain_bad_access};

    sim_os_watch(&watchers);
}
