#include "sweep.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ledger.h"

enum { PATIENCE_S = 60, MOST_FUNCTIONS = 256 };

typedef enum ending {
    ONCE,        /* one call fails, and the run goes on */
    FOR_A_WHILE, /* all fail until a failure is reported, and then the run goes on */
    FOR_GOOD,    /* all fail, while the run's objects are destroyed too */
    ENDINGS,
} ending;

static struct {
    const scenario *what;
    fault_kind kind;
    ending end;
    observer by;
    const char *call;
    size_t depth; /* a ring's work makes calls within a call */
    uint64_t met_before;
    char label[256];
} trial;

static const char *swept[MOST_FUNCTIONS];
static uint64_t faulted_runs[FAULT_KINDS], failed_calls[FAULT_KINDS];

static const char stale_message[] = "stream is NULL";
static void make_message_stale(void) { (void)hr_stream_synchronize(NULL); }

void expect(bool holds, const char *what) {
    if (holds) return;
    fault_window(false);
    fault_lift();
    fail_msg("%s, at or after %s: expected %s (last error: %s)", trial.label, trial.call, what, hr_last_error());
}

static void report_hang(int signal) {
    static const char words[] = ": it hangs\n";

    (void)signal;
    fault_window(false); /* NOLINT(bugprone-signal-handler,cert-sig30-c): one atomic store */
    _exit(write(STDERR_FILENO, trial.label, sizeof trial.label) + write(STDERR_FILENO, words, sizeof words - 1) ? 1
                                                                                                                : 2);
}

static void watch_for_hang(void) {
    (void)signal(SIGALRM, report_hang);
    alarm(PATIENCE_S);
}

bool suffers(fault_kind kind) { return trial.kind == kind; }

bool was_swept(const char *function) {
    size_t length = strcspn(function, "(");

    for (size_t i = 0; swept[i]; i++) {
        if (strncmp(swept[i], function, length) == 0 && swept[i][length] == '(') return true;
    }
    return false;
}

void call_begin(const char *text) {
    size_t i = 0;

    while (swept[i] && swept[i] != text) i++;
    assert_true(i + 1 < MOST_FUNCTIONS);
    swept[i] = trial.call = text;
    if (trial.depth++ > 0) return;
    if (trial.by.before_call) trial.by.before_call();
    make_message_stale();
    trial.met_before = faults_met();
    fault_window(true);
}

bool says(const char *words) { return strstr(hr_last_error(), words) != NULL; }

static bool names_the_cause(hr_status status) {
    switch (trial.kind) {
    case FAULT_DRIVER:
        /* The BLAS libraries' setters fail only for a bad handle or argument. */
        if (strstr(trial.call, "hr_workspace_bind") && says(" failed with status ")) return true;
        if (status != HR_DRIVER_ERROR && status != HR_OUT_OF_MEMORY) return false;
        return says(" failed with ") || says("ran out of memory") || says("the driver cannot say");
    case FAULT_PIN: return status == HR_OUT_OF_MEMORY && says(" failed with ");
    case FAULT_MEMORY: return status == HR_OUT_OF_MEMORY && (says("memory") || says("no room"));
    default:
        /* As in a shell, what cannot be examined on PATH is not there. */
        if (trial.kind == FAULT_EXAMINE && says("PATH has none")) return true;
        return status == HR_IO_ERROR && says(strerror(fault_errno(trial.kind)));
    }
}

static bool must_survive(void) {
    if (trial.kind == FAULT_PIN) return !trial.what->needs_pin;
    if (trial.kind == FAULT_THREAD) return !trial.what->compiles;
    return trial.kind == FAULT_INTERRUPT || trial.kind == FAULT_SHORT;
}

hr_status call_end(hr_status status) {
    if (--trial.depth > 0) return status;
    fault_window(false);
    if (trial.by.accepts) expect(trial.by.accepts(status), "another status or message");
    if (status == HR_OK || trial.by.accepts) return status;
    failed_calls[trial.kind]++;
    expect(faults_met() > trial.met_before, "no failure without a fault");
    expect(!must_survive(), "the call to do without");
    expect(names_the_cause(status), "the status and the message to name the cause");
    expect(!trial.what->blocks || sim_live().pending_operations == 0, "no work to be left running");
    return status;
}

bool goes_on(void) {
    if (trial.end != FOR_GOOD) fault_lift();
    return trial.end != FOR_GOOD;
}

static void begin_trial(const scenario *what, fault_kind kind, ending end, uint64_t nth) {
    static const char *const endings[] = {"once", "for a while", "for good"};

    memset(&trial, 0, sizeof trial);
    trial.what = what;
    trial.kind = kind;
    trial.end = end;
    trial.call = "the start";
    (void)snprintf(trial.label, sizeof trial.label, "%s, with %s call %" PRIu64 " failing %s", what->name,
                   fault_name(kind), nth, endings[end]);
    watch_for_hang();
}

