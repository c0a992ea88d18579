/* The four profiles, and the HEADRACE_SIM_* variables that choose and change one. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "internal.h"

static const char *const names[] = {SIM_PROFILE_NAMES};

static const sim_profile profiles[] = {
    {
        .product = "NVIDIA H100 (simulated)",
        .vendor = SIM_CUDA,
        .major = 9,
        .processors = 132,
        .warp = 32,
        .shared_bytes = 227 * 1024,
        .memory = 80 * SIM_GIB,
    },
    {
        .product = "NVIDIA GB10 (simulated)",
        .vendor = SIM_CUDA,
        .major = 12,
        .minor = 1,
        .processors = 48,
        .warp = 32,
        .shared_bytes = 99 * 1024,
        .memory = 120 * SIM_GIB,
        .free_figure = SIM_FREE_IS_ALMOST_NOTHING,
        .integrated = true,
        .uses_host_page_tables = true,
        .loses_pages = true,
    },
    {
        .product = "AMD Instinct MI300X (simulated)",
        .architecture = "gfx942:sramecc+:xnack-",
        .vendor = SIM_HIP,
        .processors = 304,
        .warp = 64,
        .shared_bytes = 64 * 1024,
        .memory = 192 * SIM_GIB,
    },
    {
        .product = "AMD Strix Halo (simulated)",
        .architecture = "gfx1151",
        .vendor = SIM_HIP,
        .processors = 20,
        .warp = 32,
        .shared_bytes = 64 * 1024,
        .memory = 120 * SIM_GIB,
        .pin_limit = 2 * SIM_GIB,
        .free_figure = SIM_FREE_IS_ABOVE_TOTAL,
        .integrated = true,
    },
};

enum { PROFILES = sizeof names / sizeof *names };
_Static_assert(PROFILES == sizeof profiles / sizeof *profiles, "each profile has a name, in the same order");

static bool parse_profile(const char *text, sim_settings *settings) {
    for (size_t i = 0; i < PROFILES; i++) {
        if (strcmp(text, names[i]) != 0) continue;
        settings->name = names[i];
        settings->profile = profiles[i];
        return true;
    }
    return false;
}

static bool parse_positive(const char *text, uint64_t *value, char **rest) {
    errno = 0;
    *value = strtoull(text, rest, 10);
    return isdigit((unsigned char)*text) && errno == 0 && *value > 0;
}

static bool parse_devices(const char *text, sim_settings *settings) {
    uint64_t count;
    char *rest;

    if (!parse_positive(text, &count, &rest) || *rest || count > SIM_MAX_DEVICES) return false;
    settings->devices = (int)count;
    return true;
}

static bool parse_memory(const char *text, sim_settings *settings) {
    static const char units[] = "KMGT";
    uint64_t count;
    char *rest;
    unsigned shift = 0;

    if (!parse_positive(text, &count, &rest)) return false;
    if (*rest) {
        const char *unit = strchr(units, toupper((unsigned char)*rest));
        if (!unit || (rest[1] && strcasecmp(rest + 1, "iB") != 0)) return false;
        shift = 10 * (unsigned)(unit - units + 1);
    }
    if (count > UINT64_MAX >> shift) return false;
    settings->profile.memory = count << shift;
    return true;
}

static bool parse_leaks(const char *text, sim_settings *settings) {
    settings->ignore_leaks = strcasecmp(text, "ignore") == 0;
    return settings->ignore_leaks || strcasecmp(text, "report") == 0;
}

static const struct {
    const char *name;
    bool (*parse)(const char *text, sim_settings *settings);
    const char *expected;
} variables[] = {
    {"HEADRACE_SIM_PROFILE", parse_profile, SIM_PROFILE_CHOICES},
    {"HEADRACE_SIM_DEVICES", parse_devices, "a number from 1 to 16"},
    {"HEADRACE_SIM_MEMORY", parse_memory, "a size such as 64M or 8GiB"},
    {"HEADRACE_SIM_LEAKS", parse_leaks, "report or ignore"},
};

static void read_settings(sim_settings *settings) {
    settings->devices = 1;
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *text = getenv(variables[i].name);
        char detail[256];

        if (!text || !*text || variables[i].parse(text, settings)) continue;
        (void)snprintf(detail, sizeof detail, "expected %s, not \"%.100s\"", variables[i].expected, text);
        sim_report_fault(variables[i].name, detail);
        settings->name = NULL;
    }
}

const sim_settings *sim_the_settings(void) {
    static sim_settings settings;

    if (settings.devices == 0) read_settings(&settings);
    return &settings;
}

const sim_profile *sim_the_profile(void) { return &sim_the_settings()->profile; }

int sim_device_count(void) { return sim_the_settings()->devices; }

const char *sim_profile_name(void) {
    sim_lock();
    const char *name = sim_the_settings()->name;
    sim_unlock();
    return name;
}
