/* What decides how a device is used: its traits, the settings in force, and the routes that follow from them. */
#ifndef HR_CLI_POLICY_H
#define HR_CLI_POLICY_H

#include "headrace/headrace.h"

/* As text, or under --json as members of an open object. */
void show_traits(const hr_device *device);
void show_settings(const hr_device *device);
void show_policy(const hr_device *device);

#endif
