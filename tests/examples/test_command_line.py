"""What generate prints and refuses, on the small model."""

import json
import shutil
import statistics

import pytest
from programs import GREEDY, completions_of, error_of, output_of, run, tokens_of
from reference import SMALL_CONTEXT, Reference
from safetensors.torch import load_file, save_file


@pytest.fixture(scope="module")
def tokenizer(small_model):
    return Reference(small_model).tokenizer


@pytest.fixture
def folder(small_model, tmp_path):
    """A copy of the model to damage."""
    return shutil.copytree(small_model, tmp_path / "model")


def test_the_reported_seed_repeats_a_run(model):
    first, second = completions_of("the", "the", *model, "--min-new-tokens", 20)
    assert first["token_ids"] != second["token_ids"]
    again = run("the", *model, "--min-new-tokens", 20, "--seed", first["seed"])
    assert again.stdout == f"the{first['text']}\n"
    assert f"seed {first['seed']}," in again.stderr


def test_several_prompts_are_printed_whole_and_in_order(model):
    fox, dog = (output_of(prompt, *model, "--seed", 1) for prompt in ("fox", "dog"))
    both = output_of("fox", "dog", *model, "--seed", 1)
    assert both == f"=== prompt 1 ===\n{fox}=== prompt 2 ===\n{dog}"


def test_each_sample_is_printed_with_a_seed_that_repeats_it(model):
    arguments = ("fox", "dog", *model, "--seed", 1, "--samples", 2)
    samples = completions_of(*arguments)
    assert len({got["text"] for got in samples}) == 4
    assert samples[3:] == completions_of("dog", *model, "--seed", samples[3]["seed"])
    assert f"=== prompt 2, sample 1 ===\ndog{samples[2]['text']}\n" in output_of(*arguments)


def test_the_best_beams_are_printed_with_their_scores(model):
    arguments = ("fox", *model, "--beam-width", 4)
    beams = completions_of(*arguments, "--logprobs")
    assert [got["beam"] for got in beams] == [1, 2, 3, 4]
    for got in beams:
        assert got["score"] == pytest.approx(statistics.mean(got["logprobs"]), abs=1e-4)
    assert output_of(*arguments, "--n-best", 2) == "".join(
        f"=== prompt 1, beam {got['beam']}, score {got['score']:g} ===\nfox{got['text']}\n"
        for got in beams[:2]
    )


def test_each_mode_of_early_stopping_equals_transformers(model, small_model):
    prompts = ["fox", "a", "the quick"]
    flags = (*model, "--beam-width", 3, "--max-new-tokens", 16, "--logit-bias", "0=7")
    options = {"max_new_tokens": 16, "sequence_bias": {(0,): 7.0}}
    results = set()
    for mode in (False, True, "never"):
        got = completions_of(*prompts, *flags, "--early-stopping", str(mode).lower())
        Reference(small_model).check_beams(prompts, got, 3, early_stopping=mode, **options)
        results.add(json.dumps(got))
    assert len(results) == 3


def test_a_diversity_rate_changes_the_beams_and_not_their_scores(model, small_model):
    arguments = ("fox", *model, "--beam-width", 4, "--max-new-tokens", 8)
    diverse = completions_of(*arguments, "--diversity-rate", 2)
    assert [got["token_ids"] for got in diverse] != tokens_of(*arguments)
    reference = Reference(small_model)
    for got in diverse:
        logprobs = reference.logits(got).log_softmax(-1)[range(8), got["token_ids"]]
        assert got["score"] == pytest.approx(logprobs.mean().item(), abs=1e-3)


def test_random_bytes_are_decoded_as_by_transformers(model, tokenizer):
    for got in completions_of(*"abcdefgh", *model, "--seed", 1, "--temperature", 5):
        assert got["text"] == tokenizer.decode(got["token_ids"], skip_special_tokens=True)


def test_prompts_are_taken_literally(model, tokenizer):
    before, after = ["[a, b]", "{}", "- item", "-5 degrees"], ["--seed", "--"]
    completions = completions_of("--bad-words", "x", *before, *model, "--", *after)
    assert [got["prompt_ids"] for got in completions] == tokenizer(before + after).input_ids


def test_an_empty_prompt_starts_from_bos(model):
    assert completions_of("", *model)[0]["prompt_ids"] == [0]


def test_the_end_id_ends_a_text_unprinted(model):
    assert output_of("fox", *model, "--logit-bias", "0=100") == "fox\n"
    (got,) = completions_of("fox", *model, "--logit-bias", "0=100")
    assert (got["token_ids"], got["text"], got["status"]) == ([0], "", "END_ID")


