/* A load, which holds the GIL only in its callbacks: to allocate tensors, report progress and notice signals. */
#include "native.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

/* Taking the GIL from a busy thread costs 5 ms, so tensors are allocated ahead for this long once it is held. */
enum { BATCH_NS = 500000 };

typedef struct load_job {
    tensor_maker maker;
    part_list parts;
    shared_device *device;
    PyObject *progress;    /**< Borrowed; None if there is none. */
    PyThreadState *thread; /**< Saved while the GIL is released. */
    uint64_t done;
    uint64_t total;
    bool allocation_failed;
} load_job;

static hr_load_report last_report;

static int64_t now_ns(void) {
    struct timespec now;

    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static bool may_go_on(const load_job *job) {
    if (PyErr_Occurred()) return false;
    if (job->device->closing) {
        PyErr_SetNone(PyExc_SystemExit); /* ends a daemon thread without a traceback */
        return false;
    }
    return PyErr_CheckSignals() == 0;
}

static void hang(void *Py_UNUSED(unused)) {
    for (;;) pause();
}

/* Before 3.14, Python ends a daemon thread that wants the GIL during exit. The load's workers still use this thread's
 * stack, so it hangs here instead, as it does in later versions. */
static bool with_gil(load_job *job, bool (*step)(load_job *)) {
    volatile bool ok = false;

    pthread_cleanup_push(hang, NULL);
    PyEval_RestoreThread(job->thread);
    ok = may_go_on(job) && step(job);
    job->thread = PyEval_SaveThread();
    pthread_cleanup_pop(0);
    return ok;
}

static bool make_batch(load_job *job) {
    tensor_maker *maker = &job->maker;
    int64_t deadline = maker->made == 0 ? 0 : now_ns() + BATCH_NS; /* nothing moves until the first is placed */

    do {
        job->allocation_failed = !maker_make_next(maker);
        if (job->allocation_failed) return false;
    } while (maker->made < maker->chosen.count && now_ns() < deadline);
    return true;
}

static hr_span span_of(const load_job *job, size_t tensor) {
    return (hr_span){.address = *maker_address(&job->maker, tensor),
                     .size = parts_find(&job->parts, job->maker.checkpoint, tensor).size,
                     .device = job->device->handle};
}

static bool place(void *user, size_t tensor, hr_span *out) {
    load_job *job = user;
    const tensor_maker *maker = &job->maker;

    while (maker->made < maker->chosen.count && maker->chosen.numbers[maker->made] <= tensor) {
        if (!with_gil(job, make_batch)) return false;
    }
    *out = span_of(job, tensor);
    return true;
}

static bool call_progress(load_job *job) {
    if (job->progress == Py_None) return true;

    PyObject *result =
        PyObject_CallFunction(job->progress, "KK", (unsigned long long)job->done, (unsigned long long)job->total);
    Py_XDECREF(result);
    return result != NULL;
}

static bool report_progress(void *user, uint64_t done, uint64_t total) {
    load_job *job = user;

    if (done > job->done) job->done = done; /* a second try starts from 0 */
    job->total = total;
    return with_gil(job, call_progress);
}

static bool wrap_stream(const load_job *job, PyObject *handle, hr_stream **out) {
    if (handle == Py_None) return true;

    void *native = PyLong_AsVoidPtr(handle);
    if (PyErr_Occurred()) return false;
    hr_status status = hr_stream_wrap(job->device->handle, native, out);
    if (status != HR_OK) raise_status(status);
    return status == HR_OK;
}

static bool fills_existing_memory(const load_job *job) {
    for (size_t i = 0; i < job->parts.count; i++) {
        if (job->parts.sorted[i].into) return true;
    }
    return false;
}

/* A load that may spoil the caller's memory has all of its spans checked first. Free `*out` with PyMem_Free(). */
static bool make_spans(load_job *job, hr_span **out) {
    tensor_maker *maker = &job->maker;

    *out = PyMem_Calloc(hr_checkpoint_tensor_count(maker->checkpoint), sizeof **out);
    if (!*out) return PyErr_NoMemory() != NULL;
    while (maker->made < maker->chosen.count) {
        size_t number = maker->chosen.numbers[maker->made];

        if (!maker_make_next(maker)) return false;
        (*out)[number] = span_of(job, number);
    }
    return true;
}

/* The kernel grants each tensor on its own, and ends the process once they are filled. So they are checked as one. */
static bool check_host_room(const load_job *job) {
    const tensor_maker *maker = &job->maker;
    tensor_part largest = {0};
    uint64_t total = 0;

    if (!hr_device_describe(job->device->handle)->traits->host_addressable) return true;
    for (size_t i = 0; i < maker->chosen.count; i++) {
        tensor_part part = parts_find(&job->parts, maker->checkpoint, maker->chosen.numbers[i]);

        if (part.into) continue;
        if (part.size > largest.size) largest = part;
        if (__builtin_add_overflow(total, part.size, &total)) total = UINT64_MAX;
    }
    if (hr_host_check_room(total) == HR_OK) return true;

    PyObject *subject = describe_tensor(maker->checkpoint, hr_checkpoint_tensor(maker->checkpoint, largest.number));
    if (subject)
        PyErr_Format(PyExc_MemoryError, "%U cannot be loaded: for all the tensors, %s", subject, hr_last_error());
    Py_XDECREF(subject);
    return false;
}

static bool run(load_job *job, hr_stream *stream, const hr_span *spans) {
    hr_load_report report = {.struct_size = sizeof report};
    hr_load_options options = {.struct_size = sizeof options,
                               .stream = stream,
                               .progress = report_progress,
                               .user = job,
                               .report = &report,
                               .tensors = job->maker.chosen.numbers,
                               .tensor_count = job->maker.chosen.count,
                               .views = job->parts.views,
                               .view_count = job->parts.count};

    job->thread = PyEval_SaveThread();
    hr_status status = spans ? hr_load_into(job->maker.checkpoint, job->device->handle, spans, &options)
                             : hr_load_placed(job->maker.checkpoint, job->device->handle, place, job, &options);
    PyEval_RestoreThread(job->thread);

    if (PyErr_Occurred()) return false; /* a callback's exception, which says more than the status */
    if (status != HR_OK) {
        raise_status(status);
        return false;
    }
    last_report = report;
    return true;
}

/* On an integrated device the library has by now dropped the files from the page cache, which makes room. */
static bool prepare_second_try(load_job *job) {
    bool integrated = hr_device_describe(job->device->handle)->traits->integrated;

    if (!job->allocation_failed || !integrated || !PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyErr_Clear();
    job->maker.made--;
    return true;
}

PyObject *native_load(PyObject *Py_UNUSED(module), PyObject *args) {
    load_job job = {0};
    PyObject *capsule = NULL;
    PyObject *framework = NULL;
    const char *device_name = NULL;
    PyObject *stream_handle = NULL;
    PyObject *names = NULL;
    int include_unlisted = 0;
    PyObject *rows = NULL;
    hr_span *spans = NULL;
    selection chosen = {0};
    hr_stream *stream = NULL;
    PyObject *tensors = NULL;

    if (!PyArg_ParseTuple(args, "OOsOOpO|O!", &capsule, &framework, &device_name, &stream_handle, &names,
                          &include_unlisted, &job.progress, &PyTuple_Type, &rows)) {
        return NULL;
    }
    const hr_checkpoint *checkpoint = checkpoint_of(capsule);
    if (!checkpoint || !select_tensors(checkpoint, names, include_unlisted != 0, &chosen)) goto done;
    if (!parts_parse(checkpoint, rows, &job.parts)) goto done;
    job.device = device_acquire(device_name);
    if (!job.device || !wrap_stream(&job, stream_handle, &stream)) goto done;
    if (!maker_start(&job.maker, checkpoint, framework, chosen, &job.parts) || !check_host_room(&job)) goto done;
    if (fills_existing_memory(&job) && !make_spans(&job, &spans)) goto done;
    if (run(&job, stream, spans) || (prepare_second_try(&job) && run(&job, stream, spans)))
        tensors = Py_NewRef(job.maker.tensors);
done:
    PyMem_Free(spans);
    maker_clear(&job.maker);
    parts_clear(&job.parts);
    hr_stream_destroy(stream);
    device_release(job.device);
    PyMem_Free(chosen.numbers);
    return tensors;
}

PyObject *native_last_report(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    if (last_report.struct_size == 0) return Py_NewRef(Py_None);
    return Py_BuildValue("{sssKsKsK}", "route", hr_route_name(last_report.route), "bytes",
                         (unsigned long long)last_report.bytes, "bytes_past_cache",
                         (unsigned long long)last_report.bytes_past_cache, "readers",
                         (unsigned long long)last_report.readers);
}
