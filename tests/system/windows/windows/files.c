/* Saves and loads that meet the ways of Windows. */
#include <xmmintrin.h>

#include "base/os_output.h"
#include "base/windows/win32.h"
#include "support/support.h"

enum { TENSORS = 3, BYTES = 70001 };

static hr_device *cpu;

/* With `sharded`, each tensor gets a shard. */
static hr_status save(const char *folder, const char *name, bool sharded, uint64_t seed) {
    static const uint64_t shape[] = {BYTES};
    static char bytes[TENSORS][BYTES];
    const hr_save_options options = {
        .struct_size = sizeof options, .name = name, .max_shard_size = sharded ? BYTES : 0};
    hr_named_tensor tensors[TENSORS];

    fill_pattern(bytes, sizeof bytes, seed, 0);
    for (size_t i = 0; i < TENSORS; i++) {
        tensors[i] = (hr_named_tensor){{&"abc"[i], 1}, HR_DTYPE_U8, 1, shape, {.address = bytes[i], .size = BYTES}};
    }
    return hr_save_sharded(folder, tensors, TENSORS, &options);
}

static void assert_loads(const hr_checkpoint *checkpoint, uint64_t seed) {
    hr_weights *weights;
    hr_span span;

    assert_int_equal(hr_checkpoint_tensor_count(checkpoint), TENSORS);
    assert_ok(hr_load(checkpoint, cpu, NULL, &weights));
    for (size_t i = 0; i < TENSORS; i++) {
        assert_ok(hr_weights_span(weights, i, &span));
        assert_true(holds_pattern(span.address, BYTES, seed, i * BYTES));
    }
    hr_weights_destroy(weights);
}

static void assert_holds(const char *path, uint64_t seed) {
    hr_checkpoint *checkpoint;

    assert_ok(hr_checkpoint_open(path, NULL, &checkpoint));
    assert_loads(checkpoint, seed);
    hr_checkpoint_close(checkpoint);
}

static test_path with_backslashes(test_path path) {
    for (char *slash; (slash = strchr(path.text, '/'));) *slash = '\\';
    return path;
}

/* The tests' own functions stop at 260 characters. */
static hr_status remove_deep(void *folder, const char *name) {
    test_path path;

    assert_in_range(snprintf(path.text, sizeof path.text, "%s/%s", (char *)folder, name), 1, sizeof path.text - 1);
    (void)hr_folder_list(path.text, remove_deep, path.text);
    assert_true(hr_win_remove(path.text));
    return HR_OK;
}

static void a_path_may_be_long_and_in_any_script(void **state) {
    test_path name;
    char *end = name.text;

    (void)state;
    for (size_t i = 0; i < 24; i++) end = stpcpy(end, "deep \u00e9\u6a21\U0001F30A folder/");
    for (uint64_t seed = 1; seed <= 3; seed++) {
        assert_ok(save(scratch_path(name.text).text, "\u0432\u0435\u0441\u0430", seed < 3, seed));
        assert_holds(with_backslashes(scratch_path(name.text)).text, seed);
    }
    remove_deep(scratch_path(".").text, "deep \u00e9\u6a21\U0001F30A folder");
}

static void an_index_given_with_backslashes_finds_its_shards(void **state) {
    (void)state;
    assert_ok(save(with_backslashes(scratch_path("back/")).text, NULL, true, 1));
    assert_holds(with_backslashes(scratch_path("back/model.safetensors.index.json")).text, 1);
}

static void a_second_save_leaves_only_its_own_files(void **state) {
    const test_path folder = scratch_path("twice");

    (void)state;
    assert_ok(save(folder.text, "m", true, 1));
    assert_ok(save(folder.text, "m", true, 2));
    assert_holds(folder.text, 2);
    assert_string_equal(list_names(folder.text).text, "m-00001-of-00003.safetensors m-00002-of-00003.safetensors "
                                                      "m-00003-of-00003.safetensors m.safetensors.index.json ");
}

static void a_save_does_not_remove_its_file_under_another_case(void **state) {
    static const char index[] = "{\"weight_map\":{\"a\":\"MODEL.safetensors\"}}";
    const test_path folder = scratch_path("case");

    (void)state;
    write_scratch("case/model.safetensors.index.json", index, strlen(index));
    assert_ok(save(folder.text, NULL, false, 1));
    assert_holds(folder.text, 1);
}

