"""Checks that a route did the work: its tokens lie in the kept set, its logprobs are right."""

import torch
from cell import Cell, Drawn
from torch import Tensor
from works import FREQUENCY_PENALTY, PRESENCE_PENALTY, PROMPT_LENGTH, REPETITION_PENALTY, Work

# For fp32 rounding: on logits, and relative on masses.
SLACK = 1e-4
LOGPROB_TOLERANCE = 1e-3


class WrongResultError(Exception):
    pass


def served_logits(cell: Cell, earlier_tokens: list[Tensor]) -> Tensor:
    """After penalties and mask, when each request has also drawn `earlier_tokens`."""
    logits = cell.logits.float()
    history = torch.column_stack([cell.histories, *earlier_tokens])
    output = history[:, PROMPT_LENGTH:]
    counts = torch.zeros_like(logits).scatter_add_(1, output, torch.ones_like(output).float())
    seen, counts = logits.gather(1, history), counts.gather(1, history)
    seen = torch.where(seen > 0, seen / REPETITION_PENALTY, seen * REPETITION_PENALTY)
    logits.scatter_(1, history, seen - FREQUENCY_PENALTY * counts - PRESENCE_PENALTY * (counts > 0))
    ids = torch.arange(logits.shape[1], device=logits.device, dtype=torch.int32)
    return logits.masked_fill_((cell.masks[:, ids // 32] >> (ids % 32)) & 1 == 0, -torch.inf)


def is_kept(logits: Tensor, tokens: Tensor, work: Work) -> Tensor:
    """Per row. Many bf16 logits are equal, so whatever ties with a cut may be kept."""
    drawn = logits.gather(1, tokens[:, None])
    best = logits.amax(1, keepdim=True)
    if work.greedy:
        return (drawn == best)[:, 0]
    kept = drawn > -torch.inf
    weights = (logits - best).div_(work.temperature).exp_()
    kept &= weights.gather(1, tokens[:, None]) >= work.min_p * (1 - SLACK)
    if work.top_k:
        cut = logits.topk(work.top_k).values[:, -1:] - SLACK
        kept &= drawn >= cut
        weights.masked_fill_(logits < cut, 0)
    total = weights.sum(1, keepdim=True)
    ahead = weights.masked_fill_(logits <= drawn + SLACK, 0).sum(1, keepdim=True)
    return (kept & (ahead < total * (work.top_p + SLACK)))[:, 0]


def check_logprobs(cell: Cell, drawn: Drawn) -> None:
    if drawn.logprobs is None or drawn.top_logprobs is None:
        raise WrongResultError("it gave no log-probabilities")
    expected = cell.logits.log_softmax(1, dtype=torch.float32)
    errors = torch.column_stack(
        [
            drawn.logprobs - expected.gather(1, drawn.tokens[:, None])[:, 0],
            drawn.top_logprobs.sort(descending=True).values
            - expected.topk(cell.work.top_logprobs).values,
        ]
    )
    if not (worst := float(errors.abs().max())) <= LOGPROB_TOLERANCE:
        raise WrongResultError(f"a log-probability is off by {worst:.2g}")


def check(cell: Cell, runs: list[Drawn]) -> None:
    """`runs` has the results of every pass over the cell's calls; the last is judged."""
    tokens = [run.tokens for run in runs]
    every = torch.stack(tokens)
    if every.min() < 0 or every.max() >= cell.logits.shape[1]:
        raise WrongResultError("a token is outside the vocabulary")
    logits = served_logits(cell, tokens[:-1]) if cell.work.serving else cell.logits.float()
    if outside := int((~is_kept(logits, tokens[-1], cell.work)).sum()):
        raise WrongResultError(f"{outside} of {len(logits)} draws lie outside the kept set")
    if cell.work.top_logprobs:
        check_logprobs(cell, runs[-1])


def joined(calls: list[Drawn]) -> Drawn:
    """A copy of one pass's results, with a row for each of the cell's."""
    tokens, *rest = (
        None if any(part is None for part in parts) else torch.cat(parts)
        for parts in zip(*calls, strict=True)
    )
    assert tokens is not None
    return Drawn(tokens.long(), *rest)
