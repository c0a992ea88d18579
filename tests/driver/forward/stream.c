/* HIP's streams, events and capture, over CUDA's. Handles pass through, those of the default streams too. */
#include "forward.h"

int hipStreamCreateWithFlags(void **stream, unsigned flags) { FORWARD(cu.cuStreamCreate(stream, flags)); }
int hipStreamDestroy(void *stream) { FORWARD(cu.cuStreamDestroy_v2(stream)); }
int hipStreamSynchronize(void *stream) { FORWARD(cu.cuStreamSynchronize(stream)); }
int hipStreamQuery(void *stream) { FORWARD(cu.cuStreamQuery(stream)); }
int hipStreamWaitEvent(void *stream, void *event, unsigned flags) {
    FORWARD(cu.cuStreamWaitEvent(stream, event, flags));
}

int hipLaunchHostFunc(void *stream, hr_hip_host_function function, void *user) {
    FORWARD(cu.cuLaunchHostFunc(stream, function, user));
}

int hipEventCreateWithFlags(void **event, unsigned flags) { FORWARD(cu.cuEventCreate(event, flags)); }
int hipEventDestroy(void *event) { FORWARD(cu.cuEventDestroy_v2(event)); }
int hipEventRecord(void *event, void *stream) { FORWARD(cu.cuEventRecord(event, stream)); }
int hipEventQuery(void *event) { FORWARD(cu.cuEventQuery(event)); }
int hipEventSynchronize(void *event) { FORWARD(cu.cuEventSynchronize(event)); }

int hipThreadExchangeStreamCaptureMode(int *mode) { FORWARD(cu.cuThreadExchangeStreamCaptureMode(mode)); }
int hipStreamIsCapturing(void *stream, int *status) { FORWARD(cu.cuStreamIsCapturing(stream, status)); }
int hipStreamBeginCapture(void *stream, int mode) { FORWARD(cu.cuStreamBeginCapture_v2(stream, mode)); }
int hipStreamEndCapture(void *stream, void **graph) { FORWARD(cu.cuStreamEndCapture(stream, graph)); }
int hipGraphDestroy(void *graph) { FORWARD(cu.cuGraphDestroy(graph)); }
int hipGraphLaunch(void *executable, void *stream) { FORWARD(cu.cuGraphLaunch(executable, stream)); }
int hipGraphExecDestroy(void *executable) { FORWARD(cu.cuGraphExecDestroy(executable)); }

int hipGraphInstantiateWithFlags(void **executable, void *graph, unsigned long long flags) {
    FORWARD(cu.cuGraphInstantiateWithFlags(executable, graph, flags));
}

int hipStreamGetCaptureInfo_v2(void *stream, int *status, unsigned long long *id, void **graph,
                               const hr_hip_graph_node **last_nodes, size_t *last_node_count) {
    uint64_t number = 0;
    int code = forward_bind();

    if (code == 0) code = cu.cuStreamGetCaptureInfo_v2(stream, status, &number, graph, last_nodes, last_node_count);
    if (id) *id = number;
    return forward_result(code);
}
