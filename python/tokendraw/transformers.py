"""Lets the `generate` of Hugging Face transformers decode through tokendraw."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch
from transformers import LogitsProcessor, LogitsProcessorList, StoppingCriteriaList
from transformers.generation.stopping_criteria import StoppingCriteria

from tokendraw import Decoder, Request, Status

__all__ = ["generate"]

FAILURES = (Status.NO_CANDIDATE, Status.INVALID_LOGITS, Status.BAD_INPUT)


class _Draw(LogitsProcessor):
    """Draws each row's token and masks all others, so that greedy search has to take it."""

    def __init__(self, requests: list[Request], attended: torch.Tensor | None, limit: int) -> None:
        self.requests, self.attended, self.limit = requests, attended, limit
        self.decoder: Decoder | None = None

    def start(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Decoder:
        rows, length = input_ids.shape
        self.decoder = Decoder(scores.shape[1], rows, length + self.limit, scores.device)
        slots = []
        for row, request in enumerate(self.requests):
            prompt = input_ids[row, ... if self.attended is None else self.attended[row].bool()]
            slots.append(self.decoder.add(dataclasses.replace(request, prompt=prompt)))
        self.slots = torch.tensor(slots, dtype=torch.int32, device=scores.device)
        return self.decoder

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        out = (self.decoder or self.start(input_ids, scores)).step(scores, self.slots)
        self.status: torch.Tensor = out.status
        return torch.full_like(scores, -torch.inf).scatter_(1, out.tokens.long()[:, None], 0.0)


@dataclasses.dataclass
class _Ended(StoppingCriteria):
    draw: _Draw

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> Any:
        return (self.draw.status != Status.RUNNING).to(input_ids.device)


def generate(
    model: Any,
    input_ids: torch.Tensor,
    request: Request | Sequence[Request],
    attention_mask: torch.Tensor | None = None,
    **options: Any,
) -> Any:
    """Calls `model.generate` with `options`, and has tokendraw choose the tokens and the ends.

    `request` serves all rows, or is one per row. Prompts come from `input_ids`, and a request
    without `end_ids` gets the model's. Raises RuntimeError if a row fails.
    """
    requests = [request] * len(input_ids) if isinstance(request, Request) else list(request)
    if len(requests) != len(input_ids):
        raise ValueError(f"request has {len(requests)} entries for {len(input_ids)} rows")
    limits = [each.max_new_tokens for each in requests if each.max_new_tokens is not None]
    if len(limits) != len(requests):
        raise ValueError("max_new_tokens must be set in every request")
    if any(torch.as_tensor(ids).numel() for each in requests for ids in (each.prompt, each.output)):
        raise ValueError("prompt and output must be empty: the tokens come from input_ids")
    if any(each.beam_width != 1 for each in requests):
        raise ValueError("beam_width must be 1: a beam search needs a loop of its own")

    config = model.generation_config
    ends = [] if config.eos_token_id is None else torch.tensor(config.eos_token_id).ravel().tolist()
    requests = [
        each if torch.as_tensor(each.end_ids).numel() else dataclasses.replace(each, end_ids=ends)
        for each in requests
    ]
    # An encoder's mask says nothing about the decoder's prompt.
    attended = None if model.config.is_encoder_decoder else attention_mask
    draw = _Draw(requests, attended, max(limits))
    processors = [*options.pop("logits_processor", ()), draw]
    criteria = [*options.pop("stopping_criteria", ()), _Ended(draw)]
    padding = next(token for token in (config.pad_token_id, *ends, 0) if token is not None)
    options.setdefault("pad_token_id", padding)

    result = model.generate(
        input_ids,
        attention_mask=attention_mask,
        logits_processor=LogitsProcessorList(processors),
        stopping_criteria=StoppingCriteriaList(criteria),
        max_new_tokens=max(limits),
        # transformers pads finished rows only if it has an end id. No token is this one.
        eos_token_id=torch.iinfo(torch.int32).max,
        # The model's own defaults would come on top of the request's.
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        no_repeat_ngram_size=0,
        **options,
    )
    for row, status in enumerate(draw.status.tolist()):
        if status in FAILURES:
            raise RuntimeError(f"row {row} ended with {Status(status).name}")
    return result
