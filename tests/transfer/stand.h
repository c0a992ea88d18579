/* What the transfer tests share: a device on the simulator, the operations to try on it, and threads to run them. */
#ifndef HR_TESTS_STAND_H
#define HR_TESTS_STAND_H

#include <pthread.h>
#include <stdatomic.h>

#include "control.h"
#include "device/conformance/fixtures.h"

/* A staged copy of FOR_TWO bytes is worth two threads. */
enum { CHUNK = 64 << 10, FOR_TWO = 2 << 20, STAND_SIZE = FOR_TWO + 4096 };

/* Like sim_reset(), but it first checks what must hold of all our driver calls: none is a synchronous copy, gets more
 * than a window of pageable source, writes ordinary memory on an integrated device, or spoils a capture. */
void reset_counts(void);

/* Such a test also fails if it breaks those rules, misuses the driver, leaks or hangs. */
#define simulated_test(function) cmocka_unit_test_setup_teardown(function, begin_simulated_test, end_simulated_test)
int begin_simulated_test(void **state);
int end_simulated_test(void **state);

/* Whether the same objects are alive as when the test began. */
bool nothing_leaked(void);

bool profile_is_integrated(void);

/* Chunks of CHUNK bytes, staging from 4 of them, and 4 threads. */
hr_settings stand_settings(void);

/* A device with STAND_SIZE bytes of each kind of memory. */
typedef struct stand {
    hr_device *device;
    hr_buffer *buffer;
    hr_span span;
    char *pageable;
    hr_pinned *pinned;
    hr_stream *stream;
    hr_checkpoint *checkpoint;
} stand;

stand stand_open(hr_settings settings);
void stand_close(stand *self);

/* Another buffer, host memory and stream on the same handle. Close it with stand_close_twin(). */
stand stand_twin(hr_device *device);
stand stand_twin_of_size(hr_device *device, size_t size);
void stand_close_twin(stand *self);

/* A copy or a load. */
typedef struct operation {
    const char *name;
    size_t size;
    hr_direction direction;
    hr_route route;
    bool pinned, strided, load;
    bool on_stream, asynchronous;
} operation;

/* Between them they take every route that is safe on every device, and every path through a load. */
enum { OPERATIONS = 12 };
extern const operation operations[OPERATIONS];
const operation *operation_named(const char *name);

/* Sets the source and spoils the destination, performs, and checks the destination. Thread-safe on separate stands.
 * Only perform() calls the driver, and it waits for an asynchronous copy. */
void prepare(const stand *self, const operation *what);
hr_status perform(const stand *self, const operation *what);
bool has_arrived(const stand *self, const operation *what);

/* All three. Returns what went wrong, or "". */
const char *attempt(const stand *self, const operation *what);
const char *attempt_all(const stand *self);

/* An attempt on a thread of its own, which then lives on until it is joined. Make it static: it outlives a test that
 * fails. */
typedef struct task {
    pthread_t thread;
    const stand *on;
    const operation *what;
    atomic_bool done, may_end;
    char fault[512];
} task;

void task_start(task *self, const stand *on, const char *name);
void task_await(const task *self);
/* The attempt must have succeeded. */
void task_join(task *self);

void nap(void);

/* Each file's tests. They return how many failed. */
int run_route_tests(void);
int run_pool_tests(void);
int run_fault_tests(void);
int run_guest_tests(void);
int run_lifetime_tests(void);
int run_argument_tests(void);

/* A process of the lifetime tests, which exits in the middle of its work. */
int exit_with_work_in_flight(const char *kind);

#endif
