/* Tells a write to a file from its other changes, which its times cannot.
 * Each watch is for one event, so a file has been written to exactly when its watch is gone. Nobody reads the events
 * or removes a watch, which is why files that are open twice and forked children can share them all. */
#include <sys/inotify.h>

#include "base/linux/descriptor.h"
#include "base/os_thread.h"

/* A user's programs share a limit that may be as low as 8,192. */
enum { MOST_WATCHES = 1024 };

/* Under hr_state_lock(). To close a group takes milliseconds, so it stays until it is full. */
static struct {
    int descriptor;
    int newest; /* watches are numbered from 1 */
    size_t users;
} group = {.descriptor = -1};

static int find_or_add(int descriptor) {
    return inotify_add_watch(group.descriptor, hr_path_of(descriptor).text, IN_MODIFY | IN_ONESHOT | IN_MASK_ADD);
}

hr_watch hr_watch_begin(int descriptor) {
    hr_lock(hr_state_lock());
    if (group.descriptor < 0) group.descriptor = inotify_init1(IN_CLOEXEC);
    bool joins = group.descriptor >= 0 && group.newest < MOST_WATCHES;
    group.users += joins;
    hr_unlock(hr_state_lock());
    if (!joins) return 0;

    int watch = find_or_add(descriptor);
    hr_lock(hr_state_lock());
    if (watch > group.newest) group.newest = watch;
    group.users -= watch < 0;
    hr_unlock(hr_state_lock());
    return watch < 0 ? 0 : watch;
}

bool hr_watch_stands(hr_watch watch, int descriptor) { return find_or_add(descriptor) == watch; }

void hr_watch_end(hr_watch watch) {
    int full = -1;

    if (!watch) return;
    hr_lock(hr_state_lock());
    if (--group.users == 0 && group.newest >= MOST_WATCHES) {
        full = group.descriptor;
        group.descriptor = inotify_init1(IN_CLOEXEC);
        group.newest = 0;
    }
    hr_unlock(hr_state_lock());
    hr_file_close(full);
}
