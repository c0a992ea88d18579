/* The search for a vendor's library, with an account of what was tried. */
#include "driver/library.h"

#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_library.h"

typedef struct attempts {
    hr_message list;
    bool any_broken;
} attempts;

static void note(attempts *tried, const char *path, const char *reason) {
    char *text = tried->list.text;
    size_t used = strlen(text);

    (void)snprintf(text + used, sizeof tried->list.text - used, "%s%s (%s)", used ? ", " : "", path, reason);
}

/* With an empty `root` and `folder`, on the system's search path. */
static void *try_names(const hr_library_search *search, const char *root, const char *folder, attempts *tried) {
    for (size_t i = 0; i < HR_COUNT(search->names) && search->names[i]; i++) {
        char path[4096];
        void *library = NULL;
        hr_status status;

        if (snprintf(path, sizeof path, "%s%s%s", root, folder, search->names[i]) >= (int)sizeof path) {
            note(tried, search->names[i], "its folder's path is too long");
            continue;
        }
        status = hr_library_open(path, &library);
        if (status == HR_OK) return library;
        note(tried, path, status == HR_NOT_FOUND ? "not found" : hr_last_error());
        tried->any_broken |= status != HR_NOT_FOUND;
    }
    return NULL;
}

static void *try_root(const hr_library_search *search, const char *root, attempts *tried) {
    void *library = search->also_lib64 ? try_names(search, root, HR_KIT_FOLDER_64, tried) : NULL;

    return library ? library : try_names(search, root, HR_KIT_FOLDER, tried);
}

static hr_status find(const hr_library_search *search, void **out) {
    const char *root = search->root_variable ? hr_library_folder_variable(search->root_variable) : NULL;
    attempts tried = {0};
    hr_message before;

    hr_message_save(&before);
    /* Two runtimes in one process share no pointers, so the host program's copy comes first. */
    *out = search->loaded_prefix ? hr_library_find_loaded(search->loaded_prefix) : NULL;
    if (!*out) *out = try_names(search, "", "", &tried);
    if (!*out && root) *out = try_root(search, root, &tried);
    if (!*out && search->default_root && (!root || strcmp(root, search->default_root) != 0))
        *out = try_root(search, search->default_root, &tried);
    hr_message_restore(&before);

    if (*out) return HR_OK;
    if (tried.any_broken)
        return hr_fail(HR_DRIVER_ERROR, "a %s library is installed but cannot be loaded; tried %s", search->title,
                       tried.list.text);
    return hr_fail(HR_NO_DEVICE, "no %s library was found; tried %s", search->title, tried.list.text);
}

hr_status hr_library_load(const hr_library_search *search, const hr_symbol *symbols, size_t count, const char **path) {
    void *library = NULL;

    HR_TRY(find(search, &library));
    *path = hr_library_path(library);
    const char *missing = hr_library_fill(library, symbols, count);
    if (!missing) return HR_OK;
    return hr_fail(HR_UNSUPPORTED, "%s lacks the function %s; install a newer %s", *path, missing, search->title);
}
