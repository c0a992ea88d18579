/* Opening a file and recognising it. */
#include "format/source.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/storage.h"

hr_status hr_source_open(const char *path, hr_source *source) {
    hr_path_kind kind;

    *source = (hr_source){.path = path, .descriptor = -1};
    hr_status status = hr_file_open(path, &source->descriptor, &source->identity);
    if (status == HR_NOT_FOUND && hr_path_examine(path, &kind) == HR_OK && kind == HR_PATH_BROKEN_LINK) {
        return hr_fail(status, "%s: it links to a file that is missing, so the download is incomplete", path);
    }
    if (status != HR_OK) return status;
    source->head_size = hr_min(source->identity.size, HR_HEAD_SIZE);
    return hr_file_read(source->descriptor, path, 0, source->head, source->head_size);
}

hr_status hr_source_is_replaced(const char *path, const hr_file_identity *before, bool *out) {
    hr_file_identity now;
    int descriptor;
    hr_status status = hr_file_open(path, &descriptor, &now);

    hr_file_close(descriptor);
    *out = status == HR_NOT_FOUND || (status == HR_OK && !hr_file_unchanged(before, &now));
    return status == HR_NOT_FOUND ? HR_OK : status;
}

void hr_source_close(hr_source *source) {
    hr_file_close(source->descriptor);
    hr_block_free(source->text, source->text_capacity);
    *source = (hr_source){.descriptor = -1};
}

hr_status hr_source_read_json(hr_source *source, uint64_t offset, size_t size, hr_json_dialect dialect, hr_json *out) {
    source->text_capacity = size + HR_JSON_PADDING;
    if (!source->text) source->text = hr_block_allocate(source->text_capacity);
    if (!source->text) return hr_fail_memory(source->path);
    HR_TRY(hr_file_read(source->descriptor, source->path, offset, source->text, size));
    *out = hr_json_begin(source->text, size, dialect);
    return HR_OK;
}

hr_status hr_source_read_document(hr_source *source, hr_json *out) {
    if (source->identity.size > HR_MAX_INDEX_SIZE) {
        return hr_fail(HR_BAD_FILE, "%s: it has %" PRIu64 " bytes, over the limit of %d for a JSON file", source->path,
                       source->identity.size, HR_MAX_INDEX_SIZE);
    }
    return hr_source_read_json(source, 0, source->identity.size, HR_JSON_PYTHON, out);
}

static bool starts_with(const char *text, const char *prefix) { return strncmp(text, prefix, strlen(prefix)) == 0; }

static bool is_text(const hr_source *source) {
    for (size_t i = 0; i < source->head_size; i++) {
        unsigned char byte = (unsigned char)source->head[i];

        if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') return false;
    }
    return source->head_size > 0;
}

static const char *first_word(const hr_source *source) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    const char *at = source->head + (starts_with(source->head, byte_order_mark) ? strlen(byte_order_mark) : 0);

    return at + strspn(at, " \t\n\r");
}

bool hr_source_is_json(const hr_source *source) {
    const char *word = first_word(source);

    if (strlen(source->head) < hr_min(source->head_size, sizeof(uint64_t))) return false;
    return *word == '{' || word == source->head + HR_HEAD_SIZE;
}

bool hr_source_is_gguf(const hr_source *source) { return starts_with(source->head, "GGUF"); }

static const char *describe_foreign(const hr_source *source) {
    static const char zeros[HR_HEAD_SIZE] = {0};
    const char *head = source->head;

    if (source->head_size == 0) return "it is empty, so its download or save did not finish";
    if (hr_source_is_gguf(source)) return "it is a GGUF file, and only safetensors will do here";
    if (starts_with(head, "lmgg") || starts_with(head, "fmgg") || starts_with(head, "tjgg")) {
        return "it is in one of the GGML formats that came before GGUF; convert the model again";
    }
    if (starts_with(head, "PK\3\4")) {
        return "it is a zip archive, as PyTorch's pickle checkpoints are; convert it to safetensors";
    }
    /* Fewer bytes could as well be the start of a truncated length. */
    if (source->head_size < sizeof(uint64_t)) return NULL;
    if (head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
        return "it is a pickle file, which can run code when read; convert it to safetensors";
    }
    if (memcmp(head, zeros, sizeof zeros) == 0) return "it starts with zeros, so its download or save did not finish";
    if (memcmp(head, "\xFF\xFE{", 4) == 0 || memcmp(head, "\xFE\xFF\0{", 4) == 0) {
        return "it is JSON in UTF-16; save it as UTF-8";
    }
    if (!is_text(source)) return NULL;
    if (starts_with(head, "version https://git-lfs") || starts_with(head, "version https://hawser")) {
        return "it is a Git LFS pointer, not the file itself; run 'git lfs pull'";
    }
    if (*first_word(source) == '<') return "it is an HTML or XML page, probably a server's error; download it again";
    return NULL;
}

hr_status hr_source_refuse_as(const hr_source *source, const char *format) {
    const char *description = describe_foreign(source);

    if (description) return hr_fail(HR_BAD_FILE, "%s: %s", source->path, description);
    return hr_fail(HR_BAD_FILE, "%s: it is not a %s file", source->path, format);
}

hr_status hr_source_refuse_foreign(const hr_source *source) {
    enum { QUOTED = 80 };
    const char *description = describe_foreign(source);

    if (description) return hr_fail(HR_BAD_FILE, "%s: %s", source->path, description);
    if (source->head_size < sizeof(uint64_t) || !is_text(source)) return HR_OK;

    const char *word = first_word(source);
    return hr_fail(HR_BAD_FILE, "%s: it is %s that starts '%s', not a safetensors file", source->path,
                   hr_source_is_json(source) ? "JSON" : "text",
                   hr_shorten(word, hr_min(strcspn(word, "\r\n"), QUOTED)).text);
}
