"""The bench on which a label reaches the decoder through its latents alone."""

import shutil
from pathlib import Path

import pytest

from vae_dprior.experiments import latents_alone
from vae_dprior.experiments.benchmark import Bench, toy_corpus, written_for
from vae_dprior.experiments.latents_alone import entrant_of, paper_variants, run_latents_alone
from vae_dprior.experiments.results import load_result

RESULTS = Path(__file__).parents[1] / "results"


@pytest.fixture
def bench(tmp_path):
    return Bench(toy_corpus(), tmp_path, "tiny")


def test_all_variants_share_one_first_stage_and_the_weights_that_they_say(bench):
    rows = paper_variants("tiny")
    recipes = {name: entrant_of(bench, name).recipe for name in rows}
    assert len({recipe.start.recipe.key for recipe in recipes.values()}) == 1
    assert len({recipe.key for recipe in recipes.values()}) == sum(not row.weights for row in rows.values())
    for name, row in rows.items():
        assert recipes[name].key == recipes[row.weights or name].key


@pytest.mark.parametrize("name, follows_the_label", [("UNCOND", False), ("default", True)])
def test_only_the_label_prior_carries_the_label(bench, name, follows_the_label):
    entrant = entrant_of(bench, name)
    first, second = (entrant.generate([label], 3, seed=0).rows for label in ("bored", "hopeful"))
    assert len(first) and (list(first.text) != list(second.text)) == follows_the_label


def test_a_run_stores_each_draw_and_goes_on_from_its_file(bench, tmp_path):
    only = ["default", "no guidance"]
    table = run_latents_alone(tmp_path, "tiny", seeds=2, only=only)
    records = load_result(tmp_path / "latents-alone-tiny.json").records.set_index("method")
    assert list(table.method) == only and records.tfidf.map(len).eq(2).all()
    assert list(records["KL, content"].notna()) == [True, False]  # measured once for each set of weights
    assert records.texts["default"][0] == len(written_for(bench, entrant_of(bench, "default"), shots=1, seed=0).rows)
    shutil.rmtree(tmp_path / "models")
    assert run_latents_alone(tmp_path, "tiny", seeds=2, only=only).equals(table)
    assert not (tmp_path / "models").exists()


def test_the_stored_results_can_be_continued(tmp_path, monkeypatch):
    shutil.copy(RESULTS / "latents-alone.json", tmp_path)
    monkeypatch.setattr(latents_alone, "on_empathetic", lambda out, *sizes: Bench(toy_corpus(), out, *sizes))
    stored = list(load_result(RESULTS / "latents-alone.json").records.method)
    assert list(run_latents_alone(tmp_path, only=stored).method) == stored
    assert not (tmp_path / "models").exists()
