#include "base/sized.h"

#include <string.h>

#include "base/checked.h"
#include "base/error.h"

enum { LARGEST_STRUCT = 4096 };

static size_t size_of(const void *sized) { return *(const size_t *)sized; }

hr_status hr_sized_check(const void *theirs, const char *type) {
    size_t size = size_of(theirs);

    if (size < sizeof size || size > LARGEST_STRUCT || size % sizeof size != 0) {
        return hr_fail(HR_INVALID_ARGUMENT, "struct_size is %zu; set it to sizeof(%s)", size, type);
    }
    return HR_OK;
}

hr_status hr_sized_read(const void *theirs, const char *type, void *ours, size_t our_size) {
    memset(ours, 0, our_size);
    if (!theirs) return HR_OK;
    HR_TRY(hr_sized_check(theirs, type));
    for (size_t at = our_size; at < size_of(theirs); at++) {
        if (((const char *)theirs)[at] != 0) {
            return hr_fail(HR_UNSUPPORTED, "%s sets a field that headrace %s does not have", type, hr_version());
        }
    }
    memcpy(ours, theirs, hr_min(size_of(theirs), our_size));
    return HR_OK;
}

void hr_sized_write(void *theirs, const void *ours, size_t our_size) {
    size_t size = size_of(theirs);
    char *fields = (char *)theirs + sizeof size;

    memset(fields, 0, size - sizeof size);
    memcpy(fields, (const char *)ours + sizeof size, hr_min(size, our_size) - sizeof size);
}
