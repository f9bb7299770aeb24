"""Runs the example programs, which lie in $TOKENDRAW_BIN."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

BIN = Path(os.environ.get("TOKENDRAW_BIN", Path(__file__).parents[2] / "build" / "bin"))
GREEDY = ("--temperature", 0)


def run(*arguments, program="generate"):
    words = [word if isinstance(word, bytes) else str(word) for word in arguments]
    result = subprocess.run([BIN / program, *words], capture_output=True, timeout=1200)
    # Strict decoding fails on half a character, and unlike text mode it keeps carriage returns.
    result.stdout = result.stdout.decode()
    result.stderr = result.stderr.decode(errors="replace")
    return result


def output_of(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def completions_in(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


def completions_of(*arguments):
    return completions_in(run("--json", *arguments))


def tokens_of(*arguments):
    return [completion["token_ids"] for completion in completions_of(*arguments)]


def acceptance_of(result):
    """How many drafts a run accepted, and how many it tested."""
    assert result.returncode == 0, result.stderr
    return tuple(map(int, re.search(r"Accepted (\d+) of (\d+)", result.stderr).groups()))


def prefill_of(result):
    """How many tokens the model was fed for the first step."""
    return int(re.search(r"a prefill of (\d+) tokens", result.stderr)[1])


def error_of(*arguments):
    result = run(*arguments)
    assert result.returncode > 0, result.stderr
    assert result.stdout == ""
    return result.stderr


def require_gpu(result):
    """Skips the test if a run with --device cuda found no GPU."""
    if "CUDA is not available" in result.stderr and os.environ.get("TOKENDRAW_REQUIRE_GPU") != "1":
        pytest.skip("no GPU")
    assert result.returncode == 0, result.stderr
