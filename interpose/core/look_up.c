/* The vendors' own look-up functions. A name, a version and flags pick among a function's variants, so the vendor
 * answers first, and only an address that is known to have a hook is swapped. */
#include <stdint.h>

#include "core/hook.h"

static int swapped(const hr_vendor_library *library, int code, void **function) {
    if (code == 0 && function && *function) *function = (void *)hr_hook_for(library, (hr_function)*function);
    return code;
}

HR_HOOK(hr_cuda_library, cuGetProcAddress, (const char *name, void **function, int version, uint64_t flags)) {
    return swapped(&hr_cuda_library, HR_REAL(cuGetProcAddress)(name, function, version, flags), function);
}

HR_HOOK(hr_cuda_library, cuGetProcAddress_v2,
        (const char *name, void **function, int version, uint64_t flags, int *found)) {
    return swapped(&hr_cuda_library, HR_REAL(cuGetProcAddress_v2)(name, function, version, flags, found), function);
}

HR_HOOK(hr_hip_library, hipGetProcAddress,
        (const char *name, void **function, int version, uint64_t flags, int *found)) {
    return swapped(&hr_hip_library, HR_REAL(hipGetProcAddress)(name, function, version, flags, found), function);
}
