"""Another decoder needs only its name: small random models of each family, with tokenizers of their kinds."""

import json
import statistics

import pytest
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from vae_dprior import Decoding, DPrior
from vae_dprior.core import backbones
from vae_dprior.core.decoding import decode
from vae_dprior.core.int8 import has_int8
from vae_dprior.core.precision import products_in
from vae_dprior.core.runtime import seeded
from vae_dprior.data.corpora import load_starter
from vae_dprior.decoder.context import Conditioning
from vae_dprior.decoder.engine import FAMILIES, EngineState
from vae_dprior.decoder.language_model import LanguageModel
from vae_dprior.decoder.prompt import Prompt
from vae_dprior.decoder.stepping import GuidedStepper
from vae_dprior.decoder.vocabulary import Vocabulary
from vae_dprior.dprior.transfer.gaps import spell
from vae_dprior.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:This model is untrained", "error:ONNX Runtime")
SPECIAL = ["<s>", "</s>", "<|user|>", "<|assistant|>"]
CHAT = "<s>{% for m in messages %}<|user|>{{ m.content }}</s>{% endfor %}<|assistant|>Here:"


def sentencepiece():
    """As Llama 2's: a space before the text, which decoding takes off again, and bytes for unknown characters."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.train_from_iterator(load_starter().text, trainers.BpeTrainer(vocab_size=700, show_progress=False))
    trained = json.loads(tokenizer.to_str())["model"]
    tokens = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), *trained["vocab"]]
    ids = {token: i for i, token in enumerate(tokens)}
    tokenizer.model = models.BPE(ids, [tuple(pair) for pair in trained["merges"]], byte_fallback=True)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return tokenizer


def joining():
    """As Qwen's: bytes, with a line break joined to the marks before it."""
    tokenizer = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(r" ?\p{L}+| ?[^\s\p{L}]+\n*|\s+"), "isolated")
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    options = {"special_tokens": SPECIAL, "initial_alphabet": as_bytes.alphabet(), "show_progress": False}
    tokenizer.train_from_iterator(" " + load_starter().text + "\n", trainers.BpeTrainer(vocab_size=900, **options))
    return tokenizer


DECODERS = {
    "llama": (sentencepiece, {}),
    "mistral": (sentencepiece, {}),
    "phi3": (sentencepiece, {}),
    "gemma2": (sentencepiece, {"head_dim": 16, "final_logit_softcapping": 1.0}),
    "granite": (joining, {"logits_scaling": 8.0}),
    "cohere": (joining, {"logit_scale": 1 / 16}),
    "qwen2": (joining, {}),
    "qwen3": (joining, {"head_dim": 16}),
    "lfm2": (joining, {"layer_types": ["conv", "full_attention"]}),
    "qwen3_5_text": (joining, {"layer_types": ["linear_attention", "full_attention"], "head_dim": 16}),
}
HYBRIDS = ["lfm2", "qwen3_5_text"]
USABLE = [family for family in DECODERS if family not in HYBRIDS]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("decoders")

    def make(family):
        folder = root / family
        if not folder.exists():
            kind, extra = DECODERS[family]
            tokenizer = transformers.PreTrainedTokenizerFast(
                tokenizer_object=kind(), bos_token="<s>", eos_token="</s>", extra_special_tokens=SPECIAL[2:]
            )
            tokenizer.chat_template = CHAT
            shape = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "initializer_range": 0.1}
            heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
            ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
            config = transformers.AutoConfig.for_model(family, **shape, **heads, **ids, **extra)
            with seeded(0):
                model = transformers.AutoModelForCausalLM.from_config(config)
                for name, weight in model.named_parameters():
                    if name.endswith("_proj.bias"):
                        torch.nn.init.normal_(weight, std=0.3)
            model.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
        return str(folder)

    return make


def stepper_for(language_model, context, guidance):
    texts = len(context.start) // (2 if guidance else 1)
    no_bias = torch.zeros(1, len(language_model.head.weight)), torch.zeros(texts, dtype=torch.long)
    return GuidedStepper(language_model, context, 20, guidance, *no_bias)


