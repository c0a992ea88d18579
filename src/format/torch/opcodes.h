/* A pickle's bytes as a row of instructions. */
#ifndef HR_FORMAT_TORCH_OPCODES_H
#define HR_FORMAT_TORCH_OPCODES_H

#include "headrace/checkpoint.h"

/* Opcodes that differ only in the width of their operand have one action. */
typedef enum hr_action {
    HR_DO_UNKNOWN,
    HR_DO_NOTHING,
    HR_DO_STOP,
    /* These push a value. */
    HR_DO_NONE,
    HR_DO_BOOL,
    HR_DO_UNSIGNED,
    HR_DO_SIGNED,
    HR_DO_DECIMAL,
    HR_DO_FLOAT,
    HR_DO_TEXT,
    HR_DO_BYTES,
    HR_DO_GLOBAL,
    HR_DO_GET,
    /* These take values from the stack. */
    HR_DO_MARK,
    HR_DO_POP,
    HR_DO_PUT,
    HR_DO_MEMOIZE,
    HR_DO_TUPLE,
    HR_DO_LIST,
    HR_DO_DICT,
    HR_DO_APPEND,
    HR_DO_SET_ITEMS,
    HR_DO_STACK_GLOBAL,
    HR_DO_CALL,
    HR_DO_BUILD,
    HR_DO_PERSISTENT,
} hr_action;

/* In place of a count: all since the last mark. */
enum { HR_MARKED = -1 };

typedef struct hr_instruction {
    hr_action action;
    int count; /* of the values that it takes; for HR_DO_BOOL, the value */
    hr_text operand;
} hr_instruction;

/* Reads the instruction at `*at`, and moves past it. False if the bytes end within it. */
bool hr_instruction_read(hr_text bytes, size_t *at, hr_instruction *out);

/* Of up to 8 bytes. */
static inline uint64_t hr_little_endian(const char *bytes, size_t size) {
    uint64_t value = 0;

    while (size-- > 0) value = value << 8 | (unsigned char)bytes[size];
    return value;
}

#endif
