"""The corpus loaders, on small files written here and, if VAE_DPRIOR_DATA is set, on the real ones."""

import json
import os
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from vae_dprior.data import corpora, download, style_corpora
from vae_dprior.data.corpora import text_key
from vae_dprior.errors import InputError

real = pytest.mark.skipif(not os.environ.get("VAE_DPRIOR_DATA"), reason="VAE_DPRIOR_DATA is not set")


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(download.pooch.Pooch, "fetch", lambda self, file: pytest.fail(f"tried to fetch {file}"))


@pytest.fixture
def put(monkeypatch, tmp_path):
    """Writes the lines of a file that the loaders then get in place of the public one."""

    def fetch(file):
        assert file in download.sources()
        return tmp_path / file

    def put(file, *lines):
        path = fetch(file)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join((line if isinstance(line, bytes) else line.encode()) + b"\n" for line in lines))
        return path

    monkeypatch.setattr(corpora, "fetch", fetch)
    monkeypatch.setattr(style_corpora, "fetch", fetch)
    return put


def keys(frame):
    return set(map(text_key, frame.text))


def assert_disjoint(*frames):
    for first, second in combinations(map(keys, frames), 2):
        assert len(first & second) == 0


def sizes(corpus):
    return len(corpus.train), len(corpus.valid), len(corpus.test)


def put_labels(put, folder):
    put(f"{folder}/relation_name.txt", "proud", "lonely", "calm")
    np.save(put(f"{folder}/rel_index.npy"), [3, 1, 2])
    np.save(put(f"{folder}/rel_cluster_label.npy"), [0, 4, 5])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("It's late!", "it ’s  LATE"),
        ("it´s", "it's"),
        ("Straße", "STRASSE"),
        ("é", "e\u0301"),
        ("ok ❤️", "OK"),
        ("a_b", "ab"),
    ],
)
def test_texts_that_count_as_one(first, second):
    assert text_key(first) == text_key(second)


@pytest.mark.parametrize(
    ("first", "second"), [("кот", "кит"), ("猫", "犬"), ("दिन", "दान"), ("🙂", "🙁"), ("1 cat", "2 cat")]
)
def test_texts_that_differ(first, second):
    assert text_key(first) != text_key(second)


@pytest.mark.parametrize("name", ["empathetic", "personality"])
def test_a_continual_split(put, name):
    put_labels(put, name)
    put(
        f"{name}/train.txt",
        '1\t2 3\t"An open quote',
        "2\t1\tNA",
        '3\t1\tA shut one"',
        "1\t2\tIN TEST",
        "1\t2\tin valid!",
    )
    put(f"{name}/valid.txt", "1\t2\tIn valid.", "2\t1\tin test")
    put(f"{name}/test.txt", "1\t2\tIn test.")
    corpus = getattr(corpora, f"load_{name}")()
    assert corpus.groups == {"proud": 4, "lonely": 5, "calm": 0}
    assert (corpus.base_labels, corpus.new_labels) == (["proud", "calm"], ["lonely"])
    assert corpus.base.to_dict("list") == {"text": ['"An open quote', 'A shut one"'], "label": ["proud", "calm"]}
    assert sizes(corpus) == (3, 1, 1)


def test_fewrel_is_split_by_text(put):
    put_labels(put, "fewrel")
    put(
        "fewrel/test.txt",
        *(f"{label}\t3 \tsentence {i} . \t" for label in (1, 2) for i in range(20 * label, 20 * label + 40)),
    )
    corpus = corpora.load_fewrel()
    assert sum(sizes(corpus)) == 80 and all(sizes(corpus))
    assert_disjoint(corpus.train, corpus.valid, corpus.test)
    assert corpus.test.text.str.endswith(".").all()
    assert corpus.test.equals(corpora.load_fewrel(0).test) and not corpus.test.equals(corpora.load_fewrel(1).test)


