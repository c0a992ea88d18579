/* The CPUs and RAM that the process may use, read from made-up copies of /proc and /sys. */
#include <sched.h>

#include "base/os_limits.h"
#include "headrace/memory.h"
#include "support/support.h"

static void put(const char *name, const char *text) { write_scratch(name, text, strlen(text)); }

static size_t cpus_in_mask(void) {
    cpu_set_t mask;

    assert_int_equal(sched_getaffinity(0, sizeof mask, &mask), 0);
    if (CPU_COUNT(&mask) < 2) skip_because("a limit shows only with two CPUs or more");
    return (size_t)CPU_COUNT(&mask);
}

static void the_affinity_mask_limits_the_cpus(void **state) {
    cpu_set_t before;
    cpu_set_t one;

    (void)state;
    assert_int_equal(hr_usable_cpus(scratch_path("empty").text), cpus_in_mask());
    sched_getaffinity(0, sizeof before, &before);
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    size_t cpus = hr_usable_cpus("");
    sched_setaffinity(0, sizeof before, &before);
    assert_int_equal(cpus, 1);
}

static void a_quota_on_any_ancestor_limits_the_cpus(void **state) {
    size_t all = cpus_in_mask();

    (void)state;
    put("v2/proc/self/cgroup", "0::/pod/container\n");
    put("v2/sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
    assert_int_equal(hr_usable_cpus(scratch_path("v2").text), all);
    put("v2/sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
    assert_int_equal(hr_usable_cpus(scratch_path("v2").text), 2);
    put("v2/sys/fs/cgroup/cpu.max", "20000 100000\n");
    assert_int_equal(hr_usable_cpus(scratch_path("v2").text), 1);
}

static void a_version_1_quota_counts_though_the_container_hides_its_path(void **state) {
    size_t all = cpus_in_mask();

    (void)state;
    put("v1/proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n");
    put("v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(hr_usable_cpus(scratch_path("v1").text), all);
    put("v1/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "100000\n");
    assert_int_equal(hr_usable_cpus(scratch_path("v1").text), 1);
}

static void available_ram_is_cut_to_the_room_in_the_control_group(void **state) {
    (void)state;
    put("ram/proc/meminfo", "MemTotal: 900 kB\nMemFree: 1 kB\nMemAvailable:     500 kB\n");
    put("ram/proc/self/cgroup", "0::/job\n");
    put("ram/sys/fs/cgroup/job/memory.max", "max\n");
    assert_int_equal(hr_available_ram(scratch_path("ram").text), 500 * KIB);
    put("ram/sys/fs/cgroup/job/memory.max", "9000\n");
    put("ram/sys/fs/cgroup/job/memory.stat", "inactive_anon 7\nanon 2000\nfile 6000\n");
    assert_int_equal(hr_available_ram(scratch_path("ram").text), 7000);
}

static void a_group_that_is_over_its_limit_has_no_room(void **state) {
    (void)state;
    put("over/proc/self/cgroup", "3:memory:/job\n");
    put("over/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9000\n");
    put("over/sys/fs/cgroup/memory/job/memory.stat", "rss 1\ntotal_rss 9001\n");
    assert_int_equal(hr_available_ram(scratch_path("over").text), 0);
}

static void shared_memory_and_the_throttling_limit_count(void **state) {
    (void)state;
    put("high/proc/self/cgroup", "0::/pod/job\n");
    put("high/sys/fs/cgroup/pod/job/memory.max", "9000\n");
    put("high/sys/fs/cgroup/pod/job/memory.high", "max\n");
    put("high/sys/fs/cgroup/pod/job/memory.stat", "anon 2000\nfile 6000\nshmem 500\nshmem_thp 9\n");
    assert_int_equal(hr_memory_ceiling(scratch_path("high").text), 6500);
    put("high/sys/fs/cgroup/pod/memory.high", "8000\n");
    put("high/sys/fs/cgroup/pod/memory.stat", "anon 3000\nshmem 500\n");
    assert_int_equal(hr_memory_ceiling(scratch_path("high").text), 4500);
    assert_int_equal(hr_available_ram(scratch_path("high").text), 4500);
}

static void swap_counts_as_far_as_a_version_2_group_may_use_it(void **state) {
    (void)state;
    put("swap/proc/meminfo", "MemTotal: 900 kB\nMemAvailable: 5 kB\nSwapFree: 2 kB\nAnonPages: 90 kB\nShmem: 10 kB\n");
    assert_int_equal(hr_memory_ceiling(scratch_path("swap").text), 802 * KIB);
    put("swap/proc/self/cgroup", "0::/job\n");
    put("swap/sys/fs/cgroup/job/memory.max", "9000\n");
    put("swap/sys/fs/cgroup/job/memory.swap.max", "max\n");
    put("swap/sys/fs/cgroup/job/memory.swap.current", "100\n");
    assert_int_equal(hr_memory_ceiling(scratch_path("swap").text), 9000 + 2 * KIB);
    put("swap/sys/fs/cgroup/job/memory.swap.max", "300\n");
    assert_int_equal(hr_memory_ceiling(scratch_path("swap").text), 9200);
}

static void a_version_1_group_limits_the_sum_of_ram_and_swap(void **state) {
    (void)state;
    put("sum/proc/meminfo", "MemTotal: 900 kB\nSwapFree: 2 kB\n");
    put("sum/proc/self/cgroup", "3:memory:/job\n");
    put("sum/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9000\n");
    put("sum/sys/fs/cgroup/memory/job/memory.stat", "shmem 1\ntotal_rss 2000\ntotal_shmem 500\ntotal_swap 30\n");
    assert_int_equal(hr_memory_ceiling(scratch_path("sum").text), 6500 + 2 * KIB);
    put("sum/sys/fs/cgroup/memory/job/memory.memsw.limit_in_bytes", "9100\n");
    assert_int_equal(hr_memory_ceiling(scratch_path("sum").text), 6570);
}

static void more_than_the_ceiling_is_refused_and_less_is_still_granted(void **state) {
    (void)state;
    assert_int_equal(hr_host_check_room(hr_memory_ceiling("") * 2), HR_OUT_OF_MEMORY);
    assert_int_equal(hr_host_check_room(UINT64_MAX), HR_OUT_OF_MEMORY);
    assert_non_null(strstr(hr_last_error(), "bytes of host memory are needed"));
    assert_int_equal(hr_host_check_room(hr_memory_ceiling("") / 2), HR_OK);
}

static void a_period_of_0_and_another_controllers_group_set_no_limit(void **state) {
    size_t all = cpus_in_mask();

    (void)state;
    put("odd/proc/self/cgroup", "5:cpuset:/a\n0::/\n");
    put("odd/sys/fs/cgroup/cpu.max", "100000 0\n");
    put("odd/sys/fs/cgroup/cpuset/a/cpu.max", "100000 100000\n");
    assert_int_equal(hr_usable_cpus(scratch_path("odd").text), all);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_affinity_mask_limits_the_cpus),
        cmocka_unit_test(a_quota_on_any_ancestor_limits_the_cpus),
        cmocka_unit_test(a_version_1_quota_counts_though_the_container_hides_its_path),
        cmocka_unit_test(available_ram_is_cut_to_the_room_in_the_control_group),
        cmocka_unit_test(a_group_that_is_over_its_limit_has_no_room),
        cmocka_unit_test(shared_memory_and_the_throttling_limit_count),
        cmocka_unit_test(swap_counts_as_far_as_a_version_2_group_may_use_it),
        cmocka_unit_test(a_version_1_group_limits_the_sum_of_ram_and_swap),
        cmocka_unit_test(more_than_the_ceiling_is_refused_and_less_is_still_granted),
        cmocka_unit_test(a_period_of_0_and_another_controllers_group_set_no_limit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
