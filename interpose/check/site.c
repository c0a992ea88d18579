#include "check/site.h"

#include <execinfo.h>
#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "check/digest.h"
#include "check/python.h"
#include "check/state.h"
#include "check/symbols.h"

enum { DEEPEST = 20 };

/* What is known of one return address. Both this and a site start with their key. */
typedef struct frame {
    uint64_t address;
    uint64_t digest;
    bool passes_on; /* it only carries its caller's request to the driver */
    hr_place place;
} frame;

static void *frames, *sites;

static int compare(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static void *recall(void *const *tree, uint64_t key) {
    hr_check_lock();
    void **node = tfind(&key, tree, compare);
    void *found = node ? *node : NULL;
    hr_check_unlock();
    return found;
}

/* Takes `made`, and gives it or the equal that another thread made first. */
static void *remember(void **tree, void *made) {
    hr_check_lock();
    void *kept = *(void **)hr_check_must(tsearch(made, tree, compare));
    hr_check_unlock();
    if (kept != made) free(made);
    return kept;
}

static bool matches(const char *patterns, const char *text) { return fnmatch(patterns, text, FNM_EXTMATCH) == 0; }

/* The CUDA runtime may be linked into the program, and the compilers put a stub before each launch. */
static bool passes_on(const hr_place *place) {
    return matches("lib@(headrace-check|cuda|cudart|cublas|cublasLt|amdhip64|hipblaslt|ffi)[.-]*",
                   basename(place->library)) ||
           matches("@(libcudart_static_|__cuda|_Z*__device_stub_|_Z?(L)+([0-9])@(__cuda|cuda|hip)Launch)*",
                   place->function) ||
           matches("cuda@(Memcpy|Launch|GraphLaunch|GraphAdd)*", place->function);
}

static bool is_headrace(const hr_place *place) {
    return matches("*/@(libheadrace.so*|headrace/_native*|headrace)", place->library);
}

static const frame *frame_at(const char *return_address) {
    frame *found = recall(&frames, (uintptr_t)return_address);

    if (found) return found;
    found = hr_check_allocate(sizeof *found);
    found->address = (uintptr_t)return_address;
    hr_name_code(return_address - 1, &found->place); /* within the call, for the sake of addr2line too */
    found->digest = hr_digest(0, &found->place, sizeof found->place);
    found->passes_on = passes_on(&found->place);
    return remember(&frames, found);
}

hr_site *hr_calling_site(const char *kernel) {
    void *addresses[DEEPEST];
    int depth = backtrace(addresses, DEEPEST);
    int at = 0;

    /* A sanitizer that wraps backtrace() has a frame before ours. */
    while (at < depth && !frame_at(addresses[at])->passes_on) at++;
    while (at < depth && frame_at(addresses[at])->passes_on) at++;
    if (at < depth && kernel && *kernel && strcmp(frame_at(addresses[at])->place.function, kernel) == 0) at++;
    const frame *caller = frame_at(at < depth ? addresses[at] : NULL);
    hr_place place = caller->place;
    hr_name_python_lines(&place);
    uint64_t key = hr_digest(caller->digest, &place.python, sizeof place.python);
    key = hr_digest(key, &place.script, sizeof place.script);

    hr_site *site = recall(&sites, key);
    if (site) return site;
    site = hr_check_allocate(sizeof *site);
    *site = (hr_site){.key = key, .place = place, .in_headrace = is_headrace(&place)};
    /* Where the library is linked into the program, its drivers' functions tell. */
    for (int i = at; i < depth && !site->in_headrace; i++)
        site->in_headrace = matches("hr_@(gpu|upload|download|launch)*", frame_at(addresses[i])->place.function);
    return remember(&sites, site);
}
