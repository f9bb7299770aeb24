"""The example's output, against the rules that its parameters ask for."""

import itertools

import numpy as np
import pytest
from programs import require_gpu, run

VOCAB_SIZE, END_ID, MIN_LENGTH, MAX_NEW_TOKENS = 12, 0, 4, 12
# Top-k, top-p, temperature and presence penalty. Greedy is written as k = 1.
ROWS = [(1, 1, 1, 0), (1, 1, 1, 10), (3, 1, 0.7, 0), (12, 0.9, 1.5, 0), *[(5, 0.8, 1, 0)] * 2]


def printed(*arguments):
    result = run(*arguments, program="tensor_map")
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def logits_after(token):
    # NumPy's legacy generator is std::mt19937.
    return np.random.RandomState(token).randint(2**32, size=VOCAB_SIZE, dtype=np.uint32) % 256 / 64


def probabilities(prompt, output, temperature, presence):
    last = (prompt + output)[-1]
    logits = logits_after(last)
    logits[sorted(set(output))] -= presence
    logits[[7] + [5] * (last == 3) + [END_ID] * (len(output) < MIN_LENGTH)] = -np.inf
    weights = np.exp(logits / temperature)
    return weights / weights.sum()


@pytest.mark.parametrize("row", range(len(ROWS)))
def test_each_row_follows_its_own_parameters(row):
    top_k, top_p, temperature, presence = ROWS[row]
    prompt, output, status, cum_log_probs = printed()[row].split(" | ")
    prompt, output = ([int(token) for token in text.split()] for text in (prompt, output))
    total = 0
    for step, token in enumerate(output):
        probs = probabilities(prompt, output[:step], temperature, presence)
        best = np.argsort(-probs, kind="stable")[:top_k].tolist()
        assert token in best
        assert probs[best[: best.index(token)]].sum() < top_p * probs[best].sum()
        total += np.log(probs[token])
    assert float(cum_log_probs) == pytest.approx(total, abs=0.006)
    assert END_ID not in output[:-1]
    assert status == ("END_ID" if output[-1] == END_ID else "LENGTH")
    assert status == "END_ID" or len(output) == MAX_NEW_TOKENS


def test_only_the_twins_are_equal():
    pairs = itertools.combinations(enumerate(printed()), 2)
    assert [(i, j) for (i, one), (j, other) in pairs if one == other] == [(4, 5)]


@pytest.mark.parametrize("size", [1, 3, 6])
def test_micro_batches_change_nothing(size):
    assert printed("--micro-batch", size) == printed()


def test_the_gpu_prints_what_the_cpu_does():
    on_gpu = run("--device", "cuda", program="tensor_map")
    require_gpu(on_gpu)
    assert on_gpu.stdout.splitlines() == printed()