static void a_save_does_not_remove_its_shards_under_another_case(void **state) {
    static const char index[] = "{\"weight_map\":{\"a\":\"MODEL-00001-OF-00003.safetensors\"}}";
    const test_path folder = scratch_path("cases");

    (void)state;
    write_scratch("cases/model.safetensors.index.json", index, strlen(index));
    assert_ok(save(folder.text, NULL, true, 1));
    assert_holds(folder.text, 1);
}

static void a_file_that_another_program_holds_stays_whole(void **state) {
    const test_path folder = scratch_path("held");
    const test_path file = scratch_path("held/model.safetensors");
    hr_checkpoint *checkpoint;

    (void)state;
    assert_ok(save(folder.text, NULL, false, 1));
    HANDLE held = hr_win_open(file.text, GENERIC_READ, 0, OPEN_EXISTING, 0);
    assert_non_null(held);
    assert_fails(hr_checkpoint_open(file.text, NULL, &checkpoint), HR_IO_ERROR, "(error 32)");
    assert_fails(save(folder.text, NULL, false, 2), HR_IO_ERROR, "in use");
    hr_win_close(held);
    assert_string_equal(list_names(folder.text).text, "model.safetensors ");
    assert_holds(folder.text, 1);
}

static void an_open_checkpoint_does_not_stop_a_save(void **state) {
    const test_path folder = scratch_path("open");
    hr_checkpoint *old;

    (void)state;
    assert_ok(save(folder.text, NULL, false, 1));
    assert_ok(hr_checkpoint_open(folder.text, NULL, &old));
    assert_loads(old, 1);
    assert_ok(save(folder.text, NULL, false, 2));
    hr_checkpoint_close(old);
    assert_holds(folder.text, 2);
}

static void names_that_windows_would_misread_are_refused(void **state) {
    static const char *const shards[][2] = {
        {"in\\\\model.safetensors", "backslash"}, {"C:model.safetensors", "colon"}, {"NUL.safetensors", "device"}};
    hr_checkpoint *checkpoint;
    char index[100];

    (void)state;
    assert_fails(save(scratch_path("names").text, "a:b", false, 1), HR_INVALID_ARGUMENT, "colon");
    assert_fails(hr_save(scratch_path("nul.safetensors").text, NULL, 0, NULL), HR_INVALID_ARGUMENT, "device");
    for (size_t i = 0; i < COUNT(shards); i++) {
        (void)snprintf(index, sizeof index, "{\"weight_map\":{\"a\":\"%s\"}}", shards[i][0]);
        test_path path = write_scratch("names/model.safetensors.index.json", index, strlen(index));
        assert_fails(hr_checkpoint_open(path.text, NULL, &checkpoint), HR_BAD_FILE, shards[i][1]);
    }
}

static void a_failure_names_its_cause(void **state) {
    hr_checkpoint *checkpoint;

    (void)state;
    assert_fails(hr_checkpoint_open(scratch_path("absent").text, NULL, &checkpoint), HR_NOT_FOUND, "absent");
    assert_fails(hr_checkpoint_open("mod\xe8le", NULL, &checkpoint), HR_IO_ERROR, "not valid UTF-8");
    assert_fails(hr_checkpoint_open("NUL", NULL, &checkpoint), HR_IO_ERROR, "device, not a file");
}

/* The bytes straddle the place where 32 bits would wrap. */
static void offsets_pass_4_gib(void **state) {
    const uint64_t offset = 4 * GIB - BYTES;
    const test_path path = scratch_path("large");
    static char written[3][BYTES];
    static char loaded[3][BYTES];
    hr_range ranges[3];
    hr_output_folder folder;
    hr_draft draft;

    (void)state;
    if (!GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "wine_get_version"))
        skip_because("NTFS would write 4 GiB of zeros");
    fill_pattern(written, sizeof written, 1, 0);
    assert_ok(hr_output_open(path.text, strlen(path.text) - strlen("large"), false, &folder));
    assert_ok(hr_draft_create(&folder, "large", offset + sizeof written, &(hr_access){0}, &draft));
    for (size_t i = 0; i < COUNT(ranges); i++) {
        assert_ok(hr_draft_write(&draft, offset + i * BYTES, &(hr_io_part){written[i], BYTES}, 1));
        ranges[i] =
            (hr_range){path.text, -1, offset + i * BYTES, BYTES, {.device = cpu, .address = loaded[i], .size = BYTES}};
    }
    assert_ok(hr_draft_place(&draft, "large"));
    hr_draft_discard(&draft);
    hr_output_close(&folder);
    assert_ok(hr_load_ranges(cpu, ranges, COUNT(ranges), NULL));
    assert_memory_equal(loaded, written, sizeof written);

    /* Writes and reads that wrapped alike would agree. */
    int descriptor = open_file(path.text, O_RDONLY);
    assert_int_equal(pread(descriptor, loaded, sizeof loaded, (off_t)offset), sizeof loaded);
    assert_memory_equal(loaded, written, sizeof written);
    close(descriptor);
    assert_int_equal(remove(path.text), 0);
}

