/* headrace: the layer between an inference engine and the GPU driver.
 *
 * Conventions that hold in every header:
 *  - A call that can fail returns hr_status, and hr_last_error() then names the cause.
 *  - Outputs come last. A handle output is NULL after a failure.
 *  - A struct whose first field is `struct_size` may grow in later releases. Set that field to the struct's sizeof
 *    and leave the rest zero for the defaults. A NULL options pointer means all defaults.
 *  - A struct returned by const pointer belongs to the library and may grow at its end.
 *  - Destructors accept NULL and leave hr_last_error() alone.
 *  - The library never prints unasked, exits or aborts. */
#ifndef HEADRACE_HEADRACE_H
#define HEADRACE_HEADRACE_H

#include "headrace/allocator.h"
#include "headrace/checkpoint.h"
#include "headrace/convert.h"
#include "headrace/copy.h"
#include "headrace/device.h"
#include "headrace/graph.h"
#include "headrace/kernel.h"
#include "headrace/load.h"
#include "headrace/loader.h"
#include "headrace/matmul.h"
#include "headrace/memory.h"
#include "headrace/ops.h"
#include "headrace/remote.h"
#include "headrace/ring.h"
#include "headrace/save.h"
#include "headrace/settings.h"
#include "headrace/source.h"
#include "headrace/status.h"
#include "headrace/stream.h"

#endif
