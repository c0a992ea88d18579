#include "base/settings.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_environment.h"
#include "base/os_library.h"
#include "base/sized.h"
#include "base/text.h"

typedef enum setting_kind { SWITCH, COUNT, SIZE, TEXT } setting_kind;

typedef struct setting {
    const char *variable;
    const char *field;
    size_t offset;
    setting_kind kind;
    uint64_t least;
    uint64_t most;
    uint64_t unit;
} setting;

#define NUMBER(name, field, kind, least, most, unit)                                                                   \
    { "HEADRACE_" #name, "hr_settings." #field, offsetof(hr_settings, field), kind, least, most, unit }
#define FLAG(name, field) NUMBER(name, field, SWITCH, HR_ON, HR_OFF, 1)

static const setting table[] = {
    FLAG(NO_PINNED, no_pinned),
    FLAG(UNIFIED_MEMORY, unified_memory),
    FLAG(LOG, log),
    NUMBER(THREADS, threads, COUNT, 1, HR_MOST_THREADS, 1),
    NUMBER(PINNED_LIMIT, pinned_limit, SIZE, HR_CHUNK_UNIT, UINT64_MAX, 1),
    NUMBER(CHUNK_SIZE, chunk_size, SIZE, HR_CHUNK_UNIT, 64 * HR_MIB, HR_CHUNK_UNIT),
    NUMBER(STAGING_THRESHOLD, staging_threshold, SIZE, 1, UINT64_MAX, 1),
    FLAG(INTEGRATED, integrated),
    FLAG(CAN_MAP_HOST, can_map_host),
    FLAG(MANAGED_MEMORY, managed_memory),
    FLAG(HOST_PAGE_TABLES, host_page_tables),
    NUMBER(MULTIPROCESSORS, multiprocessors, COUNT, 1, INT32_MAX, 1),
    NUMBER(WARP_SIZE, warp_size, COUNT, 1, 1024, 1),
    NUMBER(MAX_BLOCK_THREADS, max_block_threads, COUNT, 1, INT32_MAX, 1),
    NUMBER(MAX_GRID_X, max_grid_x, COUNT, 1, UINT32_MAX, 1),
    NUMBER(MAX_GRID_Y, max_grid_y, COUNT, 1, UINT32_MAX, 1),
    NUMBER(MAX_GRID_Z, max_grid_z, COUNT, 1, UINT32_MAX, 1),
    NUMBER(MAX_LAUNCH_THREADS, max_launch_threads, COUNT, 1, UINT64_MAX, 1),
    FLAG(UNIFIED_WORKSPACE, unified_workspace),
    FLAG(RING_COPY, ring_copy),
    NUMBER(WORKSPACE_SIZE, workspace_size, SIZE, 64 * HR_KIB, 16 * HR_GIB, 256),
    NUMBER(CACHE_DIR, cache_dir, TEXT, 0, HR_SETTING_TEXT_SIZE - 1, 1),
    FLAG(NO_BATCHES, no_batches),
    FLAG(MISSES_PAGES, misses_pages),
    FLAG(NO_PAGE_CACHE, no_page_cache),
};

/* It is for checkpoints, and a device only lists it, last, so that a report of the settings is whole. */
static const char trailing_bytes[] = "HEADRACE_IGNORE_TRAILING_BYTES";

_Static_assert(HR_COUNT(table) + 1 == HR_SETTING_COUNT, "HR_SETTING_COUNT is out of step with the table");

static uint64_t get(const void *settings, const setting *entry) {
    const void *field = (const char *)settings + entry->offset;

    return entry->kind == SWITCH ? (uint64_t)((const hr_switch *)field)[0] : *(const uint64_t *)field;
}

static void set(void *settings, const setting *entry, uint64_t value) {
    void *field = (char *)settings + entry->offset;

    if (entry->kind == SWITCH) {
        *(hr_switch *)field = (hr_switch)value;
    } else {
        *(uint64_t *)field = value;
    }
}

static const char blanks[] = " \t\r\n";

static bool parse_switch(const char *text, uint64_t *value) {
    static const char *const words[] = {"1", "0", "true", "false", "on", "off", "yes", "no"};

    for (size_t i = 0; i < HR_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2 == 0 ? HR_ON : HR_OFF;
            return true;
        }
    }
    return false;
}

/* 0 if the text is no unit. */
static uint64_t unit_of(const char *text) {
    static const char letters[] = "KMGT";
    const char *letter = *text ? strchr(letters, *text & ~('a' - 'A')) : NULL;
    bool has_letter = letter && *letter;
    size_t binary = has_letter && strncasecmp(text + 1, "iB", 2) == 0 ? 2 : 0;
    const char *end = text + has_letter + binary;
    bool decimal = !binary && (*end == 'B' || *end == 'b');
    uint64_t unit = 1;

    end += decimal;
    if (end[strspn(end, blanks)] != '\0') return 0;
    for (const char *step = letters; has_letter && step <= letter; step++) unit *= decimal ? 1000 : 1024;
    return unit;
}