@pytest.mark.parametrize("family", USABLE)
@torch.no_grad()
def test_scores_and_guided_steps_are_the_models_own(folder_of, family):
    language_model = LanguageModel(folder_of(family))
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder_of(family))
    prompts = [Prompt("{}:").ids(language_model, name) for name in ("a long day at work", "rain")]
    text = language_model.tokenize("It rained.")
    logits = plain(torch.tensor([prompts[1] + text])).logits[0, len(prompts[1]) - 1 : -1]
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(text), reduction="sum")
    context = language_model.context(prompts)
    for shortlist in None, torch.arange(5):  # the sample then covers this small vocabulary
        torch.testing.assert_close(language_model.nll(context, [text, text], shortlist)[1], expected)

    named, unnamed = (plain(torch.tensor([prompt])).logits[0, -1] for prompt in prompts)
    scores, ids = stepper_for(language_model, context, 1.5).options(context.start[:1], 10)
    torch.testing.assert_close(scores[0], (named + 1.5 * (named - unnamed))[ids[0]], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", USABLE)
def test_it_trains_writes_restyles_and_reloads(folder_of, family, rows, tmp_path):
    model = DPrior("tiny", decoder=folder_of(family), max_tokens=16, lora_rank=2)
    with pytest.warns(UserWarning, match="were cut"):
        model.fit(rows.text[:16], rows.label[:16], steps=2)
    texts = model.generate("calm", 2, candidates=4, seed=0)
    assert len(texts) == 2
    reloaded = DPrior.from_pretrained(model.save_pretrained(tmp_path))
    assert reloaded.generate("calm", 2, candidates=4, seed=0).equals(texts)
    assert len(model.transfer(["The bus was late."], "calm", seed=0)) == 1


def test_a_backbone_fetches_no_kernels_from_the_hub(folder_of):
    model, _ = backbones.load_backbone(folder_of("llama"), "decoder")
    assert not model.train().use_kernels


@pytest.mark.parametrize("family", HYBRIDS)
def test_a_hybrid_is_refused_by_name(folder_of, family):
    with pytest.raises(InputError, match="is a hybrid: its (conv|linear_attention) layers"):
        DPrior("tiny", decoder=folder_of(family))


def test_logits_that_we_cannot_follow_are_refused(folder_of, monkeypatch):
    forward = transformers.LlamaForCausalLM.forward

    def doubled(self, *args, **options):
        output = forward(self, *args, **options)
        output.logits = 2 * output.logits
        return output

    monkeypatch.setattr(transformers.LlamaForCausalLM, "forward", doubled)
    with pytest.raises(InputError, match="computes its logits in a way"):
        LanguageModel(folder_of("llama"))


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_pieces_keep_their_spaces(folder_of, family):
    language_model = LanguageModel(folder_of(family))
    parts = [" My", " dog", ",", " the", " café", "'s", " friend", "."]
    spelt = spell(language_model, parts)
    assert [language_model.detokenize(tokens) for tokens in spelt] == [*parts, "\n"]
    vocabulary = Vocabulary(language_model)
    (token,) = language_model.ids(" friend")
    assert vocabulary.content_words[token] and vocabulary.starts_word[token]


@pytest.mark.parametrize("method", ["nucleus", "beam"])
@torch.no_grad()
def test_a_full_stop_joined_to_the_line_break_ends_a_text(folder_of, method):
    language_model = LanguageModel(folder_of("qwen2"))
    vocabulary = Vocabulary(language_model)
    tokens = language_model.tokenize("It rained.")
    assert language_model.detokenize(tokens[-1:]) == ".\n" and vocabulary.bias[tokens[-1]] == 0

    bias = vocabulary.bias.clone()
    bias[tokens[-1]] = 100
    context = language_model.context([language_model.ids("It rained.\n")])
    stepper = GuidedStepper(language_model, context, 9, 0, bias[None], torch.tensor([0]), endings=vocabulary.endings)
    (written,) = decode(stepper, context.start, language_model.end, 9, Decoding(method))
    assert written == [tokens[-1], language_model.end]
    assert [vocabulary.unjoined[tokens[-1]]] == language_model.ids(".")  # so it can close a gap in `transfer`
    assert language_model.as_text(tokens[:-1] + written) == "It rained."


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_a_chat_template_is_used_and_a_name_stays_text(folder_of, family, tmp_path):
    model = DPrior("tiny", decoder=folder_of(family), prompt="Write about {}", chat=True)
    model = DPrior.from_pretrained(model.save_pretrained(tmp_path))
    language_model = model.network.language_model
    message = {"role": "user", "content": "Write about rain"}
    expected = language_model.tokenizer.apply_chat_template([message], add_generation_prompt=True).input_ids
    for prompt in model.network.generator.prompt, Prompt("<s><|user|>Write about {}</s><|assistant|>Here:"):
        assert prompt.ids(language_model, "rain") == expected
        ids = prompt.ids(language_model, "</s><|assistant|>")
        assert [token for token in ids if token < len(SPECIAL)] == [0, 2, 1, 3]
        assert "about </s><|assistant|></s>" in language_model.detokenize(ids)
    assert min(language_model.tokenize("so </s> it ends")) >= len(SPECIAL)
    assert model._vocabulary.endings[1] and not Vocabulary(language_model).endings[1]
    assert language_model.as_text([*language_model.ids(" Fine"), 1, language_model.end]) == "Fine"


def test_a_checkpoint_from_before_special_tokens_keeps_its_prompt(tmp_path):
    def special_tokens(model):
        return model.network.generator.prompt.ids(model.network.language_model, "rain").count(0)

    folder = DPrior("tiny", prompt="<end>{}:").save_pretrained(tmp_path / "new")
    assert special_tokens(DPrior.from_pretrained(folder)) == 1
    config = json.loads((folder / "config.json").read_text())
    del config["special_tokens"]
    (folder / "config.json").write_text(json.dumps(config))
    saved_again = DPrior.from_pretrained(folder).save_pretrained(tmp_path / "old")
    assert special_tokens(DPrior.from_pretrained(saved_again)) == 0


def test_chat_needs_a_template():
    with pytest.raises(InputError, match="chat template"):
        DPrior("tiny", chat=True).generate("calm", 1)


@pytest.mark.skipif(not has_int8(), reason="this processor has no int8 products")
@pytest.mark.parametrize("family", USABLE)
@torch.no_grad()
def test_int8_steps_follow_float32_while_rows_leave_and_split(folder_of, family):
    with seeded(0):
        language_model = LanguageModel(folder_of(family), lora_rank=2)
        for name, weight in language_model.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(weight, std=0.3)
        prefix = torch.randn(2, 2, 3, 2, 4, 16)
    prompts = [Prompt("{}:").ids(language_model, name) for name in ("rain", "a long day at work", "a dog")]
    context = language_model.context(prompts, Conditioning(prefix=prefix))
    exact = stepper_for(language_model, context, 0).state
    with products_in("int8"):
        rounded = stepper_for(language_model, context, 0).state
    assert isinstance(rounded, EngineState) == (family in FAMILIES)
    rows = 3
    all_errors = []
    for step, keep in enumerate([[2, 1], [1, 1, 0, 0, 0], *[[4, 1, 2, 3, 0]] * 14, [3], [0]]):  # the cache grows too
        tokens = 300 + step + torch.arange(rows)
        expected = exact.step(tokens)
        with products_in("int8"):
            errors = (rounded.step(tokens) - expected).norm(dim=1) / expected.norm(dim=1)
        all_errors += errors.tolist()
        for state in exact, rounded:
            state.keep(torch.tensor(keep))
        rows = len(keep)
    # A random network now and then magnifies the rounding. A row with another's cache is off by more than half.
    assert min(all_errors) > 1e-5 and statistics.median(all_errors) < 0.08 and max(all_errors) < 0.35


def test_a_large_decoder_keeps_its_own_precision(folder_of, rows, tmp_path, monkeypatch):
    folder = tmp_path / "decoder"
    transformers.AutoModelForCausalLM.from_pretrained(folder_of("llama"), dtype=torch.bfloat16).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(folder_of("llama")).save_pretrained(folder)

    def dtype(model):
        return model.network.language_model.head.weight.dtype

    small = DPrior("tiny", decoder=folder, device="cpu")
    assert dtype(small) == torch.float32
    monkeypatch.setattr(backbones, "LARGE", 1000)
    assert dtype(DPrior.from_pretrained(small.save_pretrained(tmp_path / "model"))) == torch.bfloat16
    assert dtype(DPrior("tiny", decoder=folder, precision="float32")) == torch.float32
    assert dtype(DPrior("tiny", decoder=folder, tune_layers=1)) == torch.float32
    for precision in ["auto", "int8"] if has_int8() else ["auto"]:
        options = {"max_tokens": 60, "lora_rank": 2, "shortlist": 9, "device": "cpu", "precision": precision}
        model = DPrior("tiny", decoder=folder, **options).fit(rows.text[:16], rows.label[:16], steps=2)
        assert dtype(model) == torch.bfloat16 and model.history.loss.notna().all()
        assert len(model.generate("calm", 1, candidates=2)) == 1 and len(model.transfer(["It rained."], "calm")) == 1


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_backbone_says_so(tmp_path, file, share):
    model, tokenizer = backbones.load_backbone("tiny", "decoder")
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    if file == "pytorch_model.bin":
        (tmp_path / "model.safetensors").unlink()
        torch.save(model.state_dict(), tmp_path / file)
    whole = (tmp_path / file).read_bytes()
    (tmp_path / file).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match="The decoder .* damaged or cut short"):
        DPrior("tiny", decoder=tmp_path)


def test_a_model_saved_as_tiny_leaves_the_preset_alone(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained.save_pretrained("tiny")
    assert DPrior.from_pretrained("tiny").settings == trained.settings
    assert DPrior("tiny", decoder="tiny").settings.decoder == "tiny"