static DWORD WINAPI close_soon(void *file) {
    Sleep(200);
    CloseHandle(file);
    return 0;
}

/* As a compiler's console does with its log, for a moment after the compiler has ended. */
static void a_scratch_folder_goes_though_a_file_in_it_is_still_held(void **state) {
    hr_private_folder scratch;
    hr_path path;
    hr_path_kind kind;

    (void)state;
    assert_ok(hr_private_create_scratch(&scratch));
    assert_ok(hr_private_path(&scratch, "log", &path));
    HANDLE file = hr_win_open(path.text, GENERIC_WRITE, HR_SHARE_ALL, CREATE_NEW, 0);
    assert_non_null(file);
    HANDLE holder = CreateThread(NULL, 0, close_soon, file, 0, NULL);
    hr_private_remove_scratch(&scratch);
    assert_int_equal(WaitForSingleObject(holder, INFINITE), WAIT_OBJECT_0);
    CloseHandle(holder);
    assert_ok(hr_path_examine(scratch.path.text, &kind));
    assert_int_equal(kind, HR_PATH_ABSENT);
}

/* mingw-w64's own fesetenv() leaves the SSE unit as it is. */
static void a_cast_ignores_and_keeps_the_callers_rounding(void **state) {
    static const uint64_t shape[] = {2};
    static double values[] = {0x1p-140, 1 + 0x1p-30};
    const float expected[] = {0x1p-140F, 1};
    const hr_named_tensor tensor = {{"a", 1}, HR_DTYPE_F64, 1, shape, {.address = values, .size = sizeof values}};
    const hr_load_options options = {.struct_size = sizeof options, .float_dtype = HR_DTYPE_F32};
    const unsigned usual = _mm_getcsr();
    const unsigned odd = usual | _MM_FLUSH_ZERO_ON | _MM_ROUND_UP;
    hr_checkpoint *checkpoint;
    float cast[2];

    (void)state;
    assert_ok(hr_save(scratch_path("cast").text, &tensor, 1, NULL));
    assert_ok(hr_checkpoint_open(scratch_path("cast").text, NULL, &checkpoint));
    _mm_setcsr(odd);
    hr_status status =
        hr_load_into(checkpoint, cpu, &(hr_span){.device = cpu, .address = cast, .size = sizeof cast}, &options);
    unsigned after = _mm_getcsr();
    _mm_setcsr(usual);
    assert_ok(status);
    assert_memory_equal(cast, expected, sizeof cast);
    assert_int_equal(after & ~(unsigned)_MM_EXCEPT_MASK, odd & ~(unsigned)_MM_EXCEPT_MASK);
    hr_checkpoint_close(checkpoint);
}

static int open_cpu(void **state) {
    (void)state;
    return hr_device_open("cpu", NULL, &cpu) != HR_OK;
}

static int close_cpu(void **state) {
    (void)state;
    hr_device_close(cpu);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_may_be_long_and_in_any_script),
        cmocka_unit_test(an_index_given_with_backslashes_finds_its_shards),
        cmocka_unit_test(a_second_save_leaves_only_its_own_files),
        cmocka_unit_test(a_save_does_not_remove_its_file_under_another_case),
        cmocka_unit_test(a_save_does_not_remove_its_shards_under_another_case),
        cmocka_unit_test(a_file_that_another_program_holds_stays_whole),
        cmocka_unit_test(an_open_checkpoint_does_not_stop_a_save),
        cmocka_unit_test(names_that_windows_would_misread_are_refused),
        cmocka_unit_test(a_failure_names_its_cause),
        cmocka_unit_test(offsets_pass_4_gib),
        cmocka_unit_test(a_scratch_folder_goes_though_a_file_in_it_is_still_held),
        cmocka_unit_test(a_cast_ignores_and_keeps_the_callers_rounding),
    };

    return cmocka_run_group_tests(tests, open_cpu, close_cpu);
}
