"""What the server answers, through OpenAI's client. The small model emits arbitrary bytes."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from programs import completions_of
from reference import SMALL_CONTEXT, Reference
from server_process import JSON, Server

PROMPT = "the quick brown fox"
ENDLESS = {"end_ids": []}
SLOTS = 8
MAX_BYTES = 20000


@pytest.fixture(scope="module")
def server(small_model):
    with Server(small_model, "--slots", SLOTS, "--max-request-bytes", MAX_BYTES) as started:
        yield started


@pytest.fixture(scope="module")
def tokenizer(small_model):
    return Reference(small_model).tokenizer


def test_lists_its_model_and_no_other(server):
    assert [model.id for model in server.client.models.list()] == [server.model]
    with pytest.raises(openai.NotFoundError):
        server.client.completions.create(model="other", prompt="a")


@pytest.mark.parametrize(
    ("fields", "flags"),
    [
        ({"temperature": 0}, "--temperature 0"),
        ({"temperature": 1.5, "top_p": 0.8}, "--temperature 1.5 --top-p 0.8"),
        ({"top_k": 3}, "--top-k 3"),
        ({"min_p": 0.5}, "--min-p 0.5"),
        ({"presence_penalty": -2}, "--presence-penalty=-2"),
        ({"frequency_penalty": -1}, "--frequency-penalty=-1"),
        ({"repetition_penalty": 0.5}, "--repetition-penalty 0.5"),
        ({"logit_bias": {"0": 99}, "min_new_tokens": 5}, "--logit-bias 0=99 --min-new-tokens 5"),
        (
            {"logit_bias": {"70": 99}, "no_repeat_ngram_size": 2},
            "--logit-bias 70=99 --no-repeat-ngram-size 2",
        ),
        ({"logit_bias": {"70": 99}, "end_ids": [70]}, "--logit-bias 70=99 --end-ids 70"),
    ],
)
def test_answers_as_generate_does(server, fields, flags):
    (expected,) = completions_of(
        PROMPT, "--model", server.model, "--seed", 3, "--max-new-tokens", 30, *flags.split()
    )
    answer = server.complete(PROMPT, fields, seed=3, max_tokens=30)
    assert answer.choices[0].text == expected["text"]
    reasons = {"END_ID": "stop", "LENGTH": "length"}
    assert answer.choices[0].finish_reason == reasons[expected["status"]]
    read, drawn = len(expected["prompt_ids"]), len(expected["token_ids"])
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (read, drawn)
    assert answer.usage.total_tokens == read + drawn


def test_token_words_and_resuming(server, tokenizer):
    a, b = tokenizer.convert_tokens_to_ids(["A", "B"])
    fields = {"logit_bias": {a: 99, b: 50}, "max_tokens": 4, "temperature": 0}
    assert server.texts(PROMPT, {"bad_words": [[a, a]]}, **fields) == ["ABAB"]
    assert server.texts(PROMPT, {"bad_words": [[a, a]], "output": [a]}, **fields) == ["BABA"]
    assert server.texts(PROMPT, {"stop_words": [[a, a]]}, **fields) == ["AA"]


def test_every_form_of_prompt(server, tokenizer):
    prompts = [PROMPT, "a", "café 🙂"] * 4  # More than there are slots.
    alone = [text for prompt in prompts for text in server.texts(prompt, seed=1, n=2)]
    ids = [tokenizer.encode(prompt) for prompt in prompts]
    assert server.texts(prompts, seed=1, n=2) == alone
    assert server.texts(ids, seed=1, n=2) == alone
    assert server.texts(ids[0], seed=1, n=2) == alone[:2]
    assert server.texts("", seed=1) == server.texts([0], seed=1)


def test_choices_differ_and_each_can_be_replayed(server):
    choices = server.complete(PROMPT, ENDLESS, seed=-5, n=SLOTS).choices
    texts = [choice.text for choice in choices]
    assert [choice.index for choice in choices] == list(range(SLOTS))
    assert len(set(texts)) == SLOTS
    assert server.texts(PROMPT, ENDLESS, seed=-5, n=SLOTS) == texts
    assert [server.texts(PROMPT, ENDLESS, seed=choice.seed)[0] for choice in choices] == texts
    assert server.texts(PROMPT, ENDLESS) != server.texts(PROMPT, ENDLESS)


def test_a_stream_adds_up_to_the_plain_answer(server):
    fields = {"seed": 2, "n": 3, "max_tokens": 60, "logprobs": 2}
    plain = server.complete([PROMPT, "a"], **fields)
    usage = {"include_usage": True}
    *chunks, last = server.complete([PROMPT, "a"], stream=True, stream_options=usage, **fields)
    assert (last.choices, last.usage) == ([], plain.usage)
    for whole in plain.choices:
        parts = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == whole.index]
        assert "".join(part.text for part in parts) == whole.text
        assert [token for part in parts for token in part.logprobs.tokens] == whole.logprobs.tokens
        reasons = [part.finish_reason for part in parts]
        assert reasons == [None] * (len(parts) - 1) + [whole.finish_reason]


def spelling(tokenizer, text):
    """Fields that force the bytes of `text`, which must be distinct, one token each."""
    letters = tokenizer.backend_tokenizer.pre_tokenizer.pre_tokenize_str(text)
    ids = tokenizer.convert_tokens_to_ids([letter for word, _ in letters for letter in word])
    bias = {token: 1000 - 50 * place for place, token in enumerate(ids)}
    return {"logit_bias": bias, "presence_penalty": 2000, "max_tokens": len(ids), "logprobs": 0}


@pytest.mark.parametrize(
    ("stop", "pieces", "reason"),
    [
        (None, ["a", "🙂", "b", "é", "c"], "length"),
        ("🙂b", ["a", ""], "stop"),
        ("a", [""], "stop"),
        ("🙂bx", ["a", "🙂bé", "c"], "length"),
        (["é", "bé"], ["a", "🙂", ""], "stop"),
        ("éc", ["a", "🙂", "b", ""], "stop"),
        ("écx", ["a", "🙂", "b", "éc"], "length"),
    ],
)
def test_streams_whole_characters_and_nothing_of_a_stop(server, tokenizer, stop, pieces, reason):
    fields = spelling(tokenizer, "a🙂béc") | {"stop": stop}
    parts = [chunk.choices[0] for chunk in server.complete("x", stream=True, **fields)]
    assert [part.text for part in parts] == pieces
    assert [len(part.logprobs.tokens) for part in parts] == [len(text.encode()) for text in pieces]
    (plain,) = server.complete("x", **fields).choices
    assert (plain.text, plain.finish_reason) == ("".join(pieces), reason)


def test_a_stop_may_start_within_a_token(server, tokenizer):
    (the,) = tokenizer.encode("the")
    assert server.texts("x", logit_bias={the: 99}, stop="eth") == ["th"]


def test_a_character_cut_by_the_length_is_replaced(server, tokenizer):
    (choice,) = server.complete("xé", **spelling(tokenizer, "éa🙂") | {"max_tokens": 4}).choices
    assert choice.text == "éa\ufffd"
    assert choice.logprobs.tokens == [r"bytes:\xc3", r"bytes:\xa9", "a", r"bytes:\xf0"]
    assert choice.logprobs.text_offset == [2, 2, 3, 4]


def test_logprobs_are_those_of_generate(server):
    flags = ("--seed", 4, "--max-new-tokens", 16, "--top-logprobs", 3)
    (expected,) = completions_of(PROMPT, "--model", server.model, *flags)
    logprobs = server.complete(PROMPT, seed=4, logprobs=3).choices[0].logprobs
    assert logprobs.token_logprobs == pytest.approx(expected["logprobs"], abs=1e-3)
    for step, top in enumerate(logprobs.top_logprobs):
        best = [entry["logprob"] for entry in expected["top_logprobs"][step]]
        assert sorted(top.values(), reverse=True)[:3] == pytest.approx(best, abs=1e-3)
        assert top[logprobs.tokens[step]] == logprobs.token_logprobs[step]


def test_a_request_with_nothing_to_draw_ends_alone(server, tokenizer):
    every_token = [[token] for token in range(len(tokenizer) + 3)]
    (choice,) = server.complete(PROMPT, {"bad_words": every_token}).choices
    assert (choice.text, choice.finish_reason) == ("", "no_candidate")


def test_32_clients_get_the_text_that_they_get_alone(server):
    def ask(client):
        fields = {"seed": client, "max_tokens": 20 + client, "n": 1 + client % 3, "top_p": 0.9}
        return server.texts(PROMPT[: 1 + client % 19], frequency_penalty=client % 2, **fields)

    alone = [ask(client) for client in range(32)]
    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(ask, range(32))) == alone


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("prompt", [None, 1, [], [[]], [1.5], [-1], [10**6], [1] * SMALL_CONTEXT, "a" * 9999]),
        ("prompt", [["a"] * 129, ["a", 1], {"a": 1}]),
        ("max_tokens", [0, SMALL_CONTEXT, 1.5, "1", True, 2**32 + 1, 2**64 - 1]),
        ("n", [0, SLOTS + 1]),
        ("temperature", [-1, "hot", 1e300]),
        ("top_p", [1.5]),
        ("top_k", [-2]),
        ("min_p", [-0.1]),
        ("repetition_penalty", [0]),
        ("no_repeat_ngram_size", [-1]),
        ("min_new_tokens", [-1]),
        ("seed", [0.5, 2**64]),
        ("stop", ["", [1], ["a"] * 17]),
        ("logprobs", [-1, 21, True]),
        ("logit_bias", [[1], {"a": 1}, {"1x": 1}, {"-1": 1}, {"999999": 1}, {"1": "1"}]),
        ("bad_words", [[[]], ["the"], [[10**6]], [[1] * 2000]]),
        ("stop_words", [[[]]]),
        ("end_ids", [[-1]]),
        ("output", [[-1], [0]]),
        ("stream", ["yes"]),
        ("stream_options", [1]),
        ("echo", [True]),
        ("best_of", [2]),
        ("suffix", ["end"]),
        ("beam_width", [4]),
    ],
)
def test_a_bad_field_is_named(server, field, values):
    for value in values:
        with pytest.raises(openai.BadRequestError) as refused:
            server.complete("a", {field: value})
        assert (refused.value.param, refused.value.type) == (field, "invalid_request_error"), value
        assert field in refused.value.body["message"]


def test_harmless_fields_pass(server):
    fields = {"echo": False, "best_of": 1, "suffix": None, "user": "me", "stop": None}
    assert server.texts(PROMPT, seed=1, **fields) == server.texts(PROMPT, seed=1)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"prompt": "\xff"}', b'{"n": 1e999}', b"[" * 9000 + b"]" * 9000]
)
def test_a_body_that_is_no_json_object(server, body):
    status, answer = server.ask(body)
    assert (status, "JSON" in answer["error"]["message"]) == (400, True)


def test_a_large_body_is_refused_however_it_comes(server):
    body = json.dumps({"prompt": "a", "user": "a" * MAX_BYTES}).encode()
    assert server.ask(body)[0] == 413
    assert server.ask(iter([body]))[0] == 413
    assert server.ask(gzip.compress(body), headers=JSON | {"Content-Encoding": "gzip"})[0] == 413


def test_other_paths_and_types(server):
    assert server.ask({}, path="/v1/chat/completions")[0] == 404
    assert server.ask({"prompt": "a"}, headers={"Content-Type": "text/plain"})[0] == 415
