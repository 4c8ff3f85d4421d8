"""`ContraARAE` as a user calls it, and which weights each of its losses may move."""

import copy
import json
import shutil
import sys
from dataclasses import replace

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from vae_dprior import ContraARAE, DPrior, InputError, read_texts
from vae_dprior.arae.objective import Batch, Objective
from vae_dprior.cli import main
from vae_dprior.constraints import bins


@pytest.fixture(scope="module")
def model(reviews):
    return ContraARAE("tiny").fit(reviews.text, reviews.label, steps=150)


def question(text):
    return text.endswith("?")


@pytest.mark.parametrize("decoding", ["greedy", "nucleus", "beam"])
def test_transfer_gives_a_row_for_each_source_in_both_directions(model, reviews, decoding):
    rows = reviews.iloc[[7, 2, 2, 5]]
    out = model.transfer(rows.text, rows.to, decoding=decoding, seed=0)
    assert list(out.columns) == ["source", "text", "label", "score", "constraints_held"]
    assert out.source.equals(rows.text) and out.label.tolist() == rows.to.tolist() and (out.score <= 0).all()
    assert (out.text.str.contains("lovely|great|wonderful|charming") == (rows.to == "positive")).all()
    assert len(model.transfer([], "positive")) == 0 and len(model.transfer("Bad.", "positive")) == 1


def test_keep_mends_rewrites_and_says_truly_where_it_could_not(model, reviews):
    rows = reviews[:60]
    rules = bins.Constraints(["length", "pronoun"])
    free = model.transfer(rows.text, rows.to, seed=0)
    kept = model.transfer(rows.text, rows.to, keep=["length", "pronoun"], seed=0)
    assert kept.constraints_held.tolist() == rules.held(list(rows.text), list(kept.text))
    assert kept.constraints_held.sum() > sum(rules.held(list(rows.text), list(free.text)))
    hopeless = model.transfer("Was the soup poor?", "positive", keep=question, seed=0)
    assert not hopeless.constraints_held[0] and hopeless.text[0]


@pytest.mark.parametrize(
    ("turn", "only", "moved"),
    [
        (0, "reconstruction", {"seq2seq.encoder", "seq2seq.decoders"}),
        (0, "gap", {"seq2seq.encoder"}),
        (0, "contrastive", {"seq2seq.encoder"}),
        (0, "classifier", {"seq2seq.encoder", "classifiers.encoder"}),
        (1, "critic_contrastive", {"critic.features"}),
        (1, "critic_classifier", {"critic.features", "classifiers.critic"}),
        (1, "loss", {"critic.features", "critic.head", "classifiers.critic"}),
    ],
)
def test_each_loss_reaches_just_the_weights_that_it_should(model, reviews, turn, only, moved):
    network = copy.deepcopy(model.network).cpu()
    bin_count = sum(len(values) for values in model.bins.values())
    batch = Batch(
        texts=[torch.tensor(model.lexicon.encode(text)) for text in reviews.text[:8]],
        domains=torch.arange(8) % 2,
        bins=torch.arange(8)[:, None] // 4,
        in_bin=torch.rand(8, bin_count) > 0.5,
    )
    objective = Objective(network, model.settings)
    terms = [objective(batch, 2, i) for i in range(turn + 1)][-1]
    terms[only].backward()
    graded = [name for name, weight in network.named_parameters() if weight.grad is not None and weight.grad.any()]
    assert {".".join(name.split(".")[:2]) for name in graded} == moved

    bare = Objective(network, replace(model.settings, contrastive="encoder", classifier="critic"))
    assert {"contrastive", "classifier"} & set(bare(batch, 2)) == {"contrastive"}
    assert set(bare(batch, 2, 1)) == {"loss", "penalty", "critic_classifier"}


def test_a_users_own_constraint_trains_and_must_be_passed_in_again(reviews, tmp_path):
    texts = [text[:-1] + "?" if i % 3 else text for i, text in enumerate(reviews.text)]
    model = ContraARAE("tiny", constraints=["length", question]).fit(texts, reviews.label, steps=10)
    assert set(model.bins["question"]) == {False, True}
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="own constraint question"):
        ContraARAE.from_pretrained(tmp_path)
    loaded = ContraARAE.from_pretrained(tmp_path, constraints=[question])
    assert loaded.transfer(texts[:3], "positive", keep="question", seed=0).equals(
        model.transfer(texts[:3], "positive", keep="question", seed=0)
    )


def test_a_checkpoint_keeps_the_markers_and_no_phrase(model, tmp_path):
    loaded = ContraARAE.from_pretrained(model.save_pretrained(tmp_path))
    assert loaded.markers("The soup was awful.") == 1
    assert not any(b"was awful" in path.read_bytes() for path in tmp_path.iterdir())
    with pytest.raises(InputError, match="holds a ContraARAE model, not a DPrior"):
        DPrior.from_pretrained(tmp_path)


