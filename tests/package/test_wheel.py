"""Builds the wheel from a git URL, repairs it, and uses it in an environment of its own."""

import os
import sys
from pathlib import Path

from commands import run

JOB = """
import numpy as np, tokendraw as td

decoder = td.Decoder(vocab_size=10)
slot = decoder.add(td.Request(top_p=0.9, no_repeat_ngram_size=1, end_ids=[2]))
logits = -8 * np.arange(10, dtype=np.float32)[None]
while decoder.step(logits, [slot]).status[0] == td.Status.RUNNING:
    pass
print(decoder.tokens(slot))
print(open("/proc/self/maps").read())
"""


def test_the_wheel_works_alone(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.fspath(Path(sys.executable).parent), prepend=":")  # For patchelf.
    pip = (sys.executable, "-m", "pip")
    source = f"git+{repository.as_uri()}"
    run(*pip, "wheel", "--no-deps", "--config-settings=cmake.define.TOKENDRAW_CUDA=OFF", source)
    run(sys.executable, "-m", "auditwheel", "repair", *tmp_path.glob("*.whl"))
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", *tmp_path.glob("wheelhouse/*.whl"))

    tokens, *mappings = run(venv / "bin/python", "-c", JOB).splitlines()
    assert tokens == "[0, 1, 2]"
    for library in ("libhwy", "libspdlog", "libgomp"):
        loaded = [line for line in mappings if library in line]
        assert loaded
        assert all(os.fspath(venv) in line for line in loaded)
    (package,) = venv.glob("lib/*/site-packages/tokendraw")
    assert {"py.typed", "_native.pyi"} <= {path.name for path in package.iterdir()}
