"""The tables' runner: what it keeps, and what it refuses."""

import json

import pandas as pd
import pytest

from vae_dprior import DPrior, InputError
from vae_dprior.baselines.simple import Template
from vae_dprior.cli import main
from vae_dprior.experiments.benchmark import Bench, toy_corpus
from vae_dprior.experiments.results import load_result
from vae_dprior.experiments.table1 import MAIN, plan
from vae_dprior.metrics.diversity import diversity


@pytest.fixture
def bench(tmp_path):
    return Bench(toy_corpus(), tmp_path, "tiny")


def test_a_stopped_run_goes_on_to_the_same_records_without_training_again(bench, tmp_path, monkeypatch):
    def run(bench, seeds):
        entrant = bench.entrant("ours", DPrior("tiny", steps=4, max_tokens=48), candidates=4)
        ledger = bench.ledger("trial", {"ours": entrant})
        for seed in range(seeds):
            entrant.score(ledger, 1, seed, ["tfidf", "emar"])
        return load_result(ledger.path)[0].drop(columns="seconds")

    whole = run(Bench(bench.corpus, tmp_path / "whole", "tiny"), 2)
    run(bench, 1)
    monkeypatch.setattr(DPrior, "fit", lambda *_, **__: pytest.fail("trained twice"))
    assert run(bench, 2).equals(whole) and len(whole) == 4


def test_other_settings_do_not_get_stored_texts(bench):
    first, second = (bench.entrant("template", Template(words)).written(0, 0)[0] for words in ("So {}.", "Not {}."))
    assert first.text.str.startswith("So").all() and second.text.str.startswith("Not").all()


def test_a_method_that_saw_a_new_label_writes_nothing(bench):
    seen = Template().fit("A text.", bench.corpus.new_labels[0])
    with pytest.raises(InputError, match="is not new to the method 'old'"):
        bench.entrant("old", seen).written(1, 0)


def test_the_plan_gives_emar_five_seeds_for_the_main_methods_and_three_for_the_rest():
    def emar(name, seeds=5):
        return {(shots, seed) for shots, seed, scorers in plan(name, seeds) if "emar" in scorers}

    assert all(len(emar(name)) == 15 for name in MAIN)
    assert emar("EX2") == emar("template") == {(1, 0), (1, 1), (1, 2)}
    assert emar(MAIN[0], seeds=1) == {(0, 0), (1, 0), (5, 0)}


def test_reproduce_passes_its_options_on(tmp_path, capsys):
    assert main(["reproduce", "classifier", "--preset", "tiny", "--seeds", "2", "--out", str(tmp_path)]) == 0
    result = json.loads((tmp_path / "classifier-tiny.json").read_text())
    assert {record["seed"] for record in result["records"]} == {0, 1} and "--preset tiny" in result["command"]
    assert "authors" in capsys.readouterr().out


@pytest.mark.parametrize(("args", "cause"), [("speed --seeds 2", "has no --seeds"), ("table1 --seeds 0", "at least 1")])
def test_reproduce_refuses_an_option_that_cannot_apply(args, cause, capsys):
    assert main(["reproduce", *args.split()]) == 2 and cause in capsys.readouterr().err


def test_a_methods_settings_may_change_only_until_it_has_a_record(bench):
    first, second = ({"template": bench.entrant("template", Template(words))} for words in ("So {}.", "Not {}."))
    bench.ledger("trial", first).add(method="another")
    second["template"].score(bench.ledger("trial", second), 1, 0, ["tfidf"])
    with pytest.raises(InputError, match=r"other settings \(template\)"):
        bench.ledger("trial", first)


def test_a_method_that_writes_nothing_has_no_diversity_and_no_error():
    nothing = pd.DataFrame([], columns=["text", "label"])
    assert pd.Series(diversity(nothing, {}, ["A source."])).isna().tolist() == [True] * 5
