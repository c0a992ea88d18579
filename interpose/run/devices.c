#include "run/devices.h"

#include <stdlib.h>

#include "base/error.h"

/* Guarded by the state lock. */
struct hr_lease {
    hr_lease *next;
    hr_program_context context;
    hr_device *device; /* owned */
    size_t holders;    /* the list, and each copy under way */
};

static hr_lease *open_devices;

typedef bool matcher(const hr_program_context *ours, const hr_program_context *wanted);

static bool same_handle(const hr_program_context *ours, const hr_program_context *wanted) {
    return ours->kind == wanted->kind && ours->native == wanted->native;
}

static bool same_gpu(const hr_program_context *ours, const hr_program_context *wanted) {
    return ours->kind == wanted->kind && (ours->index == wanted->index || wanted->index == HR_EVERY_GPU);
}

static bool same_context(const hr_program_context *ours, const hr_program_context *wanted) {
    return same_handle(ours, wanted) && same_gpu(ours, wanted) && ours->id == wanted->id;
}

static bool ended_unseen(const hr_program_context *ours, const hr_program_context *wanted) {
    return same_handle(ours, wanted) && ours->id != wanted->id;
}

static hr_lease **link_to(matcher *matches, const hr_program_context *wanted) {
    hr_lease **link = &open_devices;

    while (*link && !matches(&(*link)->context, wanted)) link = &(*link)->next;
    return link;
}

void hr_return_device(hr_lease *lease) {
    hr_lock(hr_state_lock());
    bool last = --lease->holders == 0;
    hr_unlock(hr_state_lock());
    if (!last) return;
    hr_device_close(lease->device);
    free(lease);
}

static void close_all(matcher *matches, const hr_program_context *wanted) {
    for (;;) {
        hr_lock(hr_state_lock());
        hr_lease **link = link_to(matches, wanted);
        hr_lease *lease = *link;
        if (lease) *link = lease->next;
        hr_unlock(hr_state_lock());
        if (!lease) return;
        if (!hr_context_lives(&lease->context)) hr_device_abandon(lease->device);
        hr_return_device(lease);
    }
}

void hr_close_context(const void *native) {
    close_all(same_handle, &(hr_program_context){.kind = HR_DEVICE_CUDA, .native = (void *)native});
}

void hr_close_gpu(hr_device_kind kind, int index) {
    close_all(same_gpu, &(hr_program_context){.kind = kind, .index = index});
}

/* The listed lease for `context`. If there is none, `fresh` becomes it. */
static hr_lease *hold(const hr_program_context *context, hr_lease *fresh) {
    hr_lock(hr_state_lock());
    hr_lease **link = link_to(same_context, context);
    if (!*link) *link = fresh;
    hr_lease *lease = *link;
    if (lease) lease->holders++;
    hr_unlock(hr_state_lock());
    return lease;
}

static hr_status open_device(const hr_program_context *context, hr_lease **out) {
    hr_device *device = NULL;

    close_all(ended_unseen, context);
    HR_TRY(hr_device_borrow(context->kind, context->index, context->native, &device));
    hr_lease *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        hr_device_close(device);
        return hr_fail_memory("a device");
    }
    *fresh = (hr_lease){.context = *context, .device = device, .holders = 1};
    *out = hold(context, fresh);
    if (*out != fresh) hr_return_device(fresh);
    return HR_OK;
}

hr_status hr_lease_device(const hr_program_context *context, hr_lease **lease, hr_device **device) {
    *lease = hold(context, NULL);
    if (!*lease) HR_TRY(open_device(context, lease));
    *device = (*lease)->device;
    return HR_OK;
}