void observe(const char *subject, const char *event, uint64_t nth, observer by) {
    memset(&trial, 0, sizeof trial);
    trial.kind = FAULT_KINDS;
    trial.end = FOR_GOOD;
    trial.by = by;
    trial.call = "the start";
    (void)snprintf(trial.label, sizeof trial.label, "%s, %s at point %" PRIu64, subject, event, nth);
    watch_for_hang();
}

const scenario *scenario_at(size_t index) {
    const scenario *const lists[] = {device_scenarios, file_scenarios, torch_scenarios, compute_scenarios};

    for (size_t i = 0; i < COUNT(lists); i++) {
        for (const scenario *what = lists[i]; what->name; what++) {
            if (index-- == 0) return what;
        }
    }
    return NULL;
}

const scenario *scenario_named(const char *name) {
    for (size_t i = 0; scenario_at(i); i++) {
        if (strcmp(scenario_at(i)->name, name) == 0) return scenario_at(i);
    }
    fail_msg("no scenario is named '%s'", name);
    return NULL;
}

world scenario_open(const scenario *what) {
    world self = what->bare ? (world){0} : world_open(what->settings, what->size ? what->size : WORLD_SIZE);

    if (what->prepare) what->prepare(&self);
    return self;
}

/* Returns whether it met a fault. With an `nth` of 0 it only makes what is made once for a process. */
static bool run_trial(const scenario *what, fault_kind kind, ending end, uint64_t nth) {
    holdings before = ledger_now();

    begin_trial(what, kind, end, nth);
    world self = scenario_open(what);
    fault_plan(kind, nth, end != ONCE);
    expect(what->run(&self) == HR_OK || end == FOR_GOOD, "the next try to work");

    trial.call = "the destructors";
    make_message_stale();
    fault_window(true);
    world_close(&self);
    fault_window(false);
    fault_lift();
    expect(strcmp(hr_last_error(), stale_message) == 0, "the message to stay");
    const char *leak = nth > 0 ? ledger_difference(&before) : NULL;
    if (leak) fail_msg("%s: it leaks %s", trial.label, leak);
    /* The simulator still queues the work of a lost device, which a real one drops. */
    expect(sim_take_misuses() == 0 || (kind == FAULT_DRIVER && end == FOR_GOOD), "no misuse of the driver");
    return faults_met() > 0;
}

static bool is_worth_a_sweep(const scenario *what, fault_kind kind, ending end, bool full) {
    if (kind <= FAULT_PIN && !on_gpu()) return false;
    if (kind == FAULT_INTERRUPT && end != ONCE) return false; /* no call would ever end */
    return full || (end != FOR_A_WHILE && (kind <= FAULT_PIN || !what->compiles));
}

void sweep(const scenario *what, bool full) {
    (void)run_trial(what, FAULT_MEMORY, ONCE, 0);
    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
        uint64_t nth = 2;

        /* If the first ending finds no call of the kind, the others would not. */
        for (ending end = ONCE; end < ENDINGS && nth > 1; end++) {
            if (!is_worth_a_sweep(what, kind, end, full)) continue;
            for (nth = 1; run_trial(what, kind, end, nth); nth++) faulted_runs[kind]++;
        }
    }
}

void sweep_driver_start(void) {
    static const scenario start = {.name = "starting the driver"};
    hr_device_kind kind = !on_gpu() ? HR_DEVICE_CPU : device_name[0] == 'c' ? HR_DEVICE_CUDA : HR_DEVICE_HIP;
    const hr_driver_info *driver = NULL;
    uint64_t nth = 0;

    do {
        begin_trial(&start, FAULT_DRIVER, ONCE, ++nth);
        fault_plan(FAULT_DRIVER, nth, false);
        EXPECT((CALL(hr_driver_probe(kind, &driver)) == HR_OK) == (driver != NULL));
        faulted_runs[FAULT_DRIVER] += faults_met();
    } while (!driver);
    fault_lift();
    EXPECT(nth > 1 || !on_gpu());
}

void print_counts(void) {
    uint64_t total = 0;

    for (fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
        print_message("%-8s %6" PRIu64 " faults injected, %6" PRIu64 " reported as errors\n", fault_name(kind),
                      faulted_runs[kind], failed_calls[kind]);
        total += faulted_runs[kind];
    }
    print_message("%-8s %6" PRIu64 " faults injected\n", "in all", total);
    for (fault_kind kind = on_gpu() ? 0 : FAULT_MEMORY; kind < FAULT_KINDS; kind++) {
        if (faulted_runs[kind] == 0) fail_msg("no %s call was met, so a wrapper is missing", fault_name(kind));
    }
}
