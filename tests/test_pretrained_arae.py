"""ContraARAE on a pretrained backbone: a small random T5, and the shipped model."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from vae_dprior import ContraARAE, InputError
from vae_dprior.arae.model import REVIEWS_MODEL, SHIPPED_ARAE
from vae_dprior.cli import main
from vae_dprior.data.toy import toy_reviews
from vae_dprior.experiments.results import checkpoint_hash, load_result

TINY = {"backbone": "tiny", "width": 64, "batch_size": 8, "rate": 1e-2}


@pytest.fixture(scope="module")
def model(reviews):
    return ContraARAE("pretrained", **TINY).fit(reviews.text, reviews.label, steps=120)


@pytest.fixture(scope="module")
def shipped():
    return ContraARAE.from_pretrained(device="cpu")


def test_training_lowers_the_cost_and_then_uses_the_papers_losses(model):
    history = model.history
    assert history.reconstruction[-10:].mean() < 0.75 * history.reconstruction[:10].mean()
    assert history[history.stage == 2][["gap", "contrastive", "classifier", "penalty"]].notna().all().all()


def test_the_critics_gap_reaches_the_encoders_adapters_alone(model):
    seq2seq = model.network.seq2seq
    codes, _ = seq2seq.autoencode([[" The", " soup", " was", " awful"]], torch.tensor([0], device=model.device))
    weights = {name: weight for name, weight in seq2seq.named_parameters() if weight.requires_grad}
    gradients = torch.autograd.grad(model.network.critic(codes).sum(), list(weights.values()), allow_unused=True)
    moved = [name for name, gradient in zip(weights, gradients, strict=True) if gradient is not None]
    assert moved and all(name.startswith("t5.model.encoder.") and ".lora_" in name for name in moved)


def test_a_checkpoint_holds_no_frozen_weight_and_rewrites_alike(model, tmp_path):
    folder = model.save_pretrained(tmp_path / "model")
    assert all(".lora_" in name for name in load_file(folder / "model.safetensors") if ".t5." in name)
    test = toy_reviews(12, seed=1)
    rewrites = ContraARAE.from_pretrained(folder).transfer(test.text, test.to)
    assert rewrites.equals(model.transfer(test.text, test.to)) and (rewrites.text != rewrites.source).any()
    assert model.encode(test.text).shape == (12, 64)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"width": 32}, "needs width=64"), ({"networks": "plain"}, "'pretrained'"), ({"backbone": 5}, "backbone must")],
)
def test_bad_settings_are_named(reviews, settings, cause):
    with pytest.raises(InputError, match=cause):
        ContraARAE("pretrained", **TINY | settings).fit(reviews.text, reviews.label, steps=1)


@pytest.mark.parametrize("decoding", ["greedy", "nucleus", "beam"])
def test_the_shipped_model_turns_the_verdict_and_keeps_the_rest(shipped, decoding):
    sources = ["The risotto was awful tonight.", "Our guide Zoë was wonderful in [CITY] 👍"]
    to = ["positive", "negative"]
    first, second = shipped.transfer(sources, to, decoding=decoding, seed=0).text
    assert first.startswith("The risotto ") and first.endswith(" tonight.") and "awful" not in first
    assert second.startswith("Our guide Zoë ") and second.endswith(" in [CITY] 👍") and "wonderful" not in second


def test_the_shipped_model_keeps_constraints_and_leaves_what_it_cannot_read(shipped):
    with pytest.warns(UserWarning, match="cannot read"):
        rows = shipped.transfer(["荷物がまだ届きません。", "I hated the room."], "positive", keep=["pronoun"], seed=0)
    assert rows.text[0] == rows.source[0] and rows.text[1].startswith("I ") and rows.constraints_held.all()
    assert "hated" not in rows.text[1]


def test_the_published_result_is_of_the_shipped_weights():
    about = load_result(Path(__file__).parents[1] / "results" / "contra-shipped.json").about
    assert about["settings"]["checkpoint"] == checkpoint_hash(SHIPPED_ARAE)


def test_the_command_finds_the_shipped_model_by_name(tmp_path, capsys):
    file = tmp_path / "reviews.txt"
    file.write_text("The staff were rude.\n")
    assert main(["transfer", str(file), "--to", "positive", "--model", REVIEWS_MODEL]) == 0
    text = json.loads(capsys.readouterr().out)["text"]
    assert text.startswith("The staff were") and "rude" not in text
