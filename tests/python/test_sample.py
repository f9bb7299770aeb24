import enum
import tracemalloc

import numpy as np
import pytest
import torch
from arrays import FIELDS, VOCAB, assert_same_outputs, listed, random_logits, tensor_of

import tokendraw as td

SEEDED = {"seed": 7, "position": 3}


def test_status_is_an_int_enum():
    assert issubclass(td.Status, enum.IntEnum)
    assert (td.Status.RUNNING, td.Status.LENGTH, td.Status.IDLE) == (0, 3, 7)


def test_answers_in_the_framework_and_on_the_device_of_the_logits(kind):
    logits = random_logits(5)
    out = td.sample(kind(logits), top_p=0.9, top_logprobs=3, **SEEDED)
    for name in FIELDS:
        assert isinstance(getattr(out, name), kind.type)
        assert tensor_of(getattr(out, name)).device.type == kind.device
    assert_same_outputs(out, td.sample(logits, top_p=0.9, top_logprobs=3, **SEEDED))


def test_logprobs_are_the_log_softmax(kind):
    logits = random_logits(4)
    out = td.sample(kind(logits), top_k=5, top_logprobs=3, **SEEDED)
    expected = torch.tensor(logits).double().log_softmax(-1)
    assert listed(out.logprobs) == pytest.approx(expected[range(4), listed(out.tokens)], abs=1e-4)
    assert listed(out.top_ids) == expected.topk(3).indices.tolist()
    np.testing.assert_allclose(listed(out.top_logprobs), expected.topk(3).values, atol=1e-4)
    assert listed(out.kept_sizes) == [5] * 4


def test_what_was_not_asked_for_is_none():
    out = td.sample(random_logits(2))
    assert [name for name in FIELDS if getattr(out, name) is not None] == ["tokens", "status"]


def test_score_reports_what_sample_did(kind):
    logits = kind(random_logits(6))
    options = {"temperature": 0.7, "top_p": 0.9, "top_logprobs": 2}
    drawn = td.sample(logits, **options, **SEEDED)
    assert_same_outputs(td.score(logits, drawn.tokens, **options), drawn)
    assert_same_outputs(td.score(logits, listed(drawn.tokens), **options), drawn)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, -1, :],
        lambda x: x[:, 0, 1:-2],
        lambda x: x[:1, 1, :],
        lambda x: x[:, 1, ::2],
        lambda x: x[0].T,
        lambda x: x[0, 0].expand(3, -1),
        lambda x: x.requires_grad_()[:, -1, :] * 1,
    ],
)
def test_reads_any_view_of_any_float_type(device, dtype, view):
    logits = view(torch.tensor(random_logits(12), device=device).to(dtype).reshape(4, 3, VOCAB))
    dense = logits.detach().float().cpu().contiguous().numpy()
    options = {"top_logprobs": 2, **SEEDED}
    assert_same_outputs(td.sample(logits, **options), td.sample(dense, **options))


def test_a_read_only_strided_array_is_not_copied():
    logits = random_logits(8, 100_000).reshape(4, 2, -1)[:, -1, :]
    logits.flags.writeable = False
    tracemalloc.start()
    tokens = td.sample(logits, temperature=0).tokens
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < logits.nbytes / 100
    assert tokens.tolist() == logits.argmax(1).tolist()


def test_reads_reversed_and_bfloat16_numpy_arrays():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    for logits in (random_logits(4).astype(bfloat16), random_logits(4)[::-1, ::-1]):
        expected = logits.astype(np.float32).argmax(1).tolist()
        assert td.sample(logits, temperature=0).tokens.tolist() == expected


def test_columns_beyond_vocab_size_are_padding(kind):
    logits = random_logits(3)
    logits[:, 900:] = np.nan
    out = td.sample(kind(logits), temperature=0, vocab_size=900)
    assert listed(out.tokens) == logits[:, :900].argmax(1).tolist()


