/* The fnmatch() that the library has on Windows, against glibc's. */
#include <fnmatch.h>

#include "support/support.h"

static int (*const real_fnmatch)(const char *, const char *, int) = fnmatch;
enum { REAL_PATHNAME = FNM_PATHNAME, REAL_PERIOD = FNM_PERIOD, REAL_CASEFOLD = FNM_CASEFOLD };

#undef FNM_NOMATCH
#undef FNM_PATHNAME
#undef FNM_PERIOD
#undef FNM_CASEFOLD
#include "compat/windows/fnmatch.h"

static void draw(uint64_t *seed, const char *const *pieces, size_t count, char *out) {
    *out = '\0';
    for (uint64_t left = next_random(seed) % 6; left > 0; left--) out = stpcpy(out, pieces[next_random(seed) % count]);
}

static void patterns_match_what_glibc_matches(void **state) {
    static const char *const of_patterns[] = {"a", "B", "7", "-", ".", "/", "*", "*", "?", "[0-9]", "[ab]", "[a-c7]"};
    static const char *const of_names[] = {"a", "A", "b", "B", "7", "0", "-", ".", "/", "["};
    const struct {
        int real, ours;
    } flags[] = {{0, 0}, {REAL_PATHNAME, FNM_PATHNAME}, {REAL_PERIOD, FNM_PERIOD}, {REAL_CASEFOLD, FNM_CASEFOLD}};
    uint64_t seed = 1;
    size_t matches = 0;
    char pattern[64];
    char name[64];

    (void)state;
    for (size_t round = 0; round < 200000; round++) {
        size_t kind = round % COUNT(flags);

        draw(&seed, of_patterns, COUNT(of_patterns), pattern);
        draw(&seed, of_names, COUNT(of_names), name);
        bool expected = real_fnmatch(pattern, name, flags[kind].real) == 0;
        if ((hr_fnmatch(pattern, name, flags[kind].ours) == 0) != expected)
            fail_msg("'%s' and '%s' with flags %d: glibc says %d", pattern, name, flags[kind].real, expected);
        matches += expected;
    }
    assert_true(matches > 10000);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(patterns_match_what_glibc_matches)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
