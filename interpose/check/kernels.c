/* What the drivers tell of a kernel: its name, and where its arguments are. */
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "check/launches.h"
#include "check/state.h"

enum { MOST_GUESSED = 32, NEARBY = 64 << 10 };

/* The keys of a launch's `extra` list, which both vendors number alike. */
enum { BUFFER_POINTER = 1, BUFFER_SIZE = 2 };

/* The CUDA runtime launches kernels, and other programs functions. Each kind of handle is refused by the other's calls.
 */
/* clang-format off */
HR_IMPORT(hr_cuda_library, cuFuncGetName, (const char **name, const void *function), (name, function))
HR_IMPORT(hr_cuda_library, cuKernelGetName, (const char **name, const void *kernel), (name, kernel))
HR_IMPORT(hr_cuda_library, cuFuncGetParamInfo, (const void *function, size_t index, size_t *offset, size_t *size),
          (function, index, offset, size))
HR_IMPORT(hr_cuda_library, cuKernelGetParamInfo, (const void *kernel, size_t index, size_t *offset, size_t *size),
          (kernel, index, offset, size))
/* clang-format on */

/* ---- Names ---- */

static const char *name_from_driver(const hr_seen_launch *launch) {
    const char *name = NULL;

    if (!launch->function) return NULL;
    if (launch->library->kind == HR_DEVICE_CUDA) {
        bool known =
            real_cuFuncGetName(&name, launch->function) == 0 || real_cuKernelGetName(&name, launch->function) == 0;
        return known ? name : NULL;
    }
    static hr_hook of_handle = {&hr_hip_library, .name = "hipKernelNameRef"};
    static hr_hook of_address = {&hr_hip_library, .name = "hipKernelNameRefByPtr"};
    hr_function ask = hr_hook_real(launch->by_host_address ? &of_address : &of_handle);
    if (ask == (hr_function)hr_not_supported) return NULL;
    return launch->by_host_address ? ((const char *(*)(const void *, void *))ask)(launch->function, NULL)
                                   : ((const char *(*)(const void *))ask)(launch->function);
}

static int compare(const void *left, const void *right) { return strcmp(left, right); }

/* The driver's own text goes with the module. */
const char *hr_kernel_name(const hr_seen_launch *launch) {
    static void *names;
    const char *name = name_from_driver(launch);

    if (!name) return "";
    hr_check_lock();
    void **node = tfind(name, &names, compare);
    if (!node) node = hr_check_must(tsearch(hr_check_must(strdup(name)), &names, compare));
    name = *node;
    hr_check_unlock();
    return name;
}

/* ---- Arguments ---- */

static void visit_bytes(const char *bytes, size_t size, hr_word_visitor *visit, void *user) {
    for (const char *word; bytes && size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy((void *)&word, bytes, sizeof word);
        visit(user, word, false);
    }
}

static void visit_buffer(void **extra, hr_word_visitor *visit, void *user) {
    const char *buffer = NULL;
    const size_t *size = NULL;

    for (; (uintptr_t)extra[0] == BUFFER_POINTER || (uintptr_t)extra[0] == BUFFER_SIZE; extra += 2) {
        if ((uintptr_t)extra[0] == BUFFER_POINTER) {
            buffer = extra[1];
        } else {
            size = extra[1];
        }
    }
    if (size) visit_bytes(buffer, *size, visit, user);
}

static void visit_described(const hr_seen_launch *launch, hr_word_visitor *visit, void *user) {
    __auto_type describe = real_cuFuncGetParamInfo;
    size_t offset;
    size_t size;

    if (describe(launch->function, 0, &offset, &size) != 0) describe = real_cuKernelGetParamInfo;
    for (size_t i = 0; describe(launch->function, i, &offset, &size) == 0; i++)
        visit_bytes(launch->arguments[i], size, visit, user);
}

/* Gives how many whole words it read before one that is not mapped. */
static size_t read_words(const struct iovec *from, size_t count, void **words) {
    struct iovec to = {(void *)words, count * sizeof *words};
    ssize_t size = process_vm_readv(getpid(), &to, 1, from, count, 0);

    return size > 0 ? (size_t)size / sizeof *words : 0;
}

/* HIP does not say how many arguments a kernel has, or how large. So this takes the first word of each, for as long as
 * the list points to values that lie near each other. */
static void visit_guessed(void **arguments, hr_word_visitor *visit, void *user) {
    struct iovec places[MOST_GUESSED];
    void *words[MOST_GUESSED];
    size_t count = 0;

    for (size_t i = 0; i < MOST_GUESSED; i++) places[i] = (struct iovec){(void *)(arguments + i), sizeof *words};
    size_t listed = read_words(places, MOST_GUESSED, words);
    for (; count < listed && (uintptr_t)words[count] - (uintptr_t)words[0] + NEARBY < 2 * (uintptr_t)NEARBY; count++)
        places[count].iov_base = words[count];
    count = read_words(places, count, words);
    for (size_t i = 0; i < count; i++) visit(user, words[i], i > 0);
}

void hr_visit_arguments(const hr_seen_launch *launch, hr_word_visitor *visit, void *user) {
    if (!launch->function) return;
    if (!launch->arguments) {
        if (launch->extra) visit_buffer(launch->extra, visit, user);
    } else if (launch->library->kind == HR_DEVICE_CUDA) {
        visit_described(launch, visit, user);
    } else {
        visit_guessed(launch->arguments, visit, user);
    }
}
