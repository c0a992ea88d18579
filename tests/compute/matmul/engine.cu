// A CUDA engine with its own allocator, streams, BLAS handles and graphs, which takes only its workspaces from
// headrace.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "headrace/headrace.h"

#define REQUIRE(condition)                                                                                             \
    do {                                                                                                               \
        if (condition) break;                                                                                          \
        std::fprintf(stderr, "line %d: %s failed; headrace last said '%s'\n", __LINE__, #condition, hr_last_error());  \
        std::exit(1);                                                                                                  \
    } while (0)
#define OK(call) REQUIRE((call) == 0)

namespace {

// Deep, so that both libraries split it through their workspaces. Small integers make every sum exact.
constexpr int SIDE = 16, DEPTH = 32768, ROUNDS = 10, SKIPPED = 77;
constexpr size_t INPUT = size_t{SIDE} * DEPTH, OUTPUT = size_t{SIDE} * SIDE;
constexpr float ONE = 1;

struct Arena {
    float *start = nullptr;
    size_t used = 0;

    float *take(const std::vector<float> &values) {
        float *place = start + used;

        used += values.size();
        OK(cudaMemcpy(place, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
        return place;
    }
};

// out += a * transpose(b), all row-major.
struct Product {
    float *a, *b, *out;
    std::vector<float> once = std::vector<float>(OUTPUT);

    Product(Arena &arena, unsigned seed) {
        std::vector<float> inputs(2 * INPUT);

        for (float &value : inputs) value = float((seed = seed * 1664525 + 1013904223) >> 29) - 3.5f;
        a = arena.take(inputs);
        b = a + INPUT;
        out = arena.take(once);
        for (size_t i = 0; i < OUTPUT * DEPTH; i++) {
            size_t at = i / DEPTH, depth = i % DEPTH;

            once[at] += inputs[at / SIDE * DEPTH + depth] * inputs[INPUT + at % SIDE * DEPTH + depth];
        }
    }

    void require_added(int times) const {
        std::vector<float> got(OUTPUT);

        OK(cudaMemcpy(got.data(), out, OUTPUT * sizeof(float), cudaMemcpyDeviceToHost));
        for (size_t i = 0; i < OUTPUT; i++) REQUIRE(got[i] == once[i] * float(times));
    }
};

struct Engine {
    cudaStream_t natives[2];
    cublasHandle_t blas;
    cublasLtHandle_t lt;
    cublasLtMatmulDesc_t description;
    cublasLtMatrixLayout_t input_layout, output_layout;
    cublasLtMatmulHeuristicResult_t choice;
    hr_device *device;
    hr_stream *streams[2];
    hr_span blas_workspace, lt_workspace;

    Engine() {
        OK(hr_device_open("cuda:0", nullptr, &device));
        for (int i = 0; i < 2; i++) {
            OK(cudaStreamCreateWithFlags(&natives[i], cudaStreamNonBlocking));
            OK(hr_stream_wrap(device, natives[i], &streams[i]));
        }
        OK(cublasCreate(&blas));
        OK(cublasLtCreate(&lt));
        OK(hr_workspace_bind(streams[0], blas));
        OK(hr_workspace_get(streams[0], blas, HR_WORKSPACE_BLAS, &blas_workspace));
        OK(hr_workspace_get(streams[0], lt, HR_WORKSPACE_BLASLT, &lt_workspace));
        choose_algorithm();
    }

    ~Engine() {
        OK(cublasLtMatmulDescDestroy(description));
        OK(cublasLtMatrixLayoutDestroy(input_layout));
        OK(cublasLtMatrixLayoutDestroy(output_layout));
        OK(cublasLtDestroy(lt));
        OK(cublasDestroy(blas));
        for (int i = 0; i < 2; i++) {
            hr_stream_destroy(streams[i]);
            OK(cudaStreamDestroy(natives[i]));
        }
        hr_device_close(device);
    }

    void choose_algorithm() {
        const cublasOperation_t transposed = CUBLAS_OP_T;
        cublasLtMatmulPreference_t preference;
        int found = 0;

        OK(cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F));
        OK(cublasLtMatmulDescSetAttribute(description, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed));
        OK(cublasLtMatrixLayoutCreate(&input_layout, CUDA_R_32F, DEPTH, SIDE, DEPTH));
        OK(cublasLtMatrixLayoutCreate(&output_layout, CUDA_R_32F, SIDE, SIDE, SIDE));
        OK(cublasLtMatmulPreferenceCreate(&preference));
        OK(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                &lt_workspace.size, sizeof lt_workspace.size));
        OK(cublasLtMatmulAlgoGetHeuristic(lt, description, input_layout, input_layout, output_layout, output_layout,
                                          preference, 1, &choice, &found));
        OK(cublasLtMatmulPreferenceDestroy(preference));
        REQUIRE(found == 1);
    }

    void add_by_blas(const Product &p) const {
        OK(cublasSgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, SIDE, SIDE, DEPTH, &ONE, p.b, DEPTH, p.a, DEPTH, &ONE, p.out,
                       SIDE));
    }

    void add_by_lt(const Product &p) const {
        OK(cublasLtMatmul(lt, description, &ONE, p.b, input_layout, p.a, input_layout, &ONE, p.out, output_layout,
                          p.out, output_layout, &choice.algo, lt_workspace.address, lt_workspace.size, natives[0]));
    }

    void add_by_headrace(const Product &p) const {
        hr_product product = {sizeof product, HR_DTYPE_F32, SIDE, SIDE, DEPTH, false, true};

        product.beta = 1;
        OK(hr_matmul({p.out, OUTPUT * sizeof(float), device}, {p.a, INPUT * sizeof(float), device},
                     {p.b, INPUT * sizeof(float), device}, &product, streams[0]));
    }

    void add_three_ways(const Product &p) const {
        add_by_blas(p);
        add_by_lt(p);
        add_by_headrace(p);
    }

    cudaGraphExec_t capture(const Product &p) const {
        cudaGraph_t graph;
        cudaGraphExec_t executable;

        OK(cudaStreamBeginCapture(natives[0], cudaStreamCaptureModeGlobal));
        add_three_ways(p);
        OK(cudaStreamEndCapture(natives[0], &graph));
        OK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
        OK(cudaGraphDestroy(graph));
        return executable;
    }

    size_t workspaces() const {
        hr_memory_usage usage = {sizeof usage};

        OK(hr_device_usage(device, &usage));
        return usage.workspaces / lt_workspace.size;
    }

    // Whether cuBLAS really works in the memory that it was bound to.
    bool blas_writes_its_workspace(const Product &p) const {
        std::vector<unsigned char> before(blas_workspace.size, 0x5a), after(blas_workspace.size);

        OK(hr_upload(blas_workspace, before.data(), before.size()));
        add_by_blas(p);
        OK(cudaDeviceSynchronize());
        OK(hr_download(after.data(), blas_workspace, after.size()));
        return before != after;
    }
};

void replay_on_two_streams(const Engine &engine, const Product *products) {
    hr_workspace_hold *hold;

    OK(hr_workspace_hold_create(engine.streams[0], &hold));
    cudaGraphExec_t graphs[] = {engine.capture(products[0]), engine.capture(products[1])};
    for (int i = 0; i < 2 * ROUNDS; i++) {
        OK(hr_workspace_enter(hold, engine.streams[i % 2]));
        OK(cudaGraphLaunch(graphs[i % 2], engine.natives[i % 2]));
        OK(hr_workspace_leave(hold, engine.streams[i % 2]));
    }
    OK(cudaDeviceSynchronize());
    for (cudaGraphExec_t graph : graphs) OK(cudaGraphExecDestroy(graph));
    hr_workspace_hold_destroy(hold);
}

void run(bool unified) {
    Arena arena;

    OK(setenv("HEADRACE_UNIFIED_WORKSPACE", unified ? "1" : "0", 1));
    OK(cudaMalloc(&arena.start, 2 * (2 * INPUT + OUTPUT) * sizeof(float)));
    const Product products[] = {{arena, 1}, {arena, 2}};
    OK(cudaDeviceSynchronize());
    const Engine engine;
    std::printf("HEADRACE_UNIFIED_WORKSPACE=%d: cuBLAS has %p and cuBLASLt %p, of which it wants %zu bytes\n", unified,
                engine.blas_workspace.address, engine.lt_workspace.address, engine.choice.workspaceSize);
    REQUIRE((engine.blas_workspace.address == engine.lt_workspace.address) == unified);
    std::printf("  cuBLAS writes to its workspace: %s\n", engine.blas_writes_its_workspace(products[0]) ? "yes" : "no");
    engine.add_by_lt(products[1]);

    // Without this, the stream's first hr_matmul() comes inside a global capture.
    if (unified) OK(hr_matmul_prepare(engine.streams[0]));
    replay_on_two_streams(engine, products);
    for (const Product &product : products) product.require_added(1 + 3 * ROUNDS);
    for (int i = 0; i < 2 * ROUNDS; i++) engine.add_three_ways(products[i % 2]);
    OK(cudaDeviceSynchronize());
    for (const Product &product : products) product.require_added(1 + 6 * ROUNDS);
    std::printf("  interleaved calls are exact, eagerly and in two graphs on two streams; workspaces: %zu\n",
                engine.workspaces());

    REQUIRE(engine.workspaces() == (unified ? 1 : 3));
    for (void *handle : {(void *)engine.blas, (void *)engine.lt, (void *)nullptr})
        OK(hr_workspace_release(engine.streams[0], handle));
    REQUIRE(engine.workspaces() == 0);
    OK(cudaFree(arena.start));
}

} // namespace

int main() {
    int count = 0;
    cudaError_t error = cudaGetDeviceCount(&count);

    if (error != cudaSuccess || count == 0) {
        std::printf("skipped: the CUDA runtime finds no GPU (%s)\n", cudaGetErrorName(error));
        return SKIPPED;
    }
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    run(true);
    run(false);
    std::puts("passed");
}
