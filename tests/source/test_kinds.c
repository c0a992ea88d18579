/* Loads from memory and from a caller's functions, and checkpoints of several sources. */
#include <stdatomic.h>
#include <stdlib.h>

#include "format/gguf/builder.h"

enum { SMALL = 1000, ROWS = 300, ROW = 4000, DATA = SMALL + ROWS * ROW };

static const char *device_name;
static hr_device *device;

static struct {
    char *data;
    size_t size;
    atomic_bool failing;
    atomic_int closes;
} store;

static hr_status read_store(void *user, uint64_t offset, void *to, size_t size) {
    if (user != &store || size == 0 || offset + size > store.size || store.closes > 0) abort();
    if (store.failing) return HR_TIMED_OUT;
    memcpy(to, store.data + offset, size);
    return HR_OK;
}

static void close_store(void *user) { store.closes += user == &store; }

static hr_source *from_callbacks(void) {
    hr_source_callbacks callbacks = {sizeof callbacks, "the store", store.size, &store, read_store, close_store};
    hr_source *source;

    assert_ok(hr_source_from_callbacks(&callbacks, &source));
    return source;
}

static hr_source *from_memory(size_t size) {
    hr_source *source;

    assert_ok(hr_source_from_memory("the bytes", store.data, size, &source));
    return source;
}

static hr_source *from_file(test_path path) {
    hr_source *source;

    assert_ok(hr_source_from_file(path.text, &source));
    return source;
}

static int set_up(void **state) {
    hr_settings settings = {.struct_size = sizeof settings, .threads = 3, .chunk_size = 64 * KIB};
    test_path path = write_tensors("model", "{'a':['U8',[1000],[0,1000]],'b':['U8',[300,4000],[1000,1201000]]}", DATA);

    (void)state;
    store.data = read_whole(path.text, &store.size);
    store.failing = false;
    store.closes = 0;
    fill_pattern(store.data + store.size - DATA, DATA, 1, 0);
    assert_ok(hr_device_open(device_name, &settings, &device));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    hr_device_close(device);
    free(store.data);
    return 0;
}

/* The tensor must be `rows` pieces of the data, each of `width` bytes, one ROW apart from `offset` on. */
static void assert_holds(const hr_weights *weights, size_t tensor, size_t offset, size_t rows, size_t width) {
    static char bytes[DATA];
    hr_span span;

    assert_ok(hr_weights_span(weights, tensor, &span));
    assert_ok(hr_download(bytes, span, rows * width));
    for (size_t row = 0; row < rows; row++)
        assert_true(holds_pattern(bytes + row * width, width, 1, offset + row * ROW));
}

static void assert_loads(hr_source *source, const char *name) {
    const hr_slice columns = {.dimension = 1, .begin = 100, .end = 600};
    const hr_view view = {.tensor = 1, .slices = &columns, .slice_count = 1};
    const hr_load_options sliced = {.struct_size = sizeof sliced, .views = &view, .view_count = 1};
    hr_checkpoint *checkpoint;
    hr_weights *weights;

    assert_ok(hr_checkpoint_open_sources(&source, 1, NULL, &checkpoint));
    assert_string_equal(hr_checkpoint_file(checkpoint, 0)->path, name);
    assert_string_equal(hr_checkpoint_file(checkpoint, 0)->stamp, "");
    assert_ok(hr_load(checkpoint, device, NULL, &weights));
    assert_holds(weights, 0, 0, 1, SMALL);
    assert_holds(weights, 1, SMALL, ROWS, ROW);
    hr_weights_destroy(weights);
    assert_ok(hr_load(checkpoint, device, &sliced, &weights));
    assert_holds(weights, 1, SMALL + 100, ROWS, 500);
    hr_weights_destroy(weights);
    hr_checkpoint_close(checkpoint);
}

static void tensors_and_slices_come_from_memory(void **state) {
    (void)state;
    assert_loads(from_memory(store.size), "the bytes");
}

static void tensors_and_slices_come_from_callbacks(void **state) {
    (void)state;
    assert_loads(from_callbacks(), "the store");
    assert_int_equal(store.closes, 1);
}

static void a_failed_read_fails_the_load_with_its_status(void **state) {
    hr_checkpoint *checkpoint;
    hr_weights *weights;

    (void)state;
    assert_ok(hr_checkpoint_open_sources((hr_source *[]){from_callbacks()}, 1, NULL, &checkpoint));
    store.failing = true;
    assert_fails(hr_load(checkpoint, device, NULL, &weights), HR_TIMED_OUT, "the store: its read function gave");
    hr_checkpoint_close(checkpoint);
}

static void a_failed_opening_closes_every_source(void **state) {
    hr_checkpoint *checkpoint;

    (void)state;
    assert_fails(hr_checkpoint_open_sources((hr_source *[]){from_memory(store.size - 1), from_callbacks()}, 2, NULL,
                                            &checkpoint),
                 HR_BAD_FILE, "the bytes: it is truncated");
    assert_null(checkpoint);
    assert_fails(hr_checkpoint_open_sources((hr_source *[]){from_callbacks(), NULL}, 2, NULL, &checkpoint),
                 HR_INVALID_ARGUMENT, "sources[1] is NULL");
    assert_int_equal(store.closes, 2);
    assert_fails(hr_checkpoint_open_sources((hr_source *[]){from_memory(0)}, 1, NULL, &checkpoint), HR_BAD_FILE,
                 "empty");
    assert_fails(hr_checkpoint_open_sources((hr_source *[]){NULL}, 0, NULL, &checkpoint), HR_INVALID_ARGUMENT,
                 "count is 0");
}

static hr_status join(hr_source *first, hr_source *second, const char *name_in_second) {
    hr_checkpoint *checkpoint;
    hr_status status = hr_checkpoint_open_sources((hr_source *[]){first, second}, second ? 2 : 1, NULL, &checkpoint);

    if (status == HR_OK) {
        assert_int_equal(tensor_named(checkpoint, "a")->file, 0);
        assert_int_equal(tensor_named(checkpoint, name_in_second)->file, 1);
    }
    hr_checkpoint_close(checkpoint);
    return status;
}

static void several_sources_must_be_one_whole_model(void **state) {
    test_path one = save_part("one", (part){.number = 0, .count = 2, .total = 2, .tensor = "a"});
    test_path two = save_part("two", (part){.number = 1, .count = 2, .total = 2, .tensor = "z"});

    (void)state;
    assert_ok(join(from_memory(store.size), from_file(write_letters("more", "z")), "z"));
    assert_fails(join(from_memory(store.size), from_file(write_letters("again", "b")), "b"), HR_BAD_FILE,
                 "two tensors named 'b'");
    assert_ok(join(from_file(one), from_file(two), "z"));
    assert_fails(join(from_file(two), from_file(one), "z"), HR_BAD_FILE, "given as part 1 of 2, but it is part 2 of 2");
    assert_fails(join(from_file(one), NULL, "z"), HR_BAD_FILE, "given as part 1 of 1, but it is part 1 of 2");
    assert_fails(join(from_file(one), from_memory(store.size), "b"), HR_BAD_FILE, "it is not a GGUF file");
}

#define test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        test(tensors_and_slices_come_from_memory),          test(tensors_and_slices_come_from_callbacks),
        test(a_failed_read_fails_the_load_with_its_status), test(a_failed_opening_closes_every_source),
        test(several_sources_must_be_one_whole_model),
    };

    device_name = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
