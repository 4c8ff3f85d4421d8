"""The packaged checkpoint of the paper's design. These tests download its two backbones."""

import shutil
from argparse import Namespace
from pathlib import Path

import pytest

from vae_dprior import DPrior, LabelMargin, Steering
from vae_dprior.commands.fit import _packaged_start
from vae_dprior.core.int8 import has_int8
from vae_dprior.core.linears import FrozenLinear
from vae_dprior.data.corpora import load_starter
from vae_dprior.dprior.loading import FEELINGS_FOLDER, FEELINGS_MODEL, SHIPPED
from vae_dprior.evaluation.judges import refuse_seen
from vae_dprior.experiments.results import checkpoint_hash, load_result
from vae_dprior.experiments.shipped import FEELINGS

RESULTS = Path(__file__).parents[1] / "results"


@pytest.fixture(scope="module")
def model():
    return DPrior.from_pretrained(FEELINGS_MODEL)


def test_it_is_small_and_has_a_card():
    assert sum(path.stat().st_size for path in FEELINGS_FOLDER.iterdir()) < 30e6
    assert "non-commercial" in (FEELINGS_FOLDER / "README.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["feelings", "steering", "steering-dev", "speed"])
def test_the_published_results_are_of_these_weights(name):
    assert load_result(RESULTS / f"{name}.json")[1]["settings"]["checkpoint"] == checkpoint_hash(FEELINGS_FOLDER)


def test_it_generates_with_the_settings_that_were_scored(model):
    scored = load_result(RESULTS / "steering.json")[1]["settings"]["parts"]
    for role, default in ("steering", Steering()), ("quality_control", LabelMargin()):
        assert model.network.get_submodule(role).settings() == default.settings() == scored[role]["settings"]


@pytest.mark.skipif(not has_int8(), reason="this processor has no int8 products")
def test_writing_keeps_no_packed_copy_of_the_decoder():
    fresh = DPrior.from_pretrained(FEELINGS_MODEL, device="cpu")
    assert len(fresh.generate("shy", 1, candidates=4, seed=0)) == 1
    layers = [layer for layer in fresh.network.language_model.modules() if isinstance(layer, FrozenLinear)]
    assert len(layers) > 200 and not any(layer._packs for layer in layers)


def test_it_never_saw_a_label_that_it_is_scored_on(model):
    labels = list(load_result(RESULTS / "steering.json")[0].by_label[0])
    assert len(labels) == 18
    refuse_seen(model, [*labels, *FEELINGS["dev"], *FEELINGS["test"]])


def test_the_decoder_listens_to_the_content_latent(model):
    rows, generator = load_starter().sample(8, random_state=0), model.network.generator
    latents, tokens = (
        model.encode(rows.text, rows.label),
        [generator.language_model.tokenize(text) for text in rows.text],
    )
    content, label = latents.content.mean.to(model.device), latents.label.mean.to(model.device)
    matched, other = (
        generator.language_model.nll(generator.context(z, label, list(rows.label)), tokens)
        for z in (content, content.roll(1, 0))
    )
    assert (other - matched).mean() > 3


def test_a_run_that_was_stopped_when_it_was_the_default_resumes_from_it(tmp_path):
    shutil.copy(FEELINGS_FOLDER / "config.json", tmp_path)
    (tmp_path / "resume.safetensors").touch()
    assert _packaged_start(Namespace(out=tmp_path, resume=True)) == FEELINGS_MODEL
    assert _packaged_start(Namespace(out=tmp_path, resume=False)) is None
    shutil.copy(SHIPPED / "config.json", tmp_path)
    assert _packaged_start(Namespace(out=tmp_path, resume=True)) is None
