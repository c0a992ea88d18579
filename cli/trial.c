/* Checked copies. Bytes are staged and read back through pinned memory where there is any, since that is one plain
 * driver copy and leaves the blame with the route on trial. */
#include "trial.h"

#include <stdio.h>
#include <string.h>

#include "command.h"
#include "json.h"

const char *direction_name(hr_direction direction) { return direction == HR_UPLOAD ? "upload" : "download"; }
const char *memory_name(bool pinned) { return pinned ? "pinned" : "pageable"; }

const char *result_name(trial_result result) {
    static const char *const names[] = {[TRIAL_PASSED] = "passed",
                                        [TRIAL_REFUSED] = "refused",
                                        [TRIAL_UNCHECKED] = "unchecked",
                                        [TRIAL_FAILED] = "failed"};
    return names[result];
}

static bool stop(trial_outcome *outcome, trial_result result, hr_status status) {
    outcome->result = result;
    outcome->code = hr_status_name(status);
    snprintf(outcome->reason, sizeof outcome->reason, "%s", hr_last_error());
    return false;
}

/* Every word differs from every other, and from the same word under another seed. */
static uint64_t pattern_word(uint64_t seed, size_t offset) {
    return (offset + 1) * 0x9e3779b97f4a7c15U + seed * 0x6a09e667f3bcc909U;
}

static void fill_pattern(unsigned char *data, size_t size, uint64_t seed) {
    size_t at = 0;
    uint64_t word = pattern_word(seed, at);
    for (; size - at >= sizeof word; at += sizeof word, word = pattern_word(seed, at))
        memcpy(data + at, &word, sizeof word);
    memcpy(data + at, &word, size - at);
}

/* `size` if none is wrong. */
static size_t first_wrong_byte(const unsigned char *data, size_t size, uint64_t seed) {
    size_t at = 0;
    uint64_t word = pattern_word(seed, at);
    for (; size - at >= sizeof word && memcmp(data + at, &word, sizeof word) == 0; word = pattern_word(seed, at))
        at += sizeof word;
    unsigned char expected[sizeof word];
    memcpy(expected, &word, sizeof word);
    while (at < size && data[at] == expected[at % sizeof word]) at++;
    return at;
}

static unsigned char *host_memory(const trial_rig *rig, bool pinned) {
    return pinned && rig->pinned ? hr_pinned_data(rig->pinned) : rig->pageable;
}

bool trial_rig_open(hr_device *device, size_t size, trial_rig *rig, trial_outcome *outcome) {
    *rig = (trial_rig){.device = device};
    hr_status status = hr_buffer_create(device, size, &rig->buffer);
    if (status == HR_OK && hr_device_describe(device)->traits->can_pin)
        status = hr_pinned_create(device, size, &rig->pinned);
    if (status != HR_OK) return stop(outcome, TRIAL_FAILED, status);
    rig->pageable = malloc(size);
    if (rig->pageable) return true;
    *outcome = (trial_outcome){
        .result = TRIAL_FAILED, .code = hr_status_name(HR_OUT_OF_MEMORY), .reason = "out of host memory"};
    return false;
}

void trial_rig_close(trial_rig *rig) {
    free(rig->pageable);
    hr_pinned_destroy(rig->pinned);
    hr_buffer_destroy(rig->buffer);
}

bool trial_prepare(trial_rig *rig, trial copy, trial_outcome *outcome) {
    unsigned char *host = host_memory(rig, copy.pinned);
    unsigned char *source = copy.direction == HR_UPLOAD ? host : host_memory(rig, true);
    fill_pattern(source, copy.size, ++rig->seed);
    if (copy.direction == HR_UPLOAD) return true;

    hr_status status = hr_upload(hr_buffer_span(rig->buffer), source, copy.size);
    if (source == host) memset(host, 0, copy.size);
    return status == HR_OK || stop(outcome, TRIAL_FAILED, status);
}

bool trial_copy(const trial_rig *rig, trial copy, size_t repeats, trial_outcome *outcome) {
    hr_copy_options options = {
        .struct_size = sizeof options, .route = copy.route, .route_taken = &outcome->route_taken};
    hr_span span = hr_buffer_span(rig->buffer);
    unsigned char *host = host_memory(rig, copy.pinned);
    hr_status status = HR_OK;
    for (size_t i = 0; i < repeats && status == HR_OK; i++) {
        status = copy.direction == HR_UPLOAD ? hr_upload_with(span, host, copy.size, &options)
                                             : hr_download_with(host, span, copy.size, &options);
    }
    if (status == HR_OK) return true;
    stop(outcome, TRIAL_FAILED, status);
    if (status != HR_UNSUPPORTED) return false;

    hr_route chosen;
    if (hr_route_for(rig->device, copy.direction, copy.size, copy.pinned, &chosen, NULL) != HR_OK ||
        (copy.route != HR_ROUTE_AUTO && copy.route != chosen))
        outcome->result = TRIAL_REFUSED;
    return false;
}

bool trial_check(const trial_rig *rig, trial copy, trial_outcome *outcome) {
    unsigned char *arrived = host_memory(rig, copy.pinned || copy.direction == HR_UPLOAD);
    if (copy.direction == HR_UPLOAD) {
        if (arrived == host_memory(rig, copy.pinned)) memset(arrived, 0, copy.size);
        hr_status status = hr_download(arrived, hr_buffer_span(rig->buffer), copy.size);
        if (status != HR_OK) return stop(outcome, status == HR_UNSUPPORTED ? TRIAL_UNCHECKED : TRIAL_FAILED, status);
    }
    size_t wrong = first_wrong_byte(arrived, copy.size, rig->seed);
    if (wrong == copy.size) return true;
    outcome->result = TRIAL_FAILED;
    outcome->code = "MISMATCH";
    snprintf(outcome->reason, sizeof outcome->reason, "byte %zu of %zu is wrong", wrong, copy.size);
    return false;
}

void json_trial(trial copy, const trial_outcome *outcome) {
    bool ran = outcome->result != TRIAL_REFUSED && outcome->route_taken != HR_ROUTE_AUTO;
    json_string("direction", direction_name(copy.direction));
    json_string("host_memory", memory_name(copy.pinned));
    json_string("route", hr_route_name(copy.route));
    json_string("route_taken", ran ? hr_route_name(outcome->route_taken) : NULL);
    json_integer("bytes", copy.size);
    json_string("result", result_name(outcome->result));
    json_string("reason", outcome->result == TRIAL_PASSED ? NULL : outcome->reason);
}
