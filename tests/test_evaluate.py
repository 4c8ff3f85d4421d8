"""`evaluate` keeps test texts out of training, and claims no more than its test texts show."""

from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from vae_dprior import InputError, evaluate, load_starter
from vae_dprior.cli import main
from vae_dprior.data.corpora import split_by_text, text_key
from vae_dprior.evaluation.added.gains import accuracy, gain_over, macro_f1
from vae_dprior.evaluation.fewshot import tfidf_classifier

pytestmark = pytest.mark.filterwarnings("error")


def draw(sizes, seed, signal=0.3):
    """Texts of eight words. With the chance `signal`, a word is one of 30 that belong to the label."""
    rng = np.random.default_rng(seed)
    rows = []
    for label, size in sizes.items():
        for _ in range(size):
            own = [f"{label}x{number}" for number in rng.integers(30, size=8)]
            common = [f"w{number}" for number in rng.integers(100, size=8)]
            rows.append((" ".join(np.where(rng.random(8) < signal, own, common)), label))
    return pd.DataFrame(rows, columns=["text", "label"])


def each(size, labels="abc"):
    return dict.fromkeys(labels, size)


TRAIN, MORE, TEST = draw(each(4), seed=0), draw(each(30), seed=1), draw(each(40), seed=2)


@pytest.fixture
def spy():
    """A classifier that keeps what each copy of it was trained and tested on."""

    class Spy(BaseEstimator):
        calls = []

        def fit(self, texts, labels, sample_weight=None):
            self.rows_ = pd.DataFrame({"text": texts, "label": labels, "weight": sample_weight})
            return self

        def predict(self, texts):
            self.calls.append((self.rows_, texts))
            return [self.rows_.label[0]] * len(texts)

    return Spy()


def note_with(result, words):
    [note] = [note for note in result.notes if words in note]
    return note


def test_scores_are_scikit_learns_on_all_labels():
    result = evaluate(TRAIN, MORE[:3], TEST)
    for arm, rows in ("baseline", TRAIN), ("added", pd.concat([TRAIN, MORE[:3]])):
        predicted = tfidf_classifier().fit(rows.text, rows.label).predict(TEST.text)
        assert result.scores.macro_f1[arm] == pytest.approx(f1_score(TEST.label, predicted, average="macro"))
        assert result.scores.accuracy[arm] == pytest.approx(accuracy_score(TEST.label, predicted))
        assert result.labels[f"f1_{arm}"].tolist() == pytest.approx(f1_score(TEST.label, predicted, average=None))
        assert result.confusions[arm].loc["b", "a"] == ((TEST.label == "b") & (predicted == "a")).sum()


def test_arms_share_their_folds_and_no_tested_text_is_learnt(spy):
    train = pd.concat([TEST[::6], TEST[::12].assign(text=lambda rows: rows.text.str.upper() + "!")])
    copies = train[:2].assign(label="c")
    result = evaluate(train, pd.concat([MORE, copies]), classifier=spy, seeds=2)
    assert result.dropped == 2 and "2 of the 92 added" in note_with(result, "Dropped")

    for learnt, tested in spy.calls:
        assert not set(learnt.text.map(text_key)) & set(map(text_key, tested))
    folds = Counter(tuple(tested) for _, tested in spy.calls)
    assert len(folds) == 10 and set(folds.values()) == {len(result.scores)}
    assert Counter(text for fold in folds for text in fold) == dict.fromkeys(train.text, 2)


def test_copies_of_given_test_texts_are_dropped(spy):
    descriptions = {"a": TEST.text[0], "b": "the second"}
    result = evaluate(pd.concat([TRAIN, TEST[:5]]), TEST, TEST, spy, seeds=1, descriptions=descriptions)
    assert not any(learnt.text.isin(TEST.text).any() for learnt, _ in spy.calls)
    assert result.verdict == "cannot tell" and "copies a test text" in result.sentence
    assert result.dropped == len(TEST) and note_with(result, "5 of the 17 training")


