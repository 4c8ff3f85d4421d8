"""Nothing is lost: saving, stopping and resuming, for both models."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from vae_dprior import MMD, ContraARAE, DPrior, InputError
from vae_dprior.cli import main
from vae_dprior.core.backbones import load_backbone
from vae_dprior.core.runs import TrainingRun, is_finished
from vae_dprior.core.training import Trainer

KINDS = {"dprior": DPrior, "contra-arae": ContraARAE}
both = pytest.mark.parametrize("kind", KINDS.values())
FORMAT_1 = Path(__file__).parent / "checkpoints" / "format-1"


def fit(kind, reviews, steps=10, **options):
    return kind("tiny", device="cpu").fit(reviews.text[:60], reviews.label[:60], steps=steps, **options)


def same(first, second):
    ours, theirs = (load_file(Path(folder, "model.safetensors")) for folder in (first, second))
    return ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)


def use(model):
    if isinstance(model, DPrior):
        return model.generate("calm", 1, candidates=4, seed=0).text.tolist()
    return model.transfer("The soup was poor.", "positive").text.tolist()


def at_step(monkeypatch, number, act):
    step = Trainer.step

    def hooked(trainer):
        if trainer.progress.step == number:
            act(trainer)
        return step(trainer)

    monkeypatch.setattr(Trainer, "step", hooked)


KILLED = """
import os, sys
from vae_dprior.cli import main
from vae_dprior.core import runs

def save(*args, save=runs.save_checkpoint):  # dies between the snapshot and the checkpoint
    os.kill(os.getpid(), 9) if args[1]["steps"] == 7 else save(*args)

runs.TrainingRun.every, runs.save_checkpoint = 0, save
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform == "win32" or torch.cuda.is_available(), reason="needs SIGKILL, and exact steps")
@pytest.mark.parametrize("method", KINDS)
def test_after_a_kill_the_command_resumes_to_the_same_weights(method, reviews, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews[:60].to_csv("rows.csv", index=False)
    command = f"fit rows.csv --method {method} --preset tiny --steps 12 --out".split()
    assert subprocess.run([sys.executable, "-c", KILLED, *command, "cut"]).returncode == -signal.SIGKILL
    assert KINDS[method].from_pretrained("cut").steps == 6
    assert main([*command, "cut"]) == 2
    at_step(monkeypatch, 0, lambda _: pytest.fail("began again"))
    assert main([*command, "cut", "--resume"]) == 0
    monkeypatch.undo()
    monkeypatch.chdir(tmp_path)
    assert main([*command, "whole"]) == 0 and same("cut", "whole")


@both
@pytest.mark.parametrize("stop", [0, 2, 8])
def test_an_interrupt_leaves_a_usable_model_in_memory_and_on_disk(kind, stop, reviews, tmp_path, monkeypatch):
    model, options = kind("tiny", device="cpu"), {"steps": 10, "validation": reviews[60:64]}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, stop, lambda _: signal.default_int_handler(signal.SIGINT, None))
        model.fit(reviews.text[:60], reviews.label[:60], checkpoint_dir=tmp_path / "cut", **options)
    loaded = kind.from_pretrained(tmp_path / "cut", device="cpu")
    assert model.steps == loaded.steps == stop and not is_finished(tmp_path / "cut")
    assert not stop or use(model) == use(loaded) != []
    for name in "cut", "whole":
        fit(kind, reviews, checkpoint_dir=tmp_path / name, resume=True, **options)
    assert same(tmp_path / "cut", tmp_path / "whole")


@both
def test_a_nan_names_its_step_and_term_and_keeps_the_last_good_checkpoint(kind, reviews, tmp_path, monkeypatch):
    def spoil(trainer):
        for weight in trainer.adam.param_groups[0]["params"]:
            weight.data.fill_(torch.nan)

    monkeypatch.setattr(TrainingRun, "every", 0)
    for step in 1, 6:  # in each stage
        with (
            monkeypatch.context() as patch,
            pytest.raises(FloatingPointError, match=f"step {step + 1}: .*reconstruction"),
        ):
            at_step(patch, step, spoil)
            fit(kind, reviews, checkpoint_dir=tmp_path / str(step))
        loaded = kind.from_pretrained(tmp_path / str(step))
        assert loaded.steps == step and all(weight.isfinite().all() for weight in loaded.network.parameters())


@both
def test_only_a_models_own_folder_is_overwritten_unasked(kind, reviews, tmp_path):
    first, other = fit(kind, reviews, 2), fit(kind, reviews, 3)
    first.save_pretrained(first.save_pretrained(tmp_path))
    kind.from_pretrained(tmp_path).save_pretrained(tmp_path)
    for call in (
        lambda: other.save_pretrained(tmp_path),
        lambda: fit(kind, reviews, checkpoint_dir=tmp_path, resume=True),
    ):
        with pytest.raises(InputError, match="overwrite=True"):
            call()
    assert kind.from_pretrained(tmp_path).steps == 2
    assert kind.from_pretrained(other.save_pretrained(tmp_path, overwrite=True)).steps == 3


