/* What the graph and ring tests share: the device under test, two streams, and memory that is freed after each test. */
#ifndef HR_TESTS_GRAPHS_RIG_H
#define HR_TESTS_GRAPHS_RIG_H

#include "support/support.h"

extern hr_device *device;
extern hr_stream *stream, *other_stream;
extern hr_event *event;

/* Takes the device's name from the command line. False, after a line of usage, if there is none. */
bool rig_start(int argc, char **argv);
int rig_finish(void **state);
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* Starts the test afresh on a device with these settings. */
void reopen_with(hr_settings settings);

const hr_traits *traits(void);

/* Both start as zeros. */
hr_span new_span(size_t size);
uint64_t *new_pinned(size_t words);

hr_span word_of(hr_span span, size_t index);
void write_word(hr_span span, uint64_t value);
uint64_t read_word(hr_span span);

/* Queues about 100 microseconds of work on a real GPU, so that the host gets ahead of it. */
hr_status queue_delay(hr_stream *on);

/* Runs `run` on a new thread, waits for it and gives its status. The thread's message becomes `thread_message`. */
hr_status on_another_thread(hr_status (*run)(void));
extern char thread_message[512];

#endif