def test_added_texts_weigh_no_more_than_real_ones(spy):
    train = draw({"a": 10, "b": 1, "c": 1}, seed=0)
    added = draw({"a": 50, "b": 50, "c": 2}, seed=1)
    result = evaluate(train, added, TEST, spy, seeds=1)
    learnt, _ = spy.calls[-1]
    is_added = learnt.text.isin(added.text)
    assert learnt.weight[~is_added].tolist() == [1] * 12
    assert learnt[is_added].groupby("label").weight.sum().tolist() == pytest.approx([10, 4, 2])
    assert note_with(result, "weighted down")


@pytest.mark.parametrize("has_test", [True, False])
def test_useless_texts_are_seldom_called_a_help_and_real_ones_are(has_test):
    verdicts = {0: [], 0.3: []}
    for seed in range(10):
        train = draw(each(4 if has_test else 12), seed)
        test = draw(each(40), seed + 100) if has_test else None
        for signal in [0, 0.3] if seed < 3 else [0]:
            added = draw(each(80 if signal else 4), seed + 200, signal)
            verdicts[signal].append(evaluate(train, added, test, seeds=1).verdict)
    assert sum(verdict in ("helps", "rivalled") for verdict in verdicts[0]) <= 1
    assert verdicts[0.3].count("helps") >= 2


@pytest.mark.parametrize("sizes", [[20, 20, 20], [100, 6, 3], [2] * 20])
def test_the_interval_holds_a_true_gain_of_zero(sizes):
    """Two arms that are equally good, and that err apart from each other."""
    rng = np.random.default_rng(0)
    truth = np.repeat(range(len(sizes)), sizes)
    test = pd.DataFrame({"key": range(len(truth)), "label": truth})
    scores = []
    for _ in range(30):
        guesses = rng.integers(len(sizes), size=(1, len(truth)))
        scores.append(macro_f1(test, np.where(rng.random(len(truth)) < 0.6, truth, guesses)))
    gains = [gain_over(first, second) for i, first in enumerate(scores) for second in scores[:i]]
    assert np.mean([gain.low < 0 < gain.high for gain in gains]) > 0.9
    half_width = np.median([gain.high - gain.value for gain in gains])
    assert half_width < 5 * np.std([gain.value for gain in gains])


def test_neither_seeds_nor_repeated_texts_narrow_the_interval():
    once = evaluate(TRAIN, MORE, TEST, seeds=1).scores
    pd.testing.assert_frame_equal(evaluate(TRAIN, MORE, TEST, seeds=3).scores, once)
    pd.testing.assert_frame_equal(evaluate(TRAIN, MORE, pd.concat([TEST] * 4)).scores, once)


def test_seeds_that_disagree_widen_the_interval():
    test = pd.DataFrame({"key": range(1000), "label": 0})
    baseline = accuracy(test, np.array([[0] * 500 + [1] * 500] * 3))

    def gain(wins):
        return gain_over(baseline, accuracy(test, np.array([[0] * (500 + n) + [1] * (500 - n) for n in wins])))

    assert gain([100, 100, 100]).low > 0 > gain([0, 0, 300]).low


def test_real_extra_texts_beat_the_baseline_and_mislabelled_ones_hurt():
    rest, test = split_by_text(load_starter(), share=0.4)
    few = rest.groupby("label").head(2)
    result = evaluate(few, rest.drop(few.index), test)
    assert result.sentence.startswith("The added texts help") and "flatter" not in repr(result)
    wrong = MORE.assign(label=MORE.label.map({"a": "b", "b": "c", "c": "a"}))
    assert evaluate(TRAIN, wrong, TEST).verdict == "hurts"


def test_the_sentence_names_a_rival_that_does_as_well():
    descriptions = {label: " ".join(f"{label}x{number}" for number in range(30)) for label in "abc"}
    assert evaluate(TRAIN, MORE[::2], TEST).verdict == "helps"
    result = evaluate(TRAIN, MORE[::2], TEST, descriptions=descriptions)
    assert result.verdict == "rivalled" and "descriptions" in result.sentence and "as well" in result.sentence

    alone = evaluate(TRAIN, test=TEST, label_names=descriptions)
    assert alone.verdict is None and "names raise" in alone.sentence and "added" not in alone.scores.index


