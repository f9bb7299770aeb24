"""Plain PyTorch. It draws by a race of exponentials, which is quicker than torch.multinomial."""

import torch
from cell import Routes
from peer import Peer
from torch import Tensor
from works import Work


def race(probs: Tensor) -> Tensor:
    return probs.div_(torch.empty_like(probs).exponential_()).argmax(1, keepdim=True)


def draw_sorted(values: Tensor, ids: Tensor, work: Work) -> Tensor:
    probs = (values.float() / work.temperature).softmax(1)
    if work.top_p < 1:
        probs.masked_fill_(probs.cumsum(1) - probs >= work.top_p, 0)
    return ids.gather(1, race(probs))[:, 0]


def by_argmax(logits: Tensor, work: Work, seed: int) -> Tensor:
    return logits.argmax(1)


def by_softmax(scaled: Tensor, work: Work, seed: int) -> Tensor:
    probs = scaled.softmax(1)
    if work.min_p > 0:
        probs.masked_fill_(probs < work.min_p * probs.amax(1, keepdim=True), 0)
    return race(probs)[:, 0]


def by_topk(logits: Tensor, work: Work, seed: int) -> Tensor:
    values, ids = logits.topk(work.top_k, sorted=work.top_p < 1)
    return draw_sorted(values, ids, work)


def by_sort(logits: Tensor, work: Work, seed: int) -> Tensor:
    values, ids = logits.sort(descending=True)
    return draw_sorted(values, ids, work)


def top_values(logits: Tensor, count: int) -> Tensor:
    return logits.topk(count, sorted=False).values


def routes(work: Work) -> Routes:
    if work.greedy:
        return {"argmax": Peer(by_argmax)}
    if work.top_k:
        return {"topk": Peer(by_topk, top_values)}
    if work.top_p < 1:
        return {"sort": Peer(by_sort)}
    return {"softmax": Peer(by_softmax, wants_scaled=True)}
