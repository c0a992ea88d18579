/* Carries a file's mode, owners and access control list over to the file that replaces it, on Linux. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/checked.h"
#include "output.h"

static const char *const list_kinds[] = {"system.posix_acl_access", "system.nfs4_acl"};

/* Such a file system gives every file the same access. */
static bool is_unsupported(int code) { return code == EOPNOTSUPP || code == ENOSYS; }

static bool read_list(const char *path, hr_access *out) {
    for (size_t i = 0; i < HR_COUNT(list_kinds) && !out->list_kind; i++) {
        ssize_t size = getxattr(path, list_kinds[i], out->list, sizeof out->list);

        if (size < 0 && errno != ENODATA && errno != ENOENT && !is_unsupported(errno)) return false;
        if (size <= 0) continue;
        out->list_kind = list_kinds[i];
        out->list_size = (size_t)size;
    }
    return true;
}

static bool is_within(const hr_access *a, const hr_access *b) {
    if (!(a->mode & (S_IRWXG | S_IRWXO)) && a->list_kind != list_kinds[1]) return true;
    return !(a->mode & ~b->mode & (S_IRWXG | S_IRWXO)) && a->group == b->group && a->list_size == b->list_size &&
           memcmp(a->list, b->list, a->list_size) == 0;
}

hr_status hr_access_include(hr_access *access, const hr_output_folder *folder, const char *name) {
    struct stat facts;

    if (fstatat(folder->descriptor, name, &facts, 0) != 0) {
        bool leads_nowhere = errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES;

        return leads_nowhere ? HR_OK : hr_output_fail(folder, name, "examine it");
    }
    if (!S_ISREG(facts.st_mode)) return HR_OK;

    /* Whoever saves can load the result. */
    hr_access file = {true, (facts.st_mode & ACCESSPERMS) | S_IRUSR, facts.st_uid, facts.st_gid, NULL, 0, ""};
    if (!read_list(hr_output_route(folder, name).text, &file)) {
        return hr_output_fail(folder, name, "read its access control list");
    }
    if (access->known && is_within(access, &file)) return HR_OK;
    if (access->known && !is_within(&file, access)) {
        file = (hr_access){true, file.mode & S_IRWXU, file.owner, file.group, NULL, 0, ""};
    }
    *access = file;
    return HR_OK;
}

/* For a file that gets another group: nobody gains by being in either. */
static mode_t mode_without_group(const hr_access *access) {
    mode_t common = access->list_kind ? 0 : access->mode & access->mode >> 3 & S_IRWXO;

    return (access->mode & S_IRWXU) | common << 3 | common;
}

bool hr_access_apply(const hr_access *access, int descriptor) {
    struct stat facts;

    if (fstat(descriptor, &facts) != 0) return false;
    bool has_group = facts.st_gid == access->group || fchown(descriptor, (uid_t)-1, access->group) == 0;
    bool has_list = has_group && access->list_kind;

    if (has_list && fsetxattr(descriptor, access->list_kind, access->list, access->list_size, 0) != 0) {
        if (!is_unsupported(errno)) return false;
        has_group = has_list = false; /* the old file was behind a link, on another file system */
    }
    /* One that the folder's default list has given it. */
    if (!has_list && fgetxattr(descriptor, list_kinds[0], NULL, 0) > 0 &&
        fremovexattr(descriptor, list_kinds[0]) != 0) {
        return false;
    }
    /* On NFS 4 the list sets the mode, and setting the mode would change the list. */
    bool sets_mode = !has_list || access->list_kind == list_kinds[0];
    if (sets_mode && fchmod(descriptor, has_group ? access->mode : mode_without_group(access)) != 0) {
        if (errno != EPERM && !is_unsupported(errno)) return false;
    }
    /* Only root may give a file away. */
    return facts.st_uid == access->owner || fchown(descriptor, access->owner, (gid_t)-1) == 0 || errno != EIO;
}
