"""The real GPT-2, downloaded once into the user's cache, against transformers."""

import os
import random
from pathlib import Path

import pytest
import torch
from programs import GREEDY, acceptance_of, completions_of, error_of, output_of, run, tokens_of
from reference import Reference

PROMPTS = [
    "Once upon a time",
    "Le café était très naïf, señor Müller",
    "In 1969, 3.14159 and 1,000,000 were",
    "I love it 🙂🙂🙂 🎉🎉",
    "def f(x):\n    if  x:\n        return   ",
    "It's over.<|endoftext|>They'll say",
    "日本語の文章を",
]
LENGTH = 24
SHORT = ("--max-new-tokens", LENGTH)


@pytest.fixture(scope="module")
def reference():
    output_of("Download", "--max-new-tokens", 1)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Reference(cache / "tokendraw" / "openai-community--gpt2")


def test_greedy_text_equals_transformers(reference):
    completions = completions_of(*PROMPTS, *GREEDY, *SHORT, "--top-logprobs", 3)
    for prompt, got in zip(PROMPTS, completions, strict=True):
        expected = reference.greedy(prompt, max_new_tokens=LENGTH)
        assert got["prompt_ids"] == reference.tokenizer.encode(prompt)
        assert got["token_ids"] == expected
        assert got["text"] == reference.tokenizer.decode(expected, skip_special_tokens=True)
        reference.check_logprobs(got)


def test_streamed_text_equals_transformers(reference):
    prompt = PROMPTS[-1]
    expected = reference.tokenizer.decode(reference.greedy(prompt, max_new_tokens=LENGTH))
    assert output_of(prompt, *GREEDY, *SHORT) == f"{prompt}{expected}\n"


def test_odd_text_is_tokenized_as_by_transformers(reference):
    pieces = [*"aZ9'.-_ \t\n\r\x1c\x85\xa0\xad\u180e\u2003\u2028\u3000\u200d\u0301éß½٣中🙂"]
    pieces += ["  ", "'s", "'LL", "'re", "the", "<|endoftext|>", "<|endof", "aaaaaaa", "000"]
    generator = random.Random(1)
    texts = ["".join(generator.choices(pieces, k=20)) for _ in range(40)]
    completions = completions_of("--max-new-tokens", 1, "--", *texts)
    assert [got["prompt_ids"] for got in completions] == reference.tokenizer(texts).input_ids


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--repetition-penalty", 1.3], {"repetition_penalty": 1.3}),
        (["--no-repeat-ngram-size", 2], {"no_repeat_ngram_size": 2}),
        (
            ["--bad-words", "world", "--bad-words", " of the"],
            {"bad_words_ids": [[6894], [995], [286, 262]]},
        ),
        (
            ["--end-ids", "11,13", "--min-new-tokens", 12],
            {"eos_token_id": [11, 13], "min_new_tokens": 12},
        ),
        (["--logit-bias", "262=-4.5"], {"sequence_bias": [[[262], -4.5]]}),
    ],
    ids=["repetition", "ngrams", "bad-words", "min-new-tokens", "bias"],
)
def test_greedy_rules_equal_transformers(reference, flags, options):
    prompts = ["Once upon a time", "The cat sat on the mat. The cat"]
    expected = [reference.greedy(prompt, max_new_tokens=LENGTH, **options) for prompt in prompts]
    assert tokens_of(*prompts, *GREEDY, *SHORT, *flags) == expected
    assert expected[0] != reference.greedy(prompts[0], max_new_tokens=LENGTH)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        (
            "--end-ids 11,13 --early-stopping true --length-penalty 2 --no-repeat-ngram-size 2",
            {
                "eos_token_id": [11, 13],
                "early_stopping": True,
                "length_penalty": 2.0,
                "no_repeat_ngram_size": 2,
            },
        ),
    ],
    ids=["defaults", "batch"],
)
def test_beams_equal_transformers(reference, flags, options):
    prompts = PROMPTS[:3] if flags else PROMPTS[:1]
    got = completions_of(*prompts, "--beam-width", 4, "--max-new-tokens", 16, *flags.split())
    reference.check_beams(prompts, got, 4, max_new_tokens=16, **options)


def test_a_sampled_batch_equals_each_prompt_alone():
    flags = ("--seed", 3, "--top-k", 40, "--temperature", 0.8, *SHORT)
    prompts = PROMPTS[:3]
    assert tokens_of(*prompts, *flags) == [tokens_of(prompt, *flags)[0] for prompt in prompts]


@pytest.mark.parametrize(
    "sampling",
    [
        "--temperature 0",
        "--temperature 0.8 --top-p 0.9",
        "--top-k 5 --repetition-penalty 1.1 --presence-penalty 0.2 --stop-words .",
    ],
    ids=["greedy", "sampled", "rules"],
)
def test_drafts_leave_the_text_unchanged(sampling):
    prompts = ["Once upon a time", "one, two, three, " * 6 + "one,"]
    arguments = (*prompts, "--json", "--seed", 1, *SHORT, *sampling.split())
    plain = output_of(*arguments)
    for drafter in ("distilbert/distilgpt2", "lookup"):
        result = run(*arguments, "--draft", drafter)
        accepted, tested = acceptance_of(result)
        assert result.stdout == plain
        assert 0 < accepted < tested


def test_a_drafter_with_another_vocabulary_is_refused(small_model):
    assert "--draft: its vocabulary has" in error_of("a", "--draft", small_model)


def test_record_logits_writes_the_rows_of_the_model(reference, tmp_path):
    result = run("--rows", 11, tmp_path / "logits", program="record_logits")
    assert result.returncode == 0, result.stderr
    recorded = bytearray((tmp_path / "logits").read_bytes())
    rows = torch.frombuffer(recorded, dtype=torch.float32).view(11, 50257)
    first = {"prompt_ids": reference.tokenizer.encode("Once upon a time"), "token_ids": [0]}
    torch.testing.assert_close(rows[:1], reference.logits(first), rtol=0, atol=1e-2)
    assert len(rows.unique(dim=0)) == 11
