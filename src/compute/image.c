/* The containers of compiled code: ELF, Windows' PE, NVIDIA's fatbin and clang's bundle. */
#include "compute/image.h"

#include <string.h>

#include "base/checked.h"
#include "base/error.h"

#define ELF_MAGIC "\177ELF"
#define PE_MAGIC "MZ"
#define FATBIN_MAGIC "\x50\xed\x55\xba"
#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"

static bool starts_with(const hr_bytes *image, const char *magic) {
    return strncmp(image->data, magic, strlen(magic)) == 0;
}

static bool take(const hr_bytes *image, uint64_t offset, void *out, size_t size) {
    if (!hr_fits(offset, size, image->size)) return false;
    memcpy(out, image->data + offset, size);
    return true;
}

/* The layouts are spelled out, as Windows has no <elf.h>. */
static bool elf_is_whole(const hr_bytes *image) {
    enum { CLASS_64 = 2, UNUSED = 0, NO_BITS = 8, FIRST_VENDOR_TYPE = 0x60000000 };
    struct {
        uint8_t magic[4], word_class, skipped[27];
        uint64_t segments_at, sections_at;
        uint16_t flags[2], head_size, segment_step, segments, section_step, sections, names;
    } file;
    struct {
        uint64_t type, offset, addresses[2], size, memory_size, alignment;
    } segment;
    struct {
        uint32_t name, type;
        uint64_t flags, address, offset, size, skipped[3];
    } section;

    if (!take(image, 0, &file, sizeof file) || file.word_class != CLASS_64) return false;
    for (uint64_t i = 0; i < file.segments; i++) {
        if (!take(image, file.segments_at + i * file.segment_step, &segment, sizeof segment)) return false;
        if (segment.size > 0 && !hr_fits(segment.offset, segment.size, image->size)) return false;
    }
    /* Vendors have section types of their own that take no room in the file. */
    for (uint64_t i = 0; i < file.sections; i++) {
        if (!take(image, file.sections_at + i * file.section_step, &section, sizeof section)) return false;
        bool has_bytes = section.type != UNUSED && section.type != NO_BITS && section.type < FIRST_VENDOR_TYPE;
        if (has_bytes && !hr_fits(section.offset, section.size, image->size)) return false;
    }
    return true;
}

static bool pe_is_whole(const hr_bytes *image) {
    enum { HEAD_POINTER_AT = 60, SYMBOL_SIZE = 18 };
    uint32_t head_at = 0;
    uint32_t names_size = 0;
    struct {
        uint16_t magic[2], machine, sections;
        uint32_t time, symbols_at, symbols;
        uint16_t options_size, flags;
    } head;
    struct {
        uint32_t name[2], memory_size, address, size, offset, skipped[4];
    } section;

    if (!take(image, HEAD_POINTER_AT, &head_at, sizeof head_at) || !take(image, head_at, &head, sizeof head))
        return false;
    for (uint64_t i = 0; i < head.sections; i++) {
        if (!take(image, head_at + sizeof head + head.options_size + i * sizeof section, &section, sizeof section) ||
            !hr_fits(section.offset, section.size, image->size))
            return false;
    }
    if (head.symbols_at == 0) return true;
    uint64_t names_at = head.symbols_at + (uint64_t)head.symbols * SYMBOL_SIZE;
    return take(image, names_at, &names_size, sizeof names_size) && hr_fits(names_at, names_size, image->size);
}

static bool fatbin_is_whole(const hr_bytes *image) {
    struct {
        uint32_t magic;
        uint16_t version, head_size;
        uint64_t size;
    } head;

    return take(image, 0, &head, sizeof head) && hr_fits(head.head_size, head.size, image->size);
}

static bool bundle_is_whole(const hr_bytes *image) {
    struct {
        uint64_t offset, size, name_size;
    } part;
    uint64_t count = 0;
    uint64_t at = strlen(BUNDLE_MAGIC);

    if (!take(image, at, &count, sizeof count)) return false;
    for (at += sizeof count; count > 0; count--, at += sizeof part + part.name_size) {
        if (!take(image, at, &part, sizeof part) || !hr_fits(part.offset, part.size, image->size) ||
            !hr_fits(at + sizeof part, part.name_size, image->size))
            return false;
    }
    return true;
}

hr_status hr_image_check(const hr_bytes *image) {
    bool whole = image->size > 0;

    if (starts_with(image, ELF_MAGIC)) whole = elf_is_whole(image);
    if (starts_with(image, PE_MAGIC)) whole = pe_is_whole(image);
    if (starts_with(image, FATBIN_MAGIC)) whole = fatbin_is_whole(image);
    if (starts_with(image, BUNDLE_MAGIC)) whole = bundle_is_whole(image);
    return whole ? HR_OK : hr_fail(HR_INVALID_ARGUMENT, "the image of %zu bytes is cut short or damaged", image->size);
}

bool hr_image_signature(const hr_bytes *image, const char *kernel, hr_signature_ *out) {
    hr_signature_ wanted = {.mark = HR_SIGNATURE_MARK_};
    size_t length = strlen(kernel);

    if (length >= sizeof wanted.name) return false;
    memcpy(wanted.name, kernel, length);
    const char *found = memmem(image->data, image->size, &wanted, offsetof(hr_signature_, parameters));
    return found && take(image, (uint64_t)(found - image->data), out, sizeof *out);
}

static bool next_tally(const hr_bytes *image, const char *mark, size_t *at, hr_tally_ *out) {
    const char *found = memmem(image->data + *at, image->size - *at, mark, sizeof out->mark);

    if (!found) return false;
    *at = (size_t)(found - image->data) + 1;
    return take(image, *at - 1, out, sizeof *out);
}

/* An image without it may use `blockIdx`, or have been linked from several sources that each have a counter. */
static bool has_last_tally(const hr_bytes *image) {
    hr_tally_ tally;

    for (size_t at = 0; next_tally(image, HR_COUNTER_MARK_, &at, &tally);) {
        if (!tally.name[0]) return true;
    }
    return false;
}

static uint64_t weight_by_counter(const hr_bytes *image, const char *kernel) {
    uint64_t start = UINT64_MAX, end = UINT64_MAX;
    hr_tally_ tally;

    for (size_t at = 0; next_tally(image, HR_COUNTER_MARK_, &at, &tally);) {
        if (strncmp(tally.name, kernel, sizeof tally.name) == 0) start = tally.value;
    }
    for (size_t at = 0; next_tally(image, HR_COUNTER_MARK_, &at, &tally);) {
        if (tally.value > start) end = hr_min(end, tally.value);
    }
    return end > start ? end - start - 1 : 0;
}

bool hr_image_strides(const hr_bytes *image, const char *kernel) {
    uint64_t weight = weight_by_counter(image, kernel);
    hr_tally_ tally;

    if (strlen(kernel) >= sizeof tally.name || !has_last_tally(image)) return false;
    for (size_t at = 0; next_tally(image, HR_USE_MARK_, &at, &tally);) {
        if (tally.kernel == hr_hash_(kernel, 0)) weight |= tally.value;
    }
    return weight > 0 && weight < HR_INDEX_WEIGHT_;
}
