/* What every C test needs: cmocka, checks on statuses, seeded bytes and scratch files. */
#ifndef HR_TESTS_SUPPORT_H
#define HR_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* cmocka prints through mingw-w64's own printf, but has its formats checked as Microsoft's. */
#if defined(__MINGW32__) && !defined(__clang__)
#define __printf__ __gnu_printf__
#endif
#include <cmocka.h>
#undef __printf__

#include "headrace/headrace.h"
#include "support/system.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define NS_PER_SECOND ((int64_t)1000000000)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Like all of cmocka's checks, these two work only on the main thread. */
#define assert_ok(call) check_status(call, HR_OK, "", hr_last_error, __FILE__, __LINE__)
#define assert_fails(call, status, words) check_status(call, status, words, hr_last_error, __FILE__, __LINE__)
void check_status(hr_status got, hr_status expected, const char *words, const char *(*message)(void), const char *file,
                  int line);

/* Ends the test, which is counted as skipped. */
void skip_because(const char *reason);

/* Stands for a test that does not compile on this system. */
#define SKIPPED_TEST(name, reason)                                                                                     \
    static void name(void **state) {                                                                                   \
        (void)state;                                                                                                   \
        skip_because(reason);                                                                                          \
    }

uint64_t next_random(uint64_t *state);

/* Bytes `offset` to `offset + size` of an endless stream that `seed` picks. Thread-safe. */
void fill_pattern(void *to, size_t size, uint64_t seed, uint64_t offset);
bool holds_pattern(const void *data, size_t size, uint64_t seed, uint64_t offset);

/* The same, from offset 0, in new memory. Free it with free(). */
char *new_pattern(size_t size, uint64_t seed);

/* A path in this process's scratch folder, which is made under TMPDIR on first use and removed at exit. */
test_path scratch_path(const char *name);

/* With each slash as the system writes it in an absolute path. */
test_path native_path(test_path path);

/* Writes a scratch file, making its folders. */
test_path write_scratch(const char *name, const void *data, size_t size);

/* All of a file, with a NUL after it. Free it with free(). */
char *read_whole(const char *path, size_t *size);

#endif
