/* A preloaded name wins over every other. But a library that loads the driver itself often keeps each function in a
 * variable, or behind a stub, of the vendor's name, and must get its own back: it would crash on writing to our code.
 * The other way round, a hook that is not exported must be given to the libraries that link to the vendor's function.
 * So must every hook, and dlopen(), where RTLD_DEEPBIND puts a library's own dependencies first. */
#include "core/bindings.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/checked.h"
#include "base/os_memory.h"
#include "base/os_thread.h"
#include "core/hook.h"

enum { EAGER, LAZY, TABLES };

typedef struct object {
    char path[PATH_MAX];
    uintptr_t base;
    const Elf64_Sym *symbols;
    const char *names;
    const Elf64_Rela *relocations[TABLES];
    size_t counts[TABLES];
    uintptr_t sealed_start, sealed_end; /* the pages that the loader made read-only */
} object;

static atomic_bool deep_bindings;

void hr_expect_deep_bindings(void) { deep_bindings = true; }

static void *pointer(uintptr_t address) { return (void *)address; } /* NOLINT(*-int-to-ptr) */

static void read_tables(const Elf64_Dyn *entry, object *out) {
    for (; entry->d_tag != DT_NULL; entry++) {
        uintptr_t value = entry->d_un.d_val;
        const void *address = pointer(value < out->base ? out->base + value : value); /* the loader may have added it */

        if (entry->d_tag == DT_SYMTAB) out->symbols = address;
        if (entry->d_tag == DT_STRTAB) out->names = address;
        if (entry->d_tag == DT_RELA) out->relocations[EAGER] = address;
        if (entry->d_tag == DT_JMPREL) out->relocations[LAZY] = address;
        if (entry->d_tag == DT_RELASZ) out->counts[EAGER] = value / sizeof(Elf64_Rela);
        if (entry->d_tag == DT_PLTRELSZ) out->counts[LAZY] = value / sizeof(Elf64_Rela);
    }
}

static void describe(const struct dl_phdr_info *loaded, object *out) {
    *out = (object){.base = loaded->dlpi_addr};
    snprintf(out->path, sizeof out->path, "%s", loaded->dlpi_name);
    for (const Elf64_Phdr *part = loaded->dlpi_phdr; part < loaded->dlpi_phdr + loaded->dlpi_phnum; part++) {
        uintptr_t start = out->base + part->p_vaddr;

        if (part->p_type == PT_DYNAMIC) read_tables(pointer(start), out);
        if (part->p_type != PT_GNU_RELRO) continue;
        out->sealed_start = hr_round_down(start, hr_page_size());
        out->sealed_end = hr_round_down(start + part->p_memsz, hr_page_size());
    }
}

/* The hook whose name the relocation has, if the loader may have bound it wrongly. */
static const hr_hook *doubted(const object *in, const Elf64_Rela *relocation) {
    if (ELF64_R_SYM(relocation->r_info) == STN_UNDEF) return NULL;
    const Elf64_Sym *symbol = &in->symbols[ELF64_R_SYM(relocation->r_info)];
    const hr_hook *hook = hr_hook_named(in->names + symbol->st_name);
    bool is_own = symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT;

    return hook && is_own == hook->is_exported ? hook : NULL;
}

/* The name that the relocation imports, if a deep binding may have led it past this library. */
static const char *passed_by(const object *in, const Elf64_Rela *relocation) {
    if (!deep_bindings || !*in->path || ELF64_R_SYM(relocation->r_info) == STN_UNDEF) return NULL;
    const Elf64_Sym *symbol = &in->symbols[ELF64_R_SYM(relocation->r_info)];
    const char *name = in->names + symbol->st_name;

    if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT) return NULL;
    const hr_hook *hook = hr_hook_named(name);
    return (hook ? hook->is_exported : strcmp(name, "dlopen") == 0) ? name : NULL;
}

