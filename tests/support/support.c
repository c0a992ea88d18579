#include "support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void check_status(hr_status got, hr_status expected, const char *words, const char *(*message)(void), const char *file,
                  int line) {
    if (got == expected && strstr(message(), words)) return;
    print_error("expected status %d with \"%s\", got %d with \"%s\"\n", expected, words, got, message());
    _fail(file, line);
}

void skip_because(const char *reason) {
    print_message("skipped: %s\n", reason);
    skip();
}

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 31) * 0x9E3779B97F4A7C15U;
    return value ^ value >> 29;
}

uint64_t next_random(uint64_t *state) { return mix(mix(++*state * 0xD6E8FEB86659FD93U)); }

/* Sanitizers would make the large tests many times slower here, and the callers' buffers are plain. */
__attribute__((no_sanitize("thread", "address", "undefined"))) void fill_pattern(void *to, size_t size, uint64_t seed,
                                                                                 uint64_t offset) {
    typedef uint64_t loose_word __attribute__((aligned(1), may_alias));
    unsigned char *bytes = to;

    for (size_t at = 0; at < size;) {
        uint64_t position = offset + at;
        uint64_t word = (position / 8 + 1 + (seed << 40)) * 0x9E3779B97F4A7C15U;

        word ^= word >> 29;
        if (position % 8 == 0 && size - at >= 8) {
            *(loose_word *)(bytes + at) = word;
            at += 8;
        } else {
            bytes[at++] = (unsigned char)(word >> position % 8 * 8);
        }
    }
}

bool holds_pattern(const void *data, size_t size, uint64_t seed, uint64_t offset) {
    char expected[16 * KIB];

    for (size_t at = 0; at < size; at += sizeof expected) {
        size_t length = size - at < sizeof expected ? size - at : sizeof expected;

        fill_pattern(expected, length, seed, offset + at);
        if (memcmp((const char *)data + at, expected, length) != 0) return false;
    }
    return true;
}

char *new_pattern(size_t size, uint64_t seed) {
    char *data = malloc(size ? size : 1);

    if (!data) abort();
    fill_pattern(data, size, seed, 0);
    return data;
}

static test_path scratch;
static pid_t scratch_owner;

static void remove_scratch(void) {
    if (getpid() == scratch_owner) remove_tree(scratch.text);
}

test_path scratch_path(const char *name) {
    test_path path;

    if (!scratch.text[0]) {
        scratch = make_temporary_folder();
        scratch_owner = getpid();
        assert_int_equal(atexit(remove_scratch), 0);
    }
    assert_in_range(snprintf(path.text, sizeof path.text, "%s/%s", scratch.text, name), 1, sizeof path.text - 1);
    return path;
}

test_path native_path(test_path path) {
    for (char *at = path.text; (at = strchr(at, '/')); at++) *at = BY_SYSTEM('/', '\\');
    return path;
}

test_path write_scratch(const char *name, const void *data, size_t size) {
    test_path path = scratch_path(name);

    for (char *slash = strchr(path.text + strlen(scratch.text) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path.text, 0755);
        *slash = '/';
    }
    FILE *file = fopen(path.text, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

char *read_whole(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");

    assert_non_null(file);
    assert_int_equal(fseek(file, 0, SEEK_END), 0);
    *size = (size_t)ftell(file);
    char *bytes = calloc(*size + 1, 1);
    assert_int_equal(fseek(file, 0, SEEK_SET), 0);
    assert_int_equal(fread(bytes, 1, *size, file), *size);
    assert_int_equal(fclose(file), 0);
    return bytes;
}
