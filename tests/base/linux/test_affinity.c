/* The CPUs of the library's threads, in a process whose main thread OpenMP has bound. */
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os_limits.h"
#include "base/os_thread.h"
#include "support/support.h"

static hr_mutex started = HR_MUTEX_INIT;

static int own_cpus(void) {
    cpu_set_t mask;

    return sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : 0;
}

static void *count_cpus(void *out) {
    hr_lock(&started);
    *(int *)out = own_cpus();
    hr_unlock(&started);
    return NULL;
}

static void keep_cpus(int count) {
    cpu_set_t mask;

    sched_getaffinity(0, sizeof mask, &mask);
    for (size_t cpu = 0; CPU_COUNT(&mask) > count; cpu++) CPU_CLR(cpu, &mask);
    sched_setaffinity(0, sizeof mask, &mask);
}

/* Three digits: the CPUs of the main thread, those that count as usable, and those of a new thread. */
static int report(int given, bool narrow_later) {
    cpu_set_t before;
    hr_thread thread;
    int of_thread = 0;

    keep_cpus(given);
    sched_getaffinity(0, sizeof before, &before);
    setenv("OMP_PROC_BIND", "true", 1);
    setenv("OMP_PLACES", narrow_later ? "threads(1)" : "threads", 1);
    if (!dlopen("libgomp.so.1", RTLD_NOW)) return 0;
    if (narrow_later) {
        sched_setaffinity(0, sizeof before, &before);
        keep_cpus(1);
    }
    hr_lock(&started);
    if (!hr_thread_start(&thread, count_cpus, &of_thread)) return 1;
    hr_unlock(&started);
    hr_thread_join(thread);
    return own_cpus() * 100 + (int)hr_usable_cpus("/absent") * 10 + of_thread;
}

static int report_of_child(int given, bool narrow_later) {
    int status = 0;

    if (own_cpus() < 2) skip_because("a binding shows only with two CPUs or more");
    pid_t child = fork();
    if (child == 0) _exit(report(given, narrow_later));
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    if (WEXITSTATUS(status) == 0) skip_because("libgomp is not installed");
    return WEXITSTATUS(status);
}

static void threads_get_the_cpus_of_the_process_though_openmp_bound_the_caller(void **state) {
    (void)state;
    assert_int_equal(report_of_child(2, false), 122);
}

static void a_mask_from_before_openmp_started_holds(void **state) {
    (void)state;
    assert_int_equal(report_of_child(1, false), 111);
}

static void a_mask_that_is_none_of_openmps_places_holds(void **state) {
    (void)state;
    assert_int_equal(report_of_child(2, true), 111);
}

/* The CPUs that a thread keeps, beside a device whose list has the last of its own and some that it lacks. */
static int cpus_beside(const char *address, size_t least) {
    cpu_set_t before;
    char list[64];
    int last = CPU_SETSIZE - 1;

    sched_getaffinity(0, sizeof before, &before);
    while (!CPU_ISSET((size_t)last, &before)) last--;
    int length = snprintf(list, sizeof list, "5000,%d-%d,99999999999\n", last, last + 7);
    write_scratch("sys/bus/pci/devices/0000:3b:00.0/local_cpulist", list, (size_t)length);
    hr_stay_beside(scratch_path(".").text, address, least);
    int kept = own_cpus();
    sched_setaffinity(0, sizeof before, &before);
    return kept;
}

static void a_thread_stays_beside_its_device_if_enough_of_its_cpus_are(void **state) {
    (void)state;
    if (own_cpus() < 2) skip_because("a binding shows only with two CPUs or more");
    assert_int_equal(cpus_beside("0000:3b:00.0", 1), 1);
    assert_int_equal(cpus_beside("0000:3b:00.0", 2), own_cpus());
    assert_int_equal(cpus_beside("0000:5e:00.0", 1), own_cpus());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_get_the_cpus_of_the_process_though_openmp_bound_the_caller),
        cmocka_unit_test(a_mask_from_before_openmp_started_holds),
        cmocka_unit_test(a_mask_that_is_none_of_openmps_places_holds),
        cmocka_unit_test(a_thread_stays_beside_its_device_if_enough_of_its_cpus_are),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
