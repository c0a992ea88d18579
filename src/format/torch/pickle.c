/* Follows a pickle's instructions on a stack of plain values. Each one costs a bounded amount of time and memory. */
#include "format/torch/pickle.h"

#include <errno.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "format/bounds.h"
#include "format/torch/opcodes.h"

typedef struct machine {
    const char *path;
    hr_pickle *pickle;
    size_t at;     /* of the instruction under way */
    hr_list stack; /* of hr_value */
    hr_list marks; /* of size_t: the stack's height at each */
    hr_list memo;  /* of hr_value */
} machine;

static hr_status fail_at(const machine *self, const char *cause) {
    return hr_fail(HR_BAD_FILE, "%s: its pickle is invalid at byte %zu: %s", self->path, self->at, cause);
}

/* In proportion to the memory that it takes. */
static size_t steps_of(hr_action action) {
    enum { NODE_STEPS = 5 };

    switch (action) {
    case HR_DO_TUPLE:
    case HR_DO_LIST:
    case HR_DO_DICT:
    case HR_DO_CALL:
    case HR_DO_PERSISTENT: return NODE_STEPS;
    default: return 1;
    }
}

hr_status hr_pickle_measure(const char *path, hr_text bytes, size_t *size) {
    hr_instruction next;
    size_t at = 0;

    *size = 0;
    for (size_t steps = 0; steps < HR_MAX_PICKLE_STEPS; steps += steps_of(next.action)) {
        if (!hr_instruction_read(bytes, &at, &next)) return HR_OK;
        if (next.action == HR_DO_UNKNOWN) {
            return hr_fail(HR_BAD_FILE, "%s: its pickle is invalid at byte %zu: torch.save writes no opcode 0x%02x",
                           path, at - 1, (unsigned char)bytes.data[at - 1]);
        }
        if (next.action == HR_DO_STOP) {
            *size = at;
            return HR_OK;
        }
    }
    return hr_fail(HR_BAD_FILE, "%s: its pickle is over the limit of %d steps", path, HR_MAX_PICKLE_STEPS);
}

static hr_status append(const machine *self, hr_list *list, hr_value value) {
    return HR_APPEND(list, value, self->path);
}

static hr_status push(machine *self, hr_value value) { return append(self, &self->stack, value); }

static size_t floor_of(const machine *self) {
    return self->marks.count > 0 ? ((const size_t *)self->marks.items)[self->marks.count - 1] : 0;
}

/* Values that have left the stack, and are valid until the next push. */
typedef struct taken {
    const hr_value *values;
    size_t count;
} taken;

static hr_status take(machine *self, int count, taken *out) {
    size_t available = self->stack.count - floor_of(self);

    if (count == HR_MARKED ? self->marks.count == 0 : available < (size_t)count) {
        return fail_at(self, "it takes values that are not there");
    }
    self->marks.count -= count == HR_MARKED;
    out->count = count == HR_MARKED ? available : (size_t)count;
    self->stack.count -= out->count;
    out->values = out->count > 0 ? (const hr_value *)self->stack.items + self->stack.count : NULL;
    return HR_OK;
}

static hr_value top_of(const machine *self) {
    const hr_value *stack = self->stack.items;

    return stack && self->stack.count > floor_of(self) ? stack[self->stack.count - 1] : (hr_value){0};
}

static hr_status add_batch(machine *self, hr_node *node, hr_batch_role role, taken given) {
    hr_batch *batch = hr_arena_allocate(&self->pickle->arena, sizeof *batch + given.count * sizeof(hr_value));

    if (!batch) return hr_fail_memory(self->path);
    *batch = (hr_batch){.role = role, .count = (uint32_t)given.count};
    for (size_t i = 0; i < given.count; i++) batch->values[i] = given.values[i];
    *(node->last ? &node->last->next : &node->first) = batch;
    node->last = batch;
    return HR_OK;
}

