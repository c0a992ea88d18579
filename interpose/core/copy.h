/* The vendors' many copy functions, as one kind of call. The core has their hooks, and a mode says what happens. */
#ifndef HR_INTERPOSE_COPY_H
#define HR_INTERPOSE_COPY_H

#include "core/hook.h"
#include "driver/driver.h"

typedef enum hr_stated_direction {
    HR_STATED_UPLOAD,
    HR_STATED_DOWNLOAD,
    HR_STATED_INFERRED,
    HR_STATED_NEITHER, /* both ends are on one side, or the arguments are wrong */
} hr_stated_direction;

typedef struct hr_copy_end {
    char *address; /* NULL for an array or a symbol, which is on the device */
    size_t pitch;
} hr_copy_end;

/* What the program asked for. Nothing in it has been checked. */
typedef struct hr_copy_call {
    const hr_vendor_library *library;
    const char *name;
    hr_stated_direction direction;
    hr_copy_end to;
    hr_copy_end from;
    size_t width;
    size_t rows;
    void *stream; /* NULL for the legacy stream; a per-thread variant's NULL has become that stream's handle */
    bool synchronous;
    bool names_stream;
    /* Only the driver can make this copy, and the rows only bound its host memory: it has an array or a symbol at one
     * end or gaps between its planes, or is one of a batch or a graph's node. */
    bool opaque;
    bool in_batch;    /* the driver has it already */
    bool in_graph;    /* it is added to a graph, and has no stream */
    void *executable; /* the one whose node it changes, if any */
    int code;         /* the vendor's */
    uint64_t kept[4]; /* the mode's own, from before to after; zero at first */
} hr_copy_call;

/* Each mode defines these two. The first returns true, with `code` set, if the driver is not to get the call; it may
 * not for an opaque one. Otherwise the second follows the driver's call. For a copy of a batch both follow it. */
bool hr_before_copy(hr_copy_call *call);
void hr_after_copy(hr_copy_call *call);

/* Each mode defines this too, as a call that takes any kind of node may bring a launch in place of a copy. */
void hr_before_kernel_node(const hr_vendor_library *library, const void *vendors_parameters);

/* A call that moves bytes between the host and a device. */
typedef struct hr_host_copy {
    const hr_driver *driver;
    hr_direction direction;
    hr_tile tile;
    size_t size;
    size_t host_extent;
    /* Of the first byte. Pinned memory of any origin is HR_MEMORY_REGISTERED, unless this library's own. */
    hr_memory_kind host_kind;
} hr_host_copy;

/* Starts our own use of a vendor's driver, but only once the program has: it must still get "not initialized". NULL if
 * it has not, in a forked child, and if the driver is of no use to us; only then is `*refused` set, with a message. */
const hr_driver *hr_driver_in_use(const hr_vendor_library *library, bool *refused);

/* Asks the driver what lies at both ends. False for an empty or malformed copy, one within a side, and one that goes
 * against its stated direction. */
bool hr_copy_resolve(const hr_copy_call *call, const hr_driver *driver, hr_host_copy *out);

/* The body of a copy's hook. */
#define HR_FORWARD_COPY(description, function, arguments)                                                              \
    hr_copy_call call = description;                                                                                   \
    call.name = #function;                                                                                             \
    if (hr_before_copy(&call)) return call.code;                                                                       \
    call.code = HR_REAL(function) arguments; /* NOLINT(*-macro-parentheses) */                                         \
    hr_after_copy(&call);                                                                                              \
    return call.code

/* How a hook's variant treats streams. */
typedef enum hr_default_stream { HR_LEGACY_DEFAULT, HR_PER_THREAD_DEFAULT } hr_default_stream;

static inline hr_copy_call hr_queued_on(void *stream, hr_default_stream variant, hr_copy_call call) {
    bool per_thread = !stream && variant == HR_PER_THREAD_DEFAULT;

    call.stream = per_thread ? (void *)HR_PER_THREAD_STREAM : hr_portable_stream(stream); /* NOLINT(*-int-to-ptr) */
    call.names_stream = true;
    return call;
}

static inline hr_copy_call hr_synchronous(hr_default_stream variant, hr_copy_call call) {
    call = hr_queued_on(NULL, variant, call);
    call.synchronous = true;
    call.names_stream = false;
    return call;
}

static inline hr_copy_call hr_bytes(const hr_vendor_library *library, hr_stated_direction direction, const void *to,
                                    const void *from, size_t size) {
    return (hr_copy_call){.library = library,
                          .direction = direction,
                          .to = {(char *)to, size},
                          .from = {(char *)from, size},
                          .width = size,
                          .rows = 1};
}

static inline hr_copy_call hr_opaque(hr_copy_call call) {
    call.opaque = true;
    return call;
}

static inline hr_copy_call hr_in_graph(hr_copy_call call) {
    call.in_graph = true;
    return hr_opaque(call);
}

#endif
