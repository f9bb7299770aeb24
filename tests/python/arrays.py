"""The same values in each framework."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import torch

VOCAB = 1000
FIELDS = (
    "tokens",
    "status",
    "stop_words",
    "logprobs",
    "cum_logprobs",
    "ranks",
    "sampled_logprobs",
    "kept_sizes",
    "parents",
    "top_ids",
    "top_logprobs",
)


class Foreign:
    """An array of a framework that tokendraw knows only through DLPack."""

    def __init__(self, tensor):
        self.tensor = tensor
        self.shape = tuple(tensor.shape)

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __array_namespace__(self):
        return SimpleNamespace(
            from_dlpack=lambda array: Foreign(torch.from_dlpack(array)),
            clip=lambda array, low, high: Foreign(array.tensor.clamp(low, high)),
            reshape=lambda array, shape: Foreign(array.tensor.reshape(shape)),
            asarray=lambda array, dtype, copy: Foreign(array.tensor.to(dtype, copy=copy)),
            int32=torch.int32,
        )


@dataclass
class Kind:
    name: str
    device: str
    type: type
    wrap: Callable

    def __call__(self, values):
        return self.wrap(torch.tensor(values, device=self.device))


KINDS = [
    Kind("numpy", "cpu", np.ndarray, torch.Tensor.numpy),
    Kind("torch-cpu", "cpu", torch.Tensor, lambda tensor: tensor),
    Kind("torch-cuda", "cuda", torch.Tensor, lambda tensor: tensor),
    Kind("foreign-cpu", "cpu", Foreign, Foreign),
    Kind("foreign-cuda", "cuda", Foreign, Foreign),
]


def tensor_of(array):
    return array.tensor if isinstance(array, Foreign) else torch.as_tensor(array)


def listed(array):
    return tensor_of(array).tolist()


def random_logits(rows, vocab=VOCAB, seed=0):
    return 3 * np.random.default_rng(seed).standard_normal((rows, vocab), dtype=np.float32)


def mask_of(*allowed_by_row):
    bits = np.zeros((len(allowed_by_row), 32 * -(-VOCAB // 32)), bool)
    for row, allowed in enumerate(allowed_by_row):
        bits[row, allowed] = True
    return np.packbits(bits, axis=1, bitorder="little").view(np.int32)


def assert_same_outputs(out, expected):
    for name in FIELDS:
        torch.testing.assert_close(
            tensor_of(getattr(out, name)).cpu(),
            tensor_of(getattr(expected, name)).cpu(),
            atol=1e-4,
            rtol=0,
            equal_nan=True,
            msg=lambda message, name=name: f"{name}: {message}",
        )
