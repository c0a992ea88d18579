/* What tests ask of the operating system where Linux and Windows differ. Each folder beside this file implements it. */
#ifndef HR_TESTS_SYSTEM_H
#define HR_TESTS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#include "support/windows/posix.h"
#define BY_SYSTEM(on_linux, on_windows) on_windows
#else
#define BY_SYSTEM(on_linux, on_windows) on_linux
#endif

typedef struct test_path {
    char text[1024];
} test_path;

/* ---- Memory ---- */

/* Zeros that start on a page and take no RAM until they are written. */
char *new_pages(size_t size);

/* Takes any whole pages of new_pages(). */
void free_pages(void *pages, size_t size);

/* A hint, where the system takes one. */
void prefer_huge_pages(void *pages, size_t size, bool huge);

/* Asks the system, as a plain read could crash. */
bool host_can_read(const void *address);

size_t resident_bytes(void);
size_t peak_resident_bytes(void);

/* ---- Files ---- */

/* A new folder under TMPDIR. On Windows its name has a space, and letters that no one code page has. */
test_path make_temporary_folder(void);
void remove_tree(const char *path);

/* open() for bytes, with a path in UTF-8. The file can still be renamed and removed. */
int open_file(const char *path, int flags);

/* For reading past the page cache, or -1 where the file system refuses. */
int open_uncached(const char *path);

/* Writes the file back, and drops its pages from `offset` on from the cache if the system has a call for that. */
void evict_file(const char *path, uint64_t offset);

bool is_in_memory(const char *path);

/* The path as the build machine's own programs know it, which is another under Wine. */
test_path host_path(test_path path);

/* The names in a folder, hidden ones too, sorted and with a space after each. */
typedef struct listing {
    char text[8192];
} listing;

listing list_names(const char *path);

/* In nanoseconds since 1970. */
int64_t modified_time(const char *path);
void set_modified_time(const char *path, int64_t time);

/* A pipe with a name and no writer: at `path`, or wherever the system keeps them. */
test_path make_pipe(const char *path);

/* Takes the lock that a save takes, and gives a descriptor to close. */
int lock_file(const char *path);

/* ---- The process ---- */

size_t open_file_count(void);

/* The disk that its open files take, of those that go when they are closed. Windows cannot tell those, and counts all.
 */
size_t unlinked_bytes_on_disk(void);

/* Lets only `spare` more descriptors be opened. */
void limit_descriptors(size_t spare);
void lift_descriptor_limit(void);

size_t thread_count(void);

/* Starts this program again, in the emulator if it runs in one. `arguments` ends with NULL. */
intptr_t start_self(const char *const *arguments);

/* The child's exit status, or KILLED if it called kill_self(). Any other end fails the test. */
enum { KILLED = 137 };
int wait_for_child(intptr_t child);
void kill_self(void);

#endif
