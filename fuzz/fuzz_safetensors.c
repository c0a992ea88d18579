/* The input as a whole file, and as a header behind its true length, which mutation would seldom keep right. */
#include <string.h>

#include "harness.h"

/* The data that the tensors need, and no less, gives the same tensors with no warning. */
static void check_exact_fit(const hr_checkpoint *roomy, const uint8_t *header, size_t size) {
    const hr_tensor_info *tensor;
    uint64_t needed = 0;

    for (size_t i = 0; (tensor = hr_checkpoint_tensor(roomy, i)); i++) {
        REQUIRE(tensor->offset == sizeof(uint64_t) + size + needed);
        needed += tensor->size;
    }
    REQUIRE(!hr_checkpoint_warning(roomy, 0) == (hr_checkpoint_file(roomy, 0)->size == sizeof needed + size + needed));
    write_tensors("file", header, size, needed);

    hr_checkpoint *exact = open_and_check("file");
    check_same_tensors(roomy, exact);
    REQUIRE(!hr_checkpoint_warning(exact, 0));
    hr_checkpoint_close(exact);
    if (needed == 0) return;
    write_tensors("file", header, size, needed - 1);
    REQUIRE(!open_and_check("file") && strstr(hr_last_error(), "it is truncated"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const size_t hole = (size_t)1 << 33;

    write_bytes("file", data, size);
    hr_checkpoint_close(open_and_check("file"));
    write_tensors("file", data, size, hole);

    hr_checkpoint *checkpoint = open_and_check("file");
    if (checkpoint) check_exact_fit(checkpoint, data, size);
    hr_checkpoint_close(checkpoint);
    return 0;
}
