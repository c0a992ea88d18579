/* The contract that cuda/, hip/ and cpu/ fill. No code above this folder asks which of them it has. */
#ifndef HR_DRIVER_DRIVER_H
#define HR_DRIVER_DRIVER_H

#include "headrace/copy.h"

/* One open device, as its driver sees it. A driver's own state may follow these fields, in the same
 * allocation: where a GPU's driver is out of reach, free() takes the place of close(). */
typedef struct hr_context {
    char product[256];
    char architecture[256];
    char pci_address[32]; /* such as "0000:3b:00.0"; "" if it has none */
    uint64_t total_memory;
    hr_traits traits; /* as the device reports them, before any override */
    bool has_batches; /* the driver has host_copy_batch() */
} hr_context;

/* What enter() changed on the calling thread, for leave() to put back. */
typedef struct hr_entry {
    int previous;
    int capture_mode;
    bool refused; /* enter() failed, so leave() is not called; set by the device layer */
} hr_entry;

typedef enum hr_memory_kind {
    HR_MEMORY_PAGEABLE,   /* unknown to the driver, or pinned only in part */
    HR_MEMORY_PINNED,     /* host memory that the driver allocated for us, or that we adopted */
    HR_MEMORY_REGISTERED, /* host memory that was pinned in place, or whose origin the driver cannot tell */
    HR_MEMORY_DEVICE,
    HR_MEMORY_MANAGED,
    HR_MEMORY_UNANSWERED, /* the driver failed, as it does after a kernel's fault; treat it as pageable */
} hr_memory_kind;

/* One driver copy. With one row the pitches mean nothing. Neither `width` nor `rows` is 0. */
typedef struct hr_tile {
    char *host;
    char *device;
    hr_rows shape;
} hr_tile;

/* One copy from device memory to device memory. The same holds of its shape. */
typedef struct hr_device_tile {
    char *to;
    const char *from;
    hr_device_rows shape;
} hr_device_tile;

enum { HR_LARGEST_BATCH = 128 };

/* Every entry is thread-safe, and required unless it says otherwise. All from `free_memory` on run
 * between enter() and leave(). A failure's message names the vendor's call, its error and the sizes involved. Running
 * out of memory is HR_OUT_OF_MEMORY, a value or handle that the driver refuses HR_INVALID_ARGUMENT, and most else
 * HR_DRIVER_ERROR. No failure stays behind in the vendor's per-thread last error. Entries that return nothing set no
 * message. Sizes are never 0. Streams and events are the vendor's own handles. */
