"""What was made linear gives what the plain algorithm gives, and its work is bounded."""

import math
import random
from collections import Counter
from difflib import SequenceMatcher

import numpy as np
import pytest
import torch

from vae_dprior.data import rewrites
from vae_dprior.data.corpora import load_starter, text_key
from vae_dprior.data.rewrites import WINDOW, changes, pieces
from vae_dprior.data.words import unquote, words
from vae_dprior.dprior import quality
from vae_dprior.dprior.overlap import WordOverlap
from vae_dprior.dprior.quality import Pool, RandomChoice, choose, is_clumsy, select, tidiness
from vae_dprior.dprior.transfer.search import count_changed

TEXTS = list(load_starter().text)
WORDS = " ".join(TEXTS).split()


def jaccard(first, second):
    return len(first & second) / len(first | second)


def plain_select(texts, scores, n, name, name_share, variety, polish, taken):
    values = np.array(scores) / (np.std(scores) + 1e-9) - 1e6 * np.array([is_clumsy(text) for text in texts])
    values += polish * np.array([tidiness(text) for text in texts])
    named = np.array([unquote(text, name) != text for text in texts])
    bags = [set(words(text)) for text in texts]
    overlap = np.zeros(len(texts))
    keys = set(map(text_key, taken))
    kept = []
    while len(kept) < n and np.isfinite(values).any():
        full = named[kept].sum() >= math.floor(name_share * n)
        best = int((values - variety * overlap - 1e6 * full * named).argmax())
        values[best] = -math.inf
        if text_key(texts[best]) not in keys:
            kept.append(best)
            keys.add(text_key(texts[best]))
            overlap = np.maximum(overlap, [jaccard(bag, bags[best]) for bag in bags])
    return sorted(kept, key=lambda i: -scores[i])


@pytest.mark.parametrize(
    ("n", "name_share", "variety", "polish"), [(0, 1, 2, 0), (40, 0, 0, 0), (100, 0.1, 2, 0.5), (900, 0.5, 8, 0.5)]
)
def test_select_keeps_what_the_plain_search_keeps(n, name_share, variety, polish):
    rng = random.Random(n)
    texts = [*TEXTS, *(text.lower() for text in TEXTS[:50]), *(f"{text} Again." for text in TEXTS[:90]), "Too short."]
    scores = [round(rng.gauss(0, 1), 1) for _ in texts]  # with many ties
    arguments = texts, scores, n, "my", name_share, variety, polish, TEXTS[40:70]
    assert select(*arguments) == plain_select(*arguments)


@pytest.mark.parametrize("vocabulary", [40, 1000], ids=["every word is common", "some words are rare"])
def test_among_many_texts_few_are_compared_and_a_near_twin_is_one_of_them(vocabulary):
    rng = random.Random(0)
    known = list(dict.fromkeys(words(" ".join(TEXTS))))[:vocabulary]
    originals = ["The " + " ".join(rng.sample(known, 9)) for _ in range(500)]
    twins = [f"{text} twice" for text in originals]
    scores = [rng.random() for _ in originals]
    overlap = WordOverlap(originals + twins, scores + [score + rng.gauss(0, 0.02) for score in scores], 100)
    overlap.keep(0)
    assert np.count_nonzero(overlap.largest) <= 100  # though all share a word with it
    for i in range(100):
        overlap.keep(i)
    assert overlap.largest[500:600].min() >= 0.9


def test_choose_gives_no_label_another_one_s_text_and_looks_at_each_text_a_few_times(monkeypatch):
    looks = Counter()
    monkeypatch.setattr(quality, "text_key", lambda text: looks.update([text]) or text_key(text))
    labels = 60
    texts = [text for i in range(labels) for text in (TEXTS[2 * i], TEXTS[2 * i + 1], TEXTS[2 * i + 2].upper())]
    pool = Pool(
        texts=texts,
        owners=torch.arange(labels).repeat_interleave(3),
        names=["calm"] * labels,
        examples=[[]] * (labels - 1) + [[TEXTS[1]]],
        means=torch.zeros(labels, 2),
        rivals={},
        embed=None,
        embed_plain=None,
    )
    chosen = [{text for text, _ in pairs} for pairs in choose(RandomChoice(), pool, [3] * labels)]
    assert chosen[0] == {texts[0], texts[2]}
    assert chosen[1:] == [set(texts[3 * i + 1 : 3 * i + 3]) for i in range(1, labels)]
    assert max(looks.values()) <= 4


def plain_changes(source, rewrite):
    old, new = pieces(source), pieces(rewrite)
    matcher = SequenceMatcher(None, [piece.strip() for piece in old], [piece.strip() for piece in new], autojunk=False)
    return [("".join(old[a:b]), "".join(new[c:d])) for _, a, b, c, d in matcher.get_opcodes()]


@pytest.mark.parametrize("length", [0, 1, 5, 30, 700])
def test_changes_are_those_of_difflib_at_ordinary_lengths(length):
    rng = random.Random(length)
    for vocabulary in WORDS[:20], WORDS:
        for _ in range(3 if length > 100 else 50):
            source = rng.choices(vocabulary, k=length)
            rewrite = list(source)
            for _ in range(rng.randrange(5)):
                start = rng.randint(0, len(rewrite))
                rewrite[start : start + rng.randrange(4)] = rng.choices(vocabulary, k=rng.randrange(4))
            texts = " ".join(source), " ".join(rewrite)
            assert changes(*texts) == plain_changes(*texts)


@pytest.fixture
def aligned(monkeypatch):
    """The length of the longer text, each time that difflib is called."""
    lengths = []

    def counting(*, a, b, autojunk):
        lengths.append(max(len(a), len(b)))
        return SequenceMatcher(a=a, b=b, autojunk=autojunk)

    monkeypatch.setattr(rewrites, "SequenceMatcher", counting)
    return lengths


@pytest.mark.parametrize("rest", [" ".join(WORDS), "so " * 5000], ids=["prose", "one word"])
def test_the_unchanged_rest_of_a_long_text_is_not_searched(rest, aligned):
    assert count_changed(f"It was cold. {rest}", f"It was very warm. {rest}") == 3
    assert aligned == [4]


def test_edits_all_through_a_long_text_are_found_a_window_at_a_time(aligned):
    source = [word for word in WORDS if word.isalpha()][:4000]
    rewrite = list(source)
    for place in 3999, 3000, 1000, 999, 500, 0:
        rewrite[place] = "zebra"
    rewrite[2500:2500] = ["yak"] * 300
    del rewrite[1400:1600]
    texts = " ".join(source), " ".join(rewrite)
    pairs = changes(*texts)
    assert max(aligned) == WINDOW and len(aligned) < 10
    assert tuple(map("".join, zip(*pairs, strict=True))) == texts
    assert [old.split() == new.split() for old, new in pairs] == [False, True] * 6 + [False]
    assert count_changed(*texts) == 2 * 6 + 300 + 200


@pytest.mark.parametrize("rewrite", ["", " ".join("b" * 2500)], ids=["empty", "unlike"])
def test_long_texts_with_nothing_in_common_are_one_change(rewrite):
    source = " ".join("a" * 1500)
    assert changes(source, rewrite) == [(source, rewrite)]
    assert changes(rewrite, source) == [(rewrite, source)]
