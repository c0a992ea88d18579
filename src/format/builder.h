/* The inside of a catalogue, and how the reader of any format fills it. */
#ifndef HR_FORMAT_BUILDER_H
#define HR_FORMAT_BUILDER_H

#include "base/error.h"
#include "format/catalogue.h"
#include "format/header.h"
#include "format/names.h"

typedef struct hr_catalogue_file {
    hr_file_info info;
    hr_source *source; /* owned */
} hr_catalogue_file;

typedef struct hr_metadata_entry {
    hr_text key;
    hr_text value;
} hr_metadata_entry;

struct hr_checkpoint {
    hr_arena arena; /* owns every string and shape */
    const char *path;
    hr_list files;                       /* of hr_catalogue_file */
    hr_list tensors;                     /* of hr_tensor_info */
    hr_list warnings;                    /* of hr_text */
    hr_names names;                      /* of the tensors */
    const struct hr_format_kind *format; /* of all its files; NULL while any will do */
    hr_store *store;                     /* borrowed, and only while it is being opened from an address */
    hr_text pinned_folder;               /* see `pin_folder` of its store */
    bool skip_arrays;
    bool ignore_trailing_bytes;
    bool torch_storages;
    bool overtaken; /* a save changed the checkpoint while it was read, so neither success nor failure counts */
    size_t earlier_warnings; /* from before its first file */
    size_t tensors_read;
    size_t metadata_read;
};

hr_status hr_catalogue_create(const char *path, hr_checkpoint **out);

/* Starts a file, and takes the header's source. The tensors and metadata that follow are its own. */
hr_status hr_catalogue_add_file(hr_checkpoint *checkpoint, hr_header *header, hr_format format);

hr_file_info *hr_catalogue_newest_file(hr_checkpoint *checkpoint);

/* Drops every file, with its tensors, metadata and warnings. */
void hr_catalogue_forget_files(hr_checkpoint *checkpoint);

/* Count what a header announces against the limits. */
hr_status hr_catalogue_count_tensors(hr_checkpoint *checkpoint, uint64_t count);
hr_status hr_catalogue_count_metadata(hr_checkpoint *checkpoint, uint64_t count);

/* Adds a tensor that is counted already, and whose name and shape are in the catalogue's arena. */
hr_status hr_catalogue_adopt_tensor(hr_checkpoint *checkpoint, const hr_tensor_info *tensor);

/* Counts and copies the tensor, with its name and shape. */
hr_status hr_catalogue_add_tensor(hr_checkpoint *checkpoint, const hr_tensor_info *tensor);

/* Adds an entry to a list for hr_catalogue_set_metadata(). The entry's text is borrowed until then. */
hr_status hr_catalogue_gather_metadata(hr_checkpoint *checkpoint, hr_list *entries, hr_metadata_entry entry);

/* Copies the entries. Of those with one key, the last stays. */
hr_status hr_catalogue_set_metadata(hr_checkpoint *checkpoint, hr_list *entries);

/* Makes the tensors from `first` on the ones that can be found by name. Of those with one name, the last stays. */
hr_status hr_catalogue_name_tensors(hr_checkpoint *checkpoint, size_t first);

/* The same, but a name that repeats is an error of `path`. */
hr_status hr_catalogue_name_uniquely(hr_checkpoint *checkpoint, size_t first, const char *path);

/* Puts the named tensors from `first` on in the order of their bytes. */
hr_status hr_catalogue_sort_tensors(hr_checkpoint *checkpoint, size_t first);

/* Refuses a file with bytes that are neither its header, its tensors nor its format's padding, unless the caller allows
 * them. A download that was restarted onto its own start has a valid header, and its tensors in the wrong places. */
hr_status hr_catalogue_check_surplus(hr_checkpoint *checkpoint, const char *path, uint64_t surplus);

hr_status hr_catalogue_warn(hr_checkpoint *checkpoint, const char *format, ...) HR_PRINTF(2, 3);

#endif
