/* The POSIX functions that tests use and Windows lacks, or has for another encoding than UTF-8. They are macros so that
 * the library, which does not see them, gains nothing from them. */
#ifndef HR_TESTS_POSIX_H
#define HR_TESTS_POSIX_H

#include <direct.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#undef access
#undef truncate
#undef ftruncate
#undef alarm

#define access(path, mode) posix_access(path, mode)
#define alarm(seconds) posix_alarm(seconds)
#define chdir(path) posix_chdir(path)
#define chmod(path, mode) posix_chmod(path, mode)
#define fopen(path, mode) posix_fopen(path, mode)
#define ftruncate(descriptor, size) posix_ftruncate(descriptor, size)
#define mkdir(path, mode) posix_mkdir(path)
#define remove(path) posix_remove(path)
#define rename(from, to) posix_rename(from, to)
#define truncate(path, size) posix_truncate(path, size)
#define unlink(path) posix_remove(path)

int posix_access(const char *path, int mode);
void posix_alarm(unsigned seconds);
int posix_chdir(const char *path);
int posix_chmod(const char *path, int mode);
FILE *posix_fopen(const char *path, const char *mode);
int posix_mkdir(const char *path);
int posix_remove(const char *path);
int posix_rename(const char *from, const char *to);

/* What these add to a file is a hole. */
int posix_ftruncate(int descriptor, off_t size);
int posix_truncate(const char *path, off_t size);

ssize_t pread(int descriptor, void *to, size_t size, off_t offset);
ssize_t pwrite(int descriptor, const void *from, size_t size, off_t offset);
int symlink(const char *target, const char *path);
int setenv(const char *name, const char *value, int overwrite);
int unsetenv(const char *name);
void pause(void);

#define stpcpy(to, from) posix_stpcpy(to, from)
char *posix_stpcpy(char *to, const char *from);

#endif
