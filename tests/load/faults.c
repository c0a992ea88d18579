#include "faults.h"

#include <unistd.h>

fault_plan faults;

static void linger(int descriptor) {
    size_t at_once = ++faults.reading_now;
    size_t most = faults.most_at_once;

    while (at_once > most && !atomic_compare_exchange_weak(&faults.most_at_once, &most, at_once)) continue;
    if (faults.sleep_us) usleep((useconds_t)faults.sleep_us);
    while (faults.hold_all || descriptor == faults.hold_descriptor) usleep(1000);
    faults.reading_now--;
}

read_fate begin_read(int descriptor, bool direct) {
    size_t number = ++faults.reads;

    linger(descriptor);
    if (direct && faults.refuse_direct_read) return READ_REFUSED;
    if (direct) faults.direct_reads++;
    if (faults.failing_read != 0 && number >= faults.failing_read) return READ_FAILED;
    if (!faults.short_reads) return READ_WHOLE;
    return number % 3 == 0 ? READ_INTERRUPTED : READ_SHORT;
}
