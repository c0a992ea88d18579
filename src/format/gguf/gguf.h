/* GGUF, versions 2 and 3. */
#ifndef HR_FORMAT_GGUF_H
#define HR_FORMAT_GGUF_H

#include "base/text.h"
#include "format/format.h"
#include "format/gguf/cursor.h"

/* parts.c */

/* The format's entries of these names. */
hr_status hr_gguf_add_other_parts(hr_checkpoint *checkpoint, const char *path);
hr_status hr_gguf_check_whole(const hr_checkpoint *checkpoint);

/* Which part of a model a file says that it is. */
typedef struct hr_gguf_part {
    uint64_t number; /* from 0 */
    uint64_t count;  /* 1 for a whole model */
} hr_gguf_part;

hr_status hr_gguf_part_of(const hr_file_info *file, const char *path, hr_gguf_part *out);

/* Refuses a metadata entry that gives the whole model more parts or tensors than the limits allow. */
hr_status hr_gguf_check_claim(const char *path, hr_text key, const hr_metadata_value *value);

/* metadata.c */

/* Reads `count` entries as the keys and typed values of the newest file. */
hr_status hr_gguf_read_metadata(hr_checkpoint *checkpoint, hr_cursor *cursor, uint64_t count);

/* Adds the values as text. Printing numbers is slow, so this waits until the file has passed its checks. */
hr_status hr_gguf_spell_metadata(hr_arena *arena, hr_file_info *file);

/* Reads a key or a tensor's name into the arena. `what` says which, for messages. */
hr_status hr_gguf_read_name(hr_cursor *cursor, hr_arena *arena, const char *what, hr_text *out);

/* As much of a name as a message can show. */
typedef struct hr_name_start {
    hr_text text;
    char bytes[sizeof(hr_short_text)];
} hr_name_start;

/* For a survey: these check the limits on metadata and on a name, and allocate nothing. */
hr_status hr_gguf_survey_metadata(hr_cursor *cursor, uint64_t count);
hr_status hr_gguf_pass_name(hr_cursor *cursor, const char *what, hr_name_start *out);

/* NULL if the file has no such key. */
const hr_metadata_value *hr_gguf_find(const hr_file_info *file, const char *key);

/* layout.c */

/* Gives a tensor that has its name and shape the dtype that `type` stands for in a file, and its size. */
hr_status hr_gguf_size_tensor(const char *path, uint32_t type, hr_tensor_info *tensor);

/* Takes the tensors from `first` on, with offsets that count from the start of the data. Checks that they are aligned,
 * apart and within the file, sorts them, and makes the offsets count from the start of the file. */
hr_status hr_gguf_lay_out(hr_checkpoint *checkpoint, size_t first, const char *path, uint64_t header_size);

#endif
