/* What the kinds of save share: the checked tensors, their devices, and moving their bytes into a file. */
#ifndef HR_SAVE_SAVER_H
#define HR_SAVE_SAVER_H

#include "base/os_output.h"
#include "format/storage.h"
#include "format/writer.h"

/* Where the values come from in a conversion: tensors[i] is the checkpoint's number numbers[i], cast to its dtype. */
typedef struct hr_save_origin {
    const hr_checkpoint *checkpoint;
    const hr_named_tensor *tensors;
    const size_t *numbers;
} hr_save_origin;

typedef struct hr_saver {
    const hr_save_origin *origin; /* NULL if the values are in the tensors' spans */
    hr_save_options options;
    hr_contents contents;
    hr_list devices;  /* of hr_device *: each that holds a byte to save, once */
    hr_device *host;  /* owned: the CPU device, opened if a span has none */
    hr_access access; /* of the files of tensors that are being replaced */
    _Atomic(uint64_t) done;
    uint64_t reported_ns;
} hr_saver;

/* Checks all the arguments. Destroy `saver` whatever this returns. */
hr_status hr_saver_init(hr_saver *saver, const hr_named_tensor *tensors, size_t count, const hr_save_options *options);
hr_status hr_saver_init_from(hr_saver *saver, const hr_save_origin *origin, size_t count,
                             const hr_save_options *options);
void hr_saver_destroy(hr_saver *saver);

/* All the rest of hr_save(), and of hr_save_sharded(). */
hr_status hr_saver_to_file(hr_saver *saver, const char *path);
hr_status hr_saver_to_folder(hr_saver *saver, const char *folder);

/* Starts an attempt, and waits for the caller's streams. */
hr_status hr_saver_begin(hr_saver *saver);

/* Call the caller's progress function: if it is due and not all is written; in any case; and to say that all is. */
hr_status hr_saver_tick(hr_saver *saver);
hr_status hr_saver_report(hr_saver *saver);
hr_status hr_saver_last_call(hr_saver *saver);

/* Arranged tensors that make up one file, and where that goes: to `draft`, or else to `memory`. */
typedef struct hr_save_file {
    size_t first;
    size_t count;
    hr_document header;
    uint64_t size;
    hr_draft *draft;
    char *memory;
} hr_save_file;

/* Writes the header and every tensor. */
hr_status hr_saver_move(hr_saver *saver, const hr_save_file *file);
hr_status hr_saver_relay(hr_saver *saver, const hr_save_file *file); /* from the saver's `origin`, to a draft */

/* Writes `count` arranged tensors from `first` to a new draft, and syncs it. Discard `out` whatever this returns. */
hr_status hr_saver_draft(hr_saver *saver, size_t first, size_t count, hr_output_folder *folder, const char *target,
                         hr_draft *out);

/* Refuses a name that a folder, a device or the like has, or a file that cannot be replaced in one step. `*exists`
 * says whether a file has it. */
hr_status hr_save_check_target(const hr_output_folder *folder, const char *name, bool *exists);

/* Gives `status`, and makes a failure's message say that it came after the checkpoint was replaced. */
hr_status hr_save_after_replacing(hr_status status);

hr_status hr_save_check_path(const char *path);

#endif
