"""The forms that inputs may take, and how large they may be."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import torch

from vae_dprior import DPrior, InputError, read_texts, report
from vae_dprior.data.formats import MOST_BYTES
from vae_dprior.data.inputs import MOST_CHARACTERS, MOST_TEXTS, as_labels, as_rows, as_texts


class Column:
    """Like a column of a Hugging Face Dataset: it can be gone through, and is no list."""

    def __init__(self, values):
        self.values = values

    def __iter__(self):
        return iter(self.values)


@pytest.mark.parametrize("form", [list, tuple, iter, np.array, pd.Series, pd.Categorical, pd.Index, Column])
def test_any_sequence_gives_plain_values(form):
    texts, labels = as_rows(form(["007", "NA"]), form([7, 8]))
    assert (texts, labels) == (["007", "NA"], [7, 8]) and {*map(type, texts + labels)} == {str, int}


def test_a_bare_value_is_one_entry_and_a_tensor_holds_labels():
    assert as_texts("One text.") == ["One text."] and as_labels(np.int64(3)) == [3]
    assert as_labels(torch.tensor([1, 0])) == [1, 0]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, "", " \n"])
def test_a_missing_value_says_where(missing):
    for texts, labels in (["a", missing], ["x", "y"]), (["a", "b"], ["x", missing]):
        with pytest.raises(InputError, match="entry 1"):
            as_rows(pd.Series(texts), pd.Series(labels))


def test_labels_that_look_alike_get_a_warning_and_stay_apart():
    with pytest.warns(UserWarning, match="'Late fee' and 'late  fee ' look alike"):
        model = DPrior("tiny").fit(["a", "b"], ["Late fee", "late  fee "], steps=2)
    assert model.labels == ["Late fee", "late  fee "]


def test_every_way_in_counts_the_texts_that_it_cuts(trained):
    long = ["word " * 3000, "Short.", "word " * 200]
    for call in (
        lambda: trained.encode(long),
        lambda: trained.generate("calm", 1, examples={"calm": long}, candidates=8),
    ):
        with pytest.warns(UserWarning, match="2 of 3 .* were cut") as caught:
            call()
        assert len(caught) == 1


def test_a_very_long_label_is_no_crash(trained):
    with pytest.raises(InputError, match="characters"):
        trained.generate("very " * 2000, 1)


def test_special_tokens_in_the_input_do_not_reach_the_output(trained):
    out = trained.generate("<end> calm", 3, examples={"<end> calm": ["All <end> is well."]}, seed=0)
    assert len(out) == 3 and not out.text.str.contains("<end>").any()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.encode(["Fine.", "x" * (MOST_CHARACTERS + 1)]), "Entry 1 .* the most is 1,000,000"),
        (lambda model: model.encode(["Caf\udce9"]), "Entry 0 .* broken character"),
        (lambda model: model.generate("calm", MOST_TEXTS + 1), "to 100,000"),
    ],
)
def test_what_is_too_large_or_broken_is_refused(trained, call, cause):
    with pytest.raises(InputError, match=cause):
        call(trained)


def test_a_file_or_a_workbook_over_the_limit_is_refused(tmp_path, monkeypatch):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(InputError, match="big.csv: .*500 MB"):
        read_texts(tmp_path / "big.csv")
    pd.DataFrame({"text": ["Fine."]}).to_excel(tmp_path / "packed.xlsx")
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("filler", bytes(2 * 10**6))
    monkeypatch.setattr("vae_dprior.data.workbooks.MOST_BYTES", 10**6)
    with pytest.raises(InputError, match="unpacks to over 1 MB"):
        read_texts(tmp_path / "packed.xlsx")


def test_a_report_escapes_texts_and_labels(trained, rows):
    page = report(trained, "<script> " + rows.text[:24], "<b>" + rows.label[:24], contents=1)._repr_html_()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page


def test_no_labels_and_no_texts_wanted_give_an_empty_table(trained):
    for out in trained.generate([]), trained.generate("calm", 0):
        assert out.empty and list(out.columns) == ["text", "label", "score"]
