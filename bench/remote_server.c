/* Serves a folder on loopback as an object store would: each connection is slow, each request is delayed, and all
 * share one link. It prints its port, and ends when its stdin closes.
 * usage: bench_remote_server FOLDER CONNECTION_BYTES_PER_S TOTAL_BYTES_PER_S DELAY_MS STALL_ONE_IN STALL_MS */
#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A sender that wakes late may make up this much time, so that the timer's slack is not lost from its rate. */
enum { SLICE = 256 * 1024, SLACK_NS = 1000000, MILLISECOND = 1000000, SECOND = 1000000000 };

static uint64_t connection_rate, total_rate, delay_ms, stall_one_in, stall_ms;
static _Atomic uint64_t link_free_at, requests;

static uint64_t now(void) {
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static void sleep_until(uint64_t when) {
    struct timespec time = {(time_t)(when / SECOND), (long)(when % SECOND)};

    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* When the link will have carried `size` more bytes. */
static uint64_t book_link(uint64_t size) {
    uint64_t before = link_free_at;
    uint64_t after;

    do {
        after = later(before, now() - SLACK_NS) + size * SECOND / total_rate;
    } while (!atomic_compare_exchange_weak(&link_free_at, &before, after));
    return after;
}

static bool send_range(int peer, int file, uint64_t begin, uint64_t end) {
    uint64_t due = now();

    for (off_t at = (off_t)begin; (uint64_t)at < end;) {
        uint64_t size = end - (uint64_t)at < SLICE ? end - (uint64_t)at : SLICE;

        due = later(due, now() - SLACK_NS) + size * SECOND / connection_rate;
        sleep_until(later(due, book_link(size)));
        if (sendfile(peer, file, &at, size) <= 0) return false;
    }
    return true;
}

static bool answer(int peer, char *request) {
    static const char range_mark[] = "\nRange: bytes=";
    char *range = strcasestr(request, range_mark);
    char *path = strchr(request, '/');
    struct stat facts;

    if (!range || !path) return false;
    uint64_t begin = strtoull(range + strlen(range_mark), &range, 10);
    uint64_t end = strtoull(range + 1, NULL, 10) + 1;
    bool stalls = stall_one_in && ++requests % stall_one_in == 0;
    sleep_until(now() + (delay_ms + (stalls ? stall_ms : 0)) * MILLISECOND);

    path[strcspn(path, "? ")] = '\0';
    int file = open(strrchr(path, '/') + 1, O_RDONLY);
    if (file < 0 || fstat(file, &facts) != 0) return dprintf(peer, "HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n") > 0;
    if (end > (uint64_t)facts.st_size) end = (uint64_t)facts.st_size;
    bool sent = dprintf(peer,
                        "HTTP/1.1 206 Part\r\nETag: \"1\"\r\nContent-Length: %" PRIu64
                        "\r\nContent-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n\r\n",
                        end - begin, begin, end - 1, (uint64_t)facts.st_size) > 0 &&
                send_range(peer, file, begin, end);
    close(file);
    return sent;
}

static void *serve(void *argument) {
    int peer = *(int *)argument;
    char request[16384];
    size_t size = 0;

    free(argument);
    setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    for (ssize_t got; (got = read(peer, request + size, sizeof request - 1 - size)) > 0;) {
        size += (size_t)got;
        request[size] = '\0';
        if (!strstr(request, "\r\n\r\n")) continue;
        if (!answer(peer, request)) break;
        size = 0;
    }
    close(peer);
    return NULL;
}

static void *accept_all(void *listener) {
    for (int *peer; (peer = malloc(sizeof *peer));) {
        pthread_t thread;

        *peer = accept(*(int *)listener, NULL, NULL);
        if (*peer < 0 || pthread_create(&thread, NULL, serve, peer) != 0) break;
        pthread_detach(thread);
    }
    perror("bench_remote_server");
    _exit(1);
}

int main(int argc, char **argv) {
    uint64_t *settings[] = {&connection_rate, &total_rate, &delay_ms, &stall_one_in, &stall_ms};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    pthread_t thread;

    if (argc != 7 || chdir(argv[1]) != 0) return 2;
    for (int i = 0; i < 5; i++) *settings[i] = strtoull(argv[i + 2], NULL, 10);
    signal(SIGPIPE, SIG_IGN);
    if (bind(listener, (struct sockaddr *)&address, size) != 0 || listen(listener, 4096) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0 ||
        pthread_create(&thread, NULL, accept_all, &listener) != 0) {
        perror("bench_remote_server");
        return 1;
    }
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    while (getchar() != EOF) continue;
    _exit(0);
}
