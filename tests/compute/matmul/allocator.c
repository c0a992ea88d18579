/* Workspaces and rings in memory from the engine's allocator. */
#include "problem.h"

enum { BLOCKS = 4, SLOT = 1000 };

/* It hands out slices of one device buffer and of one pinned block, each once. */
static struct {
    hr_span memory;
    char *pinned;
    size_t used, pinned_used, live, skew;
    bool full;
} arena;

static void *allocate(void *user, size_t size) {
    if (arena.full || user != &arena) return NULL;
    arena.live += size;
    arena.used += size;
    return (char *)arena.memory.address + arena.used - size + arena.skew;
}

static void *allocate_pinned(void *user, size_t size) {
    (void)user;
    arena.live += size;
    arena.pinned_used += size;
    return arena.pinned + arena.pinned_used - size;
}

static void release(void *user, void *address, size_t size) {
    (void)user, (void)address;
    arena.live -= size;
}

static const hr_allocator engines = {sizeof engines, &arena, allocate, release, allocate_pinned, release};

static void open_arena(hr_settings settings) {
    reopen_with(settings);
    memset(&arena, 0, sizeof arena);
    arena.memory = new_span(BLOCKS * hr_workspace_size(device));
    arena.pinned = (char *)new_pinned((size_t)BLOCKS * SLOT);
    assert_ok(hr_device_set_allocator(device, &engines));
}

TEST(a_workspace_comes_from_the_allocator_and_goes_back_with_its_last_graph) {
    open_arena((hr_settings){0});
    const problem *task = new_deep_problem(1);

    assert_ok(hr_matmul_prepare(stream));
    assert_ptr_equal(workspace_of(stream, NULL, HR_WORKSPACE_BLASLT).address, arena.memory.address);
    assert_int_equal(workspace_of(stream, NULL, HR_WORKSPACE_BLASLT).size, hr_workspace_size(device));
    assert_int_equal(workspace_bytes(), 0);
    hr_graph *graph = capture_solving(task, 1, stream);
    assert_ok(hr_device_set_allocator(device, NULL));
    assert_ok(hr_workspace_release(stream, NULL));
    assert_int_equal(arena.live, hr_workspace_size(device));
    assert_ok(hr_graph_launch(graph, other_stream));
    hr_graph_destroy(graph);
    assert_int_equal(arena.live, 0);
    assert_true(is_solved(task));
    assert_ok(hr_matmul_prepare(stream));
    assert_int_equal(workspace_bytes(), hr_workspace_size(device));
}

static hr_status keep_word(void *to, hr_stream *on, const hr_ring_slot *slots) {
    return hr_copy_on_device(*(hr_span *)to, slots[0].span, sizeof(uint64_t), on);
}

TEST(a_ring_lies_in_the_allocators_memory) {
    for (int copied = 0; copied < 2; copied++) {
        hr_ring *ring = NULL;
        hr_ring_slot slot;

        open_arena((hr_settings){.ring_copy = copied ? HR_ON : HR_OFF});
        hr_span kept = new_span(sizeof(uint64_t));
        assert_ok(hr_input_ring_create(device, 2, SLOT, &ring));
        assert_ok(hr_ring_acquire(ring, HR_FOREVER, &slot));
        assert_ptr_equal(slot.host, arena.pinned);
        assert_ptr_equal(slot.span.address, hr_ring_is_in_place(ring) ? arena.pinned : arena.memory.address);
        *(uint64_t *)slot.host = 42;
        assert_ok(hr_ring_submit(&slot, 1, stream, keep_word, &kept));
        hr_ring_destroy(ring);
        assert_int_equal(arena.live, 0);
        assert_int_equal(read_word(kept), 42);
    }
}

TEST(what_an_allocator_gets_wrong_is_refused_and_given_back) {
    hr_span span;

    open_arena((hr_settings){0});
    assert_fails(hr_device_set_allocator(device, &(hr_allocator){.struct_size = sizeof engines, .allocate = allocate}),
                 HR_INVALID_ARGUMENT, "without the other");
    arena.full = true;
    assert_fails(hr_workspace_get(stream, NULL, HR_WORKSPACE_BLAS, &span), HR_OUT_OF_MEMORY, "your allocator");
    arena.full = false;
    arena.skew = 16;
    assert_fails(hr_workspace_get(stream, NULL, HR_WORKSPACE_BLAS, &span), HR_INVALID_ARGUMENT, "no multiple of 256");
    arena.skew = arena.used = 0;
    arena.memory.address = arena.pinned;
    if (!traits()->host_addressable)
        assert_fails(hr_workspace_get(stream, NULL, HR_WORKSPACE_BLAS, &span), HR_INVALID_ARGUMENT, "is not memory of");
    assert_int_equal(arena.live, 0);
}

int run_allocator_tests(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_workspace_comes_from_the_allocator_and_goes_back_with_its_last_graph),
        CASE(a_ring_lies_in_the_allocators_memory),
        CASE(what_an_allocator_gets_wrong_is_refused_and_given_back),
    };

    return cmocka_run_group_tests_name("allocator", tests, NULL, NULL);
}
