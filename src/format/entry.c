/* Reads a file's kind, its role and the checkpoint that it belongs to from its name. */
#include "format/entry.h"

#include <fnmatch.h>

#include "base/checked.h"
#include "base/error.h"
#include "format/path.h"

enum { LONGEST_NAME = 1024 }; /* file systems stop at 255 characters */
static const char digits[] = "0123456789";

/* The first that matches counts. The stem is what is left once each mark is cut out, in turn. */
static const struct {
    const char *pattern;
    hr_entry_kind kind;
    const char *marks[3];
} forms[] = {
    {"*.safetensors.index.json", HR_ENTRY_INDEX, {".safetensors.index.json"}},
    {"*.safetensors.index.*.json", HR_ENTRY_INDEX, {".json", ".safetensors.index"}},
    {"*.safetensors.*.index.json", HR_ENTRY_INDEX, {".index.json", ".safetensors"}},
    {"*.safetensors", HR_ENTRY_SAFETENSORS, {".safetensors"}},
    {"*.gguf", HR_ENTRY_GGUF, {".gguf"}},
    {"*.gguf.part[0-9]*of[0-9]*", HR_ENTRY_PIECE, {0}},
    {"*.gguf-split-[a-z]", HR_ENTRY_PIECE, {0}},
    {"*.bin.index.json", HR_ENTRY_PICKLE_INDEX, {".bin.index.json"}},
    {"*.bin.index.*.json", HR_ENTRY_PICKLE_INDEX, {".json", ".bin.index"}},
    {"*.bin", HR_ENTRY_PICKLE, {".bin"}},
    {"*.pt", HR_ENTRY_PICKLE, {".pt"}},
    {"*.pth", HR_ENTRY_PICKLE, {".pth"}},
    {"*.ckpt", HR_ENTRY_PICKLE, {".ckpt"}},
    {"*.distcp", HR_ENTRY_DISTRIBUTED, {".distcp"}},
};

/* Of stems with '_' for each '-' and '.', and at both ends. To take a model for a side file could make another file
 * the folder's choice, so those patterns are narrow. An add-on only ever makes the choice stricter. */
static const struct {
    const char *pattern;
    hr_entry_role role;
} roles[] = {
    {"*_mmproj_*", HR_ROLE_SIDE},          {"_imatrix_*", HR_ROLE_SIDE},      {"_optim_*", HR_ROLE_SIDE},
    {"_optimi[sz]er*", HR_ROLE_SIDE},      {"*_optimi[sz]er_", HR_ROLE_SIDE}, {"*_optim_state*", HR_ROLE_SIDE},
    {"_opt_state*", HR_ROLE_SIDE},         {"_scheduler_*", HR_ROLE_SIDE},    {"_lr_scheduler_*", HR_ROLE_SIDE},
    {"_scaler_*", HR_ROLE_SIDE},           {"_rng_state*", HR_ROLE_SIDE},     {"_random_states_*", HR_ROLE_SIDE},
    {"_training_args_", HR_ROLE_SIDE},     {"_trainer_state_", HR_ROLE_SIDE}, {"_training_state_", HR_ROLE_SIDE},
    {"*_adapter_*", HR_ROLE_ADD_ON},       {"*_adapters_*", HR_ROLE_ADD_ON},  {"*_lora_*", HR_ROLE_ADD_ON},
    {"*_vae_*", HR_ROLE_ADD_ON},           {"_ae_", HR_ROLE_ADD_ON},          {"*_projector_*", HR_ROLE_ADD_ON},
    {"*_head_", HR_ROLE_ADD_ON},           {"*_optim_*", HR_ROLE_ADD_ON},     {"*_optimi[sz]er_*", HR_ROLE_ADD_ON},
    {"_learned_embeds_*", HR_ROLE_ADD_ON},
};

/* Precisions only: "v1.5" is no variant of "v1", nor "run.200" of "run". */
static const char *const variant_tags[] = {".fp[0-9]*", ".bf16", ".f16", ".f32", ".int[48]", ".nf4"};

/* Not by tolower(), since in a Turkish locale 'I' does not become 'i'. */
static char lower_of(char letter) { return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter); }

static void make_lower(const char *text, char *out) {
    while ((*out++ = lower_of(*text))) text++;
}

bool hr_equal_but_for_case(const char *a, const char *b) {
    while (*a && lower_of(*a) == lower_of(*b)) a++, b++;
    return *a == *b;
}

