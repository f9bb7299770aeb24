"""FlashInfer's routes from logits to tokens.

Its "joint" filter order is left out: it measures top-p against the whole row, another kept set.
"""

# FlashInfer is optional, and its results are untyped.
# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

from collections.abc import Callable
from functools import partial

import flashinfer
from cell import Routes
from flashinfer import cake_sampling, sampling
from peer import Peer
from torch import Tensor
from works import Work

Draw = Callable[[Tensor, Work, int], Tensor]


def quickest(seed: int) -> dict[str, int]:
    """Keywords that ask for no fixed order of summing, and keep PyTorch's generator out."""
    return {"deterministic": False, "seed": seed, "offset": 0}


def from_probs(probs: Tensor, work: Work, seed: int) -> Tensor:
    if work.top_k and work.top_p < 1:
        return sampling.top_k_top_p_sampling_from_probs(
            probs, work.top_k, work.top_p, seed=seed, offset=0
        )
    if work.top_k:
        return sampling.top_k_sampling_from_probs(probs, work.top_k, **quickest(seed))
    if work.min_p > 0:
        return sampling.min_p_sampling_from_probs(probs, work.min_p, **quickest(seed))
    return after_top_k(probs, work, seed)


def after_top_k(probs: Tensor, work: Work, seed: int) -> Tensor:
    if work.top_p < 1:
        return sampling.top_p_sampling_from_probs(probs, work.top_p, **quickest(seed))
    return sampling.sampling_from_probs(probs, **quickest(seed))


def by_renorm(probs: Tensor, work: Work, seed: int) -> Tensor:
    if work.top_k:
        return after_top_k(sampling.top_k_renorm_probs(probs, work.top_k), work, seed)
    kept = sampling.top_p_renorm_probs(probs, work.top_p)
    return sampling.sampling_from_probs(kept, **quickest(seed))


def by_cake(probs: Tensor, work: Work, seed: int) -> Tensor:
    if (route := cake_sampling.cake_sampling_route(probs, work.top_k)) != "pipeline":
        raise RuntimeError(f"cake_sampling would not run its own kernels: {route}")
    return cake_sampling.top_k_top_p_sampling_from_probs(
        probs, work.top_k, work.top_p, philox_seed=seed, philox_offset=0
    )


def from_logits(scaled: Tensor, work: Work, seed: int, deterministic: bool = False) -> Tensor:
    options = quickest(seed) | {"deterministic": deterministic}
    if work.top_k:
        return sampling.top_k_top_p_sampling_from_logits(scaled, work.top_k, work.top_p, **options)
    return sampling.sampling_from_logits(scaled, **options)


def by_top_k(logits: Tensor, work: Work, seed: int) -> Tensor:
    if work.greedy:
        return flashinfer.top_k(logits, 1)[1][:, 0]
    values, ids = flashinfer.top_k(logits, work.top_k)
    chosen = after_top_k(sampling.softmax(values, work.temperature), work, seed)
    return ids.gather(1, chosen[:, None].long())[:, 0]


def by_mask(logits: Tensor, work: Work, seed: int) -> Tensor:
    masked = sampling.top_k_mask_logits(logits, work.top_k)
    return after_top_k(sampling.softmax(masked, work.temperature), work, seed)


def batch_invariant(logits: Tensor, work: Work, seed: int) -> Tensor:
    options = {"batch_invariant": True, "temperature": work.temperature, "seed": seed, "offset": 0}
    if not work.filtered:
        return sampling.sampling_from_logits(logits, **options)
    top_k = work.top_k or logits.shape[1]
    return sampling.top_k_top_p_sampling_from_logits(logits, top_k, work.top_p, **options)


def top_values(logits: Tensor, count: int) -> Tensor:
    return flashinfer.top_k(logits, count)[0]


def after_each_softmax(name: str, draw: Draw) -> Routes:
    def after(softmax: Callable[[Tensor], Tensor]) -> Peer:
        return Peer(lambda scaled, work, seed: draw(softmax(scaled), work, seed), top_values, True)

    return {
        f"softmax + {name}": after(sampling.softmax),
        f"torch.softmax + {name}": after(lambda scaled: scaled.softmax(1)),
    }


def routes(work: Work) -> Routes:
    if work.greedy:
        return {"top_k": Peer(by_top_k)}
    found = after_each_softmax("from_probs", from_probs)
    if work.top_k or not work.filtered:
        found["from_logits"] = Peer(from_logits, top_values, wants_scaled=True)
    if work.top_k or work.top_p < 1:
        found |= after_each_softmax("renorm_probs", by_renorm)
    if work.top_k:
        found |= after_each_softmax("cake_sampling", by_cake)
        in_order = partial(from_logits, deterministic=True)
        found["from_logits, deterministic"] = Peer(in_order, top_values, wants_scaled=True)
        found["top_k + from_probs"] = Peer(by_top_k, top_values)
        found["top_k_mask_logits + from_probs"] = Peer(by_mask, top_values)
    if work.min_p == 0:
        found["from_logits, batch_invariant"] = Peer(batch_invariant, top_values)
    return found