def test_texts_that_only_even_out_the_labels_are_rivalled_by_class_weights():
    train = draw({"a": 100, "b": 8, "c": 8}, seed=0)
    result = evaluate(train, pd.concat([train[train.label != "a"]] * 5), TEST)
    assert result.verdict == "rivalled" and result.scores.gain["class weights"] > 0


def test_a_gain_under_cross_validation_comes_with_its_warning():
    rewordings = TEST.assign(text=TEST.text + " too")
    result = evaluate(TEST, rewordings, seeds=1)
    assert "flatters them" in result.sentence and note_with(result, "land in a test fold")


def test_no_gain_is_claimed_only_if_every_label_is_well_tested():
    train = draw(each(30), seed=0, signal=0.9)
    added = draw(each(2), seed=1, signal=0.9)
    assert evaluate(train, added, draw(each(100), seed=2, signal=0.9)).verdict == "no gain"
    assert evaluate(train, added, draw({"a": 300, "b": 300, "c": 2}, seed=2, signal=0.9)).verdict == "cannot tell"


@pytest.mark.parametrize(
    ("train", "added", "test", "cause"),
    [
        (TRAIN, MORE, TEST[::5], "it has 24"),
        (TRAIN, MORE, pd.concat([TEST[::20]] * 10), "it has 6"),
        (TRAIN, None, None, "it has 12"),
        (TRAIN[::4], MORE, None, "no label has a text to spare"),
        (TRAIN, MORE, TEST[:40], "only one label"),
        (TRAIN, MORE.assign(label="d"), TEST, "none of their labels"),
    ],
)
def test_with_too_little_to_test_on_it_cannot_tell(train, added, test, cause):
    result = evaluate(train, added, test, seeds=1)
    assert result.verdict == "cannot tell" and "cannot tell" in result.sentence and cause in result.sentence
    assert "nan" not in repr(result) and cause in result._repr_html_()


def test_odd_labels_are_handled_and_named():
    train = pd.concat([TEST, draw({"single": 1}, seed=3)])
    result = evaluate(train, draw({"a": 3, "single": 3, "extra": 3}, seed=4), seeds=1)
    assert "'single'" in note_with(result, "only one text") and "'extra'" in note_with(result, "only in the added")
    assert result.labels.gain.isna().tolist() == [False, False, False, True, True]
    assert result.scores.macro_f1["added"] == pytest.approx(result.labels.f1_added.mean())

    test = pd.concat([TEST, draw({"new": 20, "unseen": 20}, seed=5)])
    result = evaluate(TRAIN, draw({"new": 30}, seed=6), test)
    assert "'new'" in note_with(result, "baseline cannot") and "'unseen'" in note_with(result, "Only in the test")
    assert result.labels.f1_baseline["new"] == result.labels.f1_added["unseen"] == 0 < result.labels.gain["new"]


@pytest.mark.parametrize("labels", [[7, 8, 9], [0.5, 1.5, 2.5], ["a", 7, 2.5]])
def test_labels_of_any_type_come_back_as_given(labels):
    label_of = dict(zip("abc", labels, strict=True))
    result = evaluate(*(rows.assign(label=rows.label.map(label_of)) for rows in (TRAIN, MORE, TEST)))
    assert result.labels.index.tolist() == labels and result.verdict == "helps"
    assert repr(labels[1]) in note_with(result, "No words")


