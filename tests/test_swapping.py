"""Conditioners, encoders, restylers, extra losses and LoRA; and that saving is faithful or refuses."""

import copy
import json

import pytest
import torch
import transformers
from torch import nn

import vae_dprior as vd
from vae_dprior import DPrior, InputError
from vae_dprior.core.backbones import load_backbone
from vae_dprior.core.linears import FrozenLinear


class SoftTokens(vd.Conditioner):
    def attach(self, language_model, dim):
        self.project = nn.Linear(2 * dim, 2 * language_model.width)

    def forward(self, content, label):
        return vd.Conditioning(soft_tokens=self.project(torch.cat([content, label], dim=-1)).unflatten(-1, (2, -1)))


class Halved(vd.ContentEncoder):
    def forward(self, states):
        posterior = super().forward(states)
        return vd.Posterior(posterior.mean / 2, posterior.log_var)


class Shifted(vd.LabelEncoder):
    def make_layers(self, dim):
        super().make_layers(dim)
        self.shift = nn.Parameter(torch.zeros(dim))

    def embed_names(self, states):
        return super().embed_names(states) + self.shift


class Suffix(vd.Restyler):
    def propose(self, source, target, network):
        return {f"{source} I am {target.name}.": 2, f"{source} How {target.name}.": 1}


class BagOfWords(vd.ExtraLoss):
    def build(self, dim):
        self.head = nn.Linear(dim, 1000)

    def forward(self, forward_pass):
        return nn.functional.cross_entropy(self.head(forward_pass.z_c)[forward_pass.rows], forward_pass.tokens)


class Reconstruction(vd.ExtraLoss):
    def forward(self, forward_pass):
        total = nn.functional.cross_entropy(forward_pass.logits, forward_pass.tokens, reduction="sum")
        return total / len(forward_pass.z_y)


class Heavy(vd.StandardPrior):
    def __init__(self, df=5.0, widths=(1, 2)):
        super().__init__()
        self.nu = df


def fit(rows, steps=4, **options):
    return DPrior("tiny", device="cpu", **options).fit(rows.text[:32], rows.label[:32], steps=steps)


def outputs(model):
    texts = model.generate("calm", 2, candidates=4, seed=0)
    return [*texts.text, *texts.score, *model.transfer("The bus was late.", "calm", seed=0).text]


@pytest.mark.parametrize(
    "parts",
    [
        lambda: {"conditioner": SoftTokens()},
        lambda: {"content_encoder": Halved()},
        lambda: {"label_encoder": Shifted()},
        lambda: {"restyler": Suffix()},
        lambda: {"losses": {"bag": BagOfWords()}},
    ],
    ids=lambda parts: next(iter(parts())),
)
def test_a_part_of_your_own_counts_and_must_be_passed_in_again(parts, rows, tmp_path):
    model = fit(rows, **parts())
    assert outputs(model) != outputs(fit(rows))
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=f"pass {next(iter(parts()))}="):
        DPrior.from_pretrained(tmp_path)
    assert outputs(DPrior.from_pretrained(tmp_path, device="cpu", **parts())) == outputs(model)


def test_extra_losses_see_the_forward_pass_are_added_and_are_logged(rows, tmp_path):
    bag = BagOfWords()
    model = DPrior("tiny", losses={"again": Reconstruction(), "bag": bag})
    before = bag.head.weight.clone()
    history = model.fit(rows.text, rows.label, steps=6).history
    assert history.again.to_numpy() == pytest.approx(history.reconstruction.to_numpy(), rel=1e-4)
    first = history.iloc[0]
    assert first.loss == pytest.approx(first.reconstruction + first.again + first.bag, rel=1e-5)
    assert not bag.head.weight.equal(before)
    fewer = DPrior.from_pretrained(model.save_pretrained(tmp_path), losses={"again": Reconstruction(), "bag": None})
    assert list(fewer.network.losses) == ["again"]


def test_a_restyler_of_your_own_keeps_constraints(trained):
    rewrites = trained.transfer(["It is late.", "I am late."], "sad", method=Suffix(), keep=["pronoun"])
    assert rewrites.text.tolist() == ["It is late. How sad.", "I am late. I am sad."]


def wrong(base, method, result):
    return type("Mine", (base,), {method: lambda *_: result})()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"losses": [Reconstruction()]}, "must map names"),
        ({"losses": {"loss": Reconstruction()}}, "is taken"),
        ({"losses": {"a.b": Reconstruction()}}, "full stops"),
        ({"losses": {"mine": len}}, "instance of ExtraLoss"),
        ({"losses": {"mine": wrong(vd.ExtraLoss, "forward", torch.ones(3))}}, r"Mine.forward .* shape \(\)"),
        ({"conditioner": vd.MMD()}, "instance of Conditioner"),
        ({"conditioner": wrong(SoftTokens, "forward", torch.ones(3))}, "Mine.forward must return a Conditioning"),
        ({"conditioner": wrong(SoftTokens, "forward", vd.Conditioning(torch.ones(3)))}, "prefix of shape"),
        ({"conditioner": wrong(SoftTokens, "forward", vd.Conditioning(None, torch.ones(3)))}, "length, 64"),
        ({"content_encoder": wrong(vd.ContentEncoder, "forward", None)}, "Mine.forward must return a Posterior"),
        ({"label_encoder": vd.LabelEncoder(8)}, "8 wide"),
        ({"restyler": wrong(vd.Restyler, "propose", ["text"])}, "Mine.propose must return a mapping"),
        ({"restyler": vd.Restyler()}, "needs a method propose"),
    ],
)
def test_a_wrong_part_is_named(options, cause, rows):
    with pytest.raises(InputError, match=cause):
        fit(rows, 2, **options).transfer("It is late.", "sad")


