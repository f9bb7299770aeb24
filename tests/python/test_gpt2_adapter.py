"""GPT-2 decoded through tokendraw: against transformers, and under a grammar."""

import json

import jsonschema
import llguidance.hf
import llguidance.numpy
import pytest
import torch
from beam_search import assert_equals_transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

import tokendraw as td
from tokendraw.transformers import generate

MODEL = "openai-community/gpt2"
PROMPTS = ["The capital of France is", "One, two, one, two, one, two, one,"]


@pytest.fixture(scope="module")
def model():
    return AutoModelForCausalLM.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(MODEL, padding_side="left", pad_token="<|endoftext|>")


@pytest.fixture
def batch(tokenizer):
    return tokenizer(PROMPTS, padding=True, return_tensors="pt")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"repetition_penalty": 1.3}, {"repetition_penalty": 1.3}),
        ({"no_repeat_ngram_size": 2}, {"no_repeat_ngram_size": 2}),
        ({"bad_words": [[262], [734, 11]]}, {"bad_words_ids": [[262], [734, 11]]}),
        (
            {"end_ids": [11], "min_new_tokens": 2},
            {"eos_token_id": 11, "min_new_tokens": 2, "pad_token_id": 50256},
        ),
    ],
)
def test_greedy_equals_transformers(model, batch, ours, theirs):
    request = td.Request(temperature=0, max_new_tokens=10, **ours)
    expected = model.generate(**batch, do_sample=False, max_new_tokens=10, **theirs)
    assert generate(model, request=request, **batch).tolist() == expected.tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"beam_width": 4, "end_ids": [50256]},
        {"beam_width": 3, "end_ids": [11, 13], "early_stopping": True, "min_new_tokens": 2},
        {"beam_width": 5, "end_ids": [13], "early_stopping": "never", "length_penalty": 2.0},
        {"beam_width": 2, "no_repeat_ngram_size": 2, "repetition_penalty": 1.3},
    ],
)
def test_beam_search_equals_transformers(model, tokenizer, settings):
    prompt = tokenizer.encode(PROMPTS[settings["beam_width"] == 2])
    assert_equals_transformers(model, td.Request(prompt=prompt, max_new_tokens=8, **settings))


def test_sampling_equals_the_stateless_call_on_the_models_logits(model, batch):
    filters = {"temperature": 0.9, "top_p": 0.9}
    requests = [td.Request(seed=seed, max_new_tokens=6, **filters) for seed in (1, 2)]
    result = generate(
        model, request=requests, **batch, return_dict_in_generate=True, output_logits=True
    )
    lengths = batch.attention_mask.sum(1)
    expected = [
        td.sample(logits, seed=[1, 2], position=lengths + step, **filters).tokens.tolist()
        for step, logits in enumerate(result.logits)
    ]
    assert result.sequences[:, -6:].T.tolist() == expected


def test_a_failed_row_raises(model, batch):
    poison = [lambda _, scores: scores * torch.nan]
    with pytest.raises(RuntimeError, match="row 0 ended with INVALID_LOGITS"):
        generate(model, request=td.Request(max_new_tokens=3), **batch, logits_processor=poison)


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("max_new_tokens", td.Request()),
        ("prompt", td.Request(prompt=[1], max_new_tokens=1)),
        ("beam_width", td.Request(beam_width=2, max_new_tokens=1)),
        ("1 entries for 2 rows", [td.Request(max_new_tokens=1)]),
    ],
)
def test_a_request_that_does_not_fit_is_refused(model, batch, text, given):
    with pytest.raises(ValueError, match=text):
        generate(model, request=given, **batch)


@torch.no_grad()
def test_a_json_schema_gives_valid_json(model, tokenizer):
    rows = 3
    schema = {
        "type": "object",
        "properties": {
            "name": {"type": "string", "maxLength": 10},
            "age": {"type": "integer", "minimum": 0, "maximum": 120},
            "pet": {"enum": ["cat", "dog"]},
        },
        "required": ["name", "age", "pet"],
        "additionalProperties": False,
    }
    vocabulary = llguidance.hf.from_tokenizer(tokenizer)
    grammar = llguidance.LLMatcher.grammar_from_json_schema(
        schema, defaults={"whitespace_flexible": False}
    )
    matchers = [llguidance.LLMatcher(vocabulary, grammar) for _ in range(rows)]
    mask = llguidance.numpy.allocate_token_bitmask(rows, vocabulary.vocab_size)
    prompt = tokenizer.encode("A person, as JSON: ")
    decoder = td.Decoder(model.config.vocab_size)
    limits = {"end_ids": [tokenizer.eos_token_id], "max_new_tokens": 100}
    slots = [decoder.add(td.Request(prompt=prompt, seed=seed, **limits)) for seed in range(rows)]

    ids, running = torch.tensor([prompt] * rows), range(rows)
    while running:
        for row in running:
            llguidance.numpy.fill_next_token_bitmask(matchers[row], mask, row)
        out = decoder.step(model(ids, logits_to_keep=1).logits[:, -1, :], slots, mask)
        ids = torch.cat([ids, out.tokens[:, None]], dim=1)
        running = [row for row in running if out.status[row] == td.Status.RUNNING]
        assert all(matchers[row].consume_token(out.tokens[row].item()) for row in running)

    texts = {tokenizer.decode(decoder.tokens(slot)[:-1]) for slot in slots}
    assert [decoder.state(slot).status for slot in slots] == [td.Status.END_ID] * rows
    assert len(texts) == rows
    for text in texts:
        jsonschema.validate(json.loads(text), schema)
