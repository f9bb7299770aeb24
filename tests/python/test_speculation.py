import numpy as np
import pytest
import torch
from arrays import VOCAB, assert_same_outputs, listed, mask_of, random_logits, tensor_of

import tokendraw as td


def forcing(tokens):
    """Logits that leave one token to draw in each row."""
    return np.where(np.arange(VOCAB) == np.array(tokens)[..., None], 0, -np.inf).astype(np.float32)


def zeros(kind, *shape, dtype=np.int32):
    return kind(np.zeros(shape, dtype))


def test_a_perfect_drafter_gives_the_outputs_of_plain_steps(kind):
    decoder = td.Decoder(VOCAB, device=kind.device)
    request = td.Request(seed=1, top_p=0.9, presence_penalty=1, top_logprobs=2)
    slot, twin = decoder.add(request), decoder.add(request)
    logits, drafts = random_logits(4), zeros(kind, 1, 3)
    for index in range(3):
        decoder.draft(kind(logits[None, index]), [slot], drafts, index)
    out = decoder.verify(kind(logits[None]), [slot], drafts)
    assert isinstance(out.counts, kind.type)
    assert (listed(out.counts), listed(out.status)) == ([4], [td.Status.RUNNING])
    for index in range(4):
        step = decoder.step(kind(logits[None, index]), [twin])
        for name in ("tokens", "logprobs", "top_ids", "top_logprobs"):
            got, expected = tensor_of(getattr(out, name)), tensor_of(getattr(step, name))
            torch.testing.assert_close(got[:, index], expected)
    assert (step.counts, step.path) == (None, None)


def test_a_tree_a_short_chain_and_padding(kind):
    decoder = td.Decoder(VOCAB, device=kind.device)
    slots = [decoder.add(td.Request(end_ids=[7])), decoder.add(td.Request()), -1]
    out = decoder.verify(
        kind(forcing([[6, 1, 7], [8, 9, 4], [0, 0, 0]])),
        slots,
        kind(np.array([[2**32 + 6, 6], [8, 9], [0, 0]])),
        draft_counts=[2, 1, 0],
        draft_parents=[[-1, -1], [-1, 0], [-1, 0]],
    )
    assert [decoder.tokens(slot) for slot in slots[:2]] == [[6, 7], [8, 9]]
    assert listed(out.counts) == [2, 2, 0]
    assert listed(out.path) == [[0, 2, -1], [0, 1, -1], [-1, -1, -1]]
    assert listed(out.status) == [td.Status.END_ID, td.Status.RUNNING, td.Status.IDLE]
    assert listed(out.position_status)[0] == [td.Status.RUNNING, td.Status.END_ID, td.Status.IDLE]


@pytest.mark.parametrize(
    "view",
    [lambda x: x[..., 1:-1], lambda x: x[:, 1:], lambda x: x[:, -1:], lambda x: x.transpose(0, 1)],
)
def test_reads_views_of_logits(device, view):
    logits = view(torch.tensor(random_logits(9, VOCAB + 2), device=device).reshape(3, 3, -1))
    best = logits[..., :VOCAB].argmax(-1)
    decoder = td.Decoder(VOCAB, device=device)
    slots = [decoder.add(td.Request(temperature=0)) for _ in range(3)]
    assert decoder.verify(logits, slots, best[:, :-1]).tokens.tolist() == best.tolist()


def test_each_position_has_its_mask(kind):
    decoder = td.Decoder(VOCAB, device=kind.device)
    slots, logits = [decoder.add(td.Request())], kind(random_logits(2)[None])
    out = decoder.verify(logits, slots, [[3]], mask_of([3], [4]))
    assert listed(out.tokens) == [[3, 4]]
    decoder.verify(logits, slots, [[4]], mask_of([3], [4]), mask_rows=[1, 0], out=out)
    assert listed(out.tokens) == [[4, 3]]


def test_rejection_weighs_drafts_as_they_were_sampled(kind):
    def accepted(**claimed):
        decoder = td.Decoder(VOCAB, device=kind.device)
        slots = [decoder.add(td.Request(seed=seed)) for seed in range(32)]
        logits, drafts = random_logits(64).reshape(32, 2, -1), zeros(kind, 32, 1)
        decoder.draft(kind(logits[:, 0]), slots, drafts, 0, top_k=1, for_rejection=True)
        assert listed(drafts) == logits[:, :1].argmax(-1).tolist()
        out = decoder.verify(
            kind(logits), slots, drafts, draft_logits=kind(logits[:, :1]), **claimed
        )
        return sum(listed(out.counts)) - 32

    assert accepted() == 32
    assert 0 < accepted(draft_top_k=1) < 24


