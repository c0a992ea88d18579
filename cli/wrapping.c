#include "wrapping.h"

#include <string.h>

#include "command.h"
#include "json.h"
#include "system.h"

char **split_off_command(int *argc, char **argv) {
    int all = *argc;

    for (*argc = 1; *argc < all; ++*argc) {
        if (strcmp(argv[*argc], "--") == 0) return argv + *argc + 1;
    }
    return argv + all;
}

int find_companion(const char *file, const char *const places[COMPANION_PLACES], full_path *folder) {
    full_path home;
    char path[2 * sizeof home.text];

    if (!find_own_folder(&home))
        return fail("HR_NOT_FOUND", "cannot tell where the headrace command is: %s", last_system_error().text);
    for (size_t i = 0; i < COMPANION_PLACES; i++) {
        snprintf(path, sizeof path, "%s/%s/%s", home.text, places[i], file);
        if (!find_folder_of(path, folder)) continue;
        if (!strpbrk(folder->text, LIBRARY_PATH_FORBIDS)) return EXIT_SUCCESS;
        return fail("HR_UNSUPPORTED", LIBRARY_PATH " cannot name %s, because of its " LIBRARY_PATH_FORBIDDEN,
                    folder->text);
    }
    return fail("HR_NOT_FOUND", "%s is not in %s, %s or %s, seen from %s", file, places[0], places[1], places[2],
                home.text);
}

int fail_to_run(const char *program) {
    system_error error = last_system_error();

    fail(error.absent ? "HR_NOT_FOUND" : "HR_IO_ERROR", "cannot run %s: %s", program, error.text);
    return error.absent ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

void json_ending(ending end) {
    if (!end.signal) {
        json_integer("exit_code", end.exit_code);
        json_null("signal");
    } else {
        json_null("exit_code");
        json_integer("signal", (uint64_t)end.signal);
    }
}
