#include "run/registered.h"

#include "core/hook.h"
#include "driver/pinned_ranges.h"

static const char the_program;

bool hr_program_registered(const void *address, size_t size) {
    return hr_pinned_ranges_hold(&the_program, address, size);
}

#define REGISTERING(library, name)                                                                                     \
    HR_HOOK(library, name, (void *host, size_t size, unsigned flags)) {                                                \
        int code = HR_REAL(name)(host, size, flags);                                                                   \
        if (code == 0) (void)hr_pinned_ranges_add(&the_program, host, size);                                           \
        return code;                                                                                                   \
    }

#define UNREGISTERING(library, name)                                                                                   \
    HR_HOOK(library, name, (void *host)) {                                                                             \
        int code = HR_REAL(name)(host);                                                                                \
        if (code == 0) hr_pinned_ranges_remove(host);                                                                  \
        return code;                                                                                                   \
    }

REGISTERING(hr_cuda_library, cuMemHostRegister_v2)
REGISTERING(hr_hip_library, hipHostRegister)
UNREGISTERING(hr_cuda_library, cuMemHostUnregister)
UNREGISTERING(hr_hip_library, hipHostUnregister)
