/* Entries for the functions that the simulator lacks. Bindings look up every function as they start, so a lack can be
 * reported only when the function is called, and each name needs an address of its own. */
#include "internal.h"

enum { MOST_NAMES = 1024 };

static char *names[MOST_NAMES];

static int report(size_t number) {
    sim_lock();
    sim_report_fault(names[number],
                     strcmp(names[number], "cuGetExportTable") == 0
                         ? "the simulator cannot carry the CUDA runtime, which needs the driver's private tables"
                         : "the simulator lacks this function");
    sim_unlock();
    return SIM_NOT_SUPPORTED;
}

/* X for each octal number from 00000 to 01777. */
/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SQUARE(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3)                                       \
                     EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define CUBE(X, n) SQUARE(X, n##0) SQUARE(X, n##1) SQUARE(X, n##2) SQUARE(X, n##3)                                     \
                   SQUARE(X, n##4) SQUARE(X, n##5) SQUARE(X, n##6) SQUARE(X, n##7)
#define ALL(X) CUBE(X, 00) CUBE(X, 01)
#define DEFINE(number) static int entry_##number(void) { return report(number); }
#define ADDRESS(number) (sim_entry)entry_##number,
/* clang-format on */

ALL(DEFINE)

sim_entry sim_lacking_entry(const char *name) {
    static const sim_entry entries[MOST_NAMES] = {ALL(ADDRESS)};
    size_t number = 0;

    sim_lock();
    while (number < MOST_NAMES && names[number] && strcmp(names[number], name) != 0) number++;
    if (number < MOST_NAMES && !names[number]) names[number] = sim_must(strdup(name));
    sim_unlock();
    return number < MOST_NAMES ? entries[number] : NULL;
}
