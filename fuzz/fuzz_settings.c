/* Each line of the input is a variable of the environment. A value that is taken means what the C library makes of it
 * and gives a usable policy; one that is refused gets a printable message that names its variable. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/checked.h"
#include "harness.h"
#include "policy/policy.h"

enum { MOST_VARIABLES = 64 };

/* Where a fraction makes it inexact, `*slack` is how far off it may be. */
static long double meaning(const char *text, bool is_switch, long double *slack) {
    static const char units[] = "KMGT";
    char number[64] = {0};
    char unit[4] = {0};

    if (is_switch) return strchr("1tTyY", text[0]) || strcasecmp(text, "on") == 0;
    text += strspn(text, " \t\r");
    REQUIRE(isdigit((unsigned char)text[0]));
    while (text[0] == '0' && isdigit((unsigned char)text[1])) text++;

    size_t length = strspn(text, "0123456789.");
    long double value = strtold(memcpy(number, text, hr_min(length, sizeof number - 1)), NULL);
    (void)sscanf(text + length, "%3s", unit);
    const char *letter = *unit ? strchr(units, toupper((unsigned char)*unit)) : NULL;
    bool decimal = strcasecmp(unit + 1, "B") == 0;
    REQUIRE(letter ? !unit[1] || decimal || strcasecmp(unit + 1, "iB") == 0 : !*unit || strcasecmp(unit, "B") == 0);
    for (const char *step = units; letter && step <= letter; step++) value *= decimal ? 1000 : 1024;
    *slack = strchr(number, '.') ? 8 : 0;
    return value;
}

static void check_taken(const hr_setting_info *setting) {
    const char *text = getenv(setting->name);

    REQUIRE(setting->source == (text && *text ? HR_FROM_ENVIRONMENT : HR_FROM_DEFAULT));
    if (setting->source == HR_FROM_DEFAULT) return;
    if (setting->text) {
        REQUIRE(strcmp(setting->text, text) == 0);
        return;
    }
    long double slack = 0;
    long double difference = meaning(text, setting->is_switch, &slack) - (long double)setting->value;
    REQUIRE(difference <= slack && difference >= -slack);
}

static void check_policy(const hr_policy *policy, const hr_settings *settings) {
    REQUIRE(policy->threads >= 1 && policy->threads <= HR_MOST_THREADS);
    REQUIRE(policy->chunk_size > 0 && policy->chunk_size % HR_CHUNK_UNIT == 0);
    REQUIRE(policy->most_slots >= 1 && policy->most_slots <= settings->pinned_limit / policy->chunk_size);
    REQUIRE(policy->workspace_size > 0 && policy->workspace_size % 256 == 0);
    REQUIRE(policy->traits.can_pin || !policy->traits.can_map_host);
    REQUIRE(policy->traits.warp_size > 0 && policy->traits.max_block_threads > 0 && policy->traits.max_grid_x > 0);
}

static void check_environment(void) {
    static const hr_traits reported = {
        .can_pin = true, .can_map_host = true, .warp_size = 32, .max_block_threads = 1024, .max_grid_x = INT32_MAX};
    hr_setting_info list[HR_SETTING_COUNT];
    hr_settings settings;
    hr_policy policy;

    if (hr_settings_gather(NULL, &settings, list) != HR_OK ||
        hr_policy_make(&reported, "sm_90", 8, &settings, &policy) != HR_OK) {
        check_printable(hr_last_error());
        REQUIRE(strncmp(hr_last_error(), "HEADRACE_", strlen("HEADRACE_")) == 0);
        return;
    }
    hr_settings_list(&settings, list);
    for (size_t i = 0; i < HR_SETTING_COUNT; i++) check_taken(&list[i]);
    check_policy(&policy, &settings);
}

/* setenv() would keep every value for good. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *variables[MOST_VARIABLES + 1] = {0};
    char *text = calloc(size + 2, 1); /* getenv() reads two bytes of an empty entry */
    char *rest = text;
    char **before = environ;

    REQUIRE(text);
    memcpy(text, data, size);
    for (size_t i = 0; i < MOST_VARIABLES && rest; i++) variables[i] = strsep(&rest, "\n");
    environ = variables;
    check_environment();
    environ = before;
    free(text);
    return 0;
}
