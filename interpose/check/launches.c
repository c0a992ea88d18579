#include "check/launches.h"

#include "base/checked.h"
#include "check/graphs.h"
#include "check/journal.h"
#include "check/pinned.h"
#include "check/workspaces.h"

enum { MOST_POINTERS = 8 };

typedef struct scan {
    const hr_driver *driver;
    uint64_t capture;
    size_t count;
    hr_read reads[MOST_POINTERS];
} scan;

void hr_check_launch_size(const hr_seen_launch *launch) {
    uint64_t most = 0;

    hr_totals()->calls++;
    for (size_t i = 0; i < 3; i++) most = hr_max(most, (uint64_t)launch->grid[i] * launch->block[i]);
    if (most <= UINT32_MAX) return;
    const char *kernel = hr_kernel_name(launch);
    const hr_site *site = hr_calling_site(kernel);
    if (!site->in_headrace) hr_record(HR_CAUSE_LARGE_LAUNCH, site, kernel, 1, most);
}

/* A kernel may read from its pointer to the end of the allocation. A guess that points to a buffer for copies is more
 * likely a stale variable than an argument. */
static void note_word(void *user, const char *word, bool is_guess) {
    scan *found = user;
    hr_pinned_range range = hr_pinned_at(word);

    if (found->capture) hr_workspace_note_use(found->capture, word);
    if (!range.size || (is_guess && range.copied) || found->count == MOST_POINTERS) return;
    hr_read read = {word, range.size - (size_t)(word - range.start), .rows = 1, .cause = HR_CAUSE_KERNEL_RACE};
    if (hr_is_pinned(found->driver, &read)) found->reads[found->count++] = read;
}

uint64_t hr_before_launch(const hr_seen_launch *launch, void *stream, hr_default_stream variant) {
    hr_totals()->launches++;
    hr_check_launch_size(launch);
    if (!hr_any_pinned() && !hr_any_workspace()) return 0;

    hr_queue queue = hr_queue_of(launch->library, stream, variant);
    scan found = {queue.driver, .capture = queue.driver ? hr_queue_capture(&queue) : HR_NO_WORK};
    if (found.capture == HR_NO_WORK) return 0;
    hr_visit_arguments(launch, note_word, &found);
    if (found.count == 0) return 0;

    const char *name = hr_kernel_name(launch);
    for (size_t i = 0; i < found.count; i++) found.reads[i].kernel = name;
    uint64_t ticket = hr_before_reads(&queue, found.capture, found.reads, found.count);
    hr_before_gate(&queue); /* it may spin until the host sets a flag there */
    return ticket;
}
