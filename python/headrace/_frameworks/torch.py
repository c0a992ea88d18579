"""PyTorch's devices, streams and allocator."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from headrace import _native
from headrace._frameworks import torch_cache as _torch_cache
from headrace._loading.catalogue import DTYPE_NAMES, Framework, Shape
from headrace._native import HeadraceError

Device: TypeAlias = str | int | torch.device | None

_GPU_KIND = "hip" if torch.version.hip else "cuda" if torch.version.cuda else None


def _parse(device: Device) -> tuple[str, int]:
    """The kind of a device ("cpu", "cuda" or "hip") and its index."""
    if isinstance(device, torch.device):
        if device.type == "cpu":
            return "cpu", 0
        if device.type == "cuda" and device.index is None and torch.cuda.is_available():
            return "cuda", torch.cuda.current_device()
        device = str(device)
    if device is None or device == "cpu":
        return "cpu", 0
    if isinstance(device, int) and device >= 0:
        return "cuda", int(device)
    if isinstance(device, str):
        kind, colon, index = device.partition(":")
        if kind in ("cuda", "hip"):
            if colon and not (index.isascii() and index.isdigit()):
                raise ValueError(f"device {device!r} is invalid: a number must follow the colon")
            return kind, int(index or 0)
    raise HeadraceError(f'device {device!r} is invalid: headrace loads onto "cpu", "cuda:N" or "hip:N"')


def best_device() -> torch.device:
    """PyTorch's current GPU if it has one, and else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_memory(tensor: object) -> bool:
    """False also for a wrapper such as DTensor, whose data is elsewhere."""
    return (
        isinstance(tensor, torch.Tensor)
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.layout == torch.strided
        and not (torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_nested)
    )


def extent(tensor: torch.Tensor) -> int:
    """The bytes from a tensor's first element to the end of its last."""
    if tensor.is_contiguous():
        return tensor.nbytes
    last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()


def _is_backed(tensor: torch.Tensor) -> bool:
    """FSDP and others free a storage and keep its tensors."""
    end = int(tensor.storage_offset()) * tensor.element_size() + extent(tensor)
    return not tensor.numel() or end <= tensor.untyped_storage().nbytes()


def is_plain(tensor: Any) -> bool:
    return has_memory(tensor) and _is_backed(tensor)


class Torch(Framework[torch.Tensor]):
    max_rank = sys.maxsize

    def __init__(self, device: Device) -> None:
        kind, index = _parse(device)
        self._prototypes: dict[str, torch.Tensor] = {}
        if kind == "cpu":
            self.device = "cpu"
            self._target = torch.device("cpu")
            return
        # ROCm builds of PyTorch call their devices "cuda".
        if _GPU_KIND is None or kind not in ("cuda", _GPU_KIND):
            raise RuntimeError(f"device {kind}:{index} is absent: PyTorch {torch.__version__} was built without it")
        self.device = f"{_GPU_KIND}:{index}"
        _native.open_device(self.device)  # says what was looked for, where PyTorch would wrap a large index round
        self._target = torch.device("cuda", index)
        self.group_size = _torch_cache.LARGEST_SEGMENT

    def expect(self, sizes: Sequence[int]) -> None:
        _torch_cache.stock(self._target, sizes)

    def stream(self) -> int | None:
        return None if self.device == "cpu" else torch.cuda.current_stream(self._target).cuda_stream

    def synchronize(self) -> None:
        if self.device != "cpu":
            torch.cuda.current_stream(self._target).synchronize()

    def adopt(self, tensor: torch.Tensor, stream: int | None) -> torch.Tensor:
        if stream != self.stream():
            tensor.record_stream(torch.cuda.current_stream(self._target))
        if tensor.is_inference() == torch.is_inference_mode_enabled():
            return tensor
        # A tensor keeps the mode that it was made in, and its storage has none.
        made_now = torch.empty(0, dtype=torch.uint8, device=self._target).view(tensor.dtype)
        return made_now.set_(tensor.untyped_storage(), 0, tensor.shape, tensor.stride())

    def check_destination(self, tensor: torch.Tensor) -> None:
        if tensor.device != self._target or not tensor.is_contiguous():
            raise ValueError(f"its destination must be a contiguous tensor on {self._target}")

    def _prototype(self, dtype: str) -> torch.Tensor:
        if dtype in self._prototypes:
            return self._prototypes[dtype]
        torch_dtype = getattr(torch, DTYPE_NAMES.get(dtype, ""), None)
        if torch_dtype is None:
            raise HeadraceError(f"PyTorch {torch.__version__} has no type for {dtype}")
        prototype = torch.empty(0, dtype=torch.uint8, device=self._target).view(torch_dtype)
        if prototype.device != self._target:
            raise RuntimeError(f"torch.empty was asked for {self._target} and gave a tensor on {prototype.device}")
        self._prototypes[dtype] = prototype
        return prototype

    def allocator(self, dtype: str) -> Callable[[Shape], torch.Tensor]:
        prototype = self._prototype(dtype)
        if dtype == "F4":  # deterministic mode fills new tensors, and cannot fill this type
            new_bytes = self._prototype("U8").new_empty
            return lambda shape: new_bytes(shape).view(prototype.dtype)
        return prototype.new_empty  # has no keywords to parse, so it is quicker than torch.empty

    def empty(self, dtype: str, shape: Shape) -> torch.Tensor:
        prototype = self._prototype(dtype)
        try:
            return prototype.reshape(shape).detach()  # new_empty would refuse strides that overflow
        except (TypeError, RuntimeError):
            raise ValueError(f"PyTorch cannot hold the shape {list(shape)}") from None

    def explain(self, error: Exception, subject: str) -> Exception:
        if isinstance(error, torch.cuda.OutOfMemoryError):
            return type(error)(f"{subject} does not fit on {self._target}: {error}")
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error):
            error = MemoryError(error)
        return super().explain(error, subject)
