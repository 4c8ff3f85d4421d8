"""What `transfer` must keep, and how it works through a long text, with every rewriter."""

import json
import math
import re
import warnings

import pandas as pd
import pytest
import torch

from vae_dprior import ContraARAE, Editing, InputError, Restyler
from vae_dprior.cli import main
from vae_dprior.data.by_sentence import whole_texts
from vae_dprior.data.protection import Protection, Span
from vae_dprior.data.rewrites import pieces
from vae_dprior.data.sentences import cut_to_fit, split_sentences
from vae_dprior.dprior.transfer.gaps import draw_gaps
from vae_dprior.dprior.transfer.restylers import LatentRestyler
from vae_dprior.experiments.entrants import Entrant
from vae_dprior.experiments.recipes import Recipe

SPELLINGS = [
    *("[PRODUCT]", "[First Name]", "[[city]]", "{}", "{name}", "{{agent}}", "{{ user.name }}", "${total}", "<item>"),
    *("{% if late %}", "{n, plural, one {a day} other {days}}", "<your name>", "<<NAME>>", "<%= name %>", "</b>"),
    *("%s", "%(name)s", "%1$s", "%NAME%", "$name", ":name", "__NAME__", "*|FNAME|*", "((first name))", "«Name»"),
    *("XXXX", "&amp;", "`git pull`", "[the form](https://example.org/form)", "\ufffc"),
    *("https://example.org/help?id=7", "http://example.org/a_(b)", "www.example.org", "example.co.uk/help"),
    *("ana.b+shop@example.org", "192.0.2.1:8080", "/var/log", r"C:\Users\ana", "report.pdf"),
    *("221B Baker Street, London", "10 Downing St.", "12 main street", "P.O. Box 12", "+44 20 7946 0958"),
    *("(555) 010-4567", "AB-1234-77", "#4521", "No. 5", "REF-ABC", "order_id", "v2.1.0", "GB29 NWBK 6016 1331"),
    *("$49.99", "$ 5", "£1,200.50", "20 €", "1\u202f000,50\u00a0€", "EUR 20", "49.99 USD", "Rs. 500", "$3 million"),
    *("15%", "15 %", "-3.5", "5 kg", "2 hours", "5 p.m.", "2026-01-31", "twenty-five dollars"),
    *("@acme_air", "@ana@example.social", "u/ana", "#delayed", "#überspät"),
]
KEPT = {
    "I hate waiting for [PRODUCT] in [CITY].": ["[PRODUCT]", "[CITY]"],
    "My <item> broke.": ["<item>"],
    "I am upset that {{agent}} ignored me.": ["{{agent}}"],
    "The link https://example.org/help?id=7 is broken.": ["https://example.org/help?id=7"],
    "I was charged $49.99 twice on order AB-1234-77.": ["$49.99", "AB-1234-77"],
    "Worst flight ever @acme_air #delayed": ["@acme_air", "#delayed"],
    "The soup from ACME Ltd was awful.": ["soup", "ACME Ltd"],
}
LISTED = "# Complaint\n\n- awful food\n- rude staff\r\n\t2) the menu was dull\tthe table was poor\n"
LAYOUT = r"# [^\n\t]+\n\n- [^\n\t]+\n- [^\n\t]+\r\n\t2\) [^\n\t]+\t[^\n\t]+\n"
JAPANESE = "荷物がまだ届きません。"


class Proposes(Restyler):
    """Proposes what each of some functions makes of a source, the best first."""

    def __init__(self, *functions):
        super().__init__()
        self.functions = functions

    def propose(self, source, target, network):
        return {function(source): -rank for rank, function in enumerate(self.functions)}


class Reckless(Restyler):
    """Chooses a text that it never proposed."""

    def propose(self, source, target, network):
        return {source: 0.0}

    def choose(self, sources, rewrites):
        return [candidates[0]._replace(text="All is well.") for candidates in rewrites]


@pytest.fixture(scope="module")
def arae(reviews):
    return ContraARAE("tiny").fit(reviews.text, reviews.label, steps=150)


@pytest.fixture(params=["edits", "latents", "own", "reckless", "arae"])
def transfer(request, trained, arae):
    if request.param == "arae":
        return lambda texts, **options: arae.transfer(texts, "positive", seed=0, **options)
    methods = {
        "edits": Editing(gaps=4, rounds=1),
        "latents": LatentRestyler(tries=1),
        "own": Proposes(lambda _: "All is well.", str.swapcase),
        "reckless": Reckless(),
    }
    return lambda texts, **options: trained.transfer(texts, "calm", method=methods[request.param], seed=0, **options)


