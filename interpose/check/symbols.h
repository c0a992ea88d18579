/* Names for addresses of code. */
#ifndef HR_CHECK_SYMBOLS_H
#define HR_CHECK_SYMBOLS_H

#include "check/journal_format.h"

/* Fills in the library, the function and the offset. It reads the library's file, so keep the answer. */
void hr_name_code(const void *address, hr_place *place);

#endif