def test_banking77_is_seeded(put):
    put(
        "banking77/train.csv",
        "text,category",
        *(f'"\nAsk {i}, of {k}",intent_{k}' for k in range(20) for i in range(10)),
    )
    put("banking77/test.csv", "text,category", "ask 0 of 0,intent_0")
    corpus, again, other = (corpora.load_banking77(seed) for seed in (0, 0, 1))
    assert list(corpus.groups) == [f"intent_{k}" for k in range(20)]
    assert sorted(corpus.groups.values()) == sorted(2 * list(range(10)))
    assert corpus.groups == again.groups != other.groups and corpus.valid.equals(again.valid)
    assert sum(sizes(corpus)) == 200 and corpus.train.text.str.startswith("Ask").all()
    assert_disjoint(corpus.train, corpus.valid, corpus.test)


def test_the_packaged_corpora():
    starter, requests = corpora.load_starter(), corpora.load_requests()
    assert list(starter) == ["text", "label", "topic"] and list(requests) == ["text", "label"]
    assert len(starter) == len(keys(starter)) == 360
    assert len(requests) == len(keys(requests)) and (requests != "").all(axis=None)


def put_style_split(put, name):
    def rows(file, *texts, label="calm"):
        put(f"{name}/{file}.csv", *(f"0\t{label}\t{text}" for text in texts))

    put(f"{name}/label_names.txt", "calm", "proud")
    rows("train/train", '"A ""quoted"" word"', "a quoted word", "Seen.", "UNSEEN", "Example 4")
    rows("seen_test/seen_test", "Seen.")
    rows("unseen_test/unseen_test", "I do not knit.", "Unseen.")
    rows("classifier/train", "Proud!", "seen", "unseen", "example 3", "For tuning")
    rows("classifier/valid", "For tuning.", "Seen!", "Example 2")
    if name == "empathetic_style":
        rows("classifier/test", "For scoring.", '"A scrap,1,\n2,of a table"')
    for draw in style_corpora.DRAWS:
        for shots in style_corpora.SHOTS:
            rows(f"support/{draw}_{shots}/support", *([f"Example {draw}."] * shots or ["proud"]), label="proud")


@pytest.mark.parametrize("name", ["empathetic_style", "personality_style"])
def test_a_style_split(put, name):
    put_style_split(put, name)
    split = getattr(style_corpora, f"load_{name}")()
    assert (split.base_labels, split.new_labels) == (["calm"], ["proud"])
    assert list(split.train.text) == ['A "quoted" word', "Seen."]
    assert list(split.classifier_train.text) == ["Proud!"] and list(split.classifier_valid.text) == ["For tuning."]
    assert split.classifier_test is None if name == "personality_style" else len(split.classifier_test) == 1
    assert list(split.support(2, 0).text) == ["proud"] and list(split.support(2, 1).text) == ["Example 2."]
    with pytest.raises(InputError, match="3 shots"):
        split.support(0, 3)


def test_published_outputs_are_joined(put):
    put_style_split(put, "empathetic_style")

    def outputs(folder, *rows):
        put(
            f"empathetic_style/outputs/{folder}/0_1", *(f"0\t1\tcalm\tproud\t{source}\t{text}" for source, text in rows)
        )

    outputs("optimus/unseen_test", ("I do not knit.", '"First'), ("Unseen.", 'Second"'))
    outputs("counter_feit/unseen_test_results", ("unseen .", "other"), ("i do not knit .", "example 0"))
    outputs("disentangle/unseen_test_results", ("i don't knit.", "third"))
    frame = style_corpora.load_empathetic_outputs("unseen_test", 1)
    assert dict(zip(frame.system, frame.text, strict=True)) == {
        "OPTIMUS": '"First',
        "R-VAE-AVG": "third",
        "R-VAE-CF": "example 0",
    }
    assert list(frame.source) == ["I do not knit."] * 3 and list(frame.copies_support) == [False, False, True]
    with pytest.raises(InputError, match="unseen_test"):
        style_corpora.load_empathetic_outputs("test")


def test_hwu64(put):
    for split, text in ("train", "Wake me at six"), ("valid", "any alarms"), ("test", "wake me at six"):
        put(f"hwu64/{split}/seq.in", text, f"only in {split}")
        put(f"hwu64/{split}/label", "alarm_set", "alarm_query")
    hwu = corpora.load_hwu64()
    assert hwu.train.to_dict("list") == {"text": ["only in train"], "label": ["alarm_query"]}
    assert sizes(hwu) == (1, 2, 2)


