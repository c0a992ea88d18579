#include "format/header.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/storage.h"
#include "format/store/store.h"

hr_status hr_header_begin(hr_source *source, hr_header *header) {
    *header = (hr_header){
        .path = source->name, .source = source, .size = source->size, .head_size = hr_min(source->size, HR_HEAD_SIZE)};
    HR_TRY(hr_reader_open(source, false, &header->reader));
    return hr_reader_read(&header->reader, 0, header->head, header->head_size);
}

hr_status hr_header_open(const char *path, hr_header *header) { return hr_header_open_in(NULL, path, header); }

hr_status hr_header_open_in(hr_store *store, const char *path, hr_header *header) {
    hr_source *source;

    *header = (hr_header){0};
    hr_status status = hr_store_source(store, path, &source);
    if (status == HR_OK) status = hr_header_begin(source, header);
    if (store) header->reader.stop = store->client.opening;
    header->path = path;
    return status;
}

void hr_header_close(hr_header *header) {
    hr_reader_close(&header->reader);
    hr_source_close(header->source);
    hr_block_free(header->text, header->text_capacity);
    *header = (hr_header){0};
}

hr_source *hr_header_take_source(hr_header *header) {
    hr_source *source = header->source;

    header->source = NULL;
    return source;
}

hr_status hr_header_read_json(hr_header *header, uint64_t offset, size_t size, hr_json_dialect dialect, hr_json *out) {
    header->text_capacity = size + HR_JSON_PADDING;
    if (!header->text) header->text = hr_block_allocate(header->text_capacity);
    if (!header->text) return hr_fail_memory(header->path);
    HR_TRY(hr_reader_read(&header->reader, offset, header->text, size));
    *out = hr_json_begin(header->text, size, dialect);
    return HR_OK;
}

hr_status hr_header_read_document(hr_header *header, hr_json *out) {
    if (header->size > HR_MAX_INDEX_SIZE) {
        return hr_fail(HR_BAD_FILE, "%s: it has %" PRIu64 " bytes, over the limit of %d for a JSON file", header->path,
                       header->size, HR_MAX_INDEX_SIZE);
    }
    return hr_header_read_json(header, 0, header->size, HR_JSON_PYTHON, out);
}

static bool is_text(const hr_header *header) {
    for (size_t i = 0; i < header->head_size; i++) {
        unsigned char byte = (unsigned char)header->head[i];

        if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') return false;
    }
    return header->head_size > 0;
}

static const char *first_word(const hr_header *header) {
    const char *at = header->head;

    (void)hr_take_word(&at, "\xEF\xBB\xBF"); /* a byte order mark */

    return at + strspn(at, " \t\n\r");
}

bool hr_header_is_json(const hr_header *header) {
    const char *word = first_word(header);

    if (strlen(header->head) < hr_min(header->head_size, sizeof(uint64_t))) return false;
    return *word == '{' || word == header->head + HR_HEAD_SIZE;
}

static const char *describe_foreign(const hr_header *header) {
    static const char zeros[HR_HEAD_SIZE] = {0};
    const char *head = header->head;

    if (header->head_size == 0) return "it is empty, so its download or save did not finish";
    if (hr_starts_with(head, "lmgg") || hr_starts_with(head, "fmgg") || hr_starts_with(head, "tjgg")) {
        return "it is in one of the GGML formats that came before GGUF; convert the model again";
    }
    if (hr_starts_with(head, "././@PaxHeader")) {
        return "it is a tar archive; unpack it, or if PyTorch 0.1 wrote it and you trust it, torch.load and save it "
               "again";
    }
    /* Fewer bytes could as well be the start of a truncated length. */
    if (header->head_size < sizeof(uint64_t)) return NULL;
    if (head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
        return "it is a pickle file that torch.save did not write; if you trust it, unpickle it and save its tensors";
    }
    if (memcmp(head, zeros, sizeof zeros) == 0) return "it starts with zeros, so its download or save did not finish";
    if (memcmp(head, "\xFF\xFE{", 4) == 0 || memcmp(head, "\xFE\xFF\0{", 4) == 0) {
        return "it is JSON in UTF-16; save it as UTF-8";
    }
    if (!is_text(header)) return NULL;
    if (hr_starts_with(head, "version https://git-lfs") || hr_starts_with(head, "version https://hawser")) {
        return "it is a Git LFS pointer, not the file itself; run 'git lfs pull'";
    }
    if (*first_word(header) == '<') return "it is an HTML or XML page, probably a server's error; download it again";
    return NULL;
}

hr_status hr_header_refuse_as(const hr_header *header, const char *format) {
    const char *description = describe_foreign(header);

    if (description) return hr_fail(HR_BAD_FILE, "%s: %s", header->path, description);
    return hr_fail(HR_BAD_FILE, "%s: it is not a %s file", header->path, format);
}

hr_status hr_header_refuse_foreign(const hr_header *header) {
    enum { QUOTED = 80 };
    const char *description = describe_foreign(header);

    if (description) return hr_fail(HR_BAD_FILE, "%s: %s", header->path, description);
    if (header->head_size < sizeof(uint64_t) || !is_text(header)) return HR_OK;

    const char *word = first_word(header);
    return hr_fail(HR_BAD_FILE, "%s: it is %s that starts '%s', not a safetensors file", header->path,
                   hr_header_is_json(header) ? "JSON" : "text",
                   hr_shorten(word, hr_min(strcspn(word, "\r\n"), QUOTED)).text);
}
