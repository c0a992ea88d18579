/* Files on a real overlayfs, and on a mount that is made to renumber its inodes as FUSE may. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/os_thread.h"
#include "format/catalogue.h"
#include "format/fixtures.h"

static bool as_fuse;
static ino_t renumbering;
static bool as_stranger; /* mincore() tells one who does not own a file that all of it is cached */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __real_fstat(int descriptor, struct stat *out);
int __wrap_fstat(int descriptor, struct stat *out);
int __real_fstatfs(int descriptor, struct statfs *out);
int __wrap_fstatfs(int descriptor, struct statfs *out);
int __real_mincore(void *pages, size_t size, unsigned char *out);
int __wrap_mincore(void *pages, size_t size, unsigned char *out);

int __wrap_fstat(int descriptor, struct stat *out) {
    int result = __real_fstat(descriptor, out);

    if (as_fuse) out->st_ino += ++renumbering << 32;
    return result;
}

int __wrap_fstatfs(int descriptor, struct statfs *out) {
    int result = __real_fstatfs(descriptor, out);

    if (as_fuse) out->f_type = 0x65735546;
    return result;
}

int __wrap_mincore(void *pages, size_t size, unsigned char *out) {
    *out = 1;
    return as_stranger ? 0 : __real_mincore(pages, size, out);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void a_renumbered_file_is_the_same_file_and_a_replaced_one_is_not(void **state) {
    char byte;

    (void)state;
    as_fuse = true;
    test_path path = write_letters("fuse/shard", "a");
    int64_t time = modified_time(path.text);
    write_json("fuse/index", "{'weight_map':{'a':'shard'}}");
    hr_checkpoint *held = open_scratch("fuse/index");
    limit_descriptors(1);
    hr_checkpoint *unheld = open_scratch("fuse/index");
    lift_descriptor_limit();
    assert_ok(hr_checkpoint_read(held, 0, 0, &byte, 1));
    assert_ok(hr_checkpoint_read(unheld, 0, 0, &byte, 1));

    hr_sleep(20);
    set_modified_time(write_letters("fuse/next", "b").text, time);
    assert_int_equal(rename(scratch_path("fuse/next").text, path.text), 0);
    assert_fails(hr_checkpoint_read(unheld, 0, 0, &byte, 1), HR_BAD_FILE, "replaced");
    hr_checkpoint_close(held);
    hr_checkpoint_close(unheld);
    as_fuse = false;
}

/* In a namespace of this process's own, so the mount goes with it. */
static bool mount_overlay(void) {
    char options[3 * sizeof(test_path)];

    write_scratch("empty/file", "", 0);
    write_scratch("merged/file", "", 0);
    (void)snprintf(options, sizeof options, "lowerdir=%s:%s", scratch_path("lower").text, scratch_path("empty").text);
    return unshare(CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("overlay", scratch_path("merged").text, "overlay", MS_RDONLY, options) == 0;
}

static void overlayfs_says_what_is_cached(void **state) {
    char *bytes = new_pattern(8 * MIB, 1);
    test_path lower = write_scratch("lower/model", bytes, 8 * MIB);
    hr_source *source;
    hr_reader reader;

    (void)state;
    free(bytes);
    if (is_in_memory(lower.text)) skip_because("TMPDIR is in memory");
    if (!mount_overlay()) skip_because("this user may not mount overlayfs");
    assert_ok(hr_source_from_file(scratch_path("merged/model").text, &source));
    assert_ok(hr_reader_open(source, false, &reader));
    assert_int_equal(source->traits.storage, HR_STORAGE_DISK);
    for (int stranger = 0; stranger < 2; stranger++) {
        as_stranger = stranger;
        free(read_whole(lower.text, &(size_t){0}));
        assert_int_equal(hr_reader_residence(&reader, 0, 8 * MIB), HR_CACHED);
        assert_true(hr_reader_has_cached(&reader, MIB));
        evict_file(lower.text, 0);
        assert_int_equal(hr_reader_residence(&reader, 0, 8 * MIB), HR_NOT_CACHED);
    }
    hr_reader_close(&reader);
    hr_source_close(source);
    assert_int_equal(umount(scratch_path("merged").text), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_renumbered_file_is_the_same_file_and_a_replaced_one_is_not),
        cmocka_unit_test(overlayfs_says_what_is_cached),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