def test_stackoverflow(put):
    put("stackoverflow/title_StackOverflow.txt", *(f"Question {i}" for i in range(20)), "question 0?")
    put("stackoverflow/label_StackOverflow.txt", *["1"] * 10, *["20"] * 11)
    titles = corpora.load_stackoverflow()
    splits = titles.train, titles.valid, titles.test
    label_of = {text: label for split in splits for text, label in zip(split.text, split.label, strict=True)}
    assert (label_of["Question 9"], label_of["Question 10"], len(label_of)) == ("wordpress", "magento", 21)
    assert sum(split.text.str.contains("uestion 0").any() for split in splits) == 1


def test_yelp(put):
    for side in "01":
        put(f"yelp/pool/sentiment.dev.{side}", f"kept {side} .", f"test {side}", "... !")
        put(f"yelp/pool/sentiment.test.{side}", f"dev {side}", f"rewrite 3 {side}")
        put(f"yelp/dev.{side}", f"dev {side} .", "test 0 !")
        put(f"yelp/test.{side}", f"test {side} .")
        for i in range(4):
            put(f"yelp/reference{i}.{side}", f"rewrite {i} {side} .")
    put("yelp/reference2.0", b"a caf\xa8\xa6")
    for file in download.sources():
        if file.startswith("yelp/outputs"):
            put(file, "from negative" if ".0." in file or "neg2pos" in file else "")
    yelp = style_corpora.load_yelp()
    assert yelp.train.to_dict("list") == {"text": ["kept 0 .", "kept 1 ."], "label": ["negative", "positive"]}
    assert sizes(yelp) == (2, 2, 2)
    assert list(style_corpora.load_yelp_references().reference2) == ["a café", "rewrite 2 1 ."]
    assert style_corpora.load_yelp_outputs().to_numpy().tolist() == [["from negative"] * 6, [""] * 6]


def test_imdb(put):
    pool = [("kept", 1, 1), ("noisy", 0, 1), ("test neg", 0, 0), ("dev pos", 1, 1)]
    put("imdb/pool/test.txt", *(json.dumps({"review": r, "score": s, "original_score": o}) for r, s, o in pool))
    for side in ("neg", "pos"):
        put(f"imdb/dev.{side}", f"dev {side} .", f"test {side}")
        put(f"imdb/test.{side}", f"test {side} .")
    imdb = style_corpora.load_imdb()
    assert imdb.train.to_numpy().tolist() == [["kept", "positive"]] and sizes(imdb) == (1, 2, 2)


def test_political(put):
    for side, party in enumerate(["democratic", "republican"]):
        put(f"political/{party}_only.dev.en", *(f"{party} it &apos;s {side} {i}" for i in range(10)))
    put("political/test.merge", "it &apos;s 0 0 !", "q &amp; a")
    put("political/test.labels", "0", "1")
    corpus = style_corpora.load_political()
    assert corpus.test.to_numpy().tolist() == [["it 's 0 0 !", "democratic"], ["q & a", "republican"]]
    assert corpus.train.text.str.startswith("it 's").all() and sum(sizes(corpus)) == 21


def test_cola(put):
    put("cola/in_domain_train.tsv", 'x\t1\t\t"Go, he said.', "x\t0\t*\tSaid go he.", "x\t1\t\tshe left")
    put("cola/in_domain_dev.tsv", "x\t1\t\tShe left.")
    put("cola/out_of_domain_dev.tsv", "y\t0\t*\tLeft she.")
    assert style_corpora.load_cola().train.to_numpy().tolist() == [
        ['"Go, he said.', "acceptable"],
        ["Said go he.", "unacceptable"],
    ]


