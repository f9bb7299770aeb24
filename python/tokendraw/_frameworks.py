"""What the native module asks of array frameworks. It imports none but NumPy."""

import math
import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

# The native module imports this one while it loads, so it is looked up at each use.
import tokendraw

Shape = list[int]

NO_GPU = -1
INT32_RANGE = (-(2**31), 2**31 - 1)
DLPACK_CUDA_TYPES = (2, 13)  # Device and managed memory.
DLPACK_DEFAULT_STREAM = 1
DLPACK_NO_STREAM = -1


def parse_device(device: object) -> int | None:
    """The index of a GPU, or NO_GPU, or None for the current GPU."""
    match = re.fullmatch(r"(cpu)|cuda(?::([0-9]+))?", str(device))
    if match is None:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', got {device!r}")
    if match[1]:
        return NO_GPU
    return int(match[2]) if match[2] else None


def stream_address(stream: Any, gpu: int) -> int:
    """The given stream, or else PyTorch's current one, or else CUDA's default."""
    if gpu == NO_GPU:
        return 0
    if stream is None:
        torch = sys.modules.get("torch")
        if torch is None or not torch.cuda.is_initialized():
            return 0
        # The public call builds a Stream object, which costs more than a whole step.
        return int(torch._C._cuda_getCurrentRawStream(gpu))
    if isinstance(stream, int):
        return stream
    if hasattr(stream, "cuda_stream"):
        return int(stream.cuda_stream)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"stream must be a CUDA stream or its address, got {type(stream).__name__}")


def to_list(array: Any) -> Any:
    return (array if hasattr(array, "tolist") else np.from_dlpack(array)).tolist()


