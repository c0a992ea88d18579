/* Writes small checkpoints, and checks what opening them gives. */
#include "fixtures.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static test_path write_quoted(const char *name, const char *text, size_t prefix_size) {
    uint64_t size = strlen(text);
    char *bytes = malloc(prefix_size + size + 1);

    if (!bytes) abort();
    memcpy(bytes, &size, prefix_size);
    memcpy(bytes + prefix_size, text, size + 1);
    for (char *at = strchr(bytes + prefix_size, '\''); at && *at; at++) {
        if (*at == '\'') *at = '"';
    }
    test_path path = write_scratch(name, bytes, prefix_size + size);
    free(bytes);
    return path;
}

test_path write_json(const char *name, const char *text) { return write_quoted(name, text, 0); }

test_path write_tensors(const char *name, const char *header, size_t data_size) {
    test_path path = write_quoted(name, header, sizeof(uint64_t));

    assert_int_equal(truncate(path.text, (off_t)(sizeof(uint64_t) + strlen(header) + data_size)), 0);
    return path;
}

test_path write_letters(const char *name, const char *letters) {
    char header[1024] = "{'__metadata__':{'format':'pt'}";
    size_t at = strlen(header);

    for (size_t i = 0; letters[i]; i++) {
        at += (size_t)snprintf(header + at, sizeof header - at,
                               ",'%c':{'dtype':'U8','shape':[1],'data_offsets':[%zu,%zu]}", letters[i], i, i + 1);
    }
    header[at] = '}';
    return write_tensors(name, header, strlen(letters));
}

test_path write_link(const char *name, const char *target) {
    test_path path = write_scratch(name, "", 0);

    assert_int_equal(unlink(path.text), 0);
    assert_int_equal(symlink(target, path.text), 0);
    return path;
}

char *repeat(const char *before, const char *piece, size_t count, const char *after) {
    size_t head = strlen(before);
    size_t body = count * strlen(piece);
    char *text = malloc(head + body + strlen(piece) + strlen(after) + 1);

    if (!text) abort();
    char *start = stpcpy(text, before);
    stpcpy(start, piece);
    for (size_t done = strlen(piece); done < body; done *= 2) {
        memcpy(start + done, start, done < body - done ? done : body - done);
    }
    stpcpy(start + body, after);
    return text;
}

hr_checkpoint *open_scratch(const char *name) {
    hr_checkpoint *checkpoint;

    assert_ok(hr_checkpoint_open(scratch_path(name).text, NULL, &checkpoint));
    return checkpoint;
}

const hr_tensor_info *tensor_named(const hr_checkpoint *checkpoint, const char *name) {
    size_t index;

    assert_ok(hr_checkpoint_find(checkpoint, name, strlen(name), &index));
    assert_string_equal(hr_checkpoint_tensor(checkpoint, index)->name.data, name);
    return hr_checkpoint_tensor(checkpoint, index);
}

void check_refused(const char *name, hr_status status, const char *words, const char *file, int line) {
    test_path path = scratch_path(name);
    hr_checkpoint *checkpoint = (hr_checkpoint *)&path;
    hr_status got = hr_checkpoint_open(path.text, NULL, &checkpoint);

    check_status(got, status, words, hr_last_error, file, line);
    if (!strstr(hr_last_error(), path.text)) path = native_path(path);
    check_status(got, status, path.text, hr_last_error, file, line);
    assert_null(checkpoint);
}

static void check_warnings(const hr_checkpoint *checkpoint, const char *warnings, const char *file, int line) {
    for (size_t i = 0; *warnings || hr_checkpoint_warning(checkpoint, i); i++) {
        const char *warning = hr_checkpoint_warning(checkpoint, i);
        size_t length = strcspn(warnings, "|");

        if (!warning || length == 0 || !memmem(warning, strlen(warning), warnings, length)) {
            print_error("expected the warning \"%s\", got \"%s\"\n", warnings, warning ? warning : "");
            _fail(file, line);
        }
        warnings += length + (warnings[length] == '|');
    }
}

void check_opens(const char *name, const char *tensors, const char *warnings, const char *file, int line) {
    hr_checkpoint *checkpoint;
    char got[1024] = "";
    size_t at = 0;

    check_status(hr_checkpoint_open(scratch_path(name).text, NULL, &checkpoint), HR_OK, "", hr_last_error, file, line);
    for (size_t i = 0; i < hr_checkpoint_tensor_count(checkpoint); i++) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, i);

        assert_ptr_equal(tensor_named(checkpoint, tensor->name.data), tensor);
        at += (size_t)snprintf(got + at, sizeof got - at, "%s%s@%zu%s", i > 0 ? " " : "", tensor->name.data,
                               tensor->file, tensor->unlisted ? "?" : "");
    }
    _assert_string_equal(got, tensors, file, line);
    check_warnings(checkpoint, warnings, file, line);
    hr_checkpoint_close(checkpoint);
}
