/* usage: llm_variants FEED[+integrated],... DEVICE ARGUMENTS... < FILE
 * Runs the example's command line once for each feed, and prints "--" after each run. They share a process because a
 * real driver takes longer to start than a run takes. */
#include <stdlib.h>
#include <string.h>

#include "feeds.h"
#include "support/system.h"

int llm_main(int count, char **arguments);

static int run(char *variant, int count, char **arguments) {
    char *traits = strchr(variant, '+');

    if (traits) *traits++ = '\0';
    if (!choose_feed(variant) || (traits && strcmp(traits, "integrated") != 0) || fseek(stdin, 0, SEEK_SET) != 0) {
        fprintf(stderr, "llm_variants: '%s' is no variant, or the input is no file\n", variant);
        return 2;
    }
    if (traits) setenv("HEADRACE_INTEGRATED", "1", 1);
    int code = llm_main(count, arguments);
    if (traits) unsetenv("HEADRACE_INTEGRATED");
    puts("--");
    return code;
}

int main(int count, char **arguments) {
    hr_device *keeps_the_context = NULL;
    char *rest = NULL;
    int code = 0;

    if (count < 3 || hr_device_open(arguments[2], NULL, &keeps_the_context) != HR_OK) {
        fprintf(stderr, "llm_variants: %s\n", count < 3 ? "name the feeds and a device" : hr_last_error());
        return 2;
    }
    for (char *name = strtok_r(arguments[1], ",", &rest); name && code == 0; name = strtok_r(NULL, ",", &rest))
        code = run(name, count - 2, arguments + 2);
    hr_device_close(keeps_the_context);
    return code;
}