static bool parse_size(const char *text, uint64_t *out) {
    const char *at = text + strspn(text, blanks);
    uint64_t whole = 0;
    uint64_t part = 0;

    if (!hr_take_number(&at, &whole)) return false;
    const char *fraction = at + (*at == '.');
    size_t places = *at == '.' ? strspn(fraction, "0123456789") : 0;
    uint64_t unit = unit_of(fraction + places + strspn(fraction + places, blanks));

    if (unit == 0 || (unit == 1 && *at == '.')) return false;
    while (places > 0) part = (part + (uint64_t)(fraction[--places] - '0') * unit) / 10;
    return hr_multiply(whole, unit, out) && hr_add(*out, part, out);
}

static hr_status parse(const char *name, setting_kind kind, const char *text, uint64_t *value) {
    static const char *const expected[] = {[SWITCH] = "1 or 0, true or false, on or off, yes or no",
                                           [COUNT] = "a whole number",
                                           [SIZE] = "a size such as 65536, 64M, 64MiB or 5GB"};
    const char *at = text;

    *value = 0;
    if (kind == SWITCH ? parse_switch(text, value)
        : kind == SIZE ? parse_size(text, value)
                       : hr_take_number(&at, value) && !*at)
        return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%s is '%s', but must be %s", name, hr_shorten(text, strlen(text)).text,
                   expected[kind]);
}

hr_status hr_parse_size(const char *name, const char *text, uint64_t *out) {
    if (!name || !text || !out) return hr_fail_null(!name ? "name" : !text ? "text" : "out");
    return parse(name, SIZE, text, out);
}

static hr_status check(const setting *entry, uint64_t value, hr_setting_source source) {
    const char *name = source == HR_FROM_OPTION ? entry->field : entry->variable;
    const char *rule = value < entry->least ? "at least" : value > entry->most ? "at most" : "a multiple of";
    uint64_t bound = value < entry->least ? entry->least : value > entry->most ? entry->most : entry->unit;

    if (value >= entry->least && value <= entry->most && value % entry->unit == 0) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%s is %" PRIu64 ", but must be %s %" PRIu64, name, value, rule, bound);
}

static hr_setting_source source_of(bool has_option, const char *variable) {
    return has_option ? HR_FROM_OPTION : variable && *variable ? HR_FROM_ENVIRONMENT : HR_FROM_DEFAULT;
}

static hr_status gather_number(void *settings, const setting *entry, hr_setting_source *source) {
    const char *text = hr_variable(entry->variable);
    uint64_t value = get(settings, entry);

    *source = source_of(value != 0, text);
    if (*source == HR_FROM_ENVIRONMENT) HR_TRY(parse(entry->variable, entry->kind, text, &value));
    if (*source != HR_FROM_DEFAULT) HR_TRY(check(entry, value, *source));
    set(settings, entry, value);
    return HR_OK;
}

/* The only text is a folder that code is loaded from. */
static hr_status gather_text(void *settings, const setting *entry, hr_setting_source *source) {
    const char **field = (const char **)((char *)settings + entry->offset);
    const char *text = hr_library_folder_variable(entry->variable);

    *source = source_of(*field && **field, text);
    if (*source != HR_FROM_OPTION) *field = text;
    if (!*field || strlen(*field) <= entry->most) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%s is longer than %" PRIu64 " bytes",
                   *source == HR_FROM_OPTION ? entry->field : entry->variable, entry->most);
}

hr_status hr_settings_gather(const hr_settings *options, hr_settings *out, hr_setting_info list[HR_SETTING_COUNT]) {
    HR_TRY(hr_sized_read(options, "hr_settings", out, sizeof *out));
    for (size_t i = 0; i < HR_COUNT(table); i++) {
        const setting *entry = &table[i];

        list[i] = (hr_setting_info){.name = entry->variable, .is_switch = entry->kind == SWITCH};
        HR_TRY((entry->kind == TEXT ? gather_text : gather_number)(out, entry, &list[i].source));
    }

    hr_switch ignores = HR_DEFAULT;
    HR_TRY(hr_switch_gather(trailing_bytes, "", &ignores));
    list[HR_COUNT(table)] = (hr_setting_info){.name = trailing_bytes,
                                              .is_switch = true,
                                              .value = ignores == HR_ON,
                                              .source = ignores == HR_DEFAULT ? HR_FROM_DEFAULT : HR_FROM_ENVIRONMENT};
    return HR_OK;
}

hr_status hr_switch_gather(const char *variable, const char *field, hr_switch *value) {
    const setting entry = {
        .variable = variable, .field = field, .kind = SWITCH, .least = HR_ON, .most = HR_OFF, .unit = 1};
    hr_setting_source source;

    return gather_number(value, &entry, &source);
}

hr_status hr_count_gather(const char *variable, const char *field, uint64_t most, uint64_t *value) {
    const setting entry = {.variable = variable, .field = field, .kind = COUNT, .least = 1, .most = most, .unit = 1};
    hr_setting_source source;

    return gather_number(value, &entry, &source);
}

void hr_settings_list(const hr_settings *settings, hr_setting_info list[HR_SETTING_COUNT]) {
    for (size_t i = 0; i < HR_COUNT(table); i++) {
        if (table[i].kind == TEXT) {
            list[i].text = *(const char *const *)((const char *)settings + table[i].offset);
        } else {
            uint64_t value = get(settings, &table[i]);

            list[i].value = table[i].kind == SWITCH ? value == HR_ON : value;
        }
    }
}