def test_the_log_frequency_ratios_keep_their_first_name_in_files(reviews, tmp_path):
    model = ContraARAE("tiny", networks="aligned").fit(reviews.text, reviews.label, steps=2, validation=reviews[:4])
    model.save_pretrained(tmp_path)
    log_ratios = model.network.seq2seq.log_ratios.cpu()
    assert log_ratios.any()
    assert load_file(tmp_path / "model.safetensors")["seq2seq.leanings"].equal(log_ratios)
    assert ContraARAE.from_pretrained(tmp_path, device="cpu").network.seq2seq.log_ratios.equal(log_ratios)


def test_validation_ends_with_the_best_weights(reviews, monkeypatch):
    model = ContraARAE("tiny", first_stage=0)
    scores = iter([0.1, 0.9, *[0.2] * 8])
    seen = []

    def scripted(*_):
        seen.append(model.encode("The soup was poor."))
        return next(scores)

    monkeypatch.setattr("vae_dprior.arae.picking.Picker.__call__", scripted)
    model.fit(reviews.text, reviews.label, steps=20, validation=reviews[:6])
    assert model.validation == {"agg": 0.9, "step": 4} and len(seen) == 10
    assert torch.allclose(model.encode("The soup was poor."), seen[1]) and not torch.allclose(seen[1], seen[-1])


@pytest.mark.parametrize("constraints", [None, []])
def test_two_rows_train_and_numbers_stay_numbers(constraints):
    small = ContraARAE("tiny", constraints=constraints).fit(["Good.", "Bad."], [1, 0], steps=4)
    out = small.transfer(["Zoë 😀"], to=0)
    assert out.label.tolist() == [0] and out.text[0].strip()


def test_a_long_text_is_cut_for_encoding_with_one_warning(model):
    with pytest.warns(UserWarning, match="1 of 2 texts were cut") as caught:
        assert len(model.encode(["so " * 500, "Short."])) == 2
    assert len(caught) == 1


def test_only_the_parsed_constraints_need_spacy(reviews, monkeypatch):
    bins._parser.cache_clear()
    monkeypatch.setitem(sys.modules, "spacy", None)
    assert ContraARAE("tiny").fit(reviews.text, reviews.label, steps=2).steps == 2
    with pytest.raises(InputError, match="python -m spacy download en_core_web_sm"):
        ContraARAE("tiny", constraints=["adjectives"])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: ContraARAE("tiny").fit(["a", "b"], ["x", "x"]), "exactly two labels, but the data has 1"),
        (lambda _: ContraARAE("tiny").fit(["a", "b", "c"], ["x", "y", "z"]), "has 3"),
        (lambda _: ContraARAE("tiny").transfer("a", "x"), "untrained"),
        (lambda _: ContraARAE("tiny", constraints=["rhyme"]), "no constraint 'rhyme'"),
        (lambda _: ContraARAE("tiny", contrastive=True), "both, encoder, critic, none"),
        (lambda _: ContraARAE("tiny", constraints=[str.split]).fit(["a", "b"], ["x", "y"]), "split must give"),
        (lambda model: model.fit(["a", "b"], ["positive", "formal"]), "not 'formal'"),
        (lambda model: model.transfer("a", "formal"), "not 'formal'"),
        (lambda model: model.transfer(["a", None], "positive"), "entry 1"),
        (lambda model: model.transfer(["a", "b", "c"], ["positive"] * 2), "each of the 3"),
    ],
)
def test_bad_input_names_the_cause(model, call, cause):
    with pytest.raises(InputError, match=cause):
        call(model)


def test_the_commands_fit_and_transfer(reviews, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews[["text", "label"]].to_csv("rows.csv", index=False)
    pd.Series(["The soup was poor.", "I felt the menu was dull."]).to_csv("few.txt", index=False, header=False)
    options = "--preset", "tiny", "--steps", "20", "--constraints", "length", "--out", "m"
    assert main(["fit", "rows.csv", "--method", "contra-arae", *options]) == 0
    assert list(ContraARAE.from_pretrained("m").bins) == ["length"]
    capsys.readouterr()
    transfer = ["transfer", "few.txt", "--model", "m", "--keep", "length,pronoun", "--seed", "0", "--to"]
    assert main([*transfer, "positive"]) == 0
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [row["source"] for row in printed] == ["The soup was poor.", "I felt the menu was dull."]
    assert main([*transfer, "positive", "--out", "out.csv"]) == 0
    assert read_texts("out.csv").text.tolist() == [row["text"] for row in printed]
    assert main([*transfer, "happy"]) == 2 and "'negative' and 'positive'" in capsys.readouterr().err


def test_a_first_fit_that_finds_no_room_leaves_the_model_untrained(reviews, tmp_path, monkeypatch):
    model = ContraARAE("tiny")
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="not enough space"):
        patch.setattr(shutil, "disk_usage", lambda _: usage)
        model.fit(["One.", "Two."], ["odd", "even"], steps=1, checkpoint_dir=tmp_path / "model")
    with pytest.raises(InputError, match="untrained"):
        model.transfer("One.", "even")
    model.fit(reviews.text[:20], reviews.label[:20], steps=1, checkpoint_dir=tmp_path / "model")
    assert set(model.labels) == {"negative", "positive"}
