/* Hazard 5: finding bytes that change while queued work has still to read them.
 *
 * The stream is drained, and then held back by a host function, behind which the work is queued. While it is held, no
 * earlier work can write the bytes and no later work has started. So if they differ when the hold ends, something that
 * is not ordered with the stream has written them, and a correct program cannot be accused.
 *
 * Later reads on a held stream join its hold, until it gets a gate: work that may wait for the host or another stream,
 * which may then write lawfully. A hold ends by a timer, or sooner once the program waits. Call these without the lock.
 */
#ifndef HR_CHECK_HOLD_H
#define HR_CHECK_HOLD_H

#include "check/journal_format.h"
#include "check/queue.h"

/* Pinned rows that queued work will read. */
typedef struct hr_read {
    const char *start;
    size_t width, rows, pitch;
    hr_cause cause;     /* of the finding, should they change */
    const char *kernel; /* a name that lives as long as the process, or NULL */
} hr_read;

/* Asks the driver, as memory may have gone with its context. Only such rows may be watched. */
bool hr_is_pinned(const hr_driver *driver, const hr_read *read);

/* Just before the work is queued on a stream that is not capturing. Returns a ticket, or 0 if it is not watched. */
uint64_t hr_watch(const hr_queue *queue, const hr_read *reads, size_t count);

/* The driver refused the work, so nothing will read the bytes. */
void hr_unwatch(uint64_t ticket);

/* Just before work is queued that may write pinned memory. */
void hr_note_writer(const hr_queue *queue);

/* Just before a gate is queued, or the stream is destroyed. */
void hr_close_hold(const hr_queue *queue);

/* Round a call that may block until held work is done. With `queue` set it surely waits for that stream. */
void hr_begin_wait(const hr_queue *queue);
void hr_end_wait(void);

/* Judges every watch now and lets every stream go: before a wait for the whole device, or the end of pinned memory. */
void hr_end_holds(void);

#endif
