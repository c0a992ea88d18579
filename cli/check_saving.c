/* What `headrace run` would save a checked program. */
#include <math.h>

#include "check.h"
#include "command.h"
#include "devices.h"
#include "progress.h"
#include "trial.h"

enum { REPEATS = 3 };

/* Starting a driver to measure takes longer than anything under this is worth. */
static const double least_seconds = 0.05;
static const size_t largest_trial = 256 * MIB;

/* For all of the program's copies in one direction; NAN on failure. */
static double seconds_on_routes(hr_device *device, hr_direction direction, const hr_slow_copies *slow) {
    if (slow->count == 0) return 0;
    uint64_t mean = slow->bytes / slow->count;
    trial copy = {.direction = direction, .size = mean < largest_trial ? mean : largest_trial};
    trial_outcome outcome;
    trial_rig rig;

    bool ready = trial_rig_open(device, copy.size, &rig, &outcome) && trial_prepare(&rig, copy, &outcome) &&
                 trial_copy(&rig, copy, 1, &outcome);
    double start = now();
    bool timed = ready && trial_copy(&rig, copy, REPEATS, &outcome);
    double seconds = (now() - start) / (double)REPEATS * (double)slow->bytes / (double)copy.size;
    bool right = timed && trial_check(&rig, copy, &outcome);
    trial_rig_close(&rig);
    return right ? seconds : NAN;
}

double estimate_saving(const hr_journal_totals *totals) {
    double saved = slow_seconds(totals);
    hr_device *device = NULL;

    if (saved < least_seconds || hr_device_open("auto", NULL, &device) != HR_OK) return NAN;
    if (hr_device_describe(device)->kind == HR_DEVICE_CPU || is_simulated(device)) {
        saved = NAN;
    } else {
        saved -= seconds_on_routes(device, HR_UPLOAD, &totals->slow[HR_UPLOAD]);
        saved -= seconds_on_routes(device, HR_DOWNLOAD, &totals->slow[HR_DOWNLOAD]);
    }
    hr_device_close(device);
    return saved < 0 ? 0 : saved;
}
