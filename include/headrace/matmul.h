/* Matrix products on cuBLASLt, hipBLASLt, rocBLAS and OpenBLAS, and the workspaces that they and your own BLAS calls
 * use. */
#ifndef HEADRACE_MATMUL_H
#define HEADRACE_MATMUL_H

#include "headrace/checkpoint.h"
#include "headrace/memory.h"
#include "headrace/stream.h"

HR_BEGIN_DECLS

/** out = alpha * a * b + beta * out + bias, where `a` is m by k, `b` is k by n and `out` is m by n.
 *  Matrices are row-major and start their spans. Sizes count elements; all but the strides are at most INT32_MAX. */
typedef struct hr_product {
    size_t struct_size;
    hr_dtype dtype; /**< F32, F16 or BF16, for every operand. Sums are kept in f32, and TF32 is never used. */
    size_t m;
    size_t n;
    size_t k;
    bool transpose_a; /**< `a` is stored as k rows of m. */
    bool transpose_b; /**< `b` is stored as n rows of k, as a checkpoint stores a linear layer's weight. */

    /* From one stored row to the next. 0 means that rows are dense. */
    size_t leading_a;
    size_t leading_b;
    size_t leading_out;

    /* The number of products, where 0 means 1, and the distances from each matrix to the next.
     * An input whose stride is 0 serves the whole batch. */
    size_t batch;
    size_t stride_a;
    size_t stride_b;
    size_t stride_out;

    float alpha;  /**< 0 means 1. To leave the product out, set `k` to 0. */
    float beta;   /**< With 0, `out` is not read. */
    hr_span bias; /**< n elements, added to every row; all zero for none. */
} hr_product;

/** Queues the product on `stream`. `out` may not overlap an input. The same call gives the same bits in every run.
 *  Where hipBLASLt has no kernel for it, rocBLAS computes it, and a bias with a `beta` is then rounded once more.
 *  It can be captured; on HIP, call hr_matmul_prepare() before the capture begins.
 *  Failure: HR_UNSUPPORTED if the BLAS library is absent. A refused call writes nothing.
 *  Thread-safe, also on one stream. Does not wait for work, but a stream's first call blocks as hr_matmul_prepare(). */
HR_API hr_status hr_matmul(hr_span out, hr_span a, hr_span b, const hr_product *product, hr_stream *stream);

/* hr_device_close() destroys the BLAS handles, which waits for the whole GPU and fails any capture that is open on it.
 */

/** Opens the BLAS library and gives the stream its handle and workspace, if it has none yet. A wrapped stream may lose
 *  them when its wrapper is destroyed.
 *  Failure: HR_UNSUPPORTED on HIP while any stream of the process is capturing, as hipBLASLt would then exit.
 *  Thread-safe. Blocks. */
HR_API hr_status hr_matmul_prepare(hr_stream *stream);

typedef enum hr_workspace_kind {
    HR_WORKSPACE_BLASLT = 0, /**< For cuBLASLt or hipBLASLt. */
    HR_WORKSPACE_BLAS = 1,   /**< For classic cuBLAS, hipBLAS or rocBLAS. */
} hr_workspace_kind;

/** The bytes in each of the device's workspaces; 0 for NULL. It allocates nothing. Thread-safe. Does not block. */
HR_API size_t hr_workspace_size(const hr_device *device);

/** The address and size of the workspace of your `handle` on `stream`, which is allocated on first need, in a capture
 *  too. The handle is only a name here; NULL with HR_WORKSPACE_BLASLT names that of hr_matmul().
 *  Under HEADRACE_UNIFIED_WORKSPACE a handle has one workspace for both kinds, and the stream's first handle of each
 *  kind shares that of hr_matmul(). Only one thread at a time may then call those libraries on the stream.
 *  Ownership: it stays until it is released, a stream that we created is destroyed, or the device closes.
 *  Thread-safe. May block in the driver. */
HR_API hr_status hr_workspace_get(hr_stream *stream, void *handle, hr_workspace_kind kind, hr_span *out);

/** Sets the stream of your cublasHandle_t, hipblasHandle_t or rocblas_handle to `stream`, and its workspace to the
 * pair's. Call it in place of cublasSetStream(), which drops the workspace. Thread-safe. May block in the driver. */
HR_API hr_status hr_workspace_bind(hr_stream *stream, void *handle);

/** Gives up the workspaces of `handle` on `stream`, if it has any. Bind the handle again before you use it again.
 *  Memory that a graph or a hold may use is freed with the last of them.
 *  Thread-safe. Blocks until the stream's work has finished, so a capturing stream is refused. */
HR_API hr_status hr_workspace_release(hr_stream *stream, void *handle);

/* Graphs of hr_capture_end() keep and order their workspaces by themselves. One that is launched on another stream than
 * that of a workspace which you were given is ordered against all work on that stream. Where that cannot be done, the
 * launch gives HR_UNSUPPORTED: if the stream's wrapper was destroyed before the workspace was released, while you
 * capture the stream with the vendor's calls, and for a default stream while any blocking stream captures. With a hold
 * on the stream, nothing is refused, and you put your own eager BLAS calls between hr_workspace_enter() and
 * hr_workspace_leave() instead.
 *
 * For a graph that you capture and launch with the vendor's calls, take a hold on its stream before the capture, and
 * put each launch between hr_workspace_enter() and hr_workspace_leave(). With no hold, launch it only on the stream
 * where it was captured; workspaces that were asked for in the capture then stay until the device closes. */
typedef struct hr_workspace_hold hr_workspace_hold;

/** Keeps all workspaces of `stream`, which is not capturing, alive: those it has and those it will have.
 *  Ownership: free `*out` with hr_workspace_hold_destroy(). Thread-safe. Does not wait for work. */
HR_API hr_status hr_workspace_hold_create(hr_stream *stream, hr_workspace_hold **out);

/** Call it when its graphs will be launched no more. A thread that is still inside leaves on the stream where it
 * entered. Thread-safe. May wait for their launches. */
HR_API void hr_workspace_hold_destroy(hr_workspace_hold *hold);

/** Makes `stream`, any that is not capturing, wait for the last use of the held workspaces. They are then the calling
 *  thread's until it leaves: another thread that enters, multiplies or launches a graph with them blocks meanwhile.
 *  Failure: where threads inside holds would block each other for ever, the last one's call, of whichever of those
 *  kinds, gives HR_TIMED_OUT and queues nothing. Leave, and try again. Thread-safe. Does not wait for work. */
HR_API hr_status hr_workspace_enter(hr_workspace_hold *hold, hr_stream *stream);

/** Marks the work queued so far on `stream` as their last use. The thread has left even if this fails. A thread
 *  that ends without leaving leaves on the stream where it entered. */
HR_API hr_status hr_workspace_leave(hr_workspace_hold *hold, hr_stream *stream);

HR_END_DECLS

#endif
