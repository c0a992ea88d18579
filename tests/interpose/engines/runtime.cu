// The CUDA runtime's copies: their forms, their order against slow kernels, their error codes, and a reset.
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define OK(call) require(call, #call)

static const size_t words = 6 << 20;
static const size_t bytes = words * sizeof(unsigned);
static const size_t pitch = 8192, width = 8000, rows = bytes / pitch;
static std::vector<unsigned> given(words), got(words);
static unsigned *device;

static void require(cudaError_t code, const char *call) {
    if (code == cudaSuccess) return;
    fprintf(stderr, "%s gave %s\n", call, cudaGetErrorName(code));
    _Exit(1);
}

__global__ void add_late(unsigned *values, unsigned amount) {
    for (long long start = clock64(); clock64() - start < 20000000;) continue;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < words; i += gridDim.x * blockDim.x) values[i] += amount;
}

static void add(unsigned amount, cudaStream_t stream) { add_late<<<32, 256, 0, stream>>>(device, amount); }

static void show(const char *label) {
    unsigned long long sum = 0;

    for (unsigned &value : got) sum = sum * 1000003 + value, value = 0;
    printf("%s %016llx\n", label, sum);
}

static void show_code(const char *label, cudaError_t code) {
    printf("%s %s, then %s\n", label, cudaGetErrorName(code), cudaGetErrorName(cudaGetLastError()));
}

static void copy_3d(void *to, void *from) {
    cudaMemcpy3DParms copy = {};

    copy.srcPtr = make_cudaPitchedPtr(from, pitch, width, rows / 8);
    copy.dstPtr = make_cudaPitchedPtr(to, pitch, width, rows / 8);
    copy.extent = make_cudaExtent(width, rows / 8, 8);
    copy.kind = cudaMemcpyDefault;
    OK(cudaMemcpy3D(&copy));
}

static void forms() {
    OK(cudaMemcpy(device, given.data(), bytes, cudaMemcpyHostToDevice));
    add(1, 0);
    OK(cudaMemcpy(got.data(), device, bytes, cudaMemcpyDeviceToHost));
    show("plain");
    add(2, 0);
    OK(cudaMemcpy(device + 1, given.data(), bytes - 4, cudaMemcpyDefault));
    OK(cudaMemcpy(got.data(), device, bytes, cudaMemcpyDefault));
    show("inferred");
    OK(cudaMemcpy2D(device, pitch, given.data(), width, width, rows, cudaMemcpyHostToDevice));
    OK(cudaMemcpy2DAsync(got.data(), pitch, device + 2, pitch, width, rows, cudaMemcpyDeviceToHost));
    OK(cudaStreamSynchronize(0));
    show("2D");
    copy_3d(device, given.data() + 3);
    copy_3d(got.data(), device);
    show("3D");
}

static void order() {
    cudaStream_t blocking;
    unsigned *pooled;

    OK(cudaStreamCreate(&blocking));
    for (cudaStream_t other : {blocking, cudaStreamPerThread}) {
        add(3, cudaStreamLegacy);
        OK(cudaMemcpyAsync(got.data(), device, bytes, cudaMemcpyDeviceToHost, other));
        OK(cudaStreamSynchronize(other));
        show("after the legacy stream");
        add(4, other);
        OK(cudaMemcpyAsync(got.data(), device, bytes, cudaMemcpyDeviceToHost, cudaStreamLegacy));
        OK(cudaStreamSynchronize(cudaStreamLegacy));
        show("after a blocking stream");
    }
    OK(cudaMallocAsync(&pooled, bytes, blocking));
    OK(cudaMemcpyAsync(pooled, given.data(), bytes, cudaMemcpyHostToDevice, blocking));
    OK(cudaMemcpyAsync(got.data(), pooled, bytes, cudaMemcpyDeviceToHost, blocking));
    OK(cudaFreeAsync(pooled, blocking));
    OK(cudaStreamSynchronize(blocking));
    show("stream-ordered memory");
    OK(cudaStreamDestroy(blocking));
}

static cudaError_t upload(size_t size) { return cudaMemcpy(device, given.data(), size, cudaMemcpyHostToDevice); }

static void captures() {
    for (unsigned flags : {cudaStreamDefault, cudaStreamNonBlocking}) {
        for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal}) {
            for (bool elsewhere : {false, true}) {
                auto attempt = [] { show_code("  a copy", upload(bytes)); };
                cudaStream_t stream;
                cudaGraph_t graph = nullptr;

                printf("a capture with flags %u in mode %d, %s\n", flags, mode, elsewhere ? "elsewhere" : "here");
                OK(cudaStreamCreateWithFlags(&stream, flags));
                OK(cudaStreamBeginCapture(stream, mode));
                elsewhere ? std::thread(attempt).join() : attempt();
                show_code("  its end", cudaStreamEndCapture(stream, &graph));
                if (graph) OK(cudaGraphDestroy(graph));
                OK(cudaStreamDestroy(stream));
            }
        }
    }
}

static void mistakes() {
    show_code("past the end", cudaMemcpy(device + 1024, given.data(), bytes, cudaMemcpyHostToDevice));
    show_code("no source", cudaMemcpy(device, nullptr, bytes, cudaMemcpyHostToDevice));
    show_code("the wrong way", cudaMemcpy(given.data(), got.data(), bytes, cudaMemcpyHostToDevice));
    show_code("a narrow pitch", cudaMemcpy2D(device, 100, given.data(), width, width, rows, cudaMemcpyHostToDevice));
    OK(cudaMemcpy(got.data(), device, bytes, cudaMemcpyDeviceToHost));
    show("after the mistakes");
}

int main() {
    for (size_t i = 0; i < words; i++) given[i] = (unsigned)i * 2654435761u;
    for (int round = 0; round < 2; round++) {
        if (round > 0) OK(cudaDeviceReset());
        OK(cudaMalloc(&device, bytes));
        forms();
        order();
    }
    captures();
    mistakes();
    atexit([] {
        OK(cudaMemcpy(got.data(), device, bytes, cudaMemcpyDeviceToHost));
        show("at exit");
    });
}
