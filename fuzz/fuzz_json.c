/* The JSON reader stays within its text, and the Python dialect takes all that the strict one does. */
#include <string.h>

#include "format/json.h"
#include "harness.h"

static bool is_valid(const uint8_t *data, size_t size, hr_json_dialect dialect) {
    char *text = malloc(size + HR_JSON_PADDING);

    REQUIRE(text);
    memcpy(text, data, size);
    hr_json json = hr_json_begin(text, size, dialect);
    hr_json_skip(&json);

    bool valid = hr_json_finish(&json);
    REQUIRE(json.at == json.end && (valid ? json.depth == 0 : json.fault && json.fault_offset <= size));
    free(text);
    return valid;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool strict = is_valid(data, size, HR_JSON_STRICT);
    bool python = is_valid(data, size, HR_JSON_PYTHON);

    REQUIRE(python || !strict);
    return 0;
}
