#include "base/linux/affinity.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"

/* No runtime binds threads without one of these, and some would start up if they were asked. */
static bool binding_is_asked_for(void) {
    static const char *const names[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"};

    for (size_t i = 0; i < HR_COUNT(names); i++) {
        if (getenv(names[i])) return true; /* NOLINT(concurrency-mt-unsafe) */
    }
    return false;
}

typedef struct runtime_search {
    size_t skip;
    char path[PATH_MAX];
} runtime_search;

/* Python's wheels each bring a runtime of their own, under names such as libgomp-a34b3233.so.1. */
static int find_runtime(struct dl_phdr_info *library, size_t size, void *argument) {
    runtime_search *search = argument;
    const char *name = basename(library->dlpi_name);

    (void)size;
    if (!strstr(name, "libgomp") && !strstr(name, "libomp") && !strstr(name, "libiomp")) return 0;
    if (search->skip-- > 0) return 0;
    (void)snprintf(search->path, sizeof search->path, "%s", library->dlpi_name);
    return 1;
}

/* Adds the CPUs of a runtime's places to `all`. True if one of the places is `own`. */
static bool add_places(void *runtime, const hr_cpu_mask *own, hr_cpu_mask *all) {
    int (*count_places)(void) = NULL;
    int (*count_cpus)(int) = NULL;
    void (*list_cpus)(int, int *) = NULL;
    bool bound = false;

    *(void **)&count_places = dlsym(runtime, "omp_get_num_places");
    *(void **)&count_cpus = dlsym(runtime, "omp_get_place_num_procs");
    *(void **)&list_cpus = dlsym(runtime, "omp_get_place_proc_ids");
    for (int place = count_places && count_cpus && list_cpus ? count_places() : 0; place-- > 0;) {
        int cpus[sizeof *own * CHAR_BIT];
        size_t count = (size_t)count_cpus(place);
        hr_cpu_mask mask = {0};

        if (count > HR_COUNT(cpus)) continue;
        list_cpus(place, cpus);
        for (size_t i = 0; i < count; i++) CPU_SET_S((size_t)cpus[i], sizeof mask, mask.sets);
        CPU_OR_S(sizeof mask, all->sets, all->sets, mask.sets);
        bound = bound || CPU_EQUAL_S(sizeof mask, mask.sets, own->sets);
    }
    return bound;
}

bool hr_given_cpus(hr_cpu_mask *out) {
    hr_cpu_mask all = {0};
    bool bound = false;

    if (sched_getaffinity(0, sizeof *out, out->sets) != 0) return false;
    for (size_t nth = 0; binding_is_asked_for(); nth++) {
        runtime_search search = {.skip = nth};

        if (!dl_iterate_phdr(find_runtime, &search)) break;
        void *runtime = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!runtime) continue;
        bound = add_places(runtime, out, &all) || bound;
        dlclose(runtime);
    }
    if (bound) *out = all;
    return true;
}