static size_t find_form(const char *name) {
    const char *last = name + hr_path_folder(name).size;
    char lower[LONGEST_NAME + 1];
    size_t form = 0;

    if (strlen(last) > LONGEST_NAME) return HR_COUNT(forms);
    make_lower(last, lower);
    /* FNM_PERIOD passes over hidden files, such as the ._NAME that macOS leaves beside each one. */
    while (form < HR_COUNT(forms) && fnmatch(forms[form].pattern, lower, FNM_PERIOD) != 0) form++;
    return form;
}

hr_entry_kind hr_entry_kind_of(const char *name) {
    size_t form = find_form(name);

    return form < HR_COUNT(forms) ? forms[form].kind : HR_ENTRY_OTHER;
}

static void cut(char *from, size_t size) { memmove(from, from + size, strlen(from + size) + 1); }

static char *find_last(char *text, const char *mark) {
    char *last = NULL;

    for (char *at = text; (at = strstr(at, mark)); at++) last = at;
    return last;
}

/* Cuts the 2 out of "-2-of-3", or all of that. False if the text has no numbering. */
static bool cut_numbering(char *text, bool all) {
    static const char of[] = "-of-";
    char *middle = find_last(text, of);
    char *start = middle;

    if (!middle) return false;
    while (start > text && strchr(digits, start[-1])) start--;
    size_t total_size = strspn(middle + strlen(of), digits);
    if (start == middle || total_size == 0) return false;
    if (all && start > text && strchr("-_.", start[-1])) start--;
    cut(start, (size_t)(middle - start) + (all ? strlen(of) + total_size : 0));
    return true;
}

static hr_entry_role role_of(const char *stem) {
    char words[LONGEST_NAME + 3] = "_";
    size_t at = 1;

    for (; *stem; stem++) words[at++] = (char)(strchr("-. ", *stem) ? '_' : *stem);
    words[at] = '_';
    for (size_t i = 0; i < HR_COUNT(roles); i++) {
        if (fnmatch(roles[i].pattern, words, 0) == 0) return roles[i].role;
    }
    return HR_ROLE_MODEL;
}

static size_t plain_size_of(const char *stem) {
    const char *tag = strrchr(stem, '.');

    for (size_t i = 0; tag && i < HR_COUNT(variant_tags); i++) {
        if (fnmatch(variant_tags[i], tag, 0) == 0) return (size_t)(tag - stem);
    }
    return strlen(stem);
}

static void make_stem(size_t form, char *stem, hr_entry *entry) {
    for (const char *const *mark = forms[form].marks; *mark; mark++) {
        char *found = find_last(stem, *mark);

        if (found) cut(found, strlen(*mark));
    }
    if (entry->kind == HR_ENTRY_PIECE) *find_last(stem, ".gguf") = '\0';
    if (hr_is_index(entry->kind) || !cut_numbering(stem, true)) return;
    if (entry->kind == HR_ENTRY_PICKLE) entry->kind = HR_ENTRY_PICKLE_SHARD;
    if (entry->kind == HR_ENTRY_SAFETENSORS) {
        char *interim = find_last(stem, ".headrace-"); /* as a save names shards while older ones have their names */

        if (interim) *interim = '\0';
        entry->kind = HR_ENTRY_SHARD;
    }
}

hr_status hr_entry_describe(hr_arena *arena, const char *name, hr_entry *out) {
    size_t folder_size = hr_path_folder(name).size;
    size_t form = find_form(name);

    *out = (hr_entry){.name = hr_text_of(name), .stem = "", .series = "", .kind = HR_ENTRY_OTHER};
    out->nested = folder_size > 0;
    if (!hr_arena_keep(arena, &out->name)) return hr_fail_memory("a listing");
    if (form == HR_COUNT(forms)) return HR_OK;

    char *stem = hr_arena_allocate(arena, out->name.size + 1);
    char *series = hr_arena_allocate(arena, out->name.size + 1);
    if (!stem || !series) return hr_fail_memory("a listing");
    make_lower(name, stem);
    make_lower(name, series);
    out->kind = forms[form].kind;
    make_stem(form, stem + folder_size, out);
    /* Names that differ only in their case are two models, unless they are numbered. */
    out->series = cut_numbering(series + folder_size, false) ? series : out->name.data;
    out->stem = stem;
    out->plain_size = out->kind < HR_ENTRY_GGUF ? plain_size_of(stem) : strlen(stem);
    out->role = role_of(stem + folder_size);
    return HR_OK;
}
