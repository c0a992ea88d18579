/* The emulated machine has the pages of a GB10, or the other tests would show nothing about them. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os_memory.h"
#include "support/support.h"

#define PAGE (64 * KIB)
#define SMALL (4 * KIB)
#define assert_refused(failed) (errno = 0, assert_true((failed) && errno == EINVAL))

static void the_library_sees_pages_of_64_kib(void **state) {
    (void)state;
    assert_int_equal(hr_page_size(), PAGE);
}

static void a_mapping_is_made_of_whole_pages(void **state) {
    (void)state;
    for (int i = 0; i < 8; i++) {
        volatile char *pages = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        assert_int_equal((uintptr_t)pages % PAGE, 0);
        pages[PAGE - 1] = 1;
    }
}

static void a_multiple_of_4_kib_is_not_aligned(void **state) {
    int file = open(write_scratch("file", (char[2 * PAGE]){0}, 2 * PAGE).text, O_RDONLY);
    char *pages = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, file, PAGE);

    (void)state;
    assert_true(pages != MAP_FAILED);
    assert_refused(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, file, SMALL) == MAP_FAILED);
    assert_refused(mmap(pages + SMALL, SMALL, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED);
    assert_refused(mprotect(pages + SMALL, SMALL, PROT_NONE) != 0);
    assert_refused(madvise(pages + SMALL, SMALL, MADV_DONTNEED) != 0);
    assert_refused(munmap(pages + SMALL, SMALL) != 0);
    assert_int_equal(munmap(pages, PAGE) + close(file), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_sees_pages_of_64_kib),
        cmocka_unit_test(a_mapping_is_made_of_whole_pages),
        cmocka_unit_test(a_multiple_of_4_kib_is_not_aligned),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
