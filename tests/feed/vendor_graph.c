#include "vendor_graph.h"

#include "base/os_library.h"
#include "device/conformance/engine.h"
#include "rig.h"

static hr_function find(const char *cuda_name, const char *hip_name) {
    hr_device_kind kind = hr_device_describe(device)->kind;
    const hr_driver_info *driver = NULL;
    void *library = NULL;

    assert_ok(hr_driver_probe(kind, &driver));
    assert_ok(hr_library_open(driver->library, &library));
    return hr_library_function(library, kind == HR_DEVICE_HIP ? hip_name : cuda_name);
}

/* The vendors' graph calls differ only in their prefix. */
#define CALL(name, parameters, ...)                                                                                    \
    do {                                                                                                               \
        engine_bind();                                                                                                 \
        assert_int_equal(((int(*) parameters)find("cu" #name, "hip" #name))(__VA_ARGS__),                              \
                         0); /* NOLINT(*-macro-parentheses) */                                                         \
        engine_unbind();                                                                                               \
    } while (0)

void *vendor_graph_create(void *native_stream) {
    void *recorded = NULL;
    void *graph = NULL;

    CALL(StreamEndCapture, (void *, void **), native_stream, &recorded);
    CALL(GraphInstantiateWithFlags, (void **, void *, unsigned long long), &graph, recorded, 0);
    CALL(GraphDestroy, (void *), recorded);
    return graph;
}

void vendor_graph_launch(void *graph, void *native_stream) {
    CALL(GraphLaunch, (void *, void *), graph, native_stream);
}
void vendor_graph_destroy(void *graph) { CALL(GraphExecDestroy, (void *), graph); }
