"""One beam search over a transformers model, by tokendraw and by `generate`."""

import pytest
import torch

import tokendraw as td

# Where transformers runs out of sequences, it fills up with invented ones that score about -1e9.
INVENTED = -1e5


@torch.no_grad()
def search(model, request, device):
    width = request.beam_width
    decoder = td.Decoder(model.config.vocab_size, width, 64, device)
    slot = decoder.add(request)
    ids, cache = torch.tensor([request.prompt] * width), None
    while True:
        result = model(ids, cache, use_cache=True, logits_to_keep=1)
        out = decoder.step(result.logits[:, -1].to(device), [slot] * width)
        if out.status[0] != td.Status.RUNNING:
            return decoder.hypotheses(slot)
        ids, cache = out.tokens.cpu().long()[:, None], result.past_key_values
        cache.reorder_cache(out.parents.cpu().long())


def generate(model, request):
    """The tokens, score and log-probabilities of each hypothesis."""
    prompt = torch.tensor([request.prompt])
    result = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        num_beams=request.beam_width,
        num_return_sequences=request.beam_width,
        length_penalty=request.length_penalty,
        early_stopping=request.early_stopping,
        # No token has this id. Without one, the model's own would count.
        eos_token_id=list(request.end_ids) or model.config.vocab_size,
        pad_token_id=1,
        repetition_penalty=request.repetition_penalty,
        no_repeat_ngram_size=request.no_repeat_ngram_size,
        bad_words_ids=list(request.bad_words) or None,
        sequence_bias={(token,): bias for token, bias in request.logit_bias.items()} or None,
        min_new_tokens=request.min_new_tokens,
        max_new_tokens=request.max_new_tokens,
        return_dict_in_generate=True,
        output_scores=True,
    )
    found = []
    for ids, score, beams in zip(
        result.sequences[:, prompt.shape[1] :].tolist(),
        result.sequences_scores.tolist(),
        result.beam_indices.tolist(),
        strict=True,
    ):
        beams = [beam for beam in beams if beam >= 0]
        logprobs = [result.scores[at][beam, ids[at]].item() for at, beam in enumerate(beams)]
        if score > INVENTED:
            found.append((ids[: len(beams)], score, logprobs))
    return found


def assert_equals_transformers(model, request, device="cpu"):
    found, expected = search(model, request, device), generate(model, request)
    assert [ids for ids, _ in found] == [ids for ids, _, _ in expected], request
    for hypothesis, (ids, score, logprobs) in zip(found, expected, strict=True):
        assert hypothesis.score == pytest.approx(score, rel=1e-4, abs=1e-4), request
        assert hypothesis.logprobs == pytest.approx(logprobs, abs=2e-4), request
        assert hypothesis.cum_logprob == pytest.approx(sum(logprobs), abs=1e-3), request
        ended = ids[-1] in request.end_ids
        assert hypothesis.status == (td.Status.END_ID if ended else td.Status.LENGTH), request
    return found