@real
@pytest.mark.parametrize(
    ("name", "rows", "labels"),
    [
        ("empathetic", (12107, 1749, 3485), (14, 18)),
        ("personality", (20297, 2920, 5812), (21, 14)),
        ("fewrel", (7836, 1120, 2244), (60, 20)),
        ("banking77", (8978, 996, 3080), (40, 37)),
        ("hwu64", (8953, 1075, 1076), (34, 30)),
        ("stackoverflow", (13995, 2005, 4000), (10, 10)),
    ],
)
def test_real_labelled_corpora(name, rows, labels):
    corpus = getattr(corpora, f"load_{name}")()
    assert sizes(corpus) == rows and (len(corpus.base_labels), len(corpus.new_labels)) == labels
    assert set(corpus.train.label) == set(corpus.valid.label) == set(corpus.test.label) == set(corpus.groups)
    assert_disjoint(corpus.train, corpus.valid, corpus.test)


@real
@pytest.mark.parametrize(("name", "rows", "new"), [("empathetic_style", 14600, 4), ("personality_style", 19433, 5)])
def test_real_style_splits(name, rows, new):
    split = getattr(style_corpora, f"load_{name}")()
    assert (len(split.train), len(split.seen_test), len(split.unseen_test)) == (rows, 500, 500)
    assert set(split.train.label) == set(split.base_labels) and len(split.new_labels) == new
    assert all(len(support) == new * max(shots, 1) for (_, shots), support in split.supports.items())
    examples = pd.concat(support for (_, shots), support in split.supports.items() if shots)
    assert_disjoint(split.train, split.unseen_test, examples)
    assert_disjoint(
        split.classifier_train, split.classifier_valid, pd.concat([split.seen_test, split.unseen_test, examples])
    )


@real
@pytest.mark.parametrize(("split", "pairs"), [("seen_test", 2000), ("unseen_test", 1992)])
def test_real_published_outputs(split, pairs):
    systems = style_corpora.load_empathetic_outputs(split, 1).groupby("system")
    assert list(systems.size()) == [pairs] * 3
    assert list(systems.copies_support.mean() > 0.25) == [False, True, True]


@real
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("yelp", (72396 + 106140, 3966, 1000)),
        ("imdb", (22004, 3918, 2000)),
        ("political", (3599, 400, 1000)),
        ("cola", (8531, 526, 516)),
    ],
)
def test_real_two_label_corpora(name, rows):
    corpus = getattr(style_corpora, f"load_{name}")()
    assert sizes(corpus) == rows and set(corpus.train.label) == set(corpus.test.label) == set(corpus.labels)
    assert_disjoint(corpus.train, corpus.valid, corpus.test)


@real
def test_real_yelp_rewrites():
    rewrites = style_corpora.load_yelp_references().join(style_corpora.load_yelp_outputs())
    assert rewrites.shape == (1000, 10) and rewrites.notna().all(axis=None)


def _tacred(folder):
    relations = ["no_relation", "org:top_members/employees", *(f"per:made_up_{letter}" for letter in "abcdefghij")]
    for split in "train", "dev", "test":
        rows = [{"token": ["Zoë", "-LRB-", split, "-RRB-", name], "relation": name} for name in relations]
        rows.append({"token": ["In", "every", "file"], "relation": "no_relation"})
        (folder / f"{split}.json").write_text(json.dumps(rows, ensure_ascii=False), encoding="utf-8")


def test_tacred_is_read_with_worded_labels_and_no_leak(tmp_path):
    _tacred(tmp_path)
    corpus = corpora.load_tacred(str(tmp_path))
    assert corpus.train.iloc[0].tolist() == ["Zoë ( train ) no_relation", "no relation"]
    assert {"organization top members employees", "person made up a"} < set(corpus.groups)
    assert [len(rows) for rows in (corpus.train, corpus.valid, corpus.test)] == [12, 12, 13]
    assert set(corpus.groups.values()) == set(range(10))
    assert corpus.groups == corpora.load_tacred(tmp_path).groups != corpora.load_tacred(tmp_path, seed=1).groups


@pytest.mark.parametrize("content", [b"[{", b'[{"text": "x"}]', b'{"a": 1}', b"\xff\xfe"])
def test_a_missing_or_foreign_tacred_file_is_named(tmp_path, content):
    with pytest.raises(FileNotFoundError, match="train.json"):
        corpora.load_tacred(tmp_path)
    _tacred(tmp_path)
    (tmp_path / "dev.json").write_bytes(content)
    with pytest.raises(InputError, match="dev.json is not TACRED's JSON"):
        corpora.load_tacred(tmp_path)
