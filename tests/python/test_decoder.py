import dataclasses
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from arrays import VOCAB, assert_same_outputs, listed, mask_of, random_logits

import tokendraw as td


def decode(decoder, slot, steps):
    """Feeds logits that depend on the position alone."""
    for _ in range(steps):
        logits = random_logits(1, seed=len(decoder.tokens(slot)))
        decoder.step(torch.tensor(logits, device=decoder.device), [slot])
    return decoder.tokens(slot)


def test_a_step_draws_what_sample_does(kind):
    decoder = td.Decoder(vocab_size=VOCAB, max_slots=4, max_length=16, device=kind.device)
    filters = {"temperature": 1.5, "top_k": 50, "top_p": 0.9, "min_p": 0.01, "top_logprobs": 20}
    slots = [decoder.add(td.Request(prompt=[1, 2], seed=seed, **filters)) for seed in (5, 6)]
    assert [type(slot) for slot in slots] == [int, int]
    logits = random_logits(2)
    out = decoder.step(kind(logits), kind(np.array(slots[::-1], np.int32)))
    assert isinstance(out.tokens, kind.type)
    assert_same_outputs(out, td.sample(logits, seed=[6, 5], position=2, **filters))
    assert decoder.tokens(slots[1]) == listed(out.tokens)[:1]


@pytest.mark.parametrize(
    ("fields", "tokens", "status"),
    [
        ({}, [0, 0, 0], td.Status.LENGTH),
        ({"prompt": [0], "repetition_penalty": 3}, [1, 2, 3], td.Status.LENGTH),
        ({"presence_penalty": 1.5}, [0, 1, 0], td.Status.LENGTH),
        ({"frequency_penalty": 0.6}, [0, 0, 1], td.Status.LENGTH),
        ({"logit_bias": {np.int64(3): 9}}, [3, 3, 3], td.Status.LENGTH),
        ({"no_repeat_ngram_size": 2}, [0, 0, 1], td.Status.LENGTH),
        ({"bad_words": np.array([[0, 0]])}, [0, 1, 0], td.Status.LENGTH),
        ({"stop_words": [[3], (0, 0)]}, [0, 0], td.Status.STOP_WORD),
        ({"end_ids": {0}, "min_new_tokens": 1}, [1, 0], td.Status.END_ID),
        ({"output": torch.tensor([2, 2])}, [2, 2, 0], td.Status.LENGTH),
    ],
)
def test_each_field_of_a_request_takes_effect(fields, tokens, status):
    decoder = td.Decoder(4)
    slot = decoder.add(td.Request(temperature=0, max_new_tokens=3, **fields))
    for _ in range(4):
        out = decoder.step(np.array([[5, 4, 3, 2]], np.float32), [slot])
    state = decoder.state(slot)
    assert (state.tokens, state.status, out.status[0]) == (tokens, status, status)
    assert state.stop_word == out.stop_words[0] == (1 if "stop_words" in fields else -1)


def test_the_shared_bias_is_added(device):
    decoder = td.Decoder(3, device=device, bias=np.array([0, 9, 0]))
    slot = decoder.add(td.Request(temperature=0))
    assert decoder.step(torch.ones(1, 3, device=device), [slot]).tokens.tolist() == [1]


def test_fork_roll_back_append_and_release(device):
    decoder = td.Decoder(VOCAB, max_slots=2, device=device)
    slot = decoder.add(td.Request(seed=2**64 - 1, frequency_penalty=1))
    assert decoder.seed(slot) == 2**64 - 1
    tokens = decode(decoder, slot, 6)
    child = decoder.fork(slot, seed=decoder.seed(slot))
    assert decoder.free_slots() == 0
    decoder.roll_back(child, 4)
    assert decoder.tokens(child) == tokens[:2]
    decoder.append(child, np.array(tokens[2:4]))
    assert decode(decoder, child, 2) == tokens
    decoder.release(slot)
    assert decoder.seed(decoder.fork(child)) != 2**64 - 1


def test_padding_and_bad_slots_stay_with_their_rows(device):
    decoder = td.Decoder(VOCAB, device=device)
    slot = decoder.add(td.Request(logprobs=True))
    logits = torch.tensor(random_logits(3), device=device)
    out = decoder.step(logits, torch.tensor([-1, slot, 9], device=device))
    assert out.status.tolist() == [td.Status.IDLE, td.Status.RUNNING, td.Status.BAD_INPUT]
    assert decoder.state(slot).cum_logprob == pytest.approx(out.logprobs[1].item())


