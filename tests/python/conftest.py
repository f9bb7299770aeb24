import os

import pytest
import torch
from arrays import KINDS

import tokendraw as td


@pytest.fixture
def gpu():
    if not (td.cuda_available() and torch.cuda.is_available()):
        if os.environ.get("TOKENDRAW_REQUIRE_GPU") == "1":
            pytest.fail("TOKENDRAW_REQUIRE_GPU is set, and there is no GPU")
        pytest.skip("needs a GPU")


@pytest.fixture(params=KINDS, ids=lambda kind: kind.name)
def kind(request):
    """Each framework on each device."""
    if request.param.device == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param
