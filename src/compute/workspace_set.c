#include "compute/workspace_set.h"

#include <stdlib.h>

#include "base/error.h"
#include "compute/store.h"

typedef struct hr_workspace {
    struct hr_workspace *next;
    hr_store store;
    size_t claims;
    bool is_common; /* the one that unified handles share with hr_matmul() */
} hr_workspace;

typedef struct hr_claim {
    struct hr_claim *next;
    const void *handle;
    hr_workspace_kind kind;
    hr_workspace *workspace;
    bool is_loan;
} hr_claim;

static void account(const hr_store *store, bool adding) {
    hr_span span = store->span;

    if (!store->buffer) return;
    hr_lock(hr_state_lock());
    if (adding) {
        span.device->usage.workspaces += span.size;
    } else {
        span.device->usage.workspaces -= span.size;
    }
    hr_unlock(hr_state_lock());
}

static hr_workspace *find_spare(const hr_workspace_set *set) {
    hr_workspace *workspace = set->first;

    while (workspace && workspace->claims > 0) workspace = workspace->next;
    return workspace;
}

static hr_status spare_or_new(hr_workspace_set *set, hr_device *device, hr_workspace **out) {
    hr_store store;

    *out = find_spare(set);
    if (*out) return HR_OK;
    hr_status status = hr_store_create(device, device->policy.workspace_size, &store);
    if (status != HR_OK)
        return hr_fail(status, "cannot get a workspace (HEADRACE_WORKSPACE_SIZE sets its size): %s", hr_last_error());
    *out = malloc(sizeof **out);
    if (!*out) {
        hr_store_destroy(&store);
        return hr_fail_memory("a workspace");
    }
    **out = (hr_workspace){.next = set->first, .store = store};
    set->first = *out;
    account(&store, true);
    hr_device_log(device, "%s: allocated a workspace of %zu bytes", device->name, device->policy.workspace_size);
    return HR_OK;
}

/* Two handles of one kind never share, as that is how two threads keep apart on one stream. */
static hr_status choose_unified(hr_workspace_set *set, hr_device *device, hr_claim *claim) {
    hr_workspace *common = NULL;
    bool has_rival = false;

    for (const hr_claim *other = set->claims; other; other = other->next) {
        if (other->handle == claim->handle) claim->workspace = other->workspace;
        if (!other->workspace->is_common) continue;
        common = other->workspace;
        has_rival |= claim->handle && other->handle && other->kind == claim->kind;
    }
    if (!claim->workspace && !has_rival) claim->workspace = common;
    if (claim->workspace) return HR_OK;
    HR_TRY(spare_or_new(set, device, &claim->workspace));
    claim->workspace->is_common = !common;
    return HR_OK;
}

static hr_status add_claim(hr_workspace_set *set, hr_device *device, hr_claim wanted, hr_claim **out) {
    HR_TRY(device->policy.unified_workspace ? choose_unified(set, device, &wanted)
                                            : spare_or_new(set, device, &wanted.workspace));
    *out = malloc(sizeof **out);
    if (!*out) return hr_fail_memory("a workspace");
    wanted.next = set->claims;
    wanted.workspace->claims++;
    **out = wanted;
    set->claims = *out;
    return HR_OK;
}

hr_status hr_workspace_set_claim(hr_workspace_set *set, hr_device *device, const void *handle, hr_workspace_kind kind,
                                 bool lending, hr_span *out) {
    hr_claim *claim = set->claims;

    while (claim && (claim->handle != handle || claim->kind != kind)) claim = claim->next;
    if (!claim) HR_TRY(add_claim(set, device, (hr_claim){.handle = handle, .kind = kind}, &claim));
    claim->is_loan |= lending;
    *out = claim->workspace->store.span;
    return HR_OK;
}

bool hr_workspace_set_has_loan(const hr_workspace_set *set) {
    const hr_claim *claim = set->claims;

    while (claim && !claim->is_loan) claim = claim->next;
    return claim != NULL;
}

static void remove_claim(hr_claim **link) {
    hr_claim *gone = *link;

    *link = gone->next;
    gone->workspace->claims--;
    free(gone);
}

void hr_workspace_set_release(hr_workspace_set *set, const void *handle) {
    for (hr_claim **link = &set->claims; *link;) {
        if ((*link)->handle == handle) {
            remove_claim(link);
        } else {
            link = &(*link)->next;
        }
    }
}

void hr_workspace_set_release_all(hr_workspace_set *set) {
    while (set->claims) remove_claim(&set->claims);
}

bool hr_workspace_set_has_spare(const hr_workspace_set *set) { return find_spare(set) != NULL; }

void hr_workspace_set_free_spare(hr_workspace_set *set) {
    for (hr_workspace **link = &set->first; *link;) {
        hr_workspace *workspace = *link;

        if (workspace->claims > 0) {
            link = &workspace->next;
            continue;
        }
        *link = workspace->next;
        account(&workspace->store, false);
        hr_store_destroy(&workspace->store);
        free(workspace);
    }
}
