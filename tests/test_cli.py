"""The commands, as a user types them."""

import json
import subprocess
import sys

import pytest

from vae_dprior import DPrior, read_texts
from vae_dprior.cli import main
from vae_dprior.core import checkpoints


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, rows):
    monkeypatch.chdir(tmp_path)
    rows.to_csv("rows.csv", index=False)

    def run(*args):
        status = main([str(arg) for arg in args])
        return status, *capsys.readouterr()

    return run


def test_help_answers_without_torch():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "vae_dprior", "--help"], capture_output=True)
    assert done.returncode == 0 and b"generate" in done.stdout
    assert b"torch" not in done.stderr


def test_read_prints_json_lines(run, rows):
    status, out, _ = run("read", "rows.csv")
    assert status == 0 and [json.loads(line) for line in out.splitlines()] == rows.to_dict("records")


def test_fit_then_generate(run):
    fit = "fit", "rows.csv", "--preset", "tiny", "--steps", 30, "--out", "model"
    assert run(*fit)[0] == 0 and DPrior.from_pretrained("model").steps == 30
    status, _, error = run(*fit)
    assert status == 2 and "--overwrite" in error

    generate = "generate", "--model", "model", "--label", "calm", "--label", "shy", "-n", 2, "--seed", 0
    status, out, _ = run(*generate)
    printed = [json.loads(line) for line in out.splitlines()]
    assert status == 0 and [row["label"] for row in printed] == ["calm", "calm", "shy", "shy"]
    for name in "out.csv", "out.jsonl":
        assert run(*generate, "--out", name)[:2] == (0, "")
        assert read_texts(name).text.tolist() == [row["text"] for row in printed]


def test_examples_without_labels_serve_one_label(run, saved, tmp_path):
    (tmp_path / "few.txt").write_text("The lake was still.\nNothing needed doing.\n")
    generate = "generate", "--model", saved, "--label", "calm", "-n", 2, "--seed", 0
    status, out, _ = run(*generate, "--examples", "few.txt")
    assert status == 0 and out != run(*generate)[1]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["generate", "--label", ""], "label is empty"),
        (["generate", "--label", "calm", "--model", "nowhere"], "'nowhere' does not exist"),
        (["generate", "--label", "calm", "--out", "texts.doc"], ".csv"),
        (["generate"], "--label"),
        (["fit", "nothing.csv", "--out", "model"], "nothing.csv"),
        (["fit", "rows.csv", "--out", "rows.csv", "--preset", "tiny"], "is a file"),
        (["fit", "rows.csv", "--out", "model", "--preset", "tiny", "--steps", "0"], "steps"),
        (["fit", "rows.csv", "--out", "model", "--label-column", "mood"], "mood"),
    ],
)
def test_a_mistake_exits_2_with_one_line(run, args, cause):
    status, out, error = run(*args)
    assert (status, out, error.count("\n")) == (2, "", 1) and cause in error


def test_rows_without_a_label_are_left_out_with_a_warning(run, rows):
    rows.assign(label=["", *rows.label[1:]]).to_csv("gap.csv", index=False)
    status, out, error = run("fit", "gap.csv", "--preset", "tiny", "--steps", 1, "--out", "model")
    assert status == 0 and f"on {len(rows) - 1} texts" in out and "line 2" in error and "Left out 1 " in error


def test_named_columns_are_the_tables_when_the_other_file_is_a_list(run, rows, saved):
    rows.rename(columns={"text": "Said", "label": "Kind"}).to_csv("odd.csv", index=False)
    rows.text[:1].to_csv("notes.txt", index=False, header=False)
    options = "--examples", "odd.csv", "--text-column", "Said", "--label-column", "Kind", "--model", saved
    status, out, _ = run("transfer", "notes.txt", "--to", rows.label[0], *options)
    assert status == 0 and len(out.splitlines()) == 1


@pytest.mark.parametrize(
    ("content", "flags", "texts"),
    [
        ("text\nПривет мир\n".encode("cp1251"), ["--encoding", "cp1251"], ["Привет мир"]),
        (b"text,label\nFine,calm\n", ["--no-header", "--text-column", 1], ["text", "Fine"]),
        (b"Said it,so\nFine,calm\n", ["--header", "--text-column", 1], ["Fine"]),
    ],
)
def test_the_encoding_and_the_header_can_be_given(run, tmp_path, content, flags, texts):
    (tmp_path / "odd.csv").write_bytes(content)
    status, out, _ = run("read", "odd.csv", *flags)
    assert status == 0 and [json.loads(line)["text"] for line in out.splitlines()] == texts


@pytest.mark.parametrize(
    "command", ["fit rows.csv --out model", "generate --label calm --examples rows.csv", "transfer rows.csv --to calm"]
)
def test_every_command_reads_in_the_given_encoding(run, command):
    status, _, error = run(*command.split(), "--encoding", "no-such-code", "--header")
    assert status == 2 and "no-such-code" in error


def test_transfer_reads_the_weights_once(run, saved, monkeypatch, tmp_path):
    reads = []
    checksum = checkpoints.checksum_of
    monkeypatch.setattr(checkpoints, "checksum_of", lambda *args: reads.append(1) or checksum(*args))
    (tmp_path / "one.txt").write_text("It rained.\n")
    assert run("transfer", "one.txt", "--to", "calm", "--model", saved)[0] == 0 and len(reads) == 1
