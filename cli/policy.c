/* Traits, settings and routes, as doctor shows them. */
#include "policy.h"

#include <inttypes.h>
#include <stdio.h>

#include "command.h"
#include "json.h"
#include "text.h"
#include "trial.h"

#define LARGEST_COPY ((size_t)1 << 40)

static void show_value(const char *key, const char *label, uint64_t value, bool is_switch, const char *remark) {
    if (wants_json() && is_switch) {
        json_bool(key, value);
    } else if (wants_json()) {
        json_integer(key, value);
    } else {
        char text[24];
        snprintf(text, sizeof text, "%" PRIu64, value);
        printf("    %-30s %-*s%s\n", label, *remark ? 21 : 0, !is_switch ? text : value ? "yes" : "no", remark);
    }
}

void show_traits(const hr_device *device) {
    const hr_traits *traits = hr_device_describe(device)->traits;
    begin_section(json_begin_object, "traits", "  traits");
#define SHOW(field) show_value(#field, #field, traits->field, _Generic(traits->field, bool : true, default : false), "")
    SHOW(integrated);
    SHOW(host_addressable);
    SHOW(can_pin);
    SHOW(can_map_host);
    SHOW(managed_memory);
    SHOW(host_page_tables);
    SHOW(misses_pages);
    SHOW(multiprocessors);
    SHOW(warp_size);
    SHOW(max_block_threads);
    SHOW(max_grid_x);
    SHOW(max_grid_y);
    SHOW(max_grid_z);
    SHOW(max_launch_threads);
#undef SHOW
    if (wants_json()) json_end_object();
}

static void show_text(const char *label, const char *text, const char *remark) {
    if (wants_json()) {
        json_string("value", text);
        return;
    }
    printf("    %-30s ", label);
    print_escaped(text_of(text));
    printf("%*s%s\n", strlen(text) < 20 ? 21 - (int)strlen(text) : 2, "", remark);
}

void show_settings(const hr_device *device) {
    static const char *const sources[] = {
        [HR_FROM_DEFAULT] = "default", [HR_FROM_ENVIRONMENT] = "environment", [HR_FROM_OPTION] = "option"};
    const hr_setting_info *setting;
    begin_section(json_begin_object, "settings", "  settings");
    for (size_t i = 0; (setting = hr_device_setting(device, i)); i++) {
        if (wants_json()) json_begin_object(setting->name);
        if (setting->text) {
            show_text(setting->name, setting->text, sources[setting->source]);
        } else {
            show_value("value", setting->name, setting->value, setting->is_switch, sources[setting->source]);
        }
        if (!wants_json()) continue;
        json_string("source", sources[setting->source]);
        json_end_object();
    }
    if (wants_json()) json_end_object();
}

/* The policy's answer for one copy. A refusal has no route and no static reason. */
typedef struct choice {
    hr_route route;
    const char *reason;
} choice;

static choice ask(const hr_device *device, trial copy, size_t size) {
    choice answer;
    hr_status status = hr_route_for(device, copy.direction, size, copy.pinned, &answer.route, &answer.reason);
    return status == HR_OK ? answer : (choice){HR_ROUTE_AUTO, NULL};
}

static bool same_choice(choice a, choice b) { return a.route == b.route && a.reason == b.reason; }

/* The least size above the copy's that gets another answer, or 0. Asking, rather than restating the thresholds here,
 * keeps the table true whatever the policy becomes. */
static size_t next_change(const hr_device *device, trial copy) {
    choice first = ask(device, copy, copy.size);
    size_t same = copy.size, other = LARGEST_COPY;
    if (same_choice(first, ask(device, copy, other))) return 0;
    while (other - same > 1) {
        size_t middle = same + (other - same) / 2;
        *(same_choice(first, ask(device, copy, middle)) ? &same : &other) = middle;
    }
    return other;
}

static phrase describe_sizes(size_t from, size_t below) {
    phrase out = {"any size"};
    if (from == 1 && below == 0) return out;
    /* A limit is a round number, and belongs to the rule below it or to the one above. */
    size_t edge = from > 1 ? from : below;
    bool past_limit = edge % KIB == 1;
    const char *word = from > 1 ? (past_limit ? "over" : "from") : (past_limit ? "up to" : "under");
    snprintf(out.text, sizeof out.text, "%s %.16s", word, format_size(edge - past_limit).text);
    return out;
}

static void show_rule(const hr_device *device, trial copy, size_t below) {
    choice answer = ask(device, copy, copy.size);
    const char *route = answer.reason ? hr_route_name(answer.route) : NULL;
    const char *reason = answer.reason ? answer.reason : hr_last_error();
    if (!wants_json()) {
        printf("    %-8s %-8s %-14s %-8s  %s\n", direction_name(copy.direction), memory_name(copy.pinned),
               describe_sizes(copy.size, below).text, route ? route : "refused", reason);
        return;
    }
    json_begin_object(NULL);
    json_string("direction", direction_name(copy.direction));
    json_string("host_memory", memory_name(copy.pinned));
    json_integer("from_bytes", copy.size);
    json_string("route", route);
    json_string("reason", reason);
    json_end_object();
}

static void show_rules(const hr_device *device, hr_direction direction, bool pinned) {
    trial copy = {.direction = direction, .pinned = pinned, .size = 1};
    while (copy.size) {
        size_t below = next_change(device, copy);
        show_rule(device, copy, below);
        copy.size = below;
    }
}

void show_policy(const hr_device *device) {
    begin_section(json_begin_array, "policy", "  policy");
    for (hr_direction direction = HR_UPLOAD; direction <= HR_DOWNLOAD; direction++) {
        if (hr_device_describe(device)->traits->can_pin) show_rules(device, direction, true);
        show_rules(device, direction, false);
    }
    if (wants_json()) json_end_array();
}
