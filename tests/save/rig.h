/* Seeded models to save, and ways to look at a folder afterwards. */
#ifndef HR_TESTS_SAVE_RIG_H
#define HR_TESTS_SAVE_RIG_H

#include "steps.h"
#include "support/support.h"

enum { MOST_TENSORS = 700 };

/* Tensor i is named "t000" and so on, and holds pattern `seed + i` as U8. */
typedef struct model {
    size_t count;
    uint64_t seed;
    hr_named_tensor tensors[MOST_TENSORS];
    uint64_t sizes[MOST_TENSORS];
    char names[MOST_TENSORS][8];
    hr_buffer *buffers[MOST_TENSORS];
} model;

extern const char *device_name;
extern const char *stem; /* of sharded saves; NULL when a test starts */
extern hr_device *device;
extern test_path folder; /* empty when a test starts */

/* Its chunks are of 64 KiB, and it has four threads. */
hr_device *open_device(const char *name, hr_settings settings);

model *new_model(uint64_t seed);

/* On `where`, or in host memory if that is NULL. */
void add_tensor(model *self, hr_device *where, size_t size);
model *even_model(uint64_t seed, hr_device *where, size_t count, size_t size);
void free_model(model *self);

/* Whether a reader of `path` finds exactly this model, or for NULL no checkpoint. It is safe in any process. */
bool holds_model(const char *path, const model *expected);

test_path inside(const char *name);
void empty_folder(void);

listing list_folder(void);

/* How a message calls a full disk. */
#define DISK_FULL BY_SYSTEM("No space left", "(error 112)")

/* Into `shards` shards of an even model, or to one file. */
hr_status save_in_shards(const model *self, size_t shards);

int start_test(void **state);
int end_test(void **state);
#define save_test(test) cmocka_unit_test_setup_teardown(test, start_test, end_test)

int run_content_tests(void);
int run_crash_tests(void);
int run_device_tests(void);
int run_mount_tests(void);
int run_neighbour_tests(void);

/* In a child that was started with the arguments after "--kill". */
int save_until_killed(char **arguments);

#endif
