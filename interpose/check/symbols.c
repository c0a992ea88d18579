/* dladdr() knows only exported names, and a program's own functions are seldom among those. */
#include "check/symbols.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/checked.h"

#define OWN_PROGRAM "/proc/self/exe"

typedef struct image {
    const char *bytes;
    size_t size;
} image;

/* NULL if the file is too short, or the part is misaligned. */
static const void *part_of(image file, uint64_t offset, uint64_t size, size_t alignment) {
    return hr_fits(offset, size, file.size) && offset % alignment == 0 ? file.bytes + offset : NULL;
}

static void search_table(image file, const Elf64_Shdr *table, const Elf64_Shdr *names, uint64_t offset,
                         hr_place *place) {
    const Elf64_Sym *symbols = part_of(file, table->sh_offset, table->sh_size, _Alignof(Elf64_Sym));
    const char *text = part_of(file, names->sh_offset, names->sh_size, 1);

    for (size_t i = 0; symbols && text && i < table->sh_size / sizeof *symbols; i++) {
        const Elf64_Sym *symbol = &symbols[i];

        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || offset - symbol->st_value >= symbol->st_size) continue;
        if (symbol->st_name >= names->sh_size) continue;
        size_t room = hr_min(names->sh_size - symbol->st_name, sizeof place->function - 1);
        memcpy(place->function, text + symbol->st_name, strnlen(text + symbol->st_name, room));
        place->offset = offset - symbol->st_value;
        return;
    }
}

static void search_image(image file, uint64_t offset, hr_place *place) {
    const Elf64_Ehdr *header = part_of(file, 0, sizeof *header, 1);
    const Elf64_Shdr *sections =
        header ? part_of(file, header->e_shoff, header->e_shnum * sizeof *sections, _Alignof(Elf64_Shdr)) : NULL;

    for (size_t i = 0; sections && i < header->e_shnum && !*place->function; i++) {
        bool has_symbols = sections[i].sh_type == SHT_SYMTAB || sections[i].sh_type == SHT_DYNSYM;

        if (has_symbols && sections[i].sh_link < header->e_shnum)
            search_table(file, &sections[i], &sections[sections[i].sh_link], offset, place);
    }
}

static void search_file(const char *path, uint64_t offset, hr_place *place) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat facts;

    if (file < 0) return;
    size_t size = fstat(file, &facts) == 0 ? (size_t)facts.st_size : 0;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED) return;
    search_image((image){bytes, size}, offset, place);
    munmap(bytes, size);
}

void hr_name_code(const void *address, hr_place *place) {
    struct link_map *object = NULL;
    Dl_info info;

    if (!dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP)) return;
    if (*object->l_name || readlink(OWN_PROGRAM, place->library, sizeof place->library - 1) < 0)
        snprintf(place->library, sizeof place->library, "%s", info.dli_fname);
    place->offset = (uintptr_t)address - object->l_addr;
    search_file(*object->l_name ? object->l_name : OWN_PROGRAM, place->offset, place);
}