def test_looks_up_drafts(kind):
    decoder = td.Decoder(VOCAB, device=kind.device)
    slots = [decoder.add(td.Request(prompt=prompt)) for prompt in ([1, 2, 3, 1], [4, 5])]
    drafts, counts = zeros(kind, 2, 2), zeros(kind, 2)
    decoder.look_up_drafts(slots, drafts, draft_counts=counts)
    assert (listed(drafts), listed(counts)) == ([[2, 3], [-1, -1]], [2, 0])
    decoder.look_up_drafts(slots, drafts, draft_counts=counts, min_ngram=2)
    assert listed(counts) == [0, 0]


def test_accepts_tokens(kind):
    lengths, total = kind(np.array([[3, 3]], np.int32)), zeros(kind, 1)
    finished = zeros(kind, 1, 2, dtype=bool)
    td.accept_tokens(
        draft_tokens=[[[5, 6], [5, 6]]],
        target_tokens=kind(np.array([[[1, 5, 6, 0], [1, 7, 6, 0]]])),
        context_lengths=[[1, 1]],
        num_drafts=[2],
        finished_steps=kind(np.array([[[0, 0]], [[0, 1]], [[1, 1]]], bool)),
        sequence_lengths=lengths,
        finished=finished,
        finished_sum=total,
    )
    assert (listed(lengths), listed(finished), listed(total)) == ([[3, 2]], [[True, False]], [1])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"logits": forcing([1])}, ValueError, "logits must be 3-D"),
        ({"logits": forcing([[1]])}, ValueError, "logits must have shape"),
        ({"drafts": [[1, 2, 3]]}, ValueError, "max_drafts is 2"),
        ({"drafts": [[1.5]]}, TypeError, "drafts must hold integers"),
        ({"drafts": [[1], [1, 2]]}, ValueError, "drafts must have rows of one length"),
        ({"draft_counts": []}, ValueError, "draft_counts"),
        ({"draft_parents": [[0]]}, ValueError, "draft_parents"),
        ({"draft_logits": forcing([[1, 2]])}, ValueError, "draft_logits must have shape"),
    ],
)
def test_a_refused_verification_commits_nothing(change, error, message):
    decoder = td.Decoder(VOCAB, max_drafts=2)
    slot = decoder.add(td.Request())
    with pytest.raises(error, match=message):
        decoder.verify(**{"logits": forcing([[1, 2]]), "slots": [slot], "drafts": [[1]]} | change)
    assert decoder.tokens(slot) == []


@pytest.mark.parametrize(
    ("drafts", "error", "message"),
    [
        ([[0]], TypeError, "be an array"),
        (np.zeros((1, 2), np.int64), TypeError, "hold int32"),
        (np.zeros((1, 4), np.int32)[:, ::2], ValueError, "be contiguous"),
        (np.frombuffer(bytes(8), np.int32).reshape(1, 2), ValueError, "read-only"),
    ],
)
def test_drafts_that_cannot_be_written_are_refused(drafts, error, message):
    with pytest.raises(error, match=f"drafts .*{message}"):
        td.Decoder(VOCAB).look_up_drafts([-1], drafts)


@pytest.mark.usefixtures("gpu")
def test_a_captured_round_equals_the_cpu():
    def speculate(decoder, logits, slots, drafts):
        decoder.look_up_drafts(slots, drafts)
        decoder.draft(logits[:, 0], slots, drafts, 0)
        return decoder.verify(logits, slots, drafts)

    gpu, cpu = td.Decoder(VOCAB, device="cuda"), td.Decoder(VOCAB)
    logits = torch.tensor(random_logits(3)[None], device="cuda")
    slots = torch.full((1,), -1, dtype=torch.int32, device="cuda")
    drafts = torch.zeros((1, 2), dtype=torch.int32, device="cuda")
    speculate(gpu, logits, slots, drafts)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = speculate(gpu, logits, slots, drafts)
    request = td.Request(seed=1, top_k=2, logprobs=True)
    slots[0] = gpu.add(request)
    cpu.add(request)
    for _ in range(6):
        graph.replay()
        assert_same_outputs(out, speculate(cpu, logits.cpu(), slots.cpu(), drafts.cpu()))
