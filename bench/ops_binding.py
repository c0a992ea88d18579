"""The built-in operations on PyTorch tensors, through ctypes, for the benchmark and the tests.

The library is the one in the folder that HEADRACE_BUILD names, or in build/.
"""

import ctypes
import functools
import os
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

DTYPES = {torch.uint8: 5, torch.float16: 14, torch.bfloat16: 15, torch.float32: 18, torch.float64: 20}
MODES = {"nearest": 0, "nearest-exact": 1}
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}


class Span(ctypes.Structure):
    _fields_ = (("address", c_void_p), ("size", c_size_t), ("device", c_void_p))


class Setting(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_uint64))


class Upsampling(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *((name, c_int) for name in ("dtype", "layout", "mode")),
        *((name, c_size_t) for name in ("batch", "channels", "height", "width", "out_height", "out_width")),
        *((name, c_double) for name in ("scale_height", "scale_width")),
    )


PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "hr_last_error": (c_char_p,),
    "hr_device_open": (c_int, c_char_p, c_void_p, POINTER(c_void_p)),
    "hr_device_close": (None, c_void_p),
    "hr_device_setting": (POINTER(Setting), c_void_p, c_size_t),
    "hr_stream_wrap": (c_int, c_void_p, c_void_p, POINTER(c_void_p)),
    "hr_stream_destroy": (None, c_void_p),
    "hr_op_fill": (c_int, Span, c_double, c_int, c_size_t, c_void_p),
    "hr_op_add": (c_int, Span, Span, Span, c_int, c_size_t, c_void_p),
    "hr_op_multiply": (c_int, Span, Span, Span, c_int, c_size_t, c_void_p),
    "hr_op_scale": (c_int, Span, Span, c_double, c_int, c_size_t, c_void_p),
    "hr_op_cast": (c_int, Span, c_int, Span, c_int, c_size_t, c_void_p),
    "hr_op_upsample": (c_int, Span, Span, POINTER(Upsampling), c_void_p),
    "hr_op_upsample_size": (c_int, POINTER(Upsampling), *[POINTER(c_size_t)] * 3),
}


@functools.cache
def library() -> ctypes.CDLL:
    build = os.environ.get("HEADRACE_BUILD") or Path(__file__).resolve().parents[1] / "build"
    loaded = ctypes.CDLL(str(Path(build).resolve() / "libheadrace.so"))
    for name, (result, *parameters) in PROTOTYPES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    return loaded


def call(name: str, *arguments: Any) -> None:
    if getattr(library(), name)(*arguments) != 0:
        raise RuntimeError(f"{name}: {library().hr_last_error().decode()}")


def upsampling(
    images: Tensor,
    layout: str,
    mode: str = "nearest",
    size: tuple[int, int] | None = None,
    scale_factor: tuple[float, float] | None = None,
) -> Upsampling:
    kinds = DTYPES[images.dtype], list(LAYOUTS).index(layout), MODES[mode]
    return Upsampling(ctypes.sizeof(Upsampling), *kinds, *images.shape, *(size or (0, 0)), *(scale_factor or (0, 0)))


def upsampled_shape(request: Upsampling) -> tuple[int, int, int, int]:
    height, width = c_size_t(), c_size_t()
    call("hr_op_upsample_size", request, byref(height), byref(width), None)
    return request.batch, request.channels, height.value, width.value


class Operations:
    """An open device, which works on the stream that is PyTorch's current one when it opens."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.device, self.stream = c_void_p(), c_void_p()
        native = None if name == "cpu" else torch.cuda.current_stream(name).cuda_stream
        call("hr_device_open", name.encode(), None, byref(self.device))
        call("hr_stream_wrap", self.device, native, byref(self.stream))

    def close(self) -> None:
        library().hr_stream_destroy(self.stream)
        library().hr_device_close(self.device)

    def settings(self) -> dict[str, int]:
        found: dict[str, int] = {}
        while setting := library().hr_device_setting(self.device, len(found)):
            found[setting.contents.name.decode()] = setting.contents.value
        return found

    def span(self, tensor: Tensor) -> Span:
        return Span(tensor.data_ptr(), tensor.nbytes, self.device)

    def fill(self, out: Tensor, value: float) -> None:
        call("hr_op_fill", self.span(out), value, DTYPES[out.dtype], out.numel(), self.stream)

    def add(self, out: Tensor, a: Tensor, b: Tensor) -> None:
        call("hr_op_add", *map(self.span, (out, a, b)), DTYPES[out.dtype], out.numel(), self.stream)

    def multiply(self, out: Tensor, a: Tensor, b: Tensor) -> None:
        call("hr_op_multiply", *map(self.span, (out, a, b)), DTYPES[out.dtype], out.numel(), self.stream)

    def scale(self, out: Tensor, a: Tensor, factor: float) -> None:
        call("hr_op_scale", self.span(out), self.span(a), factor, DTYPES[out.dtype], out.numel(), self.stream)

    def cast(self, out: Tensor, a: Tensor) -> None:
        call("hr_op_cast", self.span(out), DTYPES[out.dtype], self.span(a), DTYPES[a.dtype], out.numel(), self.stream)

    def upsample(self, out: Tensor, images: Tensor, request: Upsampling) -> None:
        call("hr_op_upsample", self.span(out), self.span(images), request, self.stream)


def bits(tensor: Tensor) -> Tensor:
    """The same memory as integers, which compare equal only if every bit is."""
    return tensor.view({1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.itemsize])
