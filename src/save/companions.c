#include "save/companions.h"

#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_output.h"
#include "base/sized.h"
#include "format/builder.h"
#include "format/path.h"
#include "format/store/store.h"

/* No file of code is among them. */
static const char *const names[] = {
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "tokenizer.model",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "spiece.model",
    "sentencepiece.bpe.model",
    "chat_template.jinja",
    "chat_template.json",
    "preprocessor_config.json",
    "processor_config.json",
};

static const size_t piece_size = 8 * HR_MIB;

typedef struct copier {
    const hr_convert_options *options;
    hr_store *store; /* NULL for this machine */
    hr_text from;    /* the folder; with no `data` if it is the one that the store names */
    hr_output_folder to;
    hr_arena arena;
    char *pieces;     /* room for two */
    const char *name; /* of the file under way */
    bool found;       /* the source has it */
} copier;

static hr_status write_copy(copier *self, const hr_header *from, const char *name, hr_draft *draft) {
    HR_TRY(hr_draft_create(&self->to, name, from->size, &(hr_access){0}, draft));
    for (uint64_t at = 0; at < from->size; at += piece_size) {
        size_t size = hr_min(from->size - at, piece_size);

        HR_TRY(hr_reader_read(&from->reader, at, self->pieces, size));
        HR_TRY(hr_draft_write(draft, at, &(hr_io_part){self->pieces, size}, 1));
    }
    HR_TRY(hr_reader_check(&from->reader));
    HR_TRY(hr_draft_sync(draft));
    return hr_draft_place(draft, name);
}

static bool are_equal(copier *self, const hr_header *a, const hr_header *b) {
    bool equal = a->size == b->size;

    for (uint64_t at = 0; equal && at < a->size; at += piece_size) {
        size_t size = hr_min(a->size - at, piece_size);

        equal = hr_reader_read(&a->reader, at, self->pieces, size) == HR_OK &&
                hr_reader_read(&b->reader, at, self->pieces + size, size) == HR_OK &&
                memcmp(self->pieces, self->pieces + size, size) == 0;
    }
    return equal;
}

static void warn_if_different(copier *self, const hr_header *from, const char *name) {
    hr_path path = hr_output_route(&self->to, name);
    hr_header present;
    bool equal = hr_header_open(path.text, &present) == HR_OK && are_equal(self, from, &present);

    hr_header_close(&present);
    if (equal || !self->options->warn) return;
    hr_message_set("%s was there already and is kept, but it differs from %s", hr_output_path(&self->to, name).text,
                   from->path);
    self->options->warn(self->options->user, hr_last_error());
}

static hr_status copy(void *context) {
    copier *self = context;
    const char *name = self->name;
    hr_path_kind kind = HR_PATH_ABSENT;
    hr_draft draft = {0};
    const char *path;
    hr_header from = {0};

    HR_TRY(hr_output_examine(&self->to, name, &kind));
    HR_TRY(hr_path_join(&self->arena, self->from, name, &path));

    hr_status status = self->store ? hr_store_probe(self->store, path, false) : HR_OK;
    if (status == HR_OK) status = hr_header_open_in(self->store, path, &from);
    self->found = status != HR_NOT_FOUND;
    if (status == HR_OK && kind == HR_PATH_ABSENT) status = write_copy(self, &from, name, &draft);
    if (status == HR_OK && kind != HR_PATH_ABSENT) warn_if_different(self, &from, name);
    hr_draft_discard(&draft);
    hr_header_close(&from);
    return self->found ? status : HR_OK;
}

static hr_status copy_all(hr_store *store, void *context) {
    copier *self = context;

    self->store = store;
    if (store && !self->from.data) self->from = hr_text_of(store->path);
    self->pieces = hr_arena_allocate(&self->arena, 2 * piece_size);
    if (!self->pieces) return hr_fail_memory("a conversion");
    for (size_t i = 0; i < HR_COUNT(names); i++) {
        self->name = names[i];
        HR_TRY(hr_output_persist(&self->to, copy, self));
        if (i == 0 && !self->found) return HR_OK;
    }
    return hr_output_sync(&self->to);
}

hr_status hr_copy_companions(const char *source, const hr_checkpoint *checkpoint, const char *folder,
                             const hr_convert_options *options) {
    const char *pinned = checkpoint->pinned_folder.data;
    copier self = {.options = options};
    hr_status status = hr_output_open(folder, strlen(folder), false, &self.to);
    hr_checkpoint_options opening;
    hr_remote_options remote = {0};

    if (status == HR_OK) status = hr_sized_read(options->opening, "hr_checkpoint_options", &opening, sizeof opening);
    if (status == HR_OK) status = hr_sized_read(opening.remote, "hr_remote_options", &remote, sizeof remote);
    if (!pinned) self.from = hr_path_folder(hr_checkpoint_file(checkpoint, 0)->path);
    remote.struct_size = sizeof remote;
    remote.revision = NULL;
    if (status == HR_OK) {
        status = hr_is_address(source) ? hr_store_run(pinned ? pinned : source, &remote, copy_all, &self)
                                       : copy_all(NULL, &self);
    }
    hr_output_close(&self.to);
    hr_arena_free(&self.arena);
    return status;
}
