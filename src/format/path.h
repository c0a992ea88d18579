/* Paths as text. Links are never resolved: a hub cache's lead out of the folder, to files with other names. */
#ifndef HR_FORMAT_PATH_H
#define HR_FORMAT_PATH_H

#include "format/storage.h"

/* `name` within `folder`, where an empty `folder` is the working one. `*out` lives in the arena. */
hr_status hr_path_join(hr_arena *arena, hr_text folder, const char *name, const char **out);

/* All but the last name. */
hr_text hr_path_folder(const char *path);

/* How a relative path could lead out of its folder on any system, as in "is an absolute path"; NULL if it cannot. */
const char *hr_path_escape(const char *name);

/* Takes a path that the file `origin` gives for another in its folder, and refuses one that could lead elsewhere.
 * `*name` becomes its plainest spelling, in the arena. */
hr_status hr_path_confine(hr_arena *arena, const char *origin, hr_text *name);

#endif
