/* The input as a GGUF file, alone and as the second part of a model. Zeros follow it, for its tensors to lie in. */
#include "harness.h"

static void write_first_part(void) {
    static const char header[] = "GGUF\3\0\0\0\0\0\0\0\0\0\0\0\2\0\0\0\0\0\0\0"
                                 "\13\0\0\0\0\0\0\0split.count\2\0\0\0\2\0"
                                 "\21\0\0\0\0\0\0\0general.alignment\4\0\0\0\100\0\0\0";
    static bool written;

    if (!written) write_bytes("m-00001-of-00002", header, sizeof header - 1);
    written = true;
}

static void open_with_and_without_arrays(const char *name) {
    hr_checkpoint_options options = {
        .struct_size = sizeof options, .skip_arrays = true, .ignore_trailing_bytes = HR_ON};
    hr_checkpoint *full = open_and_check(name);
    hr_checkpoint *skipped;

    (void)hr_checkpoint_open(scratch_path(name), &options, &skipped);
    check_same_tensors(full, skipped);
    hr_checkpoint_close(full);
    hr_checkpoint_close(skipped);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    write_first_part();
    write_bytes("m-00002-of-00002", data, size);
    open_with_and_without_arrays("m-00002-of-00002");
    write_padded("m-00002-of-00002", data, size, 4096);
    hr_checkpoint_close(open_and_check("m-00001-of-00002"));
    hr_checkpoint_close(open_and_check("m-00002-of-00002"));
    return 0;
}