@pytest.mark.parametrize(
    ("floats", "integers"),
    [(torch.float16, torch.int8), (torch.bfloat16, torch.int32), (torch.float64, torch.int64)],
)
@pytest.mark.parametrize(
    "form",
    [
        lambda x, device: x.tolist(),
        lambda x, device: x,
        lambda x, device: (x.float() if x.dtype == torch.bfloat16 else x).numpy(),
        lambda x, device: x.to(device),
        lambda x, device: x.to(device).repeat_interleave(2)[::2],
    ],
)
def test_per_row_arguments_equal_one_call_per_row(device, floats, integers, form):
    logits = random_logits(3)
    columns = {
        "temperature": torch.tensor([0, 0.75, 4], dtype=floats),
        "top_k": torch.tensor([0, 20, -1], dtype=integers),
        "top_p": torch.tensor([1, 0.875, 0.5], dtype=floats),
        "min_p": torch.tensor([0, 0, 0.125], dtype=floats),
        "seed": torch.tensor([1, 2, 3], dtype=integers),
        "position": torch.tensor([4, 5, 6], dtype=integers),
    }
    given = {name: form(column, device) for name, column in columns.items()}
    out = td.sample(torch.tensor(logits, device=device), logprobs=True, **given)
    for row in range(3):
        scalars = {name: column[row].item() for name, column in columns.items()}
        alone = td.sample(logits[row : row + 1], logprobs=True, **scalars)
        assert (out.tokens[row], out.kept_sizes[row]) == (alone.tokens[0], alone.kept_sizes[0])


def test_an_array_without_axes_serves_all_rows(device):
    logits = torch.tensor(random_logits(4), device=device)
    position = torch.tensor(3, device=device)
    out = td.sample(logits, temperature=np.float32(2), seed=np.array(7), position=position)
    assert out.tokens.tolist() == td.sample(logits, temperature=2, **SEEDED).tokens.tolist()


def test_seeds_have_64_bits(kind):
    seeds = [1, 1 + 2**32, 1 + 2**63, 2**64 - 1]
    flat = np.zeros((4, 100_000), np.float32)
    expected = [td.sample(flat[:1], seed=seed, position=0).tokens[0] for seed in seeds]
    assert len(set(expected)) == 4
    unsigned = np.array(seeds, np.uint64)
    for given in (seeds, unsigned, kind(unsigned.view(np.int64))):
        assert listed(td.sample(kind(flat), seed=given, position=0).tokens) == expected


def test_results_are_overwritten_only_through_out(kind):
    first, second = random_logits(4, seed=1), random_logits(4, seed=2)
    out = td.sample(kind(first), temperature=0)
    tokens = td.sample(kind(first), temperature=0).tokens
    td.sample(kind(second), temperature=0)
    assert listed(out.tokens) == listed(tokens) == first.argmax(1).tolist()
    assert td.sample(kind(second), temperature=0, out=out) is out
    assert listed(out.tokens) == second.argmax(1).tolist()


def test_an_empty_batch_gives_empty_results(device):
    out = td.sample(torch.empty(0, VOCAB, device=device), temperature=[], top_logprobs=2)
    assert (out.tokens.shape, out.top_logprobs.shape) == ((0,), (0, 2))


@pytest.mark.parametrize(
    ("error", "field", "value"),
    [
        (ValueError, "temperature", -1),
        (ValueError, "temperature", [1.0, float("nan")]),
        (ValueError, "temperature", []),
        (TypeError, "temperature", "hot"),
        (TypeError, "temperature", None),
        (TypeError, "top_k", 1.5),
        (TypeError, "top_k", np.ones(2)),
        (ValueError, "top_k", 2**32),
        (ValueError, "top_p", [0.5, 0.5, 0.5]),
        (TypeError, "min_p", np.zeros((2, 2))),
        (ValueError, "seed", 2**64),
        (ValueError, "position", None),
        (ValueError, "position", -1),
        (ValueError, "top_logprobs", 2**30),
        (ValueError, "vocab_size", -1),
        (ValueError, "threads", -1),
        (TypeError, "out", np.zeros(2, np.int32)),
        (ValueError, "out", td.sample(random_logits(3))),
        (ValueError, "out", td.sample(torch.zeros(2, 4))),
        (TypeError, "logits", [[1.0, 2.0]]),
        (TypeError, "logits", np.zeros((2, 4), np.int32)),
        (ValueError, "logits", np.zeros(4, np.float32)),
        (ValueError, "logits", np.zeros((1, 2, 4), np.float32)),
    ],
)
def test_a_refusal_names_the_field(error, field, value):
    with pytest.raises(error, match=field):
        td.sample(**{"logits": random_logits(2), **SEEDED, field: value})


def test_a_narrow_view_does_not_pass_for_its_whole_rows():
    with pytest.raises(ValueError, match="logits must have at least 600 columns"):
        td.sample(random_logits(2)[:, :500], vocab_size=600)
