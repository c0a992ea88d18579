/* The table of element types. */
#include "format/dtype.h"

#include "base/checked.h"

#define TYPE(name, bits) [HR_DTYPE_##name] = {{#name, sizeof #name - 1}, bits}

static const struct {
    hr_text name;
    unsigned bits;
} types[] = {
    TYPE(BOOL, 8),    TYPE(F4, 4),      TYPE(F6_E2M3, 6), TYPE(F6_E3M2, 6),     TYPE(U8, 8),          TYPE(I8, 8),
    TYPE(F8_E5M2, 8), TYPE(F8_E4M3, 8), TYPE(F8_E8M0, 8), TYPE(F8_E4M3FNUZ, 8), TYPE(F8_E5M2FNUZ, 8), TYPE(I16, 16),
    TYPE(U16, 16),    TYPE(F16, 16),    TYPE(BF16, 16),   TYPE(I32, 32),        TYPE(U32, 32),        TYPE(F32, 32),
    TYPE(C64, 64),    TYPE(F64, 64),    TYPE(I64, 64),    TYPE(U64, 64),
};

const char *hr_dtype_name(hr_dtype dtype) { return (size_t)dtype < HR_COUNT(types) ? types[dtype].name.data : NULL; }

unsigned hr_dtype_bits(hr_dtype dtype) { return types[dtype].bits; }

/* These names are too short for a call to memcmp() to pay. */
static bool has_name(size_t type, hr_text name) {
    const char *known = types[type].name.data;

    if (types[type].name.size != name.size) return false;
    for (size_t i = 0; i < name.size; i++) {
        if (known[i] != name.data[i]) return false;
    }
    return true;
}

bool hr_dtype_parse(hr_text name, hr_dtype *out) {
    for (size_t i = HR_DTYPE_BOOL; i < HR_COUNT(types); i++) {
        if (has_name(i, name)) {
            *out = (hr_dtype)i;
            return true;
        }
    }
    return false;
}
