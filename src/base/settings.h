/* The one table of settings: their variables, how they are written and what they may be. */
#ifndef HR_BASE_SETTINGS_H
#define HR_BASE_SETTINGS_H

#include "headrace/settings.h"

enum { HR_SETTING_COUNT = 26, HR_CHUNK_UNIT = 64 * 1024, HR_MOST_THREADS = 64, HR_SETTING_TEXT_SIZE = 3072 };

/* Takes each setting from `options`, which may be NULL, else from its variable, else leaves it zero.
 * Text is borrowed, and fits HR_SETTING_TEXT_SIZE. Fills all of `list` but the values. */
hr_status hr_settings_gather(const hr_settings *options, hr_settings *out, hr_setting_info list[HR_SETTING_COUNT]);

/* For a switch that belongs to no device: `*value` is an option, named `field`, and HR_DEFAULT yields to `variable`. */
hr_status hr_switch_gather(const char *variable, const char *field, hr_switch *value);

/* Likewise for a count from 1 to `most`, where 0 yields. */
hr_status hr_count_gather(const char *variable, const char *field, uint64_t most, uint64_t *value);

/* Fills the values of `list` from settings whose defaults have been filled in. Text is borrowed. */
void hr_settings_list(const hr_settings *settings, hr_setting_info list[HR_SETTING_COUNT]);

#endif
