"""Each precision is used where it says, and stays near float32."""

import pytest
import torch

from vae_dprior import DPrior
from vae_dprior.cli import main
from vae_dprior.core.backbones import load_backbone
from vae_dprior.core.int8 import has_int8
from vae_dprior.core.precision import check_precision, current_precision, products_in
from vae_dprior.decoder import engine
from vae_dprior.decoder.language_model import LanguageModel
from vae_dprior.dprior import state
from vae_dprior.errors import InputError
from vae_dprior.experiments.rounding import gradient_cosine, next_token_kl, reader, sample_texts

int8 = pytest.mark.skipif(not has_int8(), reason="this processor has no int8 products")
pytestmark = pytest.mark.filterwarnings("error:ONNX Runtime")


@pytest.fixture(scope="module")
def smol():
    return LanguageModel("HuggingFaceTB/SmolLM2-135M", lora_rank=4)


@int8
def test_the_real_decoder_loses_little_to_rounding(smol):
    texts = sample_texts(4)
    assert 1e-4 < next_token_kl(smol, reader(smol, "int8"), texts) < 0.03
    assert 1e-4 < next_token_kl(smol, reader(smol, "int8", training=True), texts) < 0.03
    assert 0.9 < gradient_cosine(smol, "int8", texts) < 0.9999
    assert 1e-6 < next_token_kl(smol, reader(smol, "bfloat16"), texts[:1]) < 0.005


def precisions_of(model, rows):
    """The precision in force during a fit, a generate, a transfer and an elbo."""
    seen = []
    model.network.generator.conditioner.register_forward_hook(lambda *_: seen.append(current_precision()))
    calls = [
        lambda: model.fit(rows.text[:8], rows.label[:8], steps=1),
        lambda: model.generate("calm", 1, candidates=2),
        lambda: model.transfer(["It rained."], "calm"),
        lambda: model.elbo(rows.text[:2], rows.label[:2]),
    ]
    used = []
    for call in calls:
        seen.clear()
        call()
        used += set(seen)
    return used


@int8
def test_which_calls_take_which_precision(rows, monkeypatch):
    def model(**options):
        return DPrior("tiny", tune_layers=0, device="cpu", **options)

    assert precisions_of(model(), rows) == ["float32"] * 4
    assert precisions_of(model(precision="bfloat16"), rows) == ["bfloat16"] * 3 + ["float32"]
    monkeypatch.setattr(state, "INT8_WIDTH", 1)
    assert precisions_of(model(), rows) == ["int8", "int8", "float32", "float32"]
    assert precisions_of(model(precision="float32"), rows) == ["float32"] * 4
    with products_in("float32"):  # as the experiments do
        assert precisions_of(model(), rows) == ["float32"] * 4


def test_a_bad_precision_is_named(saved, monkeypatch, capsys):
    with pytest.raises(InputError, match="^precision must be one of .*'int4'"):
        DPrior.from_pretrained(saved, precision="int4")
    with pytest.raises(InputError, match="only on a CPU, and the model is on cuda"):
        check_precision("int8", torch.device("cuda"))
    monkeypatch.setattr("vae_dprior.core.precision.has_int8", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main(["generate", "--label", "calm", "--model", str(saved), "--precision", "int8"]) == 2
    assert "runs only on an x86 processor" in capsys.readouterr().err


@int8
def test_the_engine_follows_training_and_a_seed_repeats(saved, rows, tmp_path):
    model = DPrior.from_pretrained(saved, precision="int8", device="cpu")
    before = model.generate("calm", 3, seed=0)
    assert model.generate("calm", 3, seed=0).equals(before)
    after = model.fit(rows.text, rows.label, steps=10).generate("calm", 3, seed=0)
    fresh = DPrior.from_pretrained(model.save_pretrained(tmp_path), precision="int8", device="cpu")
    assert fresh.generate("calm", 3, seed=0).equals(after) and not after.equals(before)
    assert len(model.generate("calm", 1, candidates=3, decoding="beam", seed=0)) == 1


@int8
@torch.no_grad()
def test_a_text_is_the_same_in_any_batch_and_on_any_number_of_threads(monkeypatch):
    language_model = LanguageModel("tiny")
    texts = [[5 + row, 60, 700, 8] for row in range(7)]
    with products_in("int8"):
        alone = torch.cat([language_model.states([text]) for text in texts])
        monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
        torch.testing.assert_close(language_model.states(texts), alone)


@int8
@torch.no_grad()
def test_pytorch_takes_over_from_an_engine_that_is_wrong():
    model, _ = load_backbone("tiny", "decoder")
    model.base_model.norm.register_forward_hook(lambda layer, inputs, output: -output)
    with products_in("int8"), pytest.warns(UserWarning, match="its logits differ"):
        assert engine.engine_for(model, slots=8) is None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_the_fast_path_runs_on_cuda(rows, precision):
    model = DPrior("tiny", tune_layers=0, lora_rank=2, device="cuda", precision=precision)
    assert len(model.fit(rows.text, rows.label, steps=4).generate("calm", 2, seed=0)) == 2
