/* The table of element types. */
#include "format/dtype.h"

#include "base/checked.h"

#define TYPE(name, block_size, block_bytes) [HR_DTYPE_##name] = {{#name, sizeof #name - 1}, block_size, block_bytes}

static const struct {
    hr_text name;
    unsigned block_size;
    unsigned block_bytes;
} types[] = {
    TYPE(BOOL, 1, 1),       TYPE(F4, 2, 1),          TYPE(F6_E2M3, 4, 3),     TYPE(F6_E3M2, 4, 3),
    TYPE(U8, 1, 1),         TYPE(I8, 1, 1),          TYPE(F8_E5M2, 1, 1),     TYPE(F8_E4M3, 1, 1),
    TYPE(F8_E8M0, 1, 1),    TYPE(F8_E4M3FNUZ, 1, 1), TYPE(F8_E5M2FNUZ, 1, 1), TYPE(I16, 1, 2),
    TYPE(U16, 1, 2),        TYPE(F16, 1, 2),         TYPE(BF16, 1, 2),        TYPE(I32, 1, 4),
    TYPE(U32, 1, 4),        TYPE(F32, 1, 4),         TYPE(C64, 1, 8),         TYPE(F64, 1, 8),
    TYPE(I64, 1, 8),        TYPE(U64, 1, 8),         TYPE(Q4_0, 32, 18),      TYPE(Q4_1, 32, 20),
    TYPE(Q5_0, 32, 22),     TYPE(Q5_1, 32, 24),      TYPE(Q8_0, 32, 34),      TYPE(Q8_1, 32, 36),
    TYPE(Q2_K, 256, 84),    TYPE(Q3_K, 256, 110),    TYPE(Q4_K, 256, 144),    TYPE(Q5_K, 256, 176),
    TYPE(Q6_K, 256, 210),   TYPE(Q8_K, 256, 292),    TYPE(IQ2_XXS, 256, 66),  TYPE(IQ2_XS, 256, 74),
    TYPE(IQ3_XXS, 256, 98), TYPE(IQ1_S, 256, 50),    TYPE(IQ4_NL, 32, 18),    TYPE(IQ3_S, 256, 110),
    TYPE(IQ2_S, 256, 82),   TYPE(IQ4_XS, 256, 136),  TYPE(IQ1_M, 256, 56),    TYPE(TQ1_0, 256, 54),
    TYPE(TQ2_0, 256, 66),   TYPE(MXFP4, 32, 17),     TYPE(NVFP4, 64, 36),     TYPE(Q1_0, 128, 18),
    TYPE(Q2_0, 64, 18),     TYPE(C128, 1, 16),       TYPE(C32, 1, 4),         TYPE(BC32, 1, 4),
    TYPE(F8_E5M3FNU, 1, 1), TYPE(BITS8, 1, 1),       TYPE(BITS16, 1, 2),      TYPE(BITS1X8, 1, 1),
    TYPE(BITS2X4, 1, 1),    TYPE(BITS4X2, 1, 1),
};

static bool is_known(hr_dtype dtype) { return (size_t)dtype < HR_COUNT(types); }

const char *hr_dtype_name(hr_dtype dtype) { return is_known(dtype) ? types[dtype].name.data : NULL; }

size_t hr_dtype_block_size(hr_dtype dtype) { return is_known(dtype) ? types[dtype].block_size : 0; }

size_t hr_dtype_block_bytes(hr_dtype dtype) { return is_known(dtype) ? types[dtype].block_bytes : 0; }

bool hr_dtype_is_quantized(hr_dtype dtype) { return dtype >= HR_DTYPE_Q4_0 && dtype <= HR_DTYPE_Q2_0; }

unsigned hr_dtype_bits(hr_dtype dtype) { return types[dtype].block_bytes * 8 / types[dtype].block_size; }

const char *hr_metadata_type_name(hr_metadata_type type) {
    static const char *const names[] = {
        [HR_METADATA_U8] = "U8",       [HR_METADATA_I8] = "I8",     [HR_METADATA_U16] = "U16",
        [HR_METADATA_I16] = "I16",     [HR_METADATA_U32] = "U32",   [HR_METADATA_I32] = "I32",
        [HR_METADATA_F32] = "F32",     [HR_METADATA_BOOL] = "BOOL", [HR_METADATA_STRING] = "STRING",
        [HR_METADATA_ARRAY] = "ARRAY", [HR_METADATA_U64] = "U64",   [HR_METADATA_I64] = "I64",
        [HR_METADATA_F64] = "F64",
    };

    return (size_t)type < HR_COUNT(names) ? names[type] : NULL;
}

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
    for (size_t i = HR_DTYPE_BOOL; i <= HR_DTYPE_U64; i++) {
        if (has_name(i, name)) {
            *out = (hr_dtype)i;
            return true;
        }
    }
    return false;
}
