"""Each device against transformers, and the GPU against the CPU. Needs no network."""

import pytest
import torch
from programs import (
    GREEDY,
    acceptance_of,
    completions_in,
    completions_of,
    error_of,
    output_of,
    prefill_of,
    require_gpu,
    run,
    tokens_of,
)
from reference import CORPUS, SMALL_CONTEXT, Reference, write_small_model

PROMPTS = ["the quick brown fox", "a", "café 12 🙂   dog", CORPUS * 2]
SAMPLING = [
    "--seed 1",
    "--seed 2 --temperature 0.8 --top-k 50 --top-p 0.9",
    "--seed 3 --top-p 0.95 --min-p 0.02",
    "--seed 4 --repetition-penalty 1.3 --presence-penalty 0.5 --frequency-penalty 0.2",
    "--seed 5 --no-repeat-ngram-size 2 --bad-words the --logit-bias 0=4 --min-new-tokens 5",
]


@pytest.fixture(scope="module")
def cuda(small_model):
    require_gpu(run("a", "--model", small_model, "--device", "cuda", "--max-new-tokens", 1))
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"dtype": torch.float16},
        {"dtype": torch.bfloat16},
        {"tie_word_embeddings": False, "n_inner": 77},
    ],
    ids=["fp32", "fp16", "bf16", "separate-head"],
)
def test_greedy_equals_transformers(device, variant, tmp_path):
    reference = Reference(write_small_model(tmp_path, **variant))
    flags = ("--model", tmp_path, "--device", device, "--top-logprobs", 5, "--max-new-tokens", 999)
    for prompt, got in zip(PROMPTS, completions_of(*PROMPTS, *GREEDY, *flags), strict=True):
        assert got["token_ids"] == reference.greedy(prompt, max_length=SMALL_CONTEXT)
        reference.check_logprobs(got)


def test_a_batch_equals_each_prompt_alone(device, small_model):
    flags = ("--model", small_model, "--device", device, "--seed", 7, "--logit-bias", "0=5")
    together = tokens_of(*PROMPTS, *flags)
    assert len({len(tokens) for tokens in together}) > 1, "some should leave the batch early"
    assert together == [tokens_of(prompt, *flags)[0] for prompt in PROMPTS]


@pytest.mark.parametrize("sampling", SAMPLING)
def test_the_gpu_draws_the_tokens_of_the_cpu(cuda, small_model, sampling):
    arguments = (*PROMPTS, "--model", small_model, *sampling.split())
    on_gpu = completions_of(*arguments, "--device", cuda)
    assert on_gpu == completions_of(*arguments, "--device", "cpu")


def test_beams_equal_transformers(device, small_model):
    flags = ("--model", small_model, "--device", device, "--max-new-tokens", 999)
    beams = ("--beam-width", 5, "--length-penalty", 0.9, "--logit-bias", "0=3")
    got = completions_of(*PROMPTS, *flags, *beams)
    assert len({len(beam["token_ids"]) for beam in got}) > 4, "they should end at different steps"
    options = {"length_penalty": 0.9, "sequence_bias": {(0,): 3.0}, "max_length": SMALL_CONTEXT}
    Reference(small_model).check_beams(PROMPTS, got, 5, **options)


@pytest.mark.parametrize("copies", ["--samples", "--beam-width"])
def test_equal_prompts_are_prefilled_once(device, small_model, copies):
    flags = ("--json", "--model", small_model, "--device", device, "--seed", 1, copies, 3)
    prompts = [*PROMPTS, "the quick", PROMPTS[0]]
    on, off = run(*prompts, *flags), run(*prompts, *flags, "--no-compaction")
    completions = completions_in(on)
    assert [got["token_ids"] for got in completions] == [
        got["token_ids"] for got in completions_in(off)
    ]
    fed = [tuple(got["prompt_ids"]) for got in completions]
    assert (prefill_of(on), prefill_of(off)) == (sum(map(len, set(fed))), sum(map(len, fed)))


@pytest.mark.parametrize("sampling", SAMPLING[1:3], ids=["candidates", "whole-rows"])
def test_ranks_give_the_tokens_of_one_process(device, small_model, sampling):
    arguments = (*PROMPTS, "--model", small_model, "--device", device, *sampling.split())
    split = run("--json", *arguments, "--samples", 2, "--ranks", 3, "--draft", "lookup")
    assert completions_in(split) == completions_of(*arguments, "--samples", 2)
    assert split.stderr.count("split over 3 ranks") == 1


@pytest.fixture(scope="module")
def short_drafter(tmp_path_factory):
    """Its context ends before the model's does, and its weights differ."""
    return write_small_model(tmp_path_factory.mktemp("drafter"), context=30)


@pytest.mark.parametrize("sampling", ["--seed 0 --temperature 0", *SAMPLING])
def test_drafts_leave_the_tokens_unchanged(device, small_model, short_drafter, sampling):
    flags = ("--model", small_model, "--device", device, "--max-new-tokens", 999, *sampling.split())
    for prompts in (PROMPTS, PROMPTS[:1]):
        plain = completions_of(*prompts, *flags)
        for drafter, count in ((small_model, 7), (short_drafter, 2), ("lookup", 4)):
            drafting = ("--draft", drafter, "--draft-tokens", count)
            assert completions_of(*prompts, *flags, *drafting) == plain


def test_drafts_follow_a_shared_prefill(device, small_model, short_drafter):
    flags = ("--json", "--model", small_model, "--device", device, "--seed", 1, "--samples", 3)
    for prompt in (PROMPTS[0], PROMPTS[-1]):  # The second is too long for the drafter.
        arguments = (prompt, *flags, "--draft", short_drafter)
        on, off = run(*arguments), run(*arguments, "--no-compaction")
        assert completions_in(on) == completions_in(off)
        assert acceptance_of(on) == acceptance_of(off)
        assert prefill_of(on) < prefill_of(off)


def test_drafted_text_streams_whole(device, small_model):
    arguments = ("a", "--model", small_model, "--device", device, "--seed", 7)
    assert output_of(*arguments, "--draft", small_model) == output_of(*arguments)


@pytest.mark.parametrize("method", ["match", "rejection"])
def test_a_model_accepts_its_own_drafts(device, small_model, method):
    flags = ("--model", small_model, "--device", device, "--seed", 1)
    drafting = ("--draft", small_model, "--draft-method", method, "--compare")
    result = run(*PROMPTS[:3], *flags, "--max-new-tokens", 10, *drafting)
    assert acceptance_of(result) == (24, 24)
    assert "5.00 tokens per request and target call" in result.stderr
    assert "Speed-up" in result.stderr


def test_rejection_reports_the_logprobs_of_the_target(device, small_model, short_drafter):
    flags = ("--model", small_model, "--device", device, "--seed", 1, "--top-logprobs", 2)
    drafting = ("--draft", short_drafter, "--draft-method", "rejection")
    reference = Reference(small_model)
    for completion in completions_of(*PROMPTS[:3], *flags, *drafting):
        reference.check_logprobs(completion)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--compare", "requires --draft"),
        ("--draft lookup --draft-tokens 0", "--draft-tokens"),
        ("--draft-method rejection --draft lookup", "needs a draft model"),
    ],
)
def test_bad_draft_flags_are_named(small_model, flags, message):
    assert message in error_of("a", "--model", small_model, *flags.split())
