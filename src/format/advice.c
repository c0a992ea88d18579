/* What to tell someone whose folder or file gives no checkpoint. */
#include <stdio.h>

#include "format/choice.h"
#include "format/path.h"

enum { MOST_SHOWN = 32, ROOM_FOR_THE_REST = 32 }; /* a repository often has twenty quantizations */

static const char join_pieces[] = "join the pieces in order, as with 'cat PIECE1 PIECE2 > model.gguf', and pass that";
static const char convert_distributed[] =
    "convert it with 'python -m torch.distributed.checkpoint.format_utils dcp_to_torch FOLDER model.pt', or read it "
    "with torch.distributed.checkpoint.load";
static const char pipeline_index[] = "model_index.json";

void hr_roll_add(hr_roll *roll, hr_text name) {
    char *end = roll->text + roll->size;
    size_t room = sizeof roll->text - roll->size;

    roll->count++;
    if (roll->shown + 1 == roll->count && roll->shown < MOST_SHOWN && name.size + ROOM_FOR_THE_REST < room) {
        roll->size += (size_t)snprintf(end, room, "%s%.*s", roll->shown++ > 0 ? ", " : "", (int)name.size, name.data);
    } else {
        (void)snprintf(end, room, " and %zu more", roll->count - roll->shown);
    }
}

typedef struct findings {
    hr_roll whole; /* files that load if they are named, and then subfolders that hold some */
    hr_roll sides; /* those of `whole` that are no model */
    size_t subfolders;
    hr_roll orphans;
    hr_roll pieces;
    bool distributed;
} findings;

static void note_file(findings *found, const hr_entry *entry, bool names_state) {
    if (entry->kind == HR_ENTRY_PIECE) hr_roll_add(&found->pieces, entry->name);
    /* A trainer leaves several pickles of its state beside a model, and those are never what was meant. */
    if (!entry->stands || (entry->kind == HR_ENTRY_PICKLE && entry->role == HR_ROLE_SIDE && !names_state)) return;
    switch (entry->kind) {
    case HR_ENTRY_SHARD:
    case HR_ENTRY_PICKLE_SHARD: hr_roll_add(&found->orphans, entry->name); break;
    case HR_ENTRY_PIECE: break;
    case HR_ENTRY_DISTRIBUTED: found->distributed = true; break;
    default:
        hr_roll_add(&found->whole, entry->name);
        if (entry->role != HR_ROLE_MODEL) hr_roll_add(&found->sides, entry->name);
    }
}

static void survey(const hr_folder *folder, bool names_state, findings *found) {
    hr_text last = {"", 0};

    HR_EACH(const hr_entry, entry, folder->entries) {
        if (!entry->nested) note_file(found, entry, names_state);
    }
    HR_EACH(const hr_entry, entry, folder->entries) {
        hr_text subfolder = hr_path_folder(entry->name.data);

        if (!entry->nested || entry->kind > HR_ENTRY_PICKLE_SHARD || hr_text_equal(subfolder, last)) continue;
        hr_roll_add(&found->whole, last = subfolder);
        found->subfolders++;
    }
}

hr_status hr_folder_refuse(const hr_folder *folder) {
    const char *path = folder->path;
    findings found = {0};

    survey(folder, false, &found);
    if (found.whole.count + found.orphans.count + found.pieces.count == 0) survey(folder, true, &found);
    const char *whole = found.whole.text;
    const char *or_else = found.whole.count > 0 ? "; or name another checkpoint: " : "";
    size_t models = found.whole.count - found.sides.count - found.subfolders;

    if (hr_folder_find(folder, pipeline_index)) {
        return hr_fail(HR_BAD_FILE, "%s: it is a diffusers pipeline, which is several models, so pass one%s%s", path,
                       found.whole.count > 0 ? " of them: " : "'s subfolder", whole);
    }
    if (found.orphans.count > 0) {
        return hr_fail(HR_NOT_FOUND, "%s: it has numbered shards (such as %s) but their index is missing; fetch it%s%s",
                       path, found.orphans.text, found.whole.count > 0 ? ", or name another checkpoint: " : "", whole);
    }
    if (found.pieces.count > 0) {
        return hr_fail(HR_BAD_FILE, "%s: it holds a GGUF file that was cut into pieces (%s); %s%s%s", path,
                       found.pieces.text, join_pieces, or_else, whole);
    }
    if (found.distributed && models == 0) {
        return hr_fail(HR_BAD_FILE, "%s: it is a torch.distributed.checkpoint folder; %s%s%s", path,
                       convert_distributed, or_else, whole);
    }
    if (found.whole.count == 0) {
        return hr_fail(HR_NOT_FOUND, "%s: the folder holds no safetensors file, shard index, GGUF file or PyTorch file",
                       path);
    }
    if (models > 0)
        return hr_fail(HR_BAD_FILE, "%s: it holds several checkpoints, so name one of them: %s", path, whole);
    if (found.sides.count == 0) {
        return hr_fail(HR_NOT_FOUND, "%s: it has no checkpoint of its own, so name a subfolder: %s", path, whole);
    }
    return hr_fail(HR_BAD_FILE,
                   "%s: it has no model of its own, only side files such as a projector, an adapter or an optimizer's "
                   "state, so name what to load: %s",
                   path, whole);
}

hr_status hr_advise_by_name(const char *path, hr_status status) {
    hr_entry_kind kind = hr_entry_kind_of(path);

    if (kind == HR_ENTRY_PIECE) {
        return hr_fail(HR_BAD_FILE, "%s: it is one piece of a GGUF file that was cut up; %s", path, join_pieces);
    }
    if (kind == HR_ENTRY_DISTRIBUTED) {
        return hr_fail(HR_BAD_FILE, "%s: it is part of a torch.distributed.checkpoint folder; %s", path,
                       convert_distributed);
    }
    if (strcmp(path + hr_path_folder(path).size, pipeline_index) != 0) return status;
    return hr_fail(HR_BAD_FILE, "%s: it describes a diffusers pipeline, so pass the subfolder of one of its models",
                   path);
}
