/* The formats, behind one table. A file's contents say which it is in. */
#ifndef HR_FORMAT_FORMAT_H
#define HR_FORMAT_FORMAT_H

#include "format/builder.h"

typedef struct hr_format_kind {
    hr_format format;
    const char *name;
    const char *key;                          /* for hr_format_name() */
    bool (*matches)(const hr_header *header); /* by its first bytes; NULL for the one that gets all the rest */
    /* Fills the catalogue's newest file and adds its tensors, validated, in order and named. */
    hr_status (*read)(hr_checkpoint *checkpoint, hr_header *header);
    /* Optional, where a file says that it is one part of a model. The first adds the other parts of the catalogue's
     * only file, which was opened as `path`. The second fails unless the files are one whole model, in order. */
    hr_status (*add_other_parts)(hr_checkpoint *checkpoint, const char *path);
    hr_status (*check_whole)(const hr_checkpoint *checkpoint);
} hr_format_kind;

extern const hr_format_kind hr_safetensors_format;
extern const hr_format_kind hr_gguf_format;
extern const hr_format_kind hr_torch_format;

const hr_format_kind *hr_format_of(const hr_header *header);

/* Adds one file, in whichever format the catalogue's other files have. The catalogue takes the header's source. */
hr_status hr_format_read_file(hr_checkpoint *checkpoint, hr_header *header);
hr_status hr_format_read_path(hr_checkpoint *checkpoint, const char *path);

/* If the catalogue's only file, which was opened as `path`, is one part of a model, adds the rest. */
hr_status hr_format_add_other_parts(hr_checkpoint *checkpoint, const char *path);

/* Names the tensors of all files, and fails unless those are one whole model. */
hr_status hr_format_join(hr_checkpoint *checkpoint);

#endif