def test_a_part_that_comes_back_with_other_arguments_is_noticed(rows, tmp_path):
    fit(rows, 2, content_prior=Heavy(3.0, (4, 4)), label_prior=vd.GaussianLabelPrior(2.0)).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="saved with df=3.0, and now has df=5.0"):
        DPrior.from_pretrained(tmp_path, content_prior=Heavy())
    with pytest.raises(InputError, match=r"saved with widths=\[4, 4\]"):
        DPrior.from_pretrained(tmp_path, content_prior=Heavy(df=3.0))
    with pytest.warns(UserWarning, match="saved with df=3.0, and now has df=9"):
        assert DPrior.from_pretrained(tmp_path, content_prior=Heavy(9, (4, 4))).network.content_prior.nu == 9
    with pytest.warns(UserWarning, match="saved with variance=2.0"):
        DPrior.from_pretrained(tmp_path, content_prior=Heavy(3, [4, 4]), label_prior=vd.GaussianLabelPrior())


def test_a_part_put_in_by_hand_is_saved_as_what_it_is(rows, tmp_path):
    model = DPrior("tiny", device="cpu")
    model.network.content_encoder = Halved(64)
    model.network.generator.conditioner = vd.PrefixNetwork(length=2, rank=5)
    model.network.build_part(model.network.generator.conditioner)
    model.network.restyler = vd.EditRestyler(vd.Editing(gaps=3))
    model.fit(rows.text[:32], rows.label[:32], steps=4).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="pass content_encoder=Halved"):
        DPrior.from_pretrained(tmp_path)
    assert outputs(DPrior.from_pretrained(tmp_path, device="cpu", content_encoder=Halved())) == outputs(model)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("generator.conditioner.inner", nn.Sequential(nn.Linear(128, 128), nn.Tanh())),
        ("generator.conditioner", nn.Identity()),
        ("content_encoder.task_layer.layer.dropout", nn.Tanh()),
        ("generator.language_model.model.model.norm", nn.Identity()),
        ("label_prior.mean", lambda name, examples: -name),
        ("extra", nn.Linear(2, 2)),
    ],
)
def test_a_change_that_a_checkpoint_cannot_hold_is_refused_before_any_training(path, value, trained, rows, tmp_path):
    model = copy.deepcopy(trained)
    owner, _, name = path.rpartition(".")
    setattr(model.network.get_submodule(owner), name, value)
    cause = "conditioner must be" if name == "conditioner" else f"network.{owner or name}.* was changed"
    with pytest.raises(InputError, match=cause):
        model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=cause):
        model.fit(rows.text, rows.label, steps=2, checkpoint_dir=tmp_path)
    assert model.steps == trained.steps and not (tmp_path / "model.safetensors").exists()


def test_a_model_of_the_usual_parts_is_saved_as_the_first_release_saved_it(saved):
    config = json.loads((saved / "config.json").read_text("utf-8"))
    assert list(config["parts"]) == ["content_prior", "label_prior", "regularizer", "quality_control", "steering"]
    assert "lora_rank" not in config["settings"]


@pytest.fixture(scope="module", params=["llama", "gpt2"])
def decoder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    model, tokenizer = load_backbone("tiny", "decoder")
    if request.param == "gpt2":
        shape = {"n_embd": 32, "n_layer": 2, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(tokenizer), **shape))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_lora_trains_beside_packed_linears_and_is_saved(decoder, rows, tmp_path):
    model = DPrior("tiny", decoder=decoder, lora_rank=2, device="cpu")
    language_model = model.network.language_model
    before = copy.deepcopy(language_model.state_dict())
    model.fit(rows.text[:32], rows.label[:32], steps=4)
    moved = {name for name, weight in language_model.state_dict().items() if not weight.equal(before[name])}
    assert moved and moved == {name for name in before if ".lora_" in name}
    bases = [module.base_layer for module in language_model.modules() if hasattr(module, "base_layer")]
    assert bases and all(isinstance(base, FrozenLinear) for base in bases)
    assert outputs(DPrior.from_pretrained(model.save_pretrained(tmp_path), device="cpu")) == outputs(model)


def test_a_backbone_weight_that_was_unfrozen_by_hand_survives_a_second_save(decoder, rows, tmp_path):
    model = DPrior("tiny", decoder=decoder, device="cpu")
    table = model.network.language_model.model.get_input_embeddings().requires_grad_(True)
    model.fit(rows.text[:32], rows.label[:32], steps=4)
    table.requires_grad_(False)
    once = DPrior.from_pretrained(model.save_pretrained(tmp_path / "once"), device="cpu")
    twice = DPrior.from_pretrained(once.save_pretrained(tmp_path / "twice"), device="cpu")
    assert twice.network.language_model.model.get_input_embeddings().weight.equal(table.weight)
