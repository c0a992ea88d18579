/* Copies whose bytes are checked, for doctor and bench: prepare, copy once or more, check. */
#ifndef HR_CLI_TRIAL_H
#define HR_CLI_TRIAL_H

#include "headrace/headrace.h"

/* Owns its memory, but not the device. */
typedef struct trial_rig {
    hr_device *device;
    hr_buffer *buffer;
    unsigned char *pageable;
    hr_pinned *pinned; /* NULL where the device cannot pin. */
    uint64_t seed;
} trial_rig;

typedef struct trial {
    hr_direction direction;
    hr_route route;
    bool pinned;
    size_t size;
} trial;

typedef enum trial_result {
    TRIAL_PASSED,
    TRIAL_REFUSED,   /* The route is unsafe or impossible here, and the policy would not choose it. */
    TRIAL_UNCHECKED, /* The upload ran, but the settings leave no safe way to read it back. */
    TRIAL_FAILED,
} trial_result;

typedef struct trial_outcome {
    trial_result result;
    hr_route route_taken;
    const char *code; /* The rest is set unless it passed. */
    char reason[1024];
} trial_outcome;

/* Each returns false, and fills `outcome`, when the trial cannot go on. Close the rig whether it opened or not. */
bool trial_rig_open(hr_device *device, size_t size, trial_rig *rig, trial_outcome *outcome);
void trial_rig_close(trial_rig *rig);

/* Puts bytes at the source that the destination does not hold. */
bool trial_prepare(trial_rig *rig, trial copy, trial_outcome *outcome);
bool trial_copy(const trial_rig *rig, trial copy, size_t repeats, trial_outcome *outcome);
bool trial_check(const trial_rig *rig, trial copy, trial_outcome *outcome);

const char *direction_name(hr_direction direction);
const char *memory_name(bool pinned);
const char *result_name(trial_result result);

/* The members that say which copy it was and how it went, in an open object. */
void json_trial(trial copy, const trial_outcome *outcome);

#endif
