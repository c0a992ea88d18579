/* All that the simulator asks of the operating system. Each folder beside this file implements it for one. */
#ifndef SIM_OS_H
#define SIM_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

/* ---- thread.c: one lock, with one condition ---- */

void sim_os_lock(void);
void sim_os_unlock(void);
bool sim_os_holds_lock(void); /* whether the calling thread does */
void sim_os_sleep(void);
bool sim_os_sleep_until(time_t deadline); /* false once it has passed */
void sim_os_wake_all(void);

/* For a thread that finds itself the only one left, after a fork or at exit. */
void sim_os_forget_sleepers(void);

typedef struct sim_os_task {
    void (*run)(struct sim_os_task *task);
} sim_os_task;

/* Runs the task on a new thread that takes no signals and that nobody joins. */
bool sim_os_start_thread(sim_os_task *task);

/* Runs the task when the calling thread ends, unless the process does first. Needs the lock. */
void sim_os_at_thread_end(sim_os_task *task);

/* ---- process.c ---- */

typedef struct sim_os_watchers {
    void (*before_fork)(void);
    void (*after_fork)(void);
    void (*in_child)(void);
    bool (*has_failed)(void); /* at exit, after the program's own handlers: true turns a status of 0 into 1 */
    void (*bad_access)(const void *address); /* the crash follows */
} sim_os_watchers;

/* Once, as the core is loaded. `watchers` must outlive the process. */
void sim_os_watch(const sim_os_watchers *watchers);

/* ---- memory.c ---- */

size_t sim_os_page_size(void);

/* Addresses that cannot be touched. They are given back whole, with whatever was put in them. */
char *sim_os_reserve(size_t size);
void sim_os_unreserve(char *start, size_t size);

/* Puts zeros behind reserved addresses, or takes away what is behind them. `sparse` memory may never all be used. */
bool sim_os_commit(char *start, size_t size, bool sparse);
bool sim_os_decommit(char *start, size_t size);

bool sim_os_is_mapped(char *start, size_t size);

/* `size` is a multiple of `alignment`. */
void *sim_os_new_aligned(size_t alignment, size_t size);
void sim_os_free_aligned(void *block);

/* ---- spill.c: one nameless file with holes. Offsets to map are multiples of 1 MiB ---- */

/* Opens it unless it is open. */
bool sim_os_spill_open(void);
void sim_os_spill_close(void);
bool sim_os_spill_grow(uint64_t size);
bool sim_os_spill_punch(uint64_t offset, uint64_t size);

/* NULL, or why it failed. */
const char *sim_os_spill_move(uint64_t offset, char *bytes, size_t size, bool writing);

/* Maps it over reserved addresses, which not every system can, or with a NULL `at` anywhere. NULL on failure. */
char *sim_os_spill_map(char *at, uint64_t offset, size_t size);
void sim_os_spill_unmap(char *window, size_t size);

/* ---- file.c: paths are UTF-8, and `/` separates on every system ---- */

typedef struct sim_path {
    char text[4096];
} sim_path;

/* Writes `line` in one piece to stderr, or to the end of the existing file that an environment variable names. */
void sim_os_tell_user(const char *line);
void sim_os_tell_file(const char *variable, const char *line);

bool sim_os_scratch_create(sim_path *folder);
void sim_os_scratch_remove(const sim_path *folder);
void sim_os_make_folder(const sim_path *folder);
FILE *sim_os_open(const sim_path *file, bool writing);

/* ---- code.c ---- */

/* What a C compiler needs here to make a library that exports all it defines and lacks nothing. */
extern const char *const sim_os_library_flags[2];

/* Seeks the first argument on PATH, and waits for it. False if it could not be started. */
bool sim_os_run(const char *const *arguments, const sim_path *log);

typedef struct sim_os_code {
    void *library; /* NULL unless it is loaded */
    intptr_t file;
} sim_os_code;

/* The size of a library of this system's, from its headers, or 0 for anything else. */
size_t sim_os_code_size(const char *image);

/* False if the system had no room. An image that its loader refuses leaves `library` NULL. */
bool sim_os_code_load(const char *image, size_t size, sim_os_code *code);
void sim_os_code_unload(sim_os_code *code);
const void *sim_os_code_symbol(const sim_os_code *code, const char *name);

/* Whether that is the private code of `headrace run` or `headrace check`. Their exported functions, which pass the
 * program's calls on, are not. */
bool sim_os_is_in_stand_in(const void *code);

#endif
