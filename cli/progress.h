/* A progress bar on stderr, drawn only when that is a terminal. */
#ifndef HR_CLI_PROGRESS_H
#define HR_CLI_PROGRESS_H

#include "headrace/headrace.h"

typedef struct progress_bar {
    const char *label;
    bool shows_rate;
    bool visible;
    double started;
    double drawn;
} progress_bar;

/* Seconds on a monotonic clock. */
double now(void);

progress_bar progress_begin(const char *label, bool shows_rate);

/* An hr_progress_fn whose `user` is the bar. It returns false after Ctrl-C. */
bool progress_update(void *user, uint64_t done, uint64_t total);

/* Erases the bar. */
void progress_end(const progress_bar *bar);

#endif
