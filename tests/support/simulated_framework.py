"""A framework of the least kind, on the simulated driver. It stands in for PyTorch, which cannot run there."""

import ctypes
import math
import os

from headrace._loading import catalogue as _catalogue

HIP = os.environ["HEADRACE_SIM_PROFILE"] in ("mi300", "strix-halo")
DEVICE = "hip:0" if HIP else "cuda:0"
library = ctypes.CDLL("libamdhip64.so.7" if HIP else "libcuda.so.1")


def call(cuda_name, hip_name, *arguments):
    name = hip_name if HIP else cuda_name
    result = getattr(library, name)(*arguments)
    if result != 0:
        raise RuntimeError(f"{name} gave {result}")


class Block:
    """Device memory with a fill still queued, as when a stream-ordered allocator reuses a block."""

    def __init__(self, stream, size):
        self.nbytes, self.address = size, ctypes.c_void_p()
        call("cuMemAlloc_v2", "hipMalloc", ctypes.byref(self.address), ctypes.c_size_t(size))
        call("cuMemsetD8Async", "hipMemsetD8Async", self.address, 7, ctypes.c_size_t(size), stream)

    def data_ptr(self):
        return self.address.value

    def read(self):
        call("cuCtxSynchronize", "hipDeviceSynchronize")
        content = ctypes.create_string_buffer(self.nbytes)
        assert library.sim_peek(self.address, content, ctypes.c_size_t(self.nbytes)) & 1
        return content.raw

    def __del__(self):
        call("cuCtxSynchronize", "hipDeviceSynchronize")
        call("cuMemFree_v2", "hipFree", self.address)


class Simulated(_catalogue.Framework):
    """For tensors of U8. As a context manager it holds the context and the stream."""

    device = DEVICE
    max_rank = 8

    def __init__(self, side_stream=False):
        self.side_stream, self.handle = side_stream, ctypes.c_void_p()

    def __enter__(self):
        call("cuInit", "hipInit", 0)
        if not HIP:
            context = ctypes.c_void_p()
            call("cuDevicePrimaryCtxRetain", None, ctypes.byref(context), 0)
            call("cuCtxSetCurrent", None, context)
        if self.side_stream:
            call("cuStreamCreate", "hipStreamCreateWithFlags", ctypes.byref(self.handle), 1)
        return self

    def __exit__(self, *_):
        if self.side_stream:
            call("cuStreamDestroy_v2", "hipStreamDestroy", self.handle)
        if not HIP:
            call("cuDevicePrimaryCtxRelease_v2", None, 0)

    def stream(self):
        return self.handle.value or 0

    def allocator(self, dtype):
        return lambda shape: Block(self.handle, math.prod(shape))

    def load(self, path, **options):
        return _catalogue.load_checkpoint(path, self, single_file=True, **options)
