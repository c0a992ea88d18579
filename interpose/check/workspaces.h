/* Hazard 3: the BLASLt workspaces that graphs have captured. Call these without the lock. */
#ifndef HR_CHECK_WORKSPACES_H
#define HR_CHECK_WORKSPACES_H

#include <stdbool.h>
#include <stdint.h>

bool hr_any_workspace(void);

/* Work in that capture uses `address` for data. If an earlier capture's workspace was there, an allocator has taken it
 * back, and no graph keeps it to itself. */
void hr_workspace_note_use(uint64_t capture, const void *address);

#endif