static hr_status push_node(machine *self, hr_value_kind kind, taken given) {
    hr_value value = {.kind = kind, .node = hr_arena_allocate(&self->pickle->arena, sizeof(hr_node))};
    bool is_call = kind == HR_VALUE_CALL || kind == HR_VALUE_PERSISTENT;

    if (!value.node) return hr_fail_memory(self->path);
    if (is_call && given.count == 0) return fail_at(self, "it calls nothing");
    *value.node = (hr_node){0};
    if (given.count > 0 || kind == HR_VALUE_TUPLE) {
        HR_TRY(add_batch(self, value.node, is_call ? HR_BATCH_CALL : HR_BATCH_ITEMS, given));
    }
    if (is_call) HR_TRY(append(self, &self->pickle->calls, value));
    return push(self, value);
}

/* The result of a call may be any kind of container. */
static hr_status extend(machine *self, hr_value_kind kind, hr_batch_role role, taken given) {
    hr_value target = top_of(self);

    if (target.kind != kind && target.kind != HR_VALUE_CALL) return fail_at(self, "it fills the wrong kind of value");
    if (role == HR_BATCH_PAIRS && given.count % 2 != 0) return fail_at(self, "a key has no value");
    return add_batch(self, target.node, role, given);
}

static hr_status push_global(machine *self, hr_text module, hr_text name) {
    hr_global *global = hr_arena_allocate(&self->pickle->arena, sizeof *global);

    if (!global) return hr_fail_memory(self->path);
    *global = (hr_global){module, name};
    return push(self, (hr_value){.kind = HR_VALUE_GLOBAL, .global = global});
}

static hr_status push_two_lines(machine *self, hr_text lines) {
    size_t size = 0;

    while (lines.data[size] != '\n') size++;
    return push_global(self, (hr_text){lines.data, size}, (hr_text){lines.data + size + 1, lines.size - size - 2});
}

static hr_value integer_of(uint64_t bits) { return (hr_value){.kind = HR_VALUE_INTEGER, .integer = (int64_t)bits}; }

static hr_value signed_of(hr_text bytes) {
    if (bytes.size > sizeof(int64_t)) return (hr_value){.kind = HR_VALUE_HUGE};

    uint64_t sign = bytes.size > 0 ? (uint64_t)1 << (8 * bytes.size - 1) : 0;
    return integer_of((hr_little_endian(bytes.data, bytes.size) ^ sign) - sign);
}

static hr_value decimal_of(hr_text line) {
    char digits[24] = "";

    if (line.size >= sizeof digits) return (hr_value){.kind = HR_VALUE_HUGE};
    memcpy(digits, line.data, line.size);
    errno = 0;

    hr_value value = integer_of((uint64_t)strtoll(digits, NULL, 10));
    if (errno != 0) value.kind = HR_VALUE_HUGE;
    if (hr_text_is(line, "00\n") || hr_text_is(line, "01\n")) value.kind = HR_VALUE_BOOL;
    return value;
}

static hr_value float_of(hr_text bytes) {
    uint64_t bits = __builtin_bswap64(hr_little_endian(bytes.data, bytes.size));
    hr_value value = {.kind = HR_VALUE_FLOAT};

    memcpy(&value.real, &bits, sizeof bits);
    return value;
}

static hr_value text_of(hr_value_kind kind, hr_text text) {
    return (hr_value){.kind = kind, .size = (uint32_t)text.size, .data = text.data};
}

static hr_status remember(machine *self, uint64_t number) {
    hr_value value = top_of(self);

    if (value.kind == HR_VALUE_ABSENT) return fail_at(self, "it remembers a value that is not there");
    /* Picklers count up from 0 or 1, and pickletools.optimize() at most leaves gaps. */
    if (number > hr_min(self->at, HR_MAX_PICKLE_STEPS)) return fail_at(self, "a memo's number is out of order");
    while (self->memo.count <= number) HR_TRY(append(self, &self->memo, (hr_value){0}));
    ((hr_value *)self->memo.items)[number] = value;
    return HR_OK;
}

