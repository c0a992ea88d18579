/* Faults for the soak to find. The linker sends its calls here, and SOAK_PLANT names the fault. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "soak.h"

static bool planted(const char *fault) {
    const char *chosen = getenv("SOAK_PLANT");

    return chosen && strcmp(chosen, fault) == 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names
__typeof__(hr_upload_with) __real_hr_upload_with, __wrap_hr_upload_with;
__typeof__(hr_weights_destroy) __real_hr_weights_destroy, __wrap_hr_weights_destroy;

/* One upload in the whole run has its first byte wrong. */
hr_status __wrap_hr_upload_with(hr_span to, const void *from, size_t size, const hr_copy_options *options) {
    static atomic_int calls;
    hr_copy_options blocking = {.struct_size = sizeof blocking, .stream = options ? options->stream : NULL};
    hr_status status = __real_hr_upload_with(to, from, size, options);

    if (status != HR_OK || !planted("byte") || ++calls != 50) return status;
    unsigned char wrong = (unsigned char)~*(const unsigned char *)from;
    return __real_hr_upload_with(to, &wrong, 1, &blocking);
}

void __wrap_hr_weights_destroy(hr_weights *weights) {
    static _Atomic(void *) last;

    if (planted("heap")) (void)atomic_exchange(&last, malloc(MIB));
    if (planted("descriptor")) (void)open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (!planted("device")) __real_hr_weights_destroy(weights);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
