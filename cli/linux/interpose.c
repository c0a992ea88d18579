/* A mode's library is preloaded. */
#include "interpose.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "wrapping.h"

#define PRELOAD_SEPARATORS " :"

int find_mode(const char *mode, mode_variables *out) {
    /* A build tree, an installed prefix, and the Python package. */
    static const char *const places[COMPANION_PLACES] = {"interpose/lib", INTERPOSE_INSTALLED_PLACE, "../interpose"};
    char file[32];
    full_path folder;

    snprintf(file, sizeof file, "libheadrace-%s.so", mode);
    int exit_code = find_companion(file, places, &folder);
    if (exit_code != EXIT_SUCCESS) return exit_code;

    /* LD_PRELOAD cannot name a folder with a space in it, but the library path can. */
    *out = (mode_variables){0};
    bool by_path = !strpbrk(folder.text, PRELOAD_SEPARATORS);
    if (!by_path) out->library_path = folder;
    int length = snprintf(out->preload.text, sizeof out->preload.text, "%s%s%s", by_path ? folder.text : "",
                          by_path ? "/" : "", file);
    return length < (int)sizeof out->preload.text ? EXIT_SUCCESS
                                                  : fail("HR_UNSUPPORTED", "%s is too long", folder.text);
}

static bool is_a_mode(const char *library) {
    return fnmatch("libheadrace-@(run|check).so", basename(library), FNM_EXTMATCH) == 0;
}

/* It goes last: a sanitizer wants to be first, and a tool that wraps the driver calls the next library in turn. */
static bool preload(const char *library) {
    const char *before = getenv("LD_PRELOAD");
    char *others = strdup(before ? before : "");
    char *list = others ? calloc(strlen(others) + strlen(library) + 2, 1) : NULL;
    char *rest = others;
    char *end = list;

    for (char *other; list && (other = strsep(&rest, PRELOAD_SEPARATORS));) {
        if (*other && !is_a_mode(other)) end += sprintf(end, "%s:", other);
    }
    bool done = list && sprintf(end, "%s", library) > 0 && set_variable("LD_PRELOAD", list);
    free(list);
    free(others);
    return done;
}

int switch_on(const char *mode) {
    mode_variables variables;

    int exit_code = find_mode(mode, &variables);
    if (exit_code != EXIT_SUCCESS) return exit_code;
    if (*variables.library_path.text && !put_first_on_library_path(variables.library_path.text)) return fail_memory();
    return preload(variables.preload.text) ? EXIT_SUCCESS : fail_memory();
}

int become_program(char **command) {
    execvp(command[0], command);
    return fail_to_run(command[0]);
}
