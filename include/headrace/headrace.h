/* headrace: the layer between an inference engine and the GPU driver.
 *
 * Conventions that hold in every header:
 *  - A call that can fail returns hr_status, and hr_last_error() then names the cause.
 *  - Outputs come last. A handle output is NULL after a failure.
 *  - A struct whose first field is `struct_size` may grow in later releases. Set that field to the struct's sizeof
 *    and leave the rest zero for the defaults. A NULL options pointer means all defaults.
 *  - A struct returned by const pointer belongs to the library and may grow at its end.
 *  - Destructors accept NULL and leave hr_last_error() alone.
 *  - The library never prints unasked, exits or aborts.
 *
 * Rare failures:
 *  - If a thread cannot start, the calling thread does the work.
 *  - If an integrated GPU is full, hr_load() drops the checkpoint from the page cache and allocates once more.
 *  - A load or a save cannot be cancelled while a read or a driver call does not return.
 *  - If the driver fails a ring's submission and then the wait for it, those slots are lost. Create a new ring.
 *  - If HIP fails a capture and then the calls that end it, its streams stay capturing. Create new ones.
 *  - A forked child may not use a graph, ring or hold that another thread was using.
 *  - Once the process exits, calls on a GPU give HR_CANCELLED, and no driver is called. On Windows that holds in a
 *    DLL's exit handlers, where freeing does nothing. A DLL that calls headrace there must import headrace.dll.
 *
 * Beside your own GPU code:
 *  - Our calls leave another thread's capture intact. The exceptions are hr_device_close() after a matrix product, and
 *    a call with no stream at the moment when another thread begins to capture a blocking stream.
 *  - While a blocking stream is being captured, a copy with no stream waits for the whole device.
 *  - On HIP, a wait for a stream's earlier work while that stream is being captured gives HR_UNSUPPORTED, and can be
 *    tried again afterwards. A capture that begins at the very moment of a wait can still be spoiled, which
 *    hr_capture_end() then says. So do not capture a wrapped stream while another thread waits for its events.
 *  - A copy between two GPUs goes through host memory unless your program has enabled peer access. */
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