@pytest.mark.parametrize("span", SPELLINGS)
def test_each_usual_spelling_is_one_span(span):
    for text in f"They sent {span} again.", f"It was {span}!", f'"{span}", they said', span:
        assert Protection.of().find(text) == [span]


@pytest.mark.parametrize(
    "text",
    ["I can't wait, e.g. for the U.S. trip...", "A well-known and/or (very) OLD café: two visits!", "a < b and c > d"],
)
def test_ordinary_words_are_not_protected(text):
    assert Protection.of().find(text) == []


def test_phrases_match_as_spelt_may_overlap_and_take_whole_words():
    protection = Protection.of(["New York", "York City", "C++", "Acme"])
    assert protection.find("New York City, new york, C++ and Acmes") == ["New York City", "C++", "Acmes"]


@pytest.mark.parametrize("rewrite", ["$5 and $50", "$5 and $5.50", "$5 and -$5", "$5 only"])
def test_a_span_that_has_grown_or_is_there_less_often_is_not_kept(rewrite):
    assert not Protection.of().keeps("$5 and $5", rewrite)


@pytest.mark.parametrize(
    "marked",
    [
        "‹It rained.› ‹Did it?›  ‹Yes!›",
        "‹Mr. J. Lee came at 5 p.m. Monday, e.g. for No. 5.›",
        '‹"Stop!" she said... and left.› ‹"Why?"› ‹$4.50 was gone.›',
        "‹The appt. was late! 😀›",
        "‹the soup was cold .› ‹we left .›",
        "‹Ask [Dept. Head. Sales] now.›",
        "> - [x] ‹done›\n  * ‹one›\n•‹two›\n(a) ‹three›\niv.\t‹four›\n1.2. ‹five›\n## ‹Six›",
        "| ‹left› | ‹right› |",
        f"‹{JAPANESE}›‹It is late.›",
    ],
)
def test_where_sentences_start_and_stop(marked):
    text = re.sub("[‹›]", "", marked)
    spans = split_sentences(text, Protection.of().cover(text))
    assert [text[start:stop] for start, stop in spans] == re.findall("‹(.*?)›", marked)


def test_cutting_a_sentence_reads_it_once_at_each_level():
    text = "so, " * 4095 + "so"
    lengths = []

    def fits(part):
        lengths.append(len(part))
        return len(part) < 100

    parts = [text[start:stop] for start, stop in cut_to_fit(text, text, Span(0, len(text)), fits)]
    assert " ".join(parts) == text and sum(lengths) < 10 * len(text)


def test_no_gap_touches_a_protected_piece():
    parts = pieces(" I paid $5 to ACME Ltd for this , sadly .")
    protected = Protection.of("ACME Ltd").protected_pieces(parts)
    gaps = draw_gaps(0, parts, torch.zeros(len(parts)), count=500, ending=0.3, protected=protected)
    assert protected == [2, 4, 5]
    assert {i for gap in gaps for i in range(gap.start, gap.stop)} == {0, 1, 3, 6, 7, 8, 9}
    assert not any(gap.start == 5 for gap in gaps)


@pytest.mark.filterwarnings("ignore:The model cannot read")
def test_every_rewriter_keeps_spans_and_layout(transfer):
    sources = pd.Series([*KEPT, LISTED], index=list("aabbccdd"))
    out = transfer(sources, protect=["ACME Ltd", "soup"])
    assert list(out) == ["source", "text", "label", "score", "constraints_held"] and out.source.equals(sources)
    for text, spans in zip(out.text[:-1], KEPT.values(), strict=True):
        assert all(span in text for span in spans), text
    assert re.fullmatch(LAYOUT, out.text.iloc[-1]) and out.text.iloc[-1] != LISTED


def test_unreadable_text_comes_back_with_one_warning(transfer):
    sources = [JAPANESE, " Посылка не пришла. ", f"{JAPANESE}The soup was awful.", "The soup was poor."]
    with pytest.warns(UserWarning, match="3 of 4 texts") as caught:
        out = transfer(sources)
    assert len(caught) == 1 and out.text[:2].tolist() == sources[:2] and out.text[2].startswith(JAPANESE)
    assert out.score[:2].tolist() == [-math.inf] * 2


@pytest.mark.parametrize("protect", [["a", ""], 7, [None], {"a": "b"}])
def test_a_bad_protect_is_named(transfer, protect):
    with pytest.raises(InputError, match="protect must"):
        transfer("The soup was poor.", protect=protect)


def test_edits_restyle_around_a_span(trained):
    sources = ["My <item> broke.", "I paid $5 for it.", "@ana was late."]
    out = trained.transfer(sources, "calm", method=Editing(ending=0, rounds=1), seed=0)
    assert (out.text != out.source).all()


