/* The line of Python that the calling thread is running. */
#ifndef HR_CHECK_PYTHON_H
#define HR_CHECK_PYTHON_H

#include "check/journal_format.h"

/* Fills in `python` and `script`, which must be zero, if the thread runs CPython 3.11 to 3.14. */
void hr_name_python_lines(hr_place *place);

#endif
