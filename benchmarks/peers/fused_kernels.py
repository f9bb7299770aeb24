"""Triton kernels for the peers: a Gumbel-max sampler, and both ends of a serving step."""

# Triton has no type information.
# mypy: disable-error-code="import-not-found, import-untyped, untyped-decorator"

import triton
import triton.language as tl


def lanes_for(count: int) -> int:
    return int(triton.next_power_of_2(count))


@triton.jit(do_not_specialize=["seed"])
def race_blocks(
    logits: tl.tensor,
    best_scores: tl.tensor,
    best_ids: tl.tensor,
    seed: tl.tensor,
    temperature: tl.constexpr,
    vocab_size: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Each block's largest z - T ln(-ln u). One Philox call serves four tokens."""
    row = tl.program_id(1)
    place = row * tl.num_programs(0) + tl.program_id(0)
    ids = tl.program_id(0) * block + tl.arange(0, block)
    pointers = logits + row.to(tl.int64) * vocab_size + ids
    scores = tl.load(pointers, mask=ids < vocab_size, other=-float("inf")).to(tl.float32)
    if temperature > 0:
        a, b, c, d = tl.rand4x(seed, place * (block // 4) + tl.arange(0, block // 4))
        uniforms = tl.reshape(tl.join(tl.join(a, b), tl.join(c, d)), (block,))
        scores -= temperature * tl.log(-tl.log(uniforms))
    score, index = tl.max(scores, 0, return_indices=True)
    tl.store(best_scores + place, score)
    tl.store(best_ids + place, tl.program_id(0) * block + index)


@triton.jit
def pick_winners(
    best_scores: tl.tensor,
    best_ids: tl.tensor,
    tokens: tl.tensor,
    blocks: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    first = tl.program_id(0) * blocks
    lane = tl.arange(0, lanes)
    scores = tl.load(best_scores + first + lane, mask=lane < blocks, other=-float("inf"))
    tl.store(tokens + tl.program_id(0), tl.load(best_ids + first + tl.argmax(scores, 0)))


@triton.jit
def log_sum_exp(values: tl.tensor) -> tl.tensor:
    peak = tl.max(values, 0)
    return peak + tl.log(tl.sum(tl.exp(values - peak), 0))


@triton.jit
def load_bits(bitmaps: tl.tensor, vocab_size: tl.constexpr, block: tl.constexpr) -> tl.tensor:
    """This program's bits, one per token."""
    pitch = (vocab_size + 31) // 32
    word = tl.program_id(0) * (block // 32) + tl.arange(0, block // 32)
    words = tl.load(bitmaps + tl.program_id(1) * pitch + word, mask=word < pitch, other=0)
    return tl.reshape((words[:, None] >> tl.arange(0, 32)[None, :]) & 1, (block,)) != 0


@triton.jit
def edit_logits(
    logits: tl.tensor,
    masks: tl.tensor,
    seen: tl.tensor,
    counts: tl.tensor,
    scaled: tl.tensor,
    block_sums: tl.tensor,
    repetition: tl.constexpr,
    presence: tl.constexpr,
    frequency: tl.constexpr,
    inverse_temperature: tl.constexpr,
    vocab_size: tl.constexpr,
    block: tl.constexpr,
    sums: tl.constexpr,
) -> None:
    row = tl.program_id(1)
    ids = tl.program_id(0) * block + tl.arange(0, block)
    places = row.to(tl.int64) * vocab_size + ids
    z = tl.load(logits + places, mask=ids < vocab_size, other=-float("inf")).to(tl.float32)
    if sums:
        tl.store(block_sums + row * tl.num_programs(0) + tl.program_id(0), log_sum_exp(z))
    is_seen = load_bits(seen, vocab_size, block)
    # Eight counts a load, wherever one of the eight is needed.
    near = tl.max(tl.reshape(is_seen.to(tl.int32), (block // 8, 8)), 1) != 0
    wanted = tl.broadcast_to(near[:, None], (block // 8, 8))
    first = tl.program_id(0) * block + tl.arange(0, block // 8) * 8
    grid = first[:, None] + tl.arange(0, 8)[None, :]
    pointers = counts + row.to(tl.int64) * vocab_size + grid
    count = tl.reshape(tl.load(pointers, mask=wanted & (grid < vocab_size), other=0), (block,))
    z = tl.where(is_seen, z * tl.where(z > 0, 1 / repetition, repetition), z)
    z -= frequency * count.to(tl.float32) + tl.where(count > 0, presence, 0.0)
    z = tl.where(load_bits(masks, vocab_size, block), z * inverse_temperature, -float("inf"))
    tl.store(scaled + places, z, mask=ids < vocab_size)


@triton.jit
def commit_tokens(
    tokens: tl.tensor,
    seen: tl.tensor,
    counts: tl.tensor,
    logits: tl.tensor,
    block_sums: tl.tensor,
    top: tl.tensor,
    logprobs: tl.tensor,
    vocab_size: tl.constexpr,
    blocks: tl.constexpr,
    width: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    token = tl.load(tokens + row).to(tl.int32)
    place = row.to(tl.int64) * vocab_size + token
    tl.atomic_or(seen + row * ((vocab_size + 31) // 32) + token // 32, 1 << (token % 32))
    tl.store(counts + place, tl.load(counts + place) + 1)
    if width > 0:
        lane = tl.arange(0, lanes)
        parts = tl.load(block_sums + row * blocks + lane, mask=lane < blocks, other=-float("inf"))
        total = log_sum_exp(parts)
        out = logprobs + row * (1 + width)
        tl.store(out, tl.load(logits + place).to(tl.float32) - total)
        best = tl.load(top + row * width + lane, mask=lane < width).to(tl.float32)
        tl.store(out + 1 + lane, best - total, mask=lane < width)
