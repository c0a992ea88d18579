/* The input as a whole file, and as a header behind its true length, which mutation would seldom keep right. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { SEED_DATA_SIZE = 6 }; /* what seeds/header.json describes */

    write_bytes("file", data, size);
    open_and_check("file");
    write_tensors("file", data, size, SEED_DATA_SIZE);
    open_and_check("file");
    return 0;
}
