/* One stream's workspaces, and which handle has which. Its owner does the locking. */
#ifndef HR_COMPUTE_WORKSPACE_SET_H
#define HR_COMPUTE_WORKSPACE_SET_H

#include "device/device.h"
#include "headrace/matmul.h"

/* All zero is empty. A workspace that no handle claims is spare, and serves the next claim unless it is freed first. */
typedef struct hr_workspace_set {
    struct hr_workspace *first;
    struct hr_claim *claims;
} hr_workspace_set;

/* The workspace of `handle`, allocated if need be. With `lending`, the caller gets it for calls of its own. */
hr_status hr_workspace_set_claim(hr_workspace_set *set, hr_device *device, const void *handle, hr_workspace_kind kind,
                                 bool lending, hr_span *out);

/* Whether a workspace is lent and not yet released. */
bool hr_workspace_set_has_loan(const hr_workspace_set *set);

void hr_workspace_set_release(hr_workspace_set *set, const void *handle);
void hr_workspace_set_release_all(hr_workspace_set *set);

bool hr_workspace_set_has_spare(const hr_workspace_set *set);
void hr_workspace_set_free_spare(hr_workspace_set *set);

#endif
