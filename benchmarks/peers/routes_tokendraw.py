"""Our own calls: the stateless one where it serves, and a decoder's step for the rest."""

import torch
from cell import Call, Cell, Drawn, Routes
from works import FREQUENCY_PENALTY, PRESENCE_PENALTY, PROMPT_LENGTH, REPETITION_PENALTY, Work

import tokendraw as td

MAX_LENGTH = 1024


def sample(cell: Cell) -> Call:
    work = cell.work
    seeds = torch.arange(len(cell.logits), device=cell.logits.device)

    def call(index: int) -> Drawn:
        out = td.sample(
            cell.logits[cell.rows(index)],
            temperature=work.temperature,
            top_k=work.top_k,
            top_p=work.top_p,
            min_p=work.min_p,
            seed=seeds[cell.rows(index)],
            position=0,
        )
        return Drawn(out.tokens)

    return call


def step(cell: Cell) -> Call:
    work = cell.work
    count, vocab_size = cell.logits.shape
    device = cell.logits.device
    decoder = td.Decoder(vocab_size, count, MAX_LENGTH, device, max_top_logprobs=work.top_logprobs)
    requests = (
        td.Request(
            prompt=history[:PROMPT_LENGTH],
            output=history[PROMPT_LENGTH:],
            seed=seed,
            temperature=work.temperature,
            top_k=work.top_k,
            top_p=work.top_p,
            repetition_penalty=REPETITION_PENALTY,
            presence_penalty=PRESENCE_PENALTY,
            frequency_penalty=FREQUENCY_PENALTY,
            top_logprobs=work.top_logprobs,
        )
        for seed, history in enumerate(cell.histories.int().cpu().numpy())
    )
    slots = torch.tensor([decoder.add(each) for each in requests], dtype=torch.int32, device=device)

    def call(index: int) -> Drawn:
        rows = cell.rows(index)
        out = decoder.step(cell.logits[rows], slots[rows], cell.masks[rows])
        return Drawn(out.tokens, out.logprobs, out.top_logprobs)

    return call


def routes(work: Work) -> Routes:
    return {"Decoder.step": step} if work.serving else {"sample": sample}
