"""An encoder is pooled and prompted as its sentence-transformers files say, and a saved model keeps its choice."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize

from vae_dprior import DPrior, InputError
from vae_dprior.core.backbones import load_backbone
from vae_dprior.core.training import Trainer
from vae_dprior.dprior.encoders import PretrainedEncoder
from vae_dprior.dprior.pooling import Pooling, read_pooling
from vae_dprior.evaluation.judges import SentenceEmbedder

TEXTS = ["So poor.", "The soup was cold, and nobody came to take it away."]
PROMPTS = {"prompts": {"query": "Find:", "same": "Say:"}, "default_prompt_name": "same"}
CLS = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for part in load_backbone("tiny", "encoder"):
        part.save_pretrained(folder)
    return folder


@pytest.fixture
def encoder(plain, tmp_path):
    return shutil.copytree(plain, tmp_path / "encoder")


def describe(folder, pooling, prompts=None, last="Normalize"):
    """Write the files of a sentence-transformers model, and return its name."""
    paths = {"Transformer": "", "Pooling": "1_Pooling", last: f"2_{last}"}
    modules = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for kind, path in paths.items()]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    if prompts:
        (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    return str(folder)


def token_vectors(pretrained, text):
    return pretrained.model(**pretrained.tokenizer(text, return_tensors="pt")).last_hidden_state[0]


def assert_pooled_as(pretrained, expected):
    batched = pretrained.pad(pretrained.read(TEXTS)).pool()
    for pooled in pretrained.embed(TEXTS), normalize(batched):
        torch.testing.assert_close(pooled, normalize(torch.stack(expected)), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("flag", "mode", "pool"),
    [
        ("cls_token", "cls", lambda v: v[0]),
        ("lasttoken", "lasttoken", lambda v: v[-1]),
        ("max_tokens", "max", lambda v: v.amax(dim=0)),
        ("mean_tokens", "mean", lambda v: v.mean(dim=0)),
        ("mean_sqrt_len_tokens", "mean_sqrt_len_tokens", lambda v: v.sum(dim=0) / len(v) ** 0.5),
        ("weightedmean_tokens", "weightedmean", lambda v: torch.arange(1.0, len(v) + 1) @ v),
    ],
)
def test_each_mode_is_followed_by_flag_or_by_name(flag, mode, pool, encoder):
    by_name = read_pooling(describe(encoder, {"pooling_mode": mode}))
    pretrained = PretrainedEncoder(describe(encoder, {f"pooling_mode_{flag}": True}))
    assert pretrained.pooling == by_name
    assert_pooled_as(pretrained, [pool(token_vectors(pretrained, " " + text)) for text in TEXTS])


@pytest.mark.parametrize("include_prompt", [True, False])
def test_the_default_prompt_is_read_and_pooled_unless_excluded(include_prompt, encoder):
    pretrained = PretrainedEncoder(describe(encoder, {"include_prompt": include_prompt}, PROMPTS))
    first = 0 if include_prompt else len(pretrained.tokenizer("Say:").input_ids)
    assert_pooled_as(pretrained, [token_vectors(pretrained, "Say:" + text)[first:].mean(dim=0) for text in TEXTS])
    assert pretrained.embed([""]).isfinite().all()


def test_a_prompt_takes_no_room_from_the_text(encoder):
    pretrained = PretrainedEncoder(describe(encoder, {"include_prompt": False}, PROMPTS), max_tokens=6)
    assert len(pretrained.read(TEXTS)[1]) == 6
    with pytest.warns(UserWarning, match="1 of 2 texts were cut to 6 tokens"):
        pretrained.warn_of_long(TEXTS, "texts")


def test_without_files_or_a_default_prompt_there_is_the_plain_mean(encoder):
    assert read_pooling(str(encoder)) == Pooling()
    assert read_pooling(describe(encoder, {}, PROMPTS | {"default_prompt_name": None})) == Pooling()


def test_what_cannot_be_followed_gets_a_warning(encoder):
    with pytest.warns(UserWarning, match="without its Dense layer"):
        assert read_pooling(describe(encoder, CLS, last="Dense")) == Pooling("cls")
    with pytest.warns(UserWarning, match="only max is used"):
        assert read_pooling(describe(encoder, {"pooling_mode": ["max", "mean"]})) == Pooling("max")
    shutil.rmtree(encoder / "1_Pooling")
    with pytest.warns(UserWarning, match="lacks its 1_Pooling/config.json"):
        assert read_pooling(str(encoder)) == Pooling()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("modules.json", "[{", "modules.json is not JSON"),
        ("modules.json", "[{}]", "has no 'type'"),
        ("1_Pooling/config.json", '{"pooling_mode": "median"}', "no pooling mode 'median'"),
    ],
)
def test_damaged_files_name_their_fault(file, text, cause, encoder):
    name = describe(encoder, CLS)
    (encoder / file).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_pooling(name)


def test_embeddings_stored_under_another_pooling_are_not_reused(encoder, tmp_path):
    SentenceEmbedder(str(encoder), tmp_path)(TEXTS)
    name = describe(encoder, CLS)
    assert (SentenceEmbedder(name, tmp_path)(TEXTS) == PretrainedEncoder(name).embed(TEXTS).numpy()).all()


def fit(encoder, reviews, **options):
    return DPrior("tiny", encoder=encoder, device="cpu").fit(reviews.text[:20], reviews.label[:20], steps=3, **options)


def codes(model):
    return model.encode(TEXTS).content.mean


def drop_pooling(folder):
    """Make a checkpoint like those of the first release."""
    config = json.loads((folder / "config.json").read_text())
    del config["pooling"]
    (folder / "config.json").write_text(json.dumps(config))
    weights = {name: weight.clone() for name, weight in load_file(folder / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors")


def test_a_checkpoint_keeps_its_pooling_and_one_without_any_keeps_the_mean(encoder, reviews, tmp_path):
    old = fit(encoder, reviews)
    drop_pooling(old.save_pretrained(tmp_path / "old"))
    new = fit(describe(encoder, {"pooling_mode": "lasttoken"}, PROMPTS), reviews)
    new.save_pretrained(tmp_path / "new")
    assert not codes(new).allclose(codes(old), atol=0.1)
    describe(encoder, CLS)
    DPrior.from_pretrained(tmp_path / "old").save_pretrained(tmp_path / "old again")
    for name, model in ("old", old), ("old again", old), ("new", new):
        assert codes(DPrior.from_pretrained(tmp_path / name, device="cpu")).equal(codes(model))


def test_a_stopped_run_goes_on_only_with_its_pooling(encoder, reviews, tmp_path, monkeypatch):
    def stop_at_1(trainer, step=Trainer.step):
        if trainer.progress.step == 1:
            raise KeyboardInterrupt
        return step(trainer)

    unbroken = fit(encoder, reviews)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", stop_at_1)
        fit(encoder, reviews, checkpoint_dir=tmp_path / "run")
    describe(encoder, CLS)
    with pytest.raises(InputError, match="had other data, settings"):
        fit(encoder, reviews, checkpoint_dir=tmp_path / "run", resume=True)
    drop_pooling(tmp_path / "run")
    assert codes(fit(encoder, reviews, checkpoint_dir=tmp_path / "run", resume=True)).equal(codes(unbroken))
