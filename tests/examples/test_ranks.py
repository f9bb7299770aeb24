"""The LM head split over real MPI processes, on the small model."""

import pytest
from programs import completions_of, error_of, output_of


def test_the_text_is_printed_once(model):
    arguments = ("café\n", *model, "--seed", 1, "--temperature", 3, "--min-new-tokens", 64)
    assert output_of(*arguments, "--ranks", 3) == output_of(*arguments)


def test_ranks_agree_on_a_fresh_seed(model):
    arguments = ("fox", *model, "--min-new-tokens", 64)
    (split,) = completions_of(*arguments, "--ranks", 3)
    assert [split] == completions_of(*arguments, "--seed", split["seed"])


def test_rules_logprobs_and_a_draft_model_work(model, small_model):
    rules = ("--seed", 1, "--top-k", 200, "--repetition-penalty", 1.3, "--top-logprobs", 3)
    (whole,) = completions_of("fox", *model, *rules)
    (split,) = completions_of("fox", *model, *rules, "--ranks", 4, "--draft", small_model)
    assert split["token_ids"] == whole["token_ids"]
    assert split["logprobs"] == pytest.approx(whole["logprobs"], abs=1e-4)


def test_prompts_mean_nothing_to_mpirun(model):
    arguments = (*model, "--seed", 1, "--", ":", "", "--mca", "a b", "'$HOME'", "--as-rank")
    assert completions_of("--ranks", 2, *arguments) == completions_of(*arguments)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--top-q 1", "--top-q"),
        ("--top-p 1.5", "top_p must be"),
        ("--beam-width 2", "--beam-width cannot be combined with --ranks"),
        ("--draft ./small --draft-method rejection", "rejection cannot be combined with --ranks"),
        ("--draft ./absent", "neither a folder"),
    ],
)
def test_an_error_is_printed_once(model, flags, message):
    assert error_of("a", *model, "--ranks", 3, *flags.split()).count(message) == 1


def test_an_error_on_one_rank_ends_them_all(small_model, tmp_path, monkeypatch):
    # Rank 1 starts in another folder, from which it cannot find the model.
    starter = tmp_path / "starter"
    starter.write_text(f'#!/bin/sh\n[ "$OMPI_COMM_WORLD_RANK" = 1 ] && cd {tmp_path}\nexec "$@"\n')
    starter.chmod(0o755)
    monkeypatch.setenv("OMPI_MCA_orte_fork_agent", str(starter))
    monkeypatch.chdir(small_model.parent)
    message = error_of("a", "--model", f"./{small_model.name}", "--ranks", 3)
    assert message.count("neither a folder") == 1


def test_a_missing_mpirun_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "cannot run mpirun" in error_of("a", *model, "--ranks", 2)
