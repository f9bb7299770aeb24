import math
import pickle

import numpy as np
import pytest
import torch
from arrays import VOCAB, listed, random_logits

import tokendraw as td


def logs(*rows):
    return np.log(np.array(rows, np.float32))


def test_a_search_shares_a_batch_and_reports_its_parents(kind):
    decoder = td.Decoder(3, 4, device=kind.device)
    greedy = decoder.add(td.Request(temperature=0))
    search = decoder.add(td.Request(beam_width=2, max_new_tokens=3, stop_words=[[2, 2, 2], [0, 1]]))
    assert decoder.free_slots() == 1
    slots = [search, search, greedy]

    out = decoder.step(kind(logs([0.5, 0.4, 0.1], [0.5, 0.4, 0.1], [0.1, 0.2, 0.7])), slots)
    assert (listed(out.tokens), listed(out.parents)) == ([0, 1, 2], [0, 0, 0])
    out = decoder.step(kind(logs([0.15, 0.6, 0.25], [0.9, 0.05, 0.05], [0.1, 0.7, 0.2])), slots)
    assert isinstance(out.parents, kind.type)
    assert (listed(out.tokens), listed(out.parents)) == ([0, 2, 1], [1, 0, 0])

    live, stopped = decoder.hypotheses(search)
    ids, score = stopped
    assert (ids, score) == ([0, 1], pytest.approx(math.log(0.3) / 2, abs=1e-5))
    assert stopped.logprobs == pytest.approx(logs(0.5, 0.6), abs=1e-5)
    assert stopped.cum_logprob == pytest.approx(math.log(0.3), abs=1e-5)
    assert (stopped.status, stopped.stop_word) == (td.Status.STOP_WORD, 1)
    assert (live.tokens, live.status, live.stop_word) == ([1, 0], td.Status.RUNNING, -1)
    copy = pickle.loads(pickle.dumps(stopped))
    assert (copy, copy.logprobs) == ((ids, score), stopped.logprobs)


def test_the_diversity_rate_changes_the_ranking_alone(device):
    decoder = td.Decoder(2, 2, device=device)
    slot = decoder.add(td.Request(beam_width=2, diversity_rate=5))
    for _ in range(2):
        out = decoder.step(torch.tensor(logs([0.9, 0.1], [0.9, 0.1]), device=device), [slot] * 2)
    assert listed(out.parents) == [1, 1]
    sums = [hypothesis.cum_logprob for hypothesis in decoder.hypotheses(slot)]
    assert sums == pytest.approx(logs(0.09, 0.01), abs=1e-5)


def test_rows_without_beams_have_parent_zero(kind):
    out = td.sample(kind(random_logits(3)), logprobs=True)
    assert listed(out.parents) == [0, 0, 0]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("early_stopping", "always"),
        ("early_stopping", 2),
        ("beam_width", 0),
        ("beam_width", 129),
        ("beam_width", 2.5),
        ("length_penalty", math.nan),
        ("diversity_rate", math.nan),
        ("top_k", 5),
    ],
)
def test_a_bad_request_is_refused_by_name(field, value):
    decoder = td.Decoder(VOCAB, 200, 16)
    with pytest.raises((ValueError, TypeError), match=field):
        decoder.add(td.Request(**{"beam_width": 2, field: value}))
    assert decoder.free_slots() == 200


def test_max_beam_width_limits_a_request():
    decoder = td.Decoder(VOCAB, max_beam_width=2)
    with pytest.raises(ValueError, match="max_beam_width is 2"):
        decoder.add(td.Request(beam_width=3))
    assert decoder.add(td.Request(beam_width=2)) == 0
    with pytest.raises(ValueError, match="max_beam_width"):
        td.Decoder(VOCAB, max_beam_width=0)


def test_the_cache_indirection_follows_the_parents(kind):
    target = kind(np.full((3, 3), 7, np.int32))
    source = kind([[0, 0, 0], [0, 0, 0], [0, 1, 0]])
    rest = {"source": source, "slots": [-1, 4, 4], "parents": kind([0, 1, 0]), "target": target}
    td.update_cache_indirection(positions=[2] * 3, **rest)
    assert listed(target) == [[7, 7, 7], [0, 1, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="positions"):
        td.update_cache_indirection(positions=[2], **rest)