def test_a_stop_word_ends_a_text_with_or_without_a_space(model, tokenizer):
    for text in ("the", " the"):
        bias = f"{tokenizer.encode(text)[0]}=100"
        (got,) = completions_of("fox", *model, "--logit-bias", bias, "--stop-words", "the")
        assert (got["text"], got["status"]) == (text, "STOP_WORD")


def test_generation_ends_with_the_context(model):
    (got,) = completions_of("!" * (SMALL_CONTEXT - 1), *model, *GREEDY)
    assert (len(got["token_ids"]), got["status"]) == (1, "LENGTH")


def test_logprobs_without_json_go_to_standard_error(model):
    arguments = ("fox", *model, *GREEDY, "--max-new-tokens", 3)
    result = run(*arguments, "--top-logprobs", 2)
    assert result.stdout == output_of(*arguments)
    assert result.stderr.count("best:") == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "prompt is required"),
        (["a", "!" * SMALL_CONTEXT], "prompt 2 is too long"),
        ([b"caf\xe9"], "prompt 1: the text is not valid UTF-8"),
        (["a", "--top-q", 1], "--top-q"),
        (["a", "--temperature", -1], "temperature"),
        (["a", "--top-p", 1.5], "top_p"),
        (["a", "--max-new-tokens", -1], "max_new_tokens"),
        (["a", "--top-logprobs", 5000], "top_logprobs"),
        (["a", "--seed", -1], "--seed"),
        (["a", "--logit-bias", 5], "ID=VALUE"),
        (["a", "--logit-bias", "5=much"], "--logit-bias"),
        (["a", "--end-ids", 99999], "end_ids"),
        (["a", "--bad-words", ""], "--bad-words"),
        (["a", "--samples", 0], "--samples"),
        (["a", "--beam-width", 129], "--beam-width"),
        (["a", "--length-penalty", 2], "--length-penalty requires --beam-width"),
        (["a", "--beam-width", 2, "--early-stopping", "soon"], "--early-stopping"),
        (["a", "--beam-width", 2, "--temperature", 0.5], "temperature must be 1 in a beam search"),
        (["a", "--beam-width", 2, "--top-k", 5], "top_k must be 0 in a beam search"),
        (["a", "--beam-width", 2, "--samples", 2], "cannot be combined with --samples"),
        (["a", "--beam-width", 2, "--draft", "lookup"], "cannot be combined with --draft"),
    ],
)
def test_bad_arguments_are_named(model, arguments, message):
    assert message in error_of(*model, *arguments)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_or_cut_off_file_is_named(folder, name):
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(whole[: len(whole) // 2])
    message = error_of("a", "--model", folder)
    assert f"{folder / name}: " in message
    assert "cut off" in message
    (folder / name).unlink()
    assert f"{folder / name}: No such file" in error_of("a", "--model", folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "llama"}, 'config.json: model_type is "llama"'),
        ({"n_layer": 3}, "model.safetensors: tensor transformer.h.2.ln_1.weight is missing"),
        ({"n_embd": 60}, "model.safetensors: tensor transformer.wte.weight has shape"),
        ({"tie_word_embeddings": False}, "model.safetensors: tensor lm_head.weight is missing"),
    ],
)
def test_a_config_that_does_not_fit_is_refused(folder, change, message):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert message in error_of("a", "--model", folder)


def test_files_saved_on_windows_read_the_same(small_model, folder):
    for path in (folder / "config.json", folder / "tokenizer.json"):
        path.write_text(path.read_text(encoding="utf-8"), encoding="utf-8-sig", newline="\r\n")
    arguments = ("café", "--seed", 1, "--model")
    assert tokens_of(*arguments, folder) == tokens_of(*arguments, small_model)


@pytest.mark.parametrize(
    ("flags", "heading"),
    [([], ""), (["--ranks", 2], ""), (["--beam-width", 2], "=== prompt 1 ===\n")],
)
def test_broken_weights_fail_the_run(folder, flags, heading):
    weights = load_file(folder / "model.safetensors")
    weights["transformer.ln_f.bias"] = weights["transformer.ln_f.bias"] * float("nan")
    save_file(weights, folder / "broken")
    (folder / "broken").replace(folder / "model.safetensors")
    result = run("fox", "--model", folder, *flags)
    assert (result.returncode, result.stdout) == (1, f"{heading}fox\n")
    assert "failed with INVALID_LOGITS" in result.stderr
