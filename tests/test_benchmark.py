"""The tables' runner: what it keeps, and what it refuses."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import torch

import vae_dprior as vd
from vae_dprior import ContraARAE, DPrior, InputError
from vae_dprior.baselines.autoencoders import Optimus
from vae_dprior.baselines.prompting import Prompted
from vae_dprior.baselines.recurrent import RVAE
from vae_dprior.baselines.simple import RealTexts, Template
from vae_dprior.baselines.tuned import Lambada
from vae_dprior.cli import main
from vae_dprior.core.decoding import Decoding
from vae_dprior.core.training import Trainer
from vae_dprior.data.style_corpora import TwoLabelCorpus
from vae_dprior.data.vectors import toy_vectors
from vae_dprior.experiments import contra, restyling, results, table1
from vae_dprior.experiments.benchmark import Bench, score, toy_corpus, written_for
from vae_dprior.experiments.recipes import Recipe
from vae_dprior.experiments.results import load_result
from vae_dprior.experiments.style_bench import StyleBench, toy_styles
from vae_dprior.experiments.table1 import MAIN, plan
from vae_dprior.experiments.variants import variant_recipe, variants
from vae_dprior.metrics.diversity import diversity

RESULTS = Path(__file__).parents[1] / "results"


@pytest.fixture
def bench(tmp_path):
    return Bench(toy_corpus(), tmp_path, "tiny")


def texts_of(bench, method, **options):
    return written_for(bench, bench.entrant("method", method, **options), shots=1, seed=0).rows


def test_a_stopped_run_goes_on_to_the_same_records_without_training_again(bench, tmp_path, monkeypatch):
    def run(bench, seeds):
        entrant = bench.entrant("ours", DPrior("tiny", steps=4, max_tokens=48), candidates=4)
        ledger = bench.ledger("trial", {"ours": entrant})
        for seed in range(seeds):
            score(bench, ledger, entrant, shots=1, seed=seed, scorers=["tfidf", "emar"])
        return load_result(ledger.path).records.drop(columns="seconds")

    whole = run(Bench(bench.corpus, tmp_path / "whole", "tiny"), 2)
    run(bench, 1)
    monkeypatch.setattr(DPrior, "fit", lambda *_, **__: pytest.fail("trained twice"))
    assert run(bench, 2).equals(whole) and len(whole) == 4


def test_other_settings_do_not_get_stored_texts(bench):
    first, second = (texts_of(bench, Template(words)) for words in ("So {}.", "Not {}."))
    assert first.text.str.startswith("So").all() and second.text.str.startswith("Not").all()


def test_a_method_that_saw_a_new_label_writes_nothing(bench):
    seen = Template().fit("A text.", bench.corpus.new_labels[0])
    with pytest.raises(InputError, match="is not new to the method 'old'"):
        written_for(bench, bench.entrant("old", seen), shots=1, seed=0)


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
    score(bench, bench.ledger("trial", second), second["template"], shots=1, seed=0, scorers=["tfidf"])
    with pytest.raises(InputError, match=r"other settings \(template\)"):
        bench.ledger("trial", first)


def test_a_method_that_writes_nothing_has_no_diversity_and_no_error():
    nothing = pd.DataFrame([], columns=["text", "label"])
    assert pd.Series(diversity(nothing, {}, ["A source."])).isna().tolist() == [True] * 5


class Shrink(vd.ExtraLoss):
    def __init__(self, weight=1.0):
        super().__init__()
        self.weight = weight
        self.scale = torch.nn.Parameter(torch.ones(()))

    def forward(self, forward_pass):
        return self.weight * self.scale**2


class ByLength(vd.QualityControl):
    def __init__(self, sign=1):
        super().__init__()
        self.sign = sign

    def score(self, pool):
        return torch.tensor([float(self.sign * len(text)) for text in pool.texts])


class OtherEncoder(vd.ContentEncoder):
    pass


def tiny(**changes):
    return DPrior("tiny", steps=4, **changes)


def lambada(**changes):
    return Lambada(**{"steps": 2, "decoder": "tiny", "encoder": "tiny", "tune_layers": -1, **changes})


def test_a_second_entrant_with_other_settings_trains_its_own_weights(bench):
    first, second = (bench.entrant("ours", tiny(prefix_rate=rate)).trained for rate in (0.003, 0.0))
    assert (first.settings.prefix_rate, second.settings.prefix_rate) == (0.003, 0.0)


def test_a_second_rival_with_other_settings_trains_its_own_weights(bench):
    assert bench.entrant("narrow", RVAE(steps=2, width=16)).trained.history
    assert bench.entrant("wide", RVAE(steps=2, width=24)).trained.history
    same_weights = RVAE(steps=2, width=16, counterfactual=True)  # it differs only in how it restyles
    assert not bench.entrant("counterfactual", same_weights).trained.history


def test_all_that_affects_training_is_in_the_key(rows, tmp_path):
    methods = [
        tiny(),
        tiny(kl_weight=1.0),
        tiny(lora_rank=2),
        tiny(precision="bfloat16"),
        tiny(content_prior=vd.MixturePrior(4)),
        tiny(label_prior=vd.GaussianLabelPrior(2.0)),
        tiny(regularizer=vd.NoRegularizer()),
        tiny(steering=vd.Steering(word_labels=0)),
        tiny(content_encoder=OtherEncoder()),
        tiny(conditioner=vd.PrefixNetwork(2, 8)),
        tiny(losses={"shrink": Shrink()}),
        tiny(losses={"shrink": Shrink(2.0)}),
        *(tiny().fit(rows.text[:16], rows.label[:16], steps=1, seed=seed) for seed in (0, 1)),
        ContraARAE("tiny"),
        ContraARAE("tiny", contrastive="none"),
        ContraARAE("tiny", constraints=["length"]),
        lambada(),
        lambada(tune_layers=1),
        Optimus(2, "tiny"),
        Optimus(2, "laptop"),
    ]
    recipes = [Recipe(method, rows, tmp_path) for method in methods]
    changes = {"rows": rows[1:], "options": {"seed": 1}, "quick": True}
    recipes += [replace(recipes[0], **{name: value}) for name, value in changes.items()]
    assert len({recipe.folder for recipe in recipes}) == len(recipes)


def test_the_corpus_and_the_parts_class_are_in_the_key_of_the_texts(bench):
    train = bench.corpus.train
    shouted = train.assign(text=train.text.str.upper())
    assert not texts_of(bench, RealTexts(train)).text.str.isupper().any()
    assert texts_of(bench, RealTexts(shouted)).text.str.isupper().all()
    first, second = (Prompted(quality_control=kind()) for kind in (vd.RandomChoice, vd.LowPerplexity))
    assert bench.entrant("a", first).recipe.folder != bench.entrant("b", second).recipe.folder


def test_rewrites_of_other_sources_are_not_reused(tmp_path):
    arena = StyleBench(toy_styles(), tmp_path, "tiny")
    entrant = arena.bench.entrant("rival", RVAE(steps=2, width=16))
    assert [len(arena.rewrite(entrant, arena.asks[:count], shots=0).rows) for count in (1, 2)] == [1, 2]


@pytest.mark.filterwarnings("error:The .* (was saved|has not been fitted)")
def test_models_that_differ_only_in_writing_train_once_and_write_their_own_texts(bench, monkeypatch):
    def model(**parts):
        return tiny(content_encoder=OtherEncoder(), losses={"shrink": Shrink(2.0)}, **parts)

    first = model(quality_control=ByLength(-1), steering=vd.Steering(guidance=0), restyler=vd.LatentRestyler(2))
    assert bench.entrant("first", first).trained.network.losses["shrink"].scale < 1
    monkeypatch.setattr(DPrior, "fit", lambda *_, **__: pytest.fail("trained twice"))
    shortest, longest = (texts_of(bench, model(quality_control=ByLength(sign)), candidates=8) for sign in (-1, 1))
    assert shortest.text.str.len().sum() < longest.text.str.len().sum()
    for method in first, model():
        loaded = bench.entrant("ours", method).trained
        assert loaded._config()["parts"] == method._config()["parts"] and method.steps == 0


def test_a_stopped_run_is_taken_up_by_a_model_that_differs_only_in_writing(bench, monkeypatch):
    step = Trainer.step

    def stop_at_the_third(trainer):
        if trainer.progress.step == 2:
            raise KeyboardInterrupt
        return step(trainer)

    first = bench.entrant("first", tiny(steering=vd.Steering(guidance=0)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", stop_at_the_third)
        texts_of(bench, first.recipe.method)
    assert (first.recipe.folder / "resume.safetensors").exists()
    assert bench.entrant("second", tiny()).trained.steps == 4
    assert not (first.recipe.folder / "resume.safetensors").exists()


def test_rivals_that_differ_only_in_sampling_share_weights_and_not_texts(bench):
    methods = [lambada(), lambada(times=2), lambada().sampling(Decoding(temperature=2.0))]
    assert len({bench.entrant("rival", method).recipe.folder for method in methods}) == 1
    assert len({tuple(texts_of(bench, method).text) for method in methods}) == 3


def test_variants_share_the_weights_that_they_say_they_do(bench):
    rows = variants(8)
    recipes = {name: variant_recipe(bench, variant, steps=6) for name, variant in rows.items()}
    owners = [name for name, variant in rows.items() if not variant.weights]
    assert len({recipes[name].key for name in owners}) == len(owners)
    for name, variant in rows.items():
        assert recipes[name].key == recipes[variant.weights or name].key
    shared = recipes["default"].start.recipe.key
    apart = {name for name, recipe in recipes.items() if recipe.start.recipe.key != shared}
    assert apart == {"default, run 2", "default, run 3", "no word labels", "no dropout", "no projection"}


def test_the_stored_results_can_be_continued(tmp_path, reviews):
    """The settings that a laptop run would record today are those in the files."""
    shutil.copytree(RESULTS, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("models"))
    bench = Bench(replace(toy_corpus(), name="empathetic"), tmp_path)
    bench.vectors = toy_vectors(list(bench.corpus.train.text))
    arena = StyleBench(replace(toy_styles(), name="empathetic_style"), tmp_path)
    arena.asks = range(200)
    political = TwoLabelCorpus("political", ("negative", "positive"), train=reviews, valid=reviews, test=reviews)
    ledgers = [
        bench.ledger("table1", table1.all_entrants(bench)),
        arena.ledger("restyling", restyling.entrants(arena)),
        contra.Contest(political, tmp_path).ledger(),
    ]
    for ledger in ledgers:
        about = load_result(RESULTS / ledger.path.name).about
        assert (ledger.command, ledger.settings) == (about["command"], about["settings"]) and ledger.records


def test_the_paper_preset_enlarges_every_rival_that_trains(tmp_path, monkeypatch):
    monkeypatch.setattr(table1, "DPrior", lambda preset, steps: DPrior("tiny"))  # which downloads nothing
    fields = {}
    for preset in "laptop", "paper":
        bench = Bench(toy_corpus(), tmp_path, preset)
        bench.vectors = toy_vectors(list(bench.corpus.train.text))
        fields[preset] = {name: entrant.recipe.method for name, entrant in table1.entrants(bench).items()}
    laptop, paper = fields.values()
    for name in "LAMBADA", "EX2", "OPTIMUS", "Causal-Lens":
        assert (paper[name].steps, paper[name].batch_size) == (20_000, 32) and laptop[name].steps < 1000
    assert paper["LAMBADA"].decoder == paper["OPTIMUS"].settings.decoder == "openai-community/gpt2-medium"
    assert all(paper[name].model != laptop[name].model for name in ("EX2", "BERT", "prompting"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_the_rivals_run_on_cuda(tmp_path):
    bench = Bench(toy_corpus(), tmp_path, "tiny")
    field = table1.entrants(bench)
    for entrant in field.values():
        entrant.generate(bench.corpus.new_labels, 3, examples=bench.episode(1, 0).support, seed=0)
    assert field["LAMBADA"].trained.language_model.device.type == field["OPTIMUS"].trained.device.type == "cuda"


def test_peak_memory_is_known_on_windows(monkeypatch):
    assert 0.1 < results.peak_gb() < 100
    monkeypatch.setitem(sys.modules, "resource", None)  # importing it now fails
    monkeypatch.setattr(results, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(peak_wset=123e9))
    assert results.peak_gb() == 123
