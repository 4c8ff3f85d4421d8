"""`DPrior.transfer` as a user calls it."""

import json

import pandas as pd
import pytest

from vae_dprior import DPrior, Editing, InputError, rating_sheet, show_changes
from vae_dprior.cli import main
from vae_dprior.constraints.bins import Constraints

SOURCES = pd.Series(["The bus was late.", "I lost my keys on the long way home from work today.", "No."], [9, 4, 4])
QUICK = Editing(gaps=4, rounds=2)


@pytest.mark.parametrize("method", [QUICK, "latents"], ids=["edits", "latents"])
def test_a_row_for_each_source_in_order_and_the_same_under_a_seed(trained, method):
    out = trained.transfer(SOURCES, "calm", method=method, seed=0)
    assert list(out) == ["source", "text", "label", "score", "constraints_held"]
    assert out.source.tolist() == SOURCES.tolist() and out.index.tolist() == [9, 4, 4] and set(out.label) == {"calm"}
    assert out.text.str.strip().str.len().all() and (out.text != out.source).any()
    assert out.equals(trained.transfer(SOURCES, "calm", method=method, seed=0))
    assert len(trained.transfer([], "calm", method=method)) == 0


@pytest.mark.parametrize("method", [QUICK, "latents"], ids=["edits", "latents"])
def test_each_row_says_truly_whether_its_constraints_held(trained, method):
    out = trained.transfer(SOURCES, "calm", keep=["length", "pronoun"], method=method, seed=0)
    assert out.constraints_held.tolist() == Constraints(["length", "pronoun"]).held(list(out.source), list(out.text))
    hopeless = trained.transfer(SOURCES[:2], "calm", keep=str, method=method, seed=0)  # only a copy keeps this
    assert hopeless.constraints_held.tolist() == (hopeless.text == hopeless.source).tolist()


def test_labels_keep_their_type_and_examples_may_be_a_list(trained):
    out = trained.transfer(SOURCES[:2], [7, "calm"], label_names={7: "shy"}, method=QUICK, seed=0)
    assert out.label.tolist() == [7, "calm"]
    shown, bare = (
        trained.transfer(SOURCES, "calm", examples=few, method=QUICK, seed=0) for few in (["So still."], None)
    )
    assert not shown.score.equals(bare.score)


def test_texts_with_no_word_that_fits_come_back_with_one_warning(trained):
    odd = ["😀", "...", "x" * 3000, "Zoë’s café was shut."]
    with pytest.warns(UserWarning, match="cannot read all or part of 3 of 4 texts") as caught:
        out = trained.transfer(odd, "calm", method=QUICK, seed=0)
    assert len(caught) == 1 and out.text[:3].tolist() == odd[:3]


def test_a_model_that_knows_only_the_target_still_rewrites(rows):
    model = DPrior("tiny").fit(rows.text[:4], ["calm"] * 4, steps=2)
    assert model.transfer("The bus was late.", "calm", method=QUICK, seed=0).text[0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.transfer(["a", None], "calm"), "entry 1"),
        (lambda model: model.transfer(["a", "b", "c"], ["calm"] * 2), "each of the 3"),
        (lambda model: model.transfer("a", 7), "label_names"),
        (lambda model: model.transfer("a", "calm", keep=["rhyme"]), "no constraint 'rhyme'"),
        (lambda model: model.transfer("a", "calm", method="beam"), "'edits', 'latents'"),
        (lambda _: Editing(gaps=0), "gaps"),
        (lambda _: show_changes(["a"]), "no column source"),
        (lambda _: rating_sheet({}, "sheet.csv"), "one or more tables"),
    ],
)
def test_bad_input_names_the_cause(trained, call, cause):
    with pytest.raises(InputError, match=cause):
        call(trained)


def test_a_sheet_that_may_hold_ratings_is_not_replaced(tmp_path):
    systems = {"a": pd.DataFrame({"source": ["One."], "text": "Two.", "label": "calm"})}
    rating_sheet(systems, tmp_path / "sheet.csv")
    with pytest.raises(InputError, match="may hold ratings"):
        rating_sheet(systems, tmp_path / "sheet.csv")


def test_the_command_restyles_with_a_dprior(saved, tmp_path, capsys):
    (few := tmp_path / "few.txt").write_text("The bus was late.\nI lost my keys.\n")
    options = "--model", str(saved), "--examples", str(few), "--keep", "pronoun", "--seed", "0"
    assert main(["transfer", str(few), "--to", "7", "--label-name", "7=calm", *options]) == 0
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["source"], row["label"]) for row in printed] == [("The bus was late.", "7"), ("I lost my keys.", "7")]


def test_labels_may_come_from_an_iterator_and_a_warning_points_at_the_caller(trained):
    with pytest.warns(UserWarning, match="examples were cut") as caught:
        out = trained.transfer(
            SOURCES[:2], iter(["calm", "shy"]), examples={"shy": ["so " * 500]}, method=QUICK, seed=0
        )
    assert out.label.tolist() == ["calm", "shy"] and caught[0].filename == __file__