def test_other_classifiers():
    neighbours = make_pipeline(CountVectorizer(), KNeighborsClassifier(1))
    result = evaluate(TRAIN, MORE, TEST, neighbours, seeds=1)
    assert "class weights" not in result.scores.index and note_with(result, "takes no sample_weight")
    assert not hasattr(neighbours[0], "vocabulary_")

    guesser = make_pipeline(CountVectorizer(), DummyClassifier(strategy="uniform"))
    first, again, other = (evaluate(TRAIN, MORE, TEST, guesser, seeds=[seed]).scores for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


def test_labels_are_shown_as_typed():
    labels = ["<b>bold</b>", r"$\oops$", "red\x1b[31m\nline"]
    label_of = dict(zip("abc", labels, strict=True))
    train, added, test = (rows.assign(label=rows.label.map(label_of)) for rows in (TRAIN, MORE, TEST))
    result = evaluate(train, pd.concat([added, draw({"<i>": 1}, seed=0)]), test)
    page = result._repr_html_()
    assert "&lt;b&gt;bold" in page and "&lt;i&gt;" in page and "<b>" not in page and "<i>" not in page
    assert "mathjax_ignore" in page and "\x1b" not in repr(result) and not plt.get_fignums()
    ticks = result.plot().get_yticklabels()
    assert [tick.get_text() for tick in ticks[:2]] == labels[:2] and not any(tick.get_parse_math() for tick in ticks)
    plt.close()


def test_of_many_labels_the_plot_shows_the_most_confused():
    train = draw(each(3, range(40)), seed=0, signal=1)
    test = train.assign(text=train.text + " again", label=train.label.replace({38: 39, 39: 38}))
    ax = evaluate(train, test=test).plot()
    names = [tick.get_text() for tick in ax.get_xticklabels()]
    assert names[:2] == ["38", "39"] and names[15:] == ["(25 more)"]
    plt.close()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"train": ["a text"]}, "train must be a DataFrame"),
        ({"added": MORE[:0]}, "In added: There are no texts"),
        ({"test": TEST.assign(label=None)}, "In test: A label must be"),
        ({"test": TRAIN}, "nothing left to learn"),
        ({"train": TRAIN[:4], "added": None, "test": None}, "at least two labels"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": []}, "seeds"),
        ({"classifier": "svm"}, "classifier must be"),
        ({"classifier": LogisticRegression}, "classifier must be"),
        ({"classifier": LogisticRegression()}, "raw texts"),
        ({"descriptions": ["one", "two"]}, "descriptions must be a mapping"),
        ({"label_names": {"a": 3}}, "label_names must hold text"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(**{"train": TRAIN, "added": MORE, "test": TEST, **arguments})


def test_words_for_an_unknown_label_get_a_warning():
    with pytest.warns(UserWarning, match="descriptions has labels .* 'A'"):
        assert "descriptions" not in evaluate(TRAIN, test=TEST, descriptions={"A": "the first"}).scores.index


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRAIN.to_csv("train.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    MORE.assign(score=0.5).to_csv("more.csv", index=False)
    TRAIN[["text"]].to_csv("bare.csv", index=False)
    (tmp_path / "labels.csv").write_text("Description,Label,Name\nax1 ax2 ax3,a,\n,b,bx1 bx2\n")
    (tmp_path / "twice.csv").write_text("label,name\na,one\na,two\n")

    def run(line):
        status = main(["evaluate", *line.split()])
        return status, *capsys.readouterr()

    return run


def test_the_command_prints_what_the_function_gives(run):
    expected = evaluate(TRAIN, MORE, TEST, descriptions={"a": "ax1 ax2 ax3"}, label_names={"b": "bx1 bx2"})
    assert run("train.csv --added more.csv --test test.csv --labels labels.csv")[:2] == (0, f"{expected}\n")
    assert run("train.csv --test test.csv")[:2] == (0, f"{evaluate(TRAIN, test=TEST)}\n")


def test_table_flags_leave_a_generated_file_alone(run):
    for name, rows in ("own.csv", TRAIN), ("own_test.csv", TEST):
        rows[["label", "text"]].to_csv(name, index=False, header=False, encoding="utf-16")
    flags = "--text-column 2 --label-column 1 --no-header --encoding utf-16"
    assert run(f"own.csv --added more.csv --test own_test.csv {flags}")[:2] == (0, f"{evaluate(TRAIN, MORE, TEST)}\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("bare.csv", "bare.csv has no column of labels"),
        ("train.csv --added bare.csv", "bare.csv has no column of labels"),
        ("train.csv --test nothing.csv", "nothing.csv"),
        ("train.csv --test train.csv", "nothing left to learn"),
        ("train.csv --labels bare.csv", "one column label"),
        ("train.csv --labels twice.csv", "'a' more than once"),
    ],
)
def test_a_mistake_exits_2_with_one_line(run, line, cause):
    status, out, error = run(line)
    assert (status, out) == (2, "") and cause in error and error.count("\n") == 1
