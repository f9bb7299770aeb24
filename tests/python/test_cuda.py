"""Streams, graphs and devices. The other files also run on the GPU, against the CPU."""

import pytest
import torch
from arrays import VOCAB, Foreign, assert_same_outputs, listed, mask_of, random_logits

import tokendraw as td

pytestmark = pytest.mark.usefixtures("gpu")

DELAY_CYCLES = 200_000_000


def on_gpu(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device="cuda")


def late_logits(stream):
    """Zeros, which `stream` replaces only after a delay, and the best tokens by then."""
    values = on_gpu(random_logits(4))
    logits, best = torch.zeros_like(values), values.argmax(1).tolist()
    td.sample(logits, temperature=0)  # Loading a kernel may wait for the device.
    with torch.cuda.stream(stream):
        torch.cuda._sleep(DELAY_CYCLES)
        logits.copy_(values)
    values.record_stream(stream)
    return logits, best


def test_work_follows_the_current_stream_without_waiting():
    decoder = td.Decoder(VOCAB, device="cuda")
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        warm = decoder.add(td.Request())
        decoder.step(on_gpu(random_logits(1)), [warm])
    logits, best = late_logits(side)
    with torch.cuda.stream(side):
        slots = [decoder.add(td.Request(temperature=0)) for _ in range(4)]
        sampled, stepped = td.sample(logits, temperature=0), decoder.step(logits, slots)
        assert not side.query()
        assert [decoder.tokens(slot)[0] for slot in slots] == best
        assert sampled.tokens.tolist() == stepped.tokens.tolist() == best


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Foreign])
@pytest.mark.parametrize("name", [lambda stream: stream, lambda stream: stream.cuda_stream])
def test_work_follows_a_given_stream(wrap, name):
    side = torch.cuda.Stream()
    logits, best = late_logits(side)
    out = td.sample(wrap(logits), temperature=[0] * 4, stream=name(side))
    if wrap is not Foreign:  # DLPack orders a foreign result before its reader.
        side.synchronize()
    assert listed(out.tokens) == best


def test_a_captured_sample_reads_its_arguments_at_replay():
    logits, positions = on_gpu(random_logits(4), torch.bfloat16), on_gpu([0] * 4)
    td.sample(logits, top_p=0.9, seed=1, position=positions)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = td.sample(logits, top_p=0.9, seed=1, position=positions)
        positions += 1
    for position in range(5):
        logits.copy_(on_gpu(random_logits(4, seed=position)))
        graph.replay()
        expected = td.sample(logits.cpu(), top_p=0.9, seed=1, position=position)
        assert out.tokens.tolist() == expected.tokens.tolist()


@pytest.mark.parametrize("slot_type", [torch.int32, torch.int64])
def test_a_captured_step_serves_requests_added_later(slot_type):
    gpu, cpu = td.Decoder(VOCAB, device="cuda"), td.Decoder(VOCAB)
    logits, slots = on_gpu(random_logits(3), torch.bfloat16), on_gpu([-1] * 3, slot_type)
    mask = on_gpu(mask_of(*[range(0, VOCAB, 2)] * 3))
    gpu.step(logits, slots, mask)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = gpu.step(logits, slots, mask)
    requests = [
        td.Request(seed=1, top_k=20, max_new_tokens=4),
        td.Request(seed=2, top_p=0.9, presence_penalty=1, top_logprobs=5),
        td.Request(seed=3, prompt=[4, 5], logprobs=True),
    ]
    for step in range(8):
        if step < len(requests):
            slots[step] = gpu.add(requests[step])
            cpu.add(requests[step])
        logits.copy_(on_gpu(random_logits(3, seed=step)))
        graph.replay()
        assert_same_outputs(out, cpu.step(logits.cpu(), slots.cpu(), mask.cpu()))


def test_capture_refuses_what_a_replay_would_get_wrong():
    decoder, logits = td.Decoder(VOCAB, device="cuda"), on_gpu(random_logits(1))
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        logits += 1
        with pytest.raises(ValueError, match="slots is on the host"):
            decoder.step(logits, [0])
        with pytest.raises(ValueError, match="seed is missing"):
            td.sample(logits)


def test_a_pinned_mask_may_be_reused_once_the_call_returns():
    decoder = td.Decoder(VOCAB, device="cuda")
    slots, logits = on_gpu([decoder.add(td.Request())], torch.int32), on_gpu(random_logits(1))
    mask = torch.tensor(mask_of([7])).pin_memory()
    decoder.step(logits, slots, mask)
    torch.cuda._sleep(DELAY_CYCLES)
    out = decoder.step(logits, slots, mask)
    mask.zero_()
    assert out.tokens.tolist() == [7]


def test_a_bad_value_on_the_host_is_refused_and_one_on_the_gpu_fails_its_row():
    logits = on_gpu(random_logits(2))
    with pytest.raises(ValueError, match="top_p"):
        td.sample(logits, top_p=[0.5, 1.5])
    out = td.sample(logits, top_p=on_gpu([0.5, 1.5]))
    assert out.status.tolist() == [td.Status.RUNNING, td.Status.BAD_INPUT]


def test_a_wide_slot_does_not_wrap_around():
    decoder = td.Decoder(VOCAB, device="cuda")
    slot = decoder.add(td.Request())
    out = decoder.step(on_gpu(random_logits(1)), on_gpu([slot + 2**32]))
    assert out.status.tolist() == [td.Status.BAD_INPUT]


def test_a_strided_view_is_not_copied():
    logits = torch.zeros(8, 2, 100_000, dtype=torch.bfloat16, device="cuda")[:, -1, :]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    td.sample(logits)
    assert torch.cuda.max_memory_allocated() - before < logits.numel() / 100


def test_devices_that_do_not_match_are_refused():
    with pytest.raises(ValueError, match="logits are on cpu"):
        td.Decoder(VOCAB, device="cuda").step(random_logits(1), [-1])
    with pytest.raises(ValueError, match="top_p is on cuda"):
        td.sample(random_logits(1), top_p=on_gpu([0.5]))
    with pytest.raises(ValueError, match="device cuda:99"):
        td.Decoder(VOCAB, device="cuda:99")


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_work_runs_on_the_device_of_its_data():
    values = random_logits(1)
    logits, decoder = torch.tensor(values, device="cuda:1"), td.Decoder(VOCAB, device="cuda:1")
    slot = decoder.add(td.Request(temperature=0))
    for out in (decoder.step(logits, [slot]), td.sample(logits, temperature=0)):
        assert (out.tokens.device, out.tokens.item()) == (logits.device, values.argmax())
    assert torch.cuda.current_device() == 0
