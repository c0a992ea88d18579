#include "allocations.h"

size_t bytes_asked_for;
static size_t allocations_before_failure = SIZE_MAX;

static bool may_allocate(size_t size) {
    bytes_asked_for += size;
    return allocations_before_failure-- != 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap sets these names. */
void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__real_hr_pages_allocate(size_t size);
void *__wrap_hr_pages_allocate(size_t size);

void *__wrap_malloc(size_t size) { return may_allocate(size) ? __real_malloc(size) : NULL; }

void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate(count * size) ? __real_calloc(count, size) : NULL;
}

void *__wrap_hr_pages_allocate(size_t size) { return may_allocate(size) ? __real_hr_pages_allocate(size) : NULL; }
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

hr_checkpoint *open_failing_each_allocation(const char *path, size_t fewest) {
    hr_checkpoint *checkpoint;

    for (size_t spared = 0;; spared++) {
        allocations_before_failure = spared;
        hr_status status = hr_checkpoint_open(path, NULL, &checkpoint);
        bool one_failed = allocations_before_failure > spared;

        allocations_before_failure = SIZE_MAX;
        if (!one_failed) {
            assert_true(spared > fewest);
            return checkpoint;
        }
        assert_fails(status, HR_OUT_OF_MEMORY, "out of host memory");
    }
}