static void store(const object *in, void **place, void *value) {
    void *page = pointer(hr_round_down((uintptr_t)place, hr_page_size()));
    bool is_sealed = (uintptr_t)place >= in->sealed_start && (uintptr_t)place < in->sealed_end;

    hr_lock(hr_state_lock());
    if (!is_sealed || mprotect(page, 1, PROT_READ | PROT_WRITE) == 0) *place = value;
    if (is_sealed) mprotect(page, 1, PROT_READ);
    hr_unlock(hr_state_lock());
}

static bool is_the_vendors(const void *address) {
    Dl_info info;

    return dladdr(address, &info) && hr_hooked_library(info.dli_fname);
}

/* RTLD_DEFAULT would start with this library. */
static void *first_global(const char *name) { return dlsym(dlopen(NULL, RTLD_LAZY), name); }

static void bind_globally(const object *in, void *handle, const Elf64_Rela *relocation, bool is_lazy) {
    const char *name = passed_by(in, relocation);
    void *deep = name ? dlsym(handle, name) : NULL;
    void **place = pointer(in->base + relocation->r_offset);

    if (!deep || (hr_hook_named(name) && !is_the_vendors(deep))) return;
    if (is_lazy || *place == deep) store(in, place, first_global(name));
}

static void correct(const object *in, void *handle, const Elf64_Rela *relocation, bool is_lazy) {
    const hr_hook *hook = doubted(in, relocation);

    bind_globally(in, handle, relocation, is_lazy);
    if (!hook) return;
    void **place = pointer(in->base + relocation->r_offset);
    void *ours = (void *)hook->ours;
    void *first = first_global(hook->name);
    void *theirs = hook->is_exported ? dlsym(RTLD_NEXT, hook->name) : first;
    if (!theirs) theirs = dlsym(handle, hook->name);
    if (!theirs || is_the_vendors(theirs) == hook->is_exported) return;

    if (!hook->is_exported) {
        if (is_lazy || *place == theirs) store(in, place, ours);
    } else if (first == (void *)place) {
        /* The executable holds the variable, and the loader filled it from our code. */
        if (memcmp((void *)place, ours, sizeof *place) == 0) store(in, place, *(void **)theirs);
    } else if (is_lazy ? first == ours : *place == ours) {
        store(in, place, theirs);
    }
}

/* Opening it keeps it loaded, and waits for another thread that is still loading it. */
static void correct_all(const object *in) {
    void *handle = dlopen(*in->path ? in->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map = NULL;

    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map) == 0 && map->l_addr == in->base) {
        for (size_t table = 0; table < TABLES; table++)
            for (size_t i = 0; i < in->counts[table]; i++)
                correct(in, handle, &in->relocations[table][i], table == LAZY);
    }
    if (handle) dlclose(handle);
    (void)dlerror();
}

/* How far the loader's list has been gone through. It grows at its end, and any object may leave it. */
typedef struct progress {
    size_t objects;
    unsigned long long removals;
} progress;

typedef struct search {
    progress done;
    size_t index;
    object found;
} search;

static int find_doubted(struct dl_phdr_info *loaded, size_t size, void *argument) {
    search *walk = argument;
    object *in = &walk->found;

    (void)size;
    walk->done.objects -= hr_min(walk->done.objects, loaded->dlpi_subs - walk->done.removals);
    walk->done.removals = loaded->dlpi_subs;
    if (walk->index++ < walk->done.objects) return 0;
    walk->done.objects = walk->index;
    if (hr_hooked_library(loaded->dlpi_name)) return 0;
    describe(loaded, in);
    for (size_t table = 0; table < TABLES; table++)
        for (size_t i = 0; i < in->counts[table]; i++)
            if (doubted(in, &in->relocations[table][i]) || passed_by(in, &in->relocations[table][i])) return 1;
    return 0;
}

/* The loader may not be called during a walk of its list. */
__attribute__((constructor)) void hr_correct_bindings(void) {
    static _Atomic(size_t) objects;
    static _Atomic(unsigned long long) removals;
    search walk = {.done.removals = removals};

    for (walk.done.objects = objects; dl_iterate_phdr(find_doubted, &walk); walk.index = 0) correct_all(&walk.found);
    objects = walk.done.objects;
    removals = walk.done.removals;
}
