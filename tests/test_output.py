"""`generate` and `transfer` lose neither their work nor their input."""

import errno
import json
import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from vae_dprior import ContraARAE, read_texts
from vae_dprior.cli import main
from vae_dprior.commands import output
from vae_dprior.commands import transfer as transfer_command
from vae_dprior.data.writing import append_texts, write_texts
from vae_dprior.dprior import writer
from vae_dprior.dprior.transfer.restylers import EditRestyler

SOURCES = ["The bus was very late today.", "It rained.", "I lost my keys."]
FULL = OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture(scope="module")
def arae(reviews, tmp_path_factory):
    model = ContraARAE("tiny").fit(reviews.text, reviews.label, steps=20)
    return model.save_pretrained(tmp_path_factory.mktemp("arae"))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder but for in.csv, with a temporary folder of its own beside it."""
    for name in "work", "temp":
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    pd.DataFrame({"text": SOURCES, "label": "calm", "id": [1, 2, 3]}).to_csv("in.csv", index=False)

    def run(command, *args):
        status = main([*command.split(), *map(str, args)])
        return status, *capsys.readouterr()

    return run


def fail_on_call(monkeypatch, owner, name, number, error, before=lambda: None):
    calls = []
    real = getattr(owner, name)

    def failing(*args, **kwargs):
        calls.append(1)
        if len(calls) == number:
            before()
            raise error
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, failing)


def fail_to_write(monkeypatch, where):
    def write(rows, path):
        if where(Path(path)):
            raise FULL
        return write_texts(rows, path)

    monkeypatch.setattr(output, "write_texts", write)


@pytest.mark.parametrize(("out", "part"), [("--out out.csv", "out.part.csv"), ("", "vae-dprior.part.jsonl")])
@pytest.mark.parametrize("job", ["generate", "transfer", "arae", "arae with --keep"])
def test_a_stopped_run_has_its_drafts_on_disk(run, saved, arae, monkeypatch, job, out, part):
    monkeypatch.setattr(writer, "ROWS", 8)
    monkeypatch.setattr(EditRestyler, "batch_size", 1)
    monkeypatch.setattr(transfer_command, "CHUNK_SIZE", 1)
    command, model, owner, method, call = {
        "generate": ("generate --label calm", saved, writer, "write", 3),
        "transfer": ("transfer in.csv --to calm", saved, EditRestyler, "rewrites", 3),
        "arae": ("transfer in.csv --to positive", arae, ContraARAE, "transfer", 4),
        "arae with --keep": ("transfer in.csv --to positive --keep length", arae, ContraARAE, "transfer", 4),
    }[job]
    if_killed = []
    fail_on_call(monkeypatch, owner, method, call, KeyboardInterrupt, lambda: if_killed.append(Path(part).read_bytes()))
    status, printed, error = run(f"{command} {out} --seed 0 --model", model)

    drafts = pd.read_csv(part) if out else pd.read_json(part, lines=True)
    assert (status, printed) == (130, "") and if_killed == [Path(part).read_bytes()]
    assert error.endswith(f"interrupted. The {len(drafts)} drafts so far are in {Path(part).absolute()}\n")
    assert set(os.listdir()) == {"in.csv", part}
    if job == "generate":
        assert 4 < len(drafts) <= 8 and set(drafts.label) == {"calm"} and drafts.score.isna().all()
    else:
        assert len(drafts) == 2 and set(drafts.source) < set(SOURCES)


def test_drafts_do_not_change_a_result(trained):
    drafts = []
    options = {"n": 2, "label_names": {7: "shy"}, "candidates": 6, "seed": 0}
    texts = trained.generate(["calm", 7], on_batch=drafts.append, **options)
    assert texts.equals(trained.generate(["calm", 7], **options))
    candidates = pd.concat(drafts)
    assert set(zip(texts.text, texts.label, strict=True)) < set(zip(candidates.text, candidates.label, strict=True))

    drafts.clear()
    sources = pd.Series(SOURCES, index=list("abc"))
    rewrites = trained.transfer(sources, "calm", seed=0, on_batch=drafts.append)
    assert rewrites.equals(trained.transfer(sources, "calm", seed=0))
    assert pd.concat(drafts).source.to_dict() == sources.to_dict()


def test_drafts_leave_out_repeats_and_examples(trained, monkeypatch):
    monkeypatch.setattr(writer, "write", lambda *_, **__: ["All is well.", "It is still.", "it is still", "..."])
    drafts = []
    trained.generate("calm", 1, examples=["All is well!"], candidates=4, on_batch=drafts.append)
    assert pd.concat(drafts).text.tolist() == ["It is still."]


@pytest.mark.parametrize("keep", ["", "length,pronoun"])
def test_chunks_give_the_result_of_one_call(run, arae, reviews, monkeypatch, keep):
    monkeypatch.setattr(transfer_command, "CHUNK_SIZE", transfer_command.CHUNK_SIZE // 16)
    reviews[:270].to_csv("in.csv", index=False)
    status, printed, _ = run("transfer in.csv --to positive --seed 3 --model", arae, "--keep", keep)
    model = ContraARAE.from_pretrained(arae)
    expected = model.transfer(reviews.text[:270], "positive", keep=keep.split(",") if keep else (), seed=3)
    assert status == 0 and [json.loads(line) for line in printed.splitlines()] == expected.to_dict("records")
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize("full", ["the target", "its folder", "every folder"])
def test_a_result_that_cannot_be_written_is_kept_elsewhere(run, saved, monkeypatch, full):
    command = "generate --label calm -n 2 --seed 0 --model", saved
    expected = run(*command)[1]
    fails = {
        "the target": lambda path: path.name == "out.jsonl",
        "its folder": lambda path: path.absolute().parent.name == "work",
        "every folder": lambda path: True,
    }
    fail_to_write(monkeypatch, fails[full])
    status, printed, error = run(*command, "--out", "out.jsonl")
    assert status == 2 and "Cannot write out.jsonl: No space left on device. The " in error
    if full == "every folder":
        assert printed == expected and "went to standard output" in error and os.listdir() == ["in.csv"]
    else:
        kept = Path(error.split("2 finished texts are in ")[1].strip())
        assert kept.read_text("utf-8") == expected and kept.parent.name == ("work" if full == "the target" else "temp")
        assert list(Path("..").glob("*/*.part*")) == [Path("..", kept.parent.name, kept.name)]


@pytest.mark.parametrize(("error", "status"), [(FULL, 2), (BrokenPipeError(), 0)])
def test_a_result_that_cannot_be_printed_is_kept_unless_the_reader_left(run, arae, monkeypatch, error, status):
    fail_on_call(monkeypatch, sys.stdout, "writelines", 1, error)
    assert run("transfer in.csv --to positive --model", arae)[0] == status
    assert [len(path.read_text("utf-8").splitlines()) for path in Path().glob("*.part*")] == ([3] if status else [])


def test_the_part_of_an_earlier_run_is_left_alone(run, arae):
    Path("out.part.csv").write_text("earlier")
    assert run("transfer in.csv --to positive --out out.csv --model", arae)[0] == 0
    assert set(os.listdir()) == {"in.csv", "out.csv", "out.part.csv"} and Path("out.part.csv").read_text() == "earlier"


def test_a_failed_append_leaves_whole_rows_and_the_part_starts_again(run, monkeypatch):
    rows = pd.DataFrame({"text": SOURCES})
    part = output.PartFile(Path("out.csv"))
    part.add(rows[:1])
    fail_on_call(monkeypatch, os, "fsync", 1, FULL)
    with pytest.raises(OSError):
        append_texts(rows, part.path)
    assert read_texts(part.path).equals(rows[:1])
    part.path.unlink()
    part.add(rows[1:2])
    part.add(rows[2:])
    assert read_texts(part.path).equals(rows)


@pytest.mark.parametrize("spelling", ["in.csv", "../work/in.csv", "soft.csv", "hard.csv"])
def test_an_input_that_is_also_the_output_is_kept(run, arae, spelling):
    before = Path("in.csv").read_bytes()
    if spelling == "soft.csv":
        os.symlink("in.csv", spelling)
    elif spelling == "hard.csv":
        os.link("in.csv", spelling)
    status, _, error = run(f"transfer in.csv --to positive --out {spelling} --model", arae)
    [old] = Path().glob("*.old.csv")
    assert status == 0 and old.read_bytes() == before and f"kept as {old.resolve()}" in error
    assert pd.read_csv(spelling).source.tolist() == SOURCES


def test_examples_that_are_also_the_output_are_kept_each_time(run, saved):
    before = Path("in.csv").read_bytes()
    for _ in range(2):
        assert run("generate --label calm -n 1 --examples in.csv --out in.csv --model", saved)[0] == 0
    assert Path("in.old.csv").read_bytes() == before and len(read_texts("in.old-2.csv")) == 1


def test_an_input_that_cannot_be_copied_is_not_replaced(run, arae, monkeypatch):
    before = Path("in.csv").read_bytes()
    fail_on_call(monkeypatch, output.shutil, "copy2", 1, FULL)
    status, _, error = run("transfer in.csv --to positive --out in.csv --model", arae)
    assert status == 2 and "3 finished texts are in" in error
    assert Path("in.csv").read_bytes() == before and not list(Path().glob("*.old*"))