@pytest.mark.parametrize(("moves", "steps"), [(0, 2), (1, 3)])
def test_a_save_that_is_cut_leaves_one_whole_model(moves, steps, reviews, tmp_path, monkeypatch):
    fit(ContraARAE, reviews, 2).save_pretrained(tmp_path)
    moves_left = iter(range(moves, -1, -1))
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: replace(*paths) if next(moves_left) else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit(ContraARAE, reviews, 3).save_pretrained(tmp_path, overwrite=True)
    loaded = ContraARAE.from_pretrained(tmp_path, device="cpu")
    assert loaded.steps == steps and loaded.encode("So poor.").equal(fit(ContraARAE, reviews, steps).encode("So poor."))


@pytest.mark.parametrize("method", KINDS)
@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
        ("model.safetensors", lambda data: data[:-100], "damaged"),
        ("model.safetensors", lambda _: b"cos\nsystem\n(S'exit 1'\ntR.", "damaged"),  # a pickle
        ("config.json", lambda data: data[:50], "damaged"),
        ("config.json", lambda data: data.replace(b'"labels"', b'"other"'), "no 'labels'"),
        ("config.json", lambda data: data.replace(b'"settings": {', b'"settings": 7, "other": {', 1), "damaged"),
        ("config.json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "upgrade"),
    ],
)
def test_a_damaged_or_newer_checkpoint_gets_a_clear_error(method, name, damage, cause, tmp_path):
    folder = shutil.copytree(FORMAT_1 / method, tmp_path / "copy")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match=cause):
        KINDS[method].from_pretrained(folder)


def test_a_checkpoint_made_for_another_backbone_is_refused(reviews, tmp_path):
    backbone, tokenizer = load_backbone("tiny", "decoder")
    tokenizer.save_pretrained(tmp_path / "lm")
    backbone.save_pretrained(tmp_path / "lm")
    model = DPrior("tiny", decoder=tmp_path / "lm").fit(reviews.text[:4], reviews.label[:4], steps=2)
    assert DPrior.from_pretrained(model.save_pretrained(tmp_path / "model")).steps == 2
    moved = (tmp_path / "lm").rename(tmp_path / "moved")
    assert DPrior.from_pretrained(tmp_path / "model", decoder=moved).settings.decoder == str(moved.resolve())
    moved.rename(tmp_path / "lm")
    backbone.get_input_embeddings().weight.data += 1
    backbone.save_pretrained(tmp_path / "lm")
    with pytest.raises(InputError, match="made for another decoder"):
        DPrior.from_pretrained(tmp_path / "model")


@pytest.mark.parametrize("method", KINDS)
def test_a_checkpoint_of_format_1_opens_and_means_the_same(method):
    """These files are never made again: every release must open them."""
    model, then = KINDS[method].from_pretrained(FORMAT_1 / method), json.loads((FORMAT_1 / "expected.json").read_text())
    codes = model.encode(then["text"])
    found = codes.content.mean if method == "dprior" else codes
    torch.testing.assert_close(found[0, :8], torch.tensor(then[method]["code"]), atol=0.01, rtol=0)
    assert model.labels == ["negative", "positive"]
    if method == "dprior":
        assert model.elbo(then["text"], "negative")["reconstruction"] == pytest.approx(then[method]["cost"], abs=3)
    else:
        assert use(model) == then[method]["rewrite"]


def test_a_run_is_not_resumed_with_other_parts(reviews, tmp_path, monkeypatch):
    rows, options = (reviews.text[:20], reviews.label[:20]), {"steps": 6, "checkpoint_dir": tmp_path, "resume": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 2, lambda _: signal.default_int_handler(signal.SIGINT, None))
        DPrior("tiny").fit(*rows, **options)
    for model, more in (DPrior("tiny", regularizer=MMD(10)), {}), (DPrior("tiny"), {"held_out": ["calm"]}):
        with pytest.raises(InputError, match="other"):
            model.fit(*rows, **options, **more)
    assert DPrior("tiny").fit(*rows, **options).steps == 6


def test_a_small_file_leaves_the_label_directions(reviews):
    model = DPrior("tiny").fit(reviews.text[:60], reviews.label[:60], steps=1)
    before = model.network.content_encoder.directions.clone()
    model.fit(reviews.text[:4], reviews.label[:4], steps=1)
    assert len(before) == 1 and model.network.content_encoder.directions.equal(before)
