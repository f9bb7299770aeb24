import numpy as np
import pytest
import torch
from arrays import listed, tensor_of

import tokendraw as td

PADDED = [[5, 6, 7], [5, 6, 0], [5, 6, 7], [5, 6, 0]]
LENGTHS = [3, 2, 3, 3]


def random_tensor(device, dtype, *shape):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))
    return (100 * values).to(dtype).to(device)


def test_duplicates_are_numbered_by_first_appearance(kind):
    found = td.find_context_dups(kind([[ord(letter), 1] for letter in "AABCDDCC"]))
    assert isinstance(found.first_row, kind.type)
    assert listed(found.first_row) == [0, 0, 2, 3, 4, 4, 3, 3]
    assert listed(found.batch_to_compact) == [0, 0, 1, 2, 3, 3, 2, 2]
    assert listed(found.compact_to_batch) == [0, 2, 3, 4]
    assert found.size == 4


def test_lengths_tell_padding_from_tokens(kind):
    for ids, lengths in [(kind(PADDED), kind(LENGTHS)), (kind(PADDED), LENGTHS), (PADDED, LENGTHS)]:
        assert listed(td.find_context_dups(ids, lengths).batch_to_compact) == [0, 1, 0, 2]
    owners = td.find_shared_blocks(kind(PADDED), 2, LENGTHS)
    assert isinstance(owners, kind.type)
    assert listed(owners) == [[0, 0], [0, -1], [0, 0], [0, 3]]


def test_an_empty_batch_has_no_rows(device):
    ids = torch.zeros(0, 5, dtype=torch.int32, device=device)
    found = td.find_context_dups(ids)
    assert (found.size, listed(found.compact_to_batch)) == (0, [])
    assert td.find_shared_blocks(ids, 2).shape == (0, 3)
    assert td.compact_inputs(ids, found.compact_to_batch).shape == (0, 5)


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool]
)
def test_rows_go_there_and_back(kind, dtype):
    if kind.name == "numpy" and dtype == torch.bfloat16:
        dtype = torch.float64
    found = td.find_context_dups(kind(PADDED), LENGTHS)
    for shape in [(4,), (4, 3, 5)]:
        inputs = random_tensor(kind.device, dtype, *shape)
        compact = td.compact_inputs(kind.wrap(inputs), found.compact_to_batch)
        restored = td.uncompact_outputs(compact, found.batch_to_compact)
        assert isinstance(restored, kind.type)
        torch.testing.assert_close(tensor_of(compact), inputs[[0, 1, 3]], rtol=0, atol=0)
        torch.testing.assert_close(tensor_of(restored), inputs[[0, 1, 0, 3]], rtol=0, atol=0)


def test_a_strided_source_fills_a_given_array(device):
    last = random_tensor(device, torch.float32, 2, 3, 7).requires_grad_()[:, -1]
    out = torch.zeros(3, 7, device=device)
    assert td.uncompact_outputs(last, [1, 1, 0], out=out) is out
    assert torch.equal(out, last[[1, 1, 0]])


@pytest.mark.parametrize("window", [0, 2])
def test_caches_are_filled_up_to_the_prompts_length(kind, window):
    rows = [2, 0, 1, 2, 0]
    k = random_tensor(kind.device, torch.float16, 3, 2, 3, 4, 8)
    v = random_tensor(kind.device, torch.float16, 3, 2, 4, 24)
    k_cache, v_cache = k.new_full((5, 2, 3, 6, 8), 7), v.new_full((5, 2, 6, 24), 7)
    for ite, (k_part, v_part) in enumerate(
        zip(k.split(window or 3), v.split(window or 3), strict=True)
    ):
        td.uncompact_caches(
            batch_to_compact=rows,
            compact_k=kind.wrap(k_part),
            compact_v=kind.wrap(v_part),
            k_cache=kind.wrap(k_cache),
            v_cache=kind.wrap(v_cache),
            local_batch_size=window,
            ite=ite,
        )
    for cache, source in [(k_cache, k), (v_cache, v)]:
        assert torch.equal(cache[..., :4, :], source[rows])
        assert (cache[..., 4:, :] == 7).all()


def test_bad_arguments_are_refused(kind):
    ids, v = kind(PADDED), kind([[[[1.0]]]] * 2)
    caches = {"compact_v": v, "v_cache": kind([[[[0.0]]]] * 3)}
    for text, call in [
        ("ids must be 2-D", lambda: td.find_context_dups(kind([1, 2]))),
        ("ids must hold integers", lambda: td.find_context_dups(kind([[0.5]]))),
        ("ids must fit in 32 bits", lambda: td.find_context_dups([[2**40], [2**41]])),
        ("rows of one length", lambda: td.find_context_dups([[1], [1, 2]])),
        (r"lengths must be in \[0, 3\], got 4", lambda: td.find_context_dups(ids, [4, 1, 1, 1])),
        ("lengths must have shape", lambda: td.find_context_dups(ids, [1])),
        ("block_size", lambda: td.find_shared_blocks(ids, 0)),
        ("compact_to_batch", lambda: td.compact_inputs(ids, [4])),
        ("batch_to_compact", lambda: td.uncompact_outputs(ids, [-1])),
        ("inputs must have rows", lambda: td.compact_inputs(kind(1.0), [0])),
        ("inputs must hold", lambda: td.compact_inputs(np.zeros(2, np.int16), [0])),
        (r"out must be int64 \[1, 3\]", lambda: td.uncompact_outputs(ids, [0], out=ids)),
        ("overlap", lambda: td.uncompact_outputs(ids, [0, 0, 0, 0], out=ids)),
        ("batch_to_compact", lambda: td.uncompact_caches(batch_to_compact=[0, 1, 2], **caches)),
        ("v_cache is missing", lambda: td.uncompact_caches(batch_to_compact=[0], compact_v=v)),
    ]:
        with pytest.raises((ValueError, TypeError), match=text):
            call()
    assert not tensor_of(caches["v_cache"]).any()


@pytest.mark.usefixtures("gpu")
def test_bad_values_on_the_gpu_are_reported():
    ids, bad = torch.tensor(PADDED, device="cuda"), torch.tensor([0, 1, 2, 9], device="cuda")
    with pytest.raises(ValueError, match="lengths"):
        _ = td.find_context_dups(ids, bad).size
    error, out = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros_like(ids)
    td.uncompact_outputs(ids, bad, out=out, error=error)
    assert (error.item(), out.tolist()) == (1, [*PADDED[:3], [0, 0, 0]])


@pytest.mark.usefixtures("gpu")
def test_a_captured_search_follows_each_replay():
    ids = torch.zeros(4, 3, dtype=torch.int32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = td.find_context_dups(ids)
        with pytest.raises(ValueError, match="captured"):
            _ = found.size
    for rows, expected in [(PADDED, [0, 1]), (PADDED[:1] * 3 + PADDED[1:2], [0, 3])]:
        ids.copy_(torch.tensor(rows))
        graph.replay()
        assert found.compact_to_batch.tolist() == expected
