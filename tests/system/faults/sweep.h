/* A scenario is a short program of public calls. The sweep runs it again and again, and fails its first call of some
 * kind, then its second, until a run meets no fault. */
#ifndef HR_TESTS_FAULTS_SWEEP_H
#define HR_TESTS_FAULTS_SWEEP_H

#include "inject.h"
#include "world.h"

typedef struct scenario {
    const char *name;
    hr_status (*run)(world *self);
    void (*prepare)(world *self); /* optional; it meets no fault */
    hr_settings settings;
    size_t size;    /* of the world; 0 means WORLD_SIZE */
    bool bare;      /* the world starts empty */
    bool blocks;    /* a call that fails leaves no work queued */
    bool needs_pin; /* else it must do without pinned memory */
    bool compiles;  /* a fault of the host starts a compiler, which takes long */
    bool thorough;  /* left to the full sweep */
} scenario;

/* Each list ends with no name. A public function that returns a status must be in a CALL of some scenario. */
extern const scenario device_scenarios[], file_scenarios[], torch_scenarios[], compute_scenarios[];

/* Makes a public call with the faults on, and judges its status and message. It has the call's value. */
#define CALL(call) (call_begin(#call), call_end(call))

/* Returns from the scenario if `work`, made of CALLs, fails. */
#define TRY(work)                                                                                                      \
    do {                                                                                                               \
        hr_status tried_ = (work);                                                                                     \
        if (tried_ != HR_OK) return tried_;                                                                            \
    } while (0)

/* The same, but in a run that goes on after a failure, `work` comes again with no fault and must then succeed. */
#define RETRY(work) TRY((work) == HR_OK ? HR_OK : goes_on() ? (work) : HR_CANCELLED)
#define STEP(call) RETRY(CALL(call))

void call_begin(const char *text);
hr_status call_end(hr_status status);
bool goes_on(void);

/* Fails the test, and says which run it was. */
#define EXPECT(condition) expect(condition, #condition)
void expect(bool holds, const char *what);

/* Whether the run's faults are of this kind. */
bool suffers(fault_kind kind);

/* Gives each scenario in turn, and then NULL. */
const scenario *scenario_at(size_t index);
const scenario *scenario_named(const char *name);

/* Its world, prepared. */
world scenario_open(const scenario *what);

void sweep(const scenario *what, bool full);

/* For events other than a call's failure. Until the next sweep or observation, `accepts` judges the status of each
 * CALL, a scenario ends at its first failure, and `before_call`, which may be NULL, runs before each. */
typedef struct observer {
    void (*before_call)(void);
    bool (*accepts)(hr_status status);
} observer;
void observe(const char *subject, const char *event, uint64_t nth, observer by);

bool says(const char *words);

/* A driver starts once for the process, so this comes first and fails its calls in turn until it has started. */
void sweep_driver_start(void);

/* Whether a CALL has named the function. */
bool was_swept(const char *function);
void print_counts(void);

#endif
