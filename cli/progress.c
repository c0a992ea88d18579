/* The progress bar. */
#include "progress.h"

#include <stdio.h>
#include <time.h>

#include "command.h"
#include "interrupt.h"
#include "system.h"
#include "text.h"

enum { BAR_CELLS = 24, USUAL_COLUMNS = 80 };
static const double redraw_seconds = 0.04;

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* One less than the terminal has, since a line that wraps cannot be drawn over. */
static int usable_columns(void) {
    int columns = terminal_columns();
    return (columns > 0 ? columns : USUAL_COLUMNS) - 1;
}

static void draw(const progress_bar *bar, uint64_t done, uint64_t total) {
    double fraction = done < total ? (double)done / (double)total : 1;
    char cells[BAR_CELLS + 1] = {0};
    for (int i = 0; i < BAR_CELLS; i++) cells[i] = i < (int)(fraction * (double)BAR_CELLS) ? '#' : '.';

    char line[256];
    int length = snprintf(line, sizeof line, "%s %3d%% [%s]", bar->label, (int)(fraction * 100), cells);
    if (bar->shows_rate && bar->drawn > bar->started) {
        snprintf(line + length, sizeof line - (size_t)length, " %.16s of %.16s, %.16s/s",
                 format_bytes((double)done).text, format_bytes((double)total).text,
                 format_bytes((double)done / (bar->drawn - bar->started)).text);
    }
    fprintf(stderr, "\r%.*s\033[K", usable_columns(), line);
}

progress_bar progress_begin(const char *label, bool shows_rate) {
    const char *terminal = getenv("TERM");
    bool visible = stderr_is_terminal() && !(terminal && strcmp(terminal, "dumb") == 0);
    return (progress_bar){.label = label, .shows_rate = shows_rate, .visible = visible, .started = now()};
}

bool progress_update(void *user, uint64_t done, uint64_t total) {
    progress_bar *bar = user;
    if (bar->visible && (done == total || now() - bar->drawn >= redraw_seconds)) {
        bar->drawn = now();
        draw(bar, done, total);
    }
    return !interrupted();
}

void progress_end(const progress_bar *bar) {
    if (bar->visible) fputs("\r\033[K", stderr);
}