def test_the_best_proposal_that_keeps_the_spans_wins_or_else_the_source(trained):
    method = Proposes(str.upper, lambda source: f"Well, {source}")
    out = trained.transfer(["ask {name}.", "ask 12."], "calm", method=method)
    assert out.text.tolist() == ["Well, ask {name}.", "ASK 12."]
    out = trained.transfer("ask Ana.", "calm", method=Proposes(str.upper), protect="Ana")
    assert (out.text[0], out.score[0]) == ("ask Ana.", -math.inf)


@pytest.mark.parametrize("text", ["The bus was late. " * 150, "the bus was late and " * 100], ids=["many", "run-on"])
def test_a_long_text_is_rewritten_to_its_end(trained, text):
    with warnings.catch_warnings(action="error"):
        assert trained.transfer(text, "calm", method=Proposes(str.upper)).text[0] == text.upper()


def test_constraints_are_those_of_the_whole_text(trained):
    method = Proposes(lambda source: f"Oh dear, {source}")
    out = trained.transfer("The bus was late. It was cold.", "calm", method=method, keep="length")
    assert out.text[0] == "Oh dear, The bus was late. It was cold." and out.constraints_held[0]


@pytest.mark.filterwarnings("ignore:The model cannot read")
def test_each_text_is_one_draft_and_an_early_text_is_done_early(trained):
    sources = pd.Series([JAPANESE, "Bad.", *["No. It rained all day.\nBad."] * 50], index=range(100, 152))
    drafts = []
    out = trained.transfer(sources, "calm", method=Proposes(str.upper), on_batch=drafts.append)
    assert pd.concat(drafts).sort_index().equals(out) and out.text.equals(sources.str.upper())
    assert len(drafts) > 4


@pytest.mark.parametrize("thing", ["risotto", "[PRODUCT]", "https://example.org/help?id=7", "$49.99"])
def test_contra_arae_restyles_around_what_it_does_not_know(arae, thing):
    [text] = arae.transfer(f"The {thing} was awful tonight.", "positive").text
    assert f" {thing} was " in text and re.search("lovely|great|wonderful|charming", text)


def test_contra_arae_rewrites_a_long_text_to_its_end(arae):
    sentences = ["The soup was awful tonight.", "I felt the menu was dull."] * 20
    expected = " ".join(arae.transfer(sentences, "positive").text)
    assert arae.transfer(" ".join(sentences), "positive").text[0] == expected != " ".join(sentences)
    assert arae.transfer("the soup was awful, " * 30 + "Zoë", "positive").text[0].count("Zoë") == 1


def test_contra_arae_reads_the_script_that_it_learnt():
    model = ContraARAE("tiny").fit(["Суп хорош.", "Суп плох."], ["good", "bad"], steps=2)
    with warnings.catch_warnings(action="error"):
        assert model.transfer("Суп плох.", "good").score[0] > -math.inf


def test_experiments_measure_the_rewriter_alone(trained, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(Recipe, "trained", trained)
    source = "Ask {name}. Now."
    method = Proposes(str.upper)
    entrant = Entrant("ours", Recipe(trained, rows, tmp_path), options={"method": method})
    monkeypatch.setattr("vae_dprior.experiments.entrants.cache_key", lambda *_: "key")
    assert entrant.transfer([source], "calm").rows.text[0] == "ASK {NAME}. NOW."
    assert trained.transfer(source, "calm", method=method).text[0] == "Ask {name}. NOW."


def test_contra_arae_alone_loses_an_unknown_word(arae):
    with whole_texts():
        assert "risotto" not in arae.transfer("The risotto was awful tonight.", "positive").text[0]


@pytest.mark.parametrize("kind", ["dprior", "arae", "arae with --keep"])
def test_the_command_protects_each_phrase(kind, saved, arae, tmp_path, capsys):
    (tmp_path / "in.txt").write_text("The soup was awful tonight.\n")
    model, label = (saved, "calm") if kind == "dprior" else (arae.save_pretrained(tmp_path / "arae"), "positive")
    command = ["transfer", str(tmp_path / "in.txt"), "--model", str(model), "--to", label, "--seed", "0"]
    if "--keep" in kind:
        command += ["--keep", "length"]
    assert main([*command, "--protect", "The soup", "--protect", "was awful tonight."]) == 0
    text = json.loads(capsys.readouterr().out)["text"]
    assert "The soup" in text and "was awful tonight." in text
    assert main([*command, "--protect", " "]) == 2 and "--protect must" in capsys.readouterr().err
