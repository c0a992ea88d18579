/* The fixture of the simulator's tests, and the calls in which the two vendors' types differ. */
#include "either.h"

#include <pthread.h>

enum { DEVICES = 2 };

char *device, *pinned;
void *stream, *other, *event;
static void *contexts[DEVICES];

bool on(const char *profile) { return strcmp(sim_profile_name(), profile) == 0; }

bool is_hip(void) { return on("mi300") || on("strix-halo"); }

int use_device(int index) { return is_hip() ? hipSetDevice(index) : cuCtxSetCurrent(contexts[index]); }

void *new_stream(unsigned flags) {
    void *made = NULL;

    OK(stream_create(&made, flags));
    return made;
}

int set_up(void **state) {
    (void)state;
    OK(EITHER(cuInit, hipInit, 0));
    for (int i = 0; i < DEVICES && !is_hip(); i++) OK(cuDevicePrimaryCtxRetain(&contexts[i], i));
    OK(use_device(0));
    OK(allocate(&device, SIZE));
    OK(allocate_pinned(&pinned, SIZE));
    OK(event_create(&event));
    stream = new_stream(NON_BLOCKING);
    other = new_stream(NON_BLOCKING);
    fill_pattern(pinned, SIZE, 1, 0);
    sim_reset();
    return 0;
}

int tear_down(void **state) {
    (void)state;
    sim_reset();
    sim_release_all();
    OK(use_device(0));
    OK(release(device));
    OK(free_pinned(pinned));
    OK(event_destroy(event));
    OK(stream_destroy(stream));
    OK(stream_destroy(other));
    for (int i = 0; i < DEVICES && !is_hip(); i++) OK(cuDevicePrimaryCtxRelease_v2(i));
    sim_objects live = sim_live();
    assert_memory_equal(&live, &(sim_objects){0}, sizeof live);
    assert_int_equal(sim_take_misuses(), 0);
    return 0;
}

struct task {
    pthread_t thread;
    int (*work)(void *);
    void *argument;
    int result;
};

static void *run_task(void *argument) {
    task *running = argument;

    running->result = use_device(0);
    if (running->result == 0) running->result = running->work(running->argument);
    return NULL;
}

task *start_task(int (*work)(void *), void *argument) {
    task *running = malloc(sizeof *running);

    if (!running) abort();
    *running = (task){.work = work, .argument = argument};
    OK(pthread_create(&running->thread, NULL, run_task, running));
    return running;
}

int finish_task(task *running) {
    pthread_join(running->thread, NULL);
    int result = running->result;
    free(running);
    return result;
}

int on_another_thread(int (*work)(void *), void *argument) { return finish_task(start_task(work, argument)); }

bool device_holds(const char *address, size_t size, uint64_t seed) {
    char *bytes = calloc(size, 1);
    bool holds = bytes && sim_peek(address, bytes, size) && holds_pattern(bytes, size, seed, 0);

    free(bytes);
    return holds;
}

static int allocate_as(bool managed, char **address, size_t size) {
    hr_cu_address number = 0;

    if (is_hip()) return managed ? hipMallocManaged((void **)address, size, 1) : hipMalloc((void **)address, size);
    int result = managed ? cuMemAllocManaged(&number, size, 1) : cuMemAlloc_v2(&number, size);
    memcpy(address, &number, sizeof *address);
    return result;
}

int allocate(char **address, size_t size) { return allocate_as(false, address, size); }

int allocate_managed(char **address, size_t size) { return allocate_as(true, address, size); }

int release(char *address) { return is_hip() ? hipFree(address) : cuMemFree_v2(ADDRESS(address)); }

int upload(char *to, const void *from, size_t size, void *queue) {
    return is_hip() ? hipMemcpyHtoDAsync(to, from, size, queue) : cuMemcpyHtoDAsync_v2(ADDRESS(to), from, size, queue);
}

int download(void *to, char *from, size_t size, void *queue) {
    return is_hip() ? hipMemcpyDtoHAsync(to, from, size, queue) : cuMemcpyDtoHAsync_v2(to, ADDRESS(from), size, queue);
}

int upload_now(char *to, const void *from, size_t size) {
    return is_hip() ? hipMemcpyHtoD(to, from, size) : cuMemcpyHtoD_v2(ADDRESS(to), from, size);
}

int download_now(void *to, char *from, size_t size) {
    return is_hip() ? hipMemcpyDtoH(to, from, size) : cuMemcpyDtoH_v2(to, ADDRESS(from), size);
}

int copy_on_device(char *to, char *from, size_t size, void *queue) {
    return is_hip() ? hipMemcpyDtoDAsync(to, from, size, queue)
                    : cuMemcpyDtoDAsync_v2(ADDRESS(to), ADDRESS(from), size, queue);
}

int fill(char *to, unsigned char value, size_t size, void *queue) {
    return is_hip() ? hipMemsetD8Async(to, value, size, queue) : cuMemsetD8Async(ADDRESS(to), value, size, queue);
}

int copy_2d(bool up, char *host, size_t host_pitch, char *address, size_t pitch, size_t width, size_t rows) {
    hr_cu_copy_side here = {.memory_type = HR_CU_MEMORYTYPE_HOST, .host = host, .pitch = host_pitch};
    hr_cu_copy_side there = {.memory_type = HR_CU_MEMORYTYPE_DEVICE, .device = ADDRESS(address), .pitch = pitch};

    if (!is_hip())
        return cuMemcpy2DAsync_v2(&(hr_cu_copy_2d){up ? here : there, up ? there : here, width, rows}, stream);
    return up ? hipMemcpy2DAsync(address, pitch, host, host_pitch, width, rows, HR_hipMemcpyHostToDevice, stream)
              : hipMemcpy2DAsync(host, host_pitch, address, pitch, width, rows, HR_hipMemcpyDeviceToHost, stream);
}
