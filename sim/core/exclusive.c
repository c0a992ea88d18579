/* Memory that one operation at a time may use. Work runs too late and too seldom here to collide as it would on a GPU,
 * so a use that nothing orders after the one before is reported as it is queued. */
#include "internal.h"

typedef struct last_use {
    const void *address;
    sim_mark end; /* kept */
    struct last_use *next;
} last_use;

static last_use *last_uses;

/* Whether `later` cannot be reached before `earlier`, which is pending. */
static bool follows(sim_mark later, sim_mark earlier) {
    for (sim_stream *stream = sim_streams; stream; stream = stream->next) stream->needed = stream->searched = 0;
    later.stream->needed = later.count;
    for (sim_stream *stream = sim_streams; stream && earlier.stream->needed < earlier.count;) {
        if (stream->searched == stream->needed) {
            stream = stream->next;
            continue;
        }
        stream->searched = stream->needed;
        const sim_operation *at = stream->first;
        for (uint64_t count = stream->done; count < stream->searched; count++, at = at->next) {
            if (at->after.stream && at->after.stream->needed < at->after.count)
                at->after.stream->needed = at->after.count;
        }
        stream = sim_streams;
    }
    return earlier.stream->needed >= earlier.count;
}

static void forget_finished(void) {
    for (last_use **link = &last_uses; *link;) {
        last_use *use = *link;

        if (use->end.stream->done < use->end.count) {
            link = &use->next;
            continue;
        }
        *link = use->next;
        sim_mark_drop(use->end);
        free(use);
    }
}

void sim_exclusive_use(const void *address, const char *noun, sim_stream *stream) {
    forget_finished();
    last_use *use = last_uses;
    while (use && use->address != address) use = use->next;

    if (!use) {
        use = sim_new(sizeof *use);
        *use = (last_use){.address = address, .next = last_uses};
        last_uses = use;
    } else if (!follows(sim_mark_now(stream), use->end)) {
        sim_misuse("two streams use the %s at %p, and nothing orders them", noun, address);
    }
    sim_mark_drop(use->end);
    use->end = sim_mark_keep(sim_mark_now(stream));
}
