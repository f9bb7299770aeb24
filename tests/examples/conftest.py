import os

# Triton reads this when it is first imported, which transformers does.
os.environ["TRITON_INTERPRET"] = "1"

import pytest
from reference import write_small_model


def pytest_configure(config):
    # OpenAI's client says this of the whole completions API.
    config.addinivalue_line("filterwarnings", "ignore:deprecated:DeprecationWarning")


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    return write_small_model(tmp_path_factory.mktemp("small"))


@pytest.fixture
def model(small_model):
    return ("--model", small_model, "--device", "cpu")
