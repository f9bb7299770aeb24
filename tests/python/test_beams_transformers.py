"""Beam search on a tiny seeded model, against transformers' `generate`."""

import random

import pytest
import torch
from beam_search import assert_equals_transformers
from transformers import GPT2Config, GPT2LMHeadModel

import tokendraw as td

VOCAB = 23
SETTINGS = 300


@pytest.fixture(scope="module")
def model():
    config = GPT2Config(
        vocab_size=VOCAB,
        n_positions=32,
        n_embd=16,
        n_layer=1,
        n_head=2,
        initializer_range=0.4,
        bos_token_id=None,
        eos_token_id=None,
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On so small a model, threads only wait for each other.
    torch.manual_seed(0)
    yield GPT2LMHeadModel(config).eval()
    torch.set_num_threads(threads)


def random_request(seed):
    draw = random.Random(seed)

    def sometimes(value, otherwise):
        return value if draw.random() < 0.35 else otherwise

    ids = range(VOCAB)
    end_ids = draw.sample(ids, draw.randint(0, 4))
    words = [draw.choices(ids, k=draw.randint(1, 3)) for _ in range(12)]
    # transformers drops a bad word that is just an end id.
    words = [word for word in words if len(word) > 1 or word[0] not in end_ids]
    max_new_tokens = draw.randint(1, 14)
    return td.Request(
        prompt=draw.choices(ids, k=draw.randint(3, 6)),
        beam_width=draw.choice([2, 2, 3, 4, 5, 8, 13, 32]),
        length_penalty=draw.choice([1.0, 0.0, 2.0, draw.uniform(-1, 2.5)]),
        early_stopping=[False, True, "never"][seed % 3],
        end_ids=end_ids,
        repetition_penalty=sometimes(draw.uniform(0.6, 2), 1.0),
        no_repeat_ngram_size=sometimes(draw.randint(1, 3), 0),
        bad_words=sometimes(words, []),
        logit_bias=sometimes({token: draw.uniform(-3, 3) for token in draw.sample(ids, 4)}, {}),
        min_new_tokens=sometimes(draw.randint(0, max_new_tokens), 0),
        max_new_tokens=max_new_tokens,
    )


def test_sequences_and_scores_are_equal(model, device):
    ended_early = set()
    for seed in range(SETTINGS):
        request = random_request(seed)
        found = assert_equals_transformers(model, request, device)
        if all(0 < len(ids) < request.max_new_tokens for ids, _ in found):
            ended_early.add(request.early_stopping)
    assert ended_early == {False, True, "never"}
