/* Faults of every kind behind one switch. The linker sends the library's calls of the C library through here, and the
 * simulator fails the driver's. */
#ifndef HR_TESTS_FAULTS_INJECT_H
#define HR_TESTS_FAULTS_INJECT_H

#include <stdbool.h>
#include <stdint.h>

typedef enum fault_kind {
    FAULT_DRIVER,    /* any call but those that undo; when it lasts, the device is lost */
    FAULT_PIN,       /* as at a limit on locked memory */
    FAULT_MEMORY,    /* the heap, and mappings */
    FAULT_THREAD,    /* starting one, or a process */
    FAULT_OPEN,      /* no descriptor is left */
    FAULT_EXAMINE,   /* stat() and its kin */
    FAULT_READ,      /* of a file or a folder */
    FAULT_WRITE,     /* the disk is full */
    FAULT_SYNC,      /* of a file or a folder */
    FAULT_NAME,      /* renaming, linking, removing, making a folder */
    FAULT_INTERRUPT, /* EINTR */
    FAULT_SHORT,     /* a read or write does half */
    FAULT_KINDS,
} fault_kind;

const char *fault_name(fault_kind kind);

/* What the calls of that kind set errno to; 0 if they do not. */
int fault_errno(fault_kind kind);

/* Fails the `nth` call of that kind from now, counting from 1, and if `lasting` all later ones. */
void fault_plan(fault_kind kind, uint64_t nth, bool lasting);
void fault_lift(void);

/* How many calls the latest plan has failed. */
uint64_t faults_met(void);

/* What the system was asked to drop from the page cache since the latest plan. */
uint64_t bytes_evicted(void);

/* Calls of the C library count and fail only while this is on, so that a test's own do neither. */
void fault_window(bool open);

/* Runs `action` before the `nth` use of the file system from now, on whichever thread makes it. The action's own
 * calls are left alone. It takes the place of a plan. */
void fault_interpose(uint64_t nth, void (*action)(void));

#endif
