/* The opcodes that Python's pickler writes in protocols 1 to 5. */
#include "format/torch/opcodes.h"

#include <string.h>

typedef enum operand_form { FIXED, COUNTED, LINES } operand_form;

static const struct {
    hr_action action;
    int count;
    operand_form form;
    unsigned width; /* of the operand, or of its length; or how many lines it has */
} opcodes[256] = {
    [0x80] = {HR_DO_NOTHING, 0, FIXED, 1}, /* PROTO */
    [0x95] = {HR_DO_NOTHING, 0, FIXED, 8}, /* FRAME */
    ['.'] = {HR_DO_STOP, 1, FIXED, 0},
    ['N'] = {HR_DO_NONE, 0, FIXED, 0},
    [0x88] = {HR_DO_BOOL, 1, FIXED, 0},
    [0x89] = {HR_DO_BOOL, 0, FIXED, 0},
    ['K'] = {HR_DO_UNSIGNED, 0, FIXED, 1},
    ['M'] = {HR_DO_UNSIGNED, 0, FIXED, 2},
    ['J'] = {HR_DO_SIGNED, 0, FIXED, 4},
    [0x8A] = {HR_DO_SIGNED, 0, COUNTED, 1},
    [0x8B] = {HR_DO_SIGNED, 0, COUNTED, 4},
    ['I'] = {HR_DO_DECIMAL, 0, LINES, 1},
    ['L'] = {HR_DO_DECIMAL, 0, LINES, 1},
    ['G'] = {HR_DO_FLOAT, 0, FIXED, 8},
    [0x8C] = {HR_DO_TEXT, 0, COUNTED, 1},
    ['X'] = {HR_DO_TEXT, 0, COUNTED, 4},
    [0x8D] = {HR_DO_TEXT, 0, COUNTED, 8},
    ['U'] = {HR_DO_TEXT, 0, COUNTED, 1}, /* Python 2's strings */
    ['T'] = {HR_DO_TEXT, 0, COUNTED, 4},
    ['C'] = {HR_DO_BYTES, 0, COUNTED, 1},
    ['B'] = {HR_DO_BYTES, 0, COUNTED, 4},
    [0x8E] = {HR_DO_BYTES, 0, COUNTED, 8},
    [0x96] = {HR_DO_BYTES, 0, COUNTED, 8},
    ['c'] = {HR_DO_GLOBAL, 0, LINES, 2},
    ['h'] = {HR_DO_GET, 0, FIXED, 1},
    ['j'] = {HR_DO_GET, 0, FIXED, 4},
    ['('] = {HR_DO_MARK, 0, FIXED, 0},
    ['0'] = {HR_DO_POP, 1, FIXED, 0},
    ['1'] = {HR_DO_POP, HR_MARKED, FIXED, 0},
    ['q'] = {HR_DO_PUT, 0, FIXED, 1},
    ['r'] = {HR_DO_PUT, 0, FIXED, 4},
    [0x94] = {HR_DO_MEMOIZE, 0, FIXED, 0},
    [')'] = {HR_DO_TUPLE, 0, FIXED, 0},
    [0x85] = {HR_DO_TUPLE, 1, FIXED, 0},
    [0x86] = {HR_DO_TUPLE, 2, FIXED, 0},
    [0x87] = {HR_DO_TUPLE, 3, FIXED, 0},
    ['t'] = {HR_DO_TUPLE, HR_MARKED, FIXED, 0},
    [']'] = {HR_DO_LIST, 0, FIXED, 0},
    [0x8F] = {HR_DO_LIST, 0, FIXED, 0},         /* a set */
    [0x91] = {HR_DO_LIST, HR_MARKED, FIXED, 0}, /* a frozenset */
    ['}'] = {HR_DO_DICT, 0, FIXED, 0},
    ['a'] = {HR_DO_APPEND, 1, FIXED, 0},
    ['e'] = {HR_DO_APPEND, HR_MARKED, FIXED, 0},
    [0x90] = {HR_DO_APPEND, HR_MARKED, FIXED, 0}, /* to a set */
    ['s'] = {HR_DO_SET_ITEMS, 2, FIXED, 0},
    ['u'] = {HR_DO_SET_ITEMS, HR_MARKED, FIXED, 0},
    [0x93] = {HR_DO_STACK_GLOBAL, 2, FIXED, 0},
    ['R'] = {HR_DO_CALL, 2, FIXED, 0},
    [0x81] = {HR_DO_CALL, 2, FIXED, 0},        /* NEWOBJ */
    [0x92] = {HR_DO_CALL, 3, FIXED, 0},        /* NEWOBJ_EX */
    ['o'] = {HR_DO_CALL, HR_MARKED, FIXED, 0}, /* Python 2's old classes */
    ['b'] = {HR_DO_BUILD, 1, FIXED, 0},
    ['Q'] = {HR_DO_PERSISTENT, 1, FIXED, 0},
};

bool hr_instruction_read(hr_text bytes, size_t *at, hr_instruction *out) {
    if (*at >= bytes.size) return false;

    unsigned char code = (unsigned char)bytes.data[*at];
    const char *start = bytes.data + *at + 1;
    const char *end = bytes.data + bytes.size;
    uint64_t size = opcodes[code].width;

    if (opcodes[code].form == COUNTED) {
        if (size > (size_t)(end - start)) return false;
        size = hr_little_endian(start, size);
        start += opcodes[code].width;
    } else if (opcodes[code].form == LINES) {
        size = 0;
        for (unsigned line = 0; line < opcodes[code].width; line++) {
            const char *stop = memchr(start + size, '\n', (size_t)(end - start) - size);

            if (!stop) return false;
            size = (size_t)(stop + 1 - start);
        }
    }
    if (size > (size_t)(end - start)) return false;
    *out = (hr_instruction){opcodes[code].action, opcodes[code].count, {start, size}};
    *at = (size_t)(start - bytes.data) + size;
    return true;
}