@pytest.mark.parametrize(
    "form",
    [
        lambda mask, device: mask,
        lambda mask, device: mask.view(np.uint32),
        lambda mask, device: mask.view(np.uint32).tolist(),
        lambda mask, device: np.asfortranarray(mask),
        lambda mask, device: torch.tensor(mask, device=device),
        lambda mask, device: torch.tensor(mask, device=device).long(),
        lambda mask, device: torch.tensor(mask, device=device).repeat(1, 2)[:, :32],
    ],
)
def test_masks_in_any_form(device, form):
    decoder = td.Decoder(VOCAB, device=device)
    slots = [decoder.add(td.Request(temperature=0)) for _ in range(2)]
    logits = torch.tensor(random_logits(2), device=device)
    mask = form(mask_of([31], [999]), device)
    assert decoder.step(logits, slots, mask).tokens.tolist() == [31, 999]
    tokens = decoder.step(logits, slots, mask=mask, mask_rows=[-1, 0]).tokens
    assert tokens.tolist() == [logits[0].argmax().item(), 31]


@pytest.mark.parametrize("field", [field.name for field in dataclasses.fields(td.Request)])
def test_a_field_of_the_wrong_type_is_named(field):
    with pytest.raises(TypeError, match=field):
        td.Decoder(VOCAB).add(td.Request(**{field: 0.5 if field == "early_stopping" else "text"}))


@pytest.mark.parametrize(
    ("error", "text", "call"),
    [
        (ValueError, "top_p", lambda d, x: d.add(td.Request(top_p=2))),
        (ValueError, "prompt", lambda d, x: d.add(td.Request(prompt=[2**32]))),
        (TypeError, "stop_words", lambda d, x: d.add(td.Request(stop_words=[1, 2]))),
        (TypeError, "request", lambda d, x: d.add({"top_k": 1})),
        (ValueError, "slot 5", lambda d, x: d.release(5)),
        (ValueError, "count", lambda d, x: d.roll_back(0, 1)),
        (ValueError, "slots", lambda d, x: d.step(x, [0])),
        (ValueError, "slots", lambda d, x: d.step(x, np.array([2**32, -1]))),
        (TypeError, "slots", lambda d, x: d.step(x, [0.0, 1.0])),
        (ValueError, "logits", lambda d, x: d.step(x[:, :-1], [0, -1])),
        (TypeError, "mask", lambda d, x: d.step(x, [0, -1], x > 0)),
        (ValueError, "mask", lambda d, x: d.step(x, [0, -1], mask_of([1]))),
        (ValueError, "mask", lambda d, x: d.step(x, [0, -1], mask_of([1])[:0])),
        (ValueError, "mask", lambda d, x: d.step(x, [0, -1], [[1], [1, 2]])),
        (ValueError, "device", lambda d, x: td.Decoder(VOCAB, device="tpu")),
        (ValueError, "max_slots", lambda d, x: td.Decoder(VOCAB, max_slots=0)),
        (MemoryError, "memory", lambda d, x: td.Decoder(2**20, 2**24, 2**24)),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(error, text, call):
    decoder = td.Decoder(VOCAB, max_slots=2)
    slot = decoder.add(td.Request())
    with pytest.raises(error, match=text):
        call(decoder, random_logits(2))
    assert (decoder.tokens(slot), decoder.free_slots()) == ([], 1)


@pytest.mark.skipif(td.cuda_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(RuntimeError, match=r"CUDA|GPU"):
        td.Decoder(VOCAB, device="cuda")


def test_threads_may_share_a_decoder():
    decoder = td.Decoder(VOCAB, max_slots=4)

    def serve(seed):
        slot = decoder.add(td.Request(seed=seed, top_p=0.9, frequency_penalty=0.5))
        tokens = decode(decoder, slot, 20)
        decoder.release(slot)
        return tokens

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(serve, range(40))) == [serve(seed) for seed in range(40)]


@pytest.mark.parametrize("call", ["sample", "step"])
def test_other_threads_run_during_a_call(call):
    decoder = td.Decoder(100_000)
    logits, slots = random_logits(32, 100_000), [decoder.add(td.Request()) for _ in range(32)]
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # From here on, a thread runs only if this one lets go of the GIL.
    try:
        other.start()
        go.set()
        for _ in range(200):
            decoder.step(logits, slots) if call == "step" else td.sample(logits)
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()
