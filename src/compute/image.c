/* The containers of compiled code: ELF, NVIDIA's fatbin and clang's bundle. */
#include "compute/image.h"

#include <elf.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"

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

static bool elf_is_whole(const hr_bytes *image) {
    Elf64_Ehdr file;
    Elf64_Phdr segment;
    Elf64_Shdr section;

    if (!take(image, 0, &file, sizeof file) || file.e_ident[EI_CLASS] != ELFCLASS64) return false;
    for (uint64_t i = 0; i < file.e_phnum; i++) {
        if (!take(image, file.e_phoff + i * file.e_phentsize, &segment, sizeof segment)) return false;
        if (segment.p_filesz > 0 && !hr_fits(segment.p_offset, segment.p_filesz, image->size)) return false;
    }
    /* Vendors have section types of their own that take no room in the file. */
    for (uint64_t i = 0; i < file.e_shnum; i++) {
        if (!take(image, file.e_shoff + i * file.e_shentsize, &section, sizeof section)) return false;
        bool has_bytes = section.sh_type != SHT_NULL && section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOOS;
        if (has_bytes && !hr_fits(section.sh_offset, section.sh_size, image->size)) return false;
    }
    return true;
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

    if (starts_with(image, ELFMAG)) whole = elf_is_whole(image);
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