static hr_status recall(machine *self, uint64_t number) {
    const hr_value *memo = self->memo.items;

    if (number < self->memo.count && memo[number].kind != HR_VALUE_ABSENT) return push(self, memo[number]);
    return fail_at(self, "it recalls a value that it never stored");
}

static hr_status follow(machine *self, hr_instruction next) {
    hr_text operand = next.operand;
    taken given = {0};

    if (next.action != HR_DO_BOOL) HR_TRY(take(self, next.count, &given));
    switch (next.action) {
    case HR_DO_UNKNOWN:
    case HR_DO_NOTHING:
    case HR_DO_POP: break;
    case HR_DO_STOP:
        if (given.count == 1) self->pickle->root = given.values[0];
        break;
    case HR_DO_NONE: return push(self, (hr_value){.kind = HR_VALUE_NONE});
    case HR_DO_BOOL: return push(self, (hr_value){.kind = HR_VALUE_BOOL, .integer = next.count});
    case HR_DO_UNSIGNED: return push(self, integer_of(hr_little_endian(operand.data, operand.size)));
    case HR_DO_SIGNED: return push(self, signed_of(operand));
    case HR_DO_DECIMAL: return push(self, decimal_of(operand));
    case HR_DO_FLOAT: return push(self, float_of(operand));
    case HR_DO_TEXT: return push(self, text_of(HR_VALUE_TEXT, operand));
    case HR_DO_BYTES: return push(self, text_of(HR_VALUE_BYTES, operand));
    case HR_DO_GLOBAL: return push_two_lines(self, operand);
    case HR_DO_GET: return recall(self, hr_little_endian(operand.data, operand.size));
    case HR_DO_MARK: return HR_APPEND(&self->marks, self->stack.count, self->path);
    case HR_DO_PUT: return remember(self, hr_little_endian(operand.data, operand.size));
    case HR_DO_MEMOIZE: return remember(self, self->memo.count);
    case HR_DO_TUPLE: return push_node(self, HR_VALUE_TUPLE, given);
    case HR_DO_LIST: return push_node(self, HR_VALUE_LIST, given);
    case HR_DO_DICT: return push_node(self, HR_VALUE_DICT, given);
    case HR_DO_CALL: return push_node(self, HR_VALUE_CALL, given);
    case HR_DO_PERSISTENT: return push_node(self, HR_VALUE_PERSISTENT, given);
    case HR_DO_APPEND: return extend(self, HR_VALUE_LIST, HR_BATCH_ITEMS, given);
    case HR_DO_SET_ITEMS: return extend(self, HR_VALUE_DICT, HR_BATCH_PAIRS, given);
    case HR_DO_BUILD: return extend(self, HR_VALUE_CALL, HR_BATCH_STATE, given);
    case HR_DO_STACK_GLOBAL:
        if (given.count != 2 || given.values[0].kind != HR_VALUE_TEXT || given.values[1].kind != HR_VALUE_TEXT) {
            return fail_at(self, "the name of a class or function is no string");
        }
        return push_global(self, hr_value_text(given.values[0]), hr_value_text(given.values[1]));
    }
    return HR_OK;
}

hr_status hr_pickle_read(const char *path, hr_text bytes, hr_pickle *out) {
    machine self = {.path = path, .pickle = out};
    hr_status status = HR_OK;
    hr_instruction next;

    *out = (hr_pickle){.bytes = bytes};
    HR_TRY(hr_pickle_measure(path, bytes, &out->bytes.size));
    if (out->bytes.size == 0) return hr_fail(HR_BAD_FILE, "%s: its pickle is truncated", path);
    for (size_t end = 0; status == HR_OK && hr_instruction_read(out->bytes, &end, &next); self.at = end) {
        status = follow(&self, next);
    }
    hr_list_free(&self.stack);
    hr_list_free(&self.marks);
    hr_list_free(&self.memo);
    return status;
}

void hr_pickle_free(hr_pickle *pickle) {
    hr_list_free(&pickle->calls);
    hr_arena_free(&pickle->arena);
}