def to_numpy(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else np.from_dlpack(array)


def to_array(field: str, rows: Any) -> Any:
    try:
        return np.asarray(rows)
    except ValueError as error:
        raise ValueError(f"{field} must have rows of one length") from error


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def gpu_of(array: Any) -> int:
    if not hasattr(array, "__dlpack_device__"):
        return NO_GPU
    kind, index = array.__dlpack_device__()
    return int(index) if kind in DLPACK_CUDA_TYPES else NO_GPU


def require_int32(field: str, array: Any) -> None:
    """Refuses host integers that narrowing would make equal."""
    host = to_numpy(array)
    if host.size and host.dtype.kind in "iu" and not np.can_cast(host.dtype, np.int32):
        for value in (int(host.min()), int(host.max())):
            if not INT32_RANGE[0] <= value <= INT32_RANGE[1]:
                raise ValueError(f"{field} must fit in 32 bits, got {value}")


def namespace_of(array: Any) -> Any:
    """The module that makes arrays like this one, or None."""
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    package = sys.modules.get(type(array).__module__.partition(".")[0])
    return package if hasattr(package, "from_dlpack") else None


class Framework:
    """Serves one call on NumPy logits. Other arguments may be of any framework."""

    stream = 0

    def export(self, value: Any) -> Any:
        """Something that nanobind reads in place, ready for work on `stream`."""
        if is_tensor(value):
            # Unlike __dlpack__, this takes a tensor of any GPU, and costs far less.
            return sys.modules["torch"].to_dlpack(value.detach() if value.requires_grad else value)
        if isinstance(value, np.ndarray):
            if value.dtype.kind == "V" and value.dtype.name == "bfloat16":
                return tokendraw._native.as_bfloat16(value.view(np.uint16))
            return value
        if gpu_of(value) != NO_GPU:
            return value.__dlpack__(stream=self.stream or DLPACK_DEFAULT_STREAM)
        return value

    def convert(self, array: Any, dtype: str, clip: bool) -> Any:
        """A dense copy. With `clip`, an index beyond int32 stays out of range and cannot wrap."""
        if is_tensor(array):
            torch = sys.modules["torch"]
            with self.on_stream():
                source = array.clamp(*INT32_RANGE) if clip else array.detach()
                return source.to(getattr(torch, dtype)).contiguous()
        if gpu_of(array) == NO_GPU:
            host = to_numpy(array)
            if clip:
                host = host.astype(np.float64).clip(*INT32_RANGE)
            return np.ascontiguousarray(host, dtype=dtype)
        xp = namespace_of(array)
        if xp is None:
            raise TypeError(f"a {type(array).__name__} on the GPU must be dense and hold {dtype}")
        flat = xp.reshape(xp.clip(array, *INT32_RANGE) if clip else array, (-1,))
        return xp.reshape(xp.asarray(flat, dtype=getattr(xp, dtype), copy=True), array.shape)

    def dense(self, array: Any) -> Any:
        """A contiguous copy, or the array itself if its framework has no known way to make one."""
        if is_tensor(array):
            with self.on_stream():
                return array.detach().contiguous()
        if gpu_of(array) != NO_GPU:
            return array
        return to_numpy(array).copy()

    def repeat(self, scalar: Any, rows: int) -> Any:
        xp = sys.modules["torch"] if is_tensor(scalar) else namespace_of(scalar)
        return xp.broadcast_to(scalar, (rows,))

    def on_stream(self) -> AbstractContextManager[Any]:
        """Makes the framework's own work follow `stream`."""
        return nullcontext()

    def empty(self, words: int) -> Any:
        return np.empty(words, np.int32)

    def view(self, block: Any, start: int, stop: int, shape: Shape, floats: bool) -> Any:
        """Words [start, stop) of a block from `empty`, in the given shape."""
        part = block[start:stop].view(np.float32) if floats else block[start:stop]
        return part.reshape(shape) if len(shape) > 1 else part

    def view_like(self, block: Any, shape: Shape, like: Any) -> Any:
        """The start of a block from `empty`, with the element type of `like`."""
        return np.ndarray(shape, like.dtype, block)


class Torch(Framework):
    def __init__(self, logits: Any, stream: Any) -> None:
        self.torch = sys.modules["torch"]
        self.device = logits.device
        gpu = self.device.index if logits.is_cuda else NO_GPU
        self.stream = stream_address(stream, gpu)
        self.elsewhere = stream is not None and self.stream != stream_address(None, gpu)

    def on_stream(self) -> AbstractContextManager[Any]:
        if not self.elsewhere:
            return nullcontext()
        cuda = self.torch.cuda
        scope: AbstractContextManager[Any] = cuda.stream(
            cuda.ExternalStream(self.stream, self.device)
            if self.stream
            else cuda.default_stream(self.device)
        )
        return scope

    def empty(self, words: int) -> Any:
        torch = self.torch
        try:
            # PyTorch reuses a freed block in the order of the stream that it was allocated on.
            with self.on_stream():
                return torch.empty(words, dtype=torch.int32, device=self.device)
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error

    def view(self, block: Any, start: int, stop: int, shape: Shape, floats: bool) -> Any:
        part = block[start:stop].view(self.torch.float32) if floats else block[start:stop]
        return part.view(shape) if len(shape) > 1 else part

    def view_like(self, block: Any, shape: Shape, like: Any) -> Any:
        return block.view(like.dtype)[: math.prod(shape)].view(shape)


class GpuArray:
    """A DLPack array whose values arrive on `stream`."""

    def __init__(self, array: Any, gpu: int, stream: int) -> None:
        self.array, self.gpu, self.stream = array, gpu, stream

    def __dlpack_device__(self) -> Any:
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        same = (stream or DLPACK_DEFAULT_STREAM) == (self.stream or DLPACK_DEFAULT_STREAM)
        if not same and stream != DLPACK_NO_STREAM:
            tokendraw._native.wait_for(self.stream, self.gpu)
        return self.array.__dlpack__(**options)


class Dlpack(Framework):
    """Any other framework. Its arrays may be immutable, so it adopts memory of ours."""

    def __init__(self, logits: Any, stream: Any) -> None:
        self.gpu = gpu_of(logits)
        self.stream = stream_address(stream, self.gpu)
        xp = namespace_of(logits)
        self.adopt: Callable[[Any], Any] = (lambda array: array) if xp is None else xp.from_dlpack

    def empty(self, words: int) -> Any:
        if self.gpu == NO_GPU:
            return super().empty(words)
        block = tokendraw._native.empty_on_gpu(words, self.gpu)
        return GpuArray(block, self.gpu, self.stream)

    def view(self, block: Any, start: int, stop: int, shape: Shape, floats: bool) -> Any:
        if self.gpu == NO_GPU:
            return self.adopt(super().view(block, start, stop, shape, floats))
        part = tokendraw._native.view_of(block.array, start, shape, floats)
        return self.adopt(GpuArray(part, self.gpu, self.stream))

    def view_like(self, block: Any, shape: Shape, like: Any) -> Any:
        if self.gpu == NO_GPU:
            return self.adopt(tokendraw._native.view_like(block, shape, self.export(like)))
        part = tokendraw._native.view_like(block.array, shape, self.export(like))
        return self.adopt(GpuArray(part, self.gpu, self.stream))


NUMPY = Framework()


def framework_of(logits: Any, stream: Any) -> Framework:
    if isinstance(logits, np.ndarray):
        return NUMPY
    return Torch(logits, stream) if is_tensor(logits) else Dlpack(logits, stream)
