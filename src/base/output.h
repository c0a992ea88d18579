/* Between output.c and each system's half of os_output.h. */
#ifndef HR_BASE_OUTPUT_H
#define HR_BASE_OUTPUT_H

#include "base/os_output.h"

/* The start of hr_output_open(): a folder that has its path, and is not open. */
hr_status hr_output_begin(const char *path, size_t size, hr_output_folder *out);

/* hr_fail_system() for a file in the folder. */
hr_status hr_output_fail(const hr_output_folder *folder, const char *name, const char *action);

/* Of a writer on another machine, only a draft's age can tell. Were that one alive, its save would fail cleanly. */
enum { HR_ABANDONED_SECONDS = 3600 };

/* Each system gives these. */
bool hr_draft_is_abandoned(const hr_output_folder *folder, const char *name);
uint64_t hr_unique_number(void);

#endif
