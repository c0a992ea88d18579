/* A product with seeded operands on the device under test, and a plain double-precision judge of its result. */
#ifndef HR_TESTS_MATMUL_PROBLEM_H
#define HR_TESTS_MATMUL_PROBLEM_H

#include "rig.h"

enum { OUT, A, B, BIAS, OPERANDS };

typedef struct recipe {
    hr_product product;
    bool with_bias;
    size_t offsets[OPERANDS]; /* in elements, from an aligned address */
    uint64_t seed;
} recipe;

typedef struct problem {
    hr_product product;
    hr_span spans[OPERANDS]; /* just large enough */
    hr_buffer *buffer;
    size_t size, starts[OPERANDS];
    char *before; /* the buffer's first contents: `out` holds NaNs where beta is 0 */
} problem;

/* Problems are freed when the test ends, or by this. */
problem *new_problem(recipe wanted);
void free_problems(void);

/* Deep and narrow, so that a GPU splits it and uses the workspace. */
problem *new_deep_problem(uint64_t seed);
bool try_another_deep_shape(void);

hr_status solve(const problem *task, hr_stream *on);
hr_graph *capture_solving(const problem *task, size_t times, hr_stream *on);
void reset(const problem *task);

/* A graph that solves `first` on `stream`, beside `second` on `other_stream`. */
hr_graph *capture_on_both(const problem *first, const problem *second);

/* These read the device as it is now. The first also checks that nothing but the output changed, and prints why not. */
bool is_solved(const problem *task);
bool is_untouched(const problem *task);
char *snapshot(const problem *task);
void assert_matches(const problem *task, const char *earlier);

bool on_real_gpu(void);
uint64_t workspace_bytes(void);
size_t workspace_size(void);
hr_span workspace_of(hr_stream *on, void *handle, hr_workspace_kind kind);

int problem_tear_down(void **state);
#define TEST(name) static void name(__attribute__((unused)) void **state)
#define CASE(name) cmocka_unit_test_setup_teardown(name, rig_set_up, problem_tear_down)

/* Each file's tests. They give the number that failed. */
int run_allocator_tests(void);
int run_lending_tests(void);
int run_product_tests(void);
int run_refusal_tests(void);
int run_sharing_tests(void);
int run_workspace_tests(void);

#endif