typedef struct hr_driver {
    const char *name;

    /* Waiting for an event, or querying it, spoils a capture that its stream has begun since the record. Such a
     * driver's `free` waits for all of the device's work, and spoils nothing. */
    bool judges_events_by_stream;

    /* Opens and starts the vendor's library and fills all of `info` but its name. Called under a lock, and not again
     * once it has succeeded. HR_NO_DEVICE means that there is no library or no device, and says what was tried;
     * a library that is there but broken or too old gives another status. */
    hr_status (*start)(hr_driver_info *info);

    /* `index` is below the device count. Like enter(), neither disturbs a capture or the thread's current device. */
    hr_status (*open)(int index, hr_context **out);
    void (*close)(hr_context *context);
    /* open(), but on the host program's context, which is neither retained nor released. NULL without contexts. */
    hr_status (*borrow)(int index, void *native, hr_context **out);

    /* Makes the device current and the thread's capture mode relaxed, so that our allocations and waits spoil no
     * capture. Calls nest. This is on the path of every small copy. */
    hr_status (*enter)(hr_context *context, hr_entry *entry);
    void (*leave)(hr_context *context, const hr_entry *entry);

    hr_status (*free_memory)(uint64_t *bytes);
    hr_status (*allocate)(size_t size, bool managed, void **address);
    void (*free)(void *address, size_t size);

    /* Pinned memory is portable, mapped and coherent. */
    hr_status (*allocate_pinned)(size_t size, void **host);
    void (*free_pinned)(void *host, size_t size);
    hr_status (*pin)(void *host, size_t size);
    void (*unpin)(void *host);

    /* Has classify() call the host program's own pinned allocation HR_MEMORY_PINNED, until it is disowned. It refuses
     * what is not pinned, or is known already, and if `must_be_allocated` what the vendor says is only registered.
     * Disowning calls no vendor, and needs no enter(). */
    hr_status (*adopt)(void *host, size_t size, bool must_be_allocated);
    void (*disown)(const void *host);

    /* Host memory counts as pinned or registered only if one allocation holds all `size` bytes. Device and managed
     * memory is judged by `address` alone, as one range may cross several mappings. */
    hr_memory_kind (*classify)(const void *address, size_t size);

    /* The same for all device addresses that one copy may span, or 0 if the vendor does not say. */
    uintptr_t (*allocation_of)(const void *address);

    /* Whether a kernel finds registered memory at `host` itself. A copy always does. */
    bool (*keeps_address)(const void *host);

    /* Created streams are non-blocking. */
    hr_status (*stream_create)(void **stream);
    void (*stream_destroy)(void *stream);
    hr_status (*stream_synchronize)(void *stream);
    hr_status (*stream_query)(void *stream, bool *idle);
    /* HR_UNSUPPORTED, and nothing is spoiled, if the driver judges the event by a stream that is now capturing. */
    hr_status (*stream_wait)(void *stream, void *event);
    /* Never spoils a capture. True also for a spoiled capture, and for the legacy stream while using it would
     * spoil one. */
    hr_status (*stream_is_capturing)(void *stream, bool *capturing);

    /* Events keep no time. */
    hr_status (*event_create)(void **event);
    void (*event_destroy)(void *event);
    hr_status (*event_record)(void *event, void *stream);
    hr_status (*event_query)(void *event, bool *done);
    hr_status (*event_synchronize)(void *event);

    /* Queues a copy between host and device, with any pitch. Only transfer/ may call it. */
    hr_status (*host_copy)(hr_direction direction, const hr_tile *tile, void *stream);
    /* The same for up to HR_LARGEST_BATCH uploads, each one row of pinned memory, which land in any order.
     * Only where the context `has_batches`. */
    hr_status (*host_copy_batch)(const hr_tile *tiles, size_t count, void *stream);
    /* With any pitches. */
    hr_status (*device_copy)(const hr_device_tile *tile, void *stream);
    /* Between two devices of this driver, on a stream of either that is not capturing. NULL if it has one device. */
    hr_status (*peer_copy)(void *to, const hr_context *to_context, const void *from, const hr_context *from_context,
                           size_t size, void *stream);
    hr_status (*fill)(void *to, uint8_t value, size_t size, void *stream);

    /* Captures are thread-local. Ending one leaves its streams usable whatever the result, and gives a graph that is
     * ready to launch, or none if `graph` is NULL. */
    hr_status (*capture_begin)(void *stream);
    hr_status (*capture_end)(void *stream, void **graph);
    /* For a created or per-thread stream that is capturing. Both may be 0 if the capture is spoiled. */
    hr_status (*capture_identify)(void *stream, uint64_t *id, void **unfinished_graph);

    /* The caller orders the launches of one graph, and destroys it only after the last has finished. */
    hr_status (*graph_launch)(void *graph, void *stream);
    void (*graph_destroy)(void *graph);
} hr_driver;

/* Both vendors have two handles for the legacy stream, and one for the calling thread's own. */
enum { HR_LEGACY_STREAM = 1, HR_PER_THREAD_STREAM = 2 };
static inline bool hr_is_legacy_stream(const void *stream) { return (uintptr_t)stream <= HR_LEGACY_STREAM; }

/* NULL names the legacy stream in every call of both vendors. ROCm 6.2 takes the other handle for an address. */
static inline void *hr_portable_stream(void *stream) { return hr_is_legacy_stream(stream) ? NULL : stream; }

/* Follows the name of what cannot. */
#define HR_EARLIER_WORK_MESSAGE                                                                                        \
    " cannot wait for a stream's earlier work while that stream is capturing; try again after the capture"

/* Takes the address of which classify() said HR_MEMORY_UNANSWERED. */
#define HR_UNANSWERED_MESSAGE "the driver cannot say whether %p is pinned; an earlier kernel may have faulted"

/* What every driver says of a capture that ends too early. */
#define HR_UNJOINED_MESSAGE                                                                                            \
    "a stream that joined the capture was not waited for; record an event on it and make the captured stream wait "    \
    "for that"

extern const hr_driver hr_cpu_driver;
extern const hr_driver hr_cuda_driver;
extern const hr_driver hr_hip_driver;

#endif
