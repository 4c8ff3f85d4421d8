"""The fast paths give what the unmodified model gives."""

from dataclasses import replace

import pytest
import torch
import transformers

from vae_dprior import Decoding, DPrior
from vae_dprior.baselines.stock import stock_generate
from vae_dprior.core.backbones import load_backbone
from vae_dprior.core.linears import FrozenLinear
from vae_dprior.core.runtime import seeded
from vae_dprior.decoder.context import as_cache
from vae_dprior.decoder.stepping import GuidedStepper
from vae_dprior.dprior.sampling import Target, draw, write

NAMES = ["calm", "a parcel that came late", "shy"]


@pytest.fixture(scope="module", params=["llama", "gpt2", "feelings"])
def pair(request, tmp_path_factory):
    """A model with a frozen decoder and a prefix that depends on the latents, and that decoder as it comes."""
    if request.param == "feelings":
        model = DPrior.from_pretrained("vae-dprior-feelings", device="cpu")
    else:
        folder, (lm, tokenizer) = tmp_path_factory.mktemp("decoder"), load_backbone("tiny", "decoder")
        with seeded(0):
            if request.param == "gpt2":
                shape = {"n_embd": 32, "n_layer": 2, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
                lm = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(tokenizer), **shape))
            lm.save_pretrained(folder)
            tokenizer.save_pretrained(folder)
            model = DPrior("tiny", decoder=folder, device="cpu")
            torch.nn.init.normal_(model.network.generator.conditioner.outer.weight)
    return model, load_backbone(model.settings.decoder, "decoder")[0]


def draws_for(model, names=NAMES):
    network = model.network
    with seeded(0):
        return draw(
            network, [Target.of(network, name, []) for name in names], [1] * len(names), network.steering, "prior"
        )


def plain_logits(lm, context, row, tokens):
    """The next token's logits for one row alone: no padding, no packed weights, no steps."""
    past = [layer[:, row : row + 1, :, context.mask[row]] for layer in context.past()]
    ids = torch.tensor([[int(context.start[row]), *tokens]])
    positions = context.position[row] + torch.arange(ids.shape[1])
    return lm(input_ids=ids, position_ids=positions[None], cache=as_cache(past), use_cache=True).logits[0, -1]


@pytest.mark.parametrize("guidance", [0.0, 1.5])
@torch.no_grad()
def test_fast_steps_give_the_plain_logits_while_rows_leave_and_split(pair, guidance):
    model, lm = pair
    generator, copies = model.network.generator, 2 if guidance else 1
    context = draws_for(model).context(generator, guided=bool(guidance))
    no_bias = torch.zeros(1, lm.config.vocab_size), torch.zeros(3, dtype=torch.long)
    stepper, tokens = GuidedStepper(generator.language_model, context, 4, guidance, *no_bias), context.start[::copies]
    paths = [(row, []) for row in range(3)]
    for keep in [0, 1, 2], [2, 1], [1, 1, 0, 0], [3]:
        scores, ids = stepper.options(tokens, 20)
        for (row, written), fast, options in zip(paths, scores, ids, strict=True):
            own, other = (plain_logits(lm, context, copies * row + i, written) for i in (0, copies - 1))
            torch.testing.assert_close(own[options], own.topk(20).values, atol=2e-3, rtol=1e-4)
            torch.testing.assert_close(fast, (own + guidance * (own - other))[options], atol=2e-3, rtol=1e-4)
        stepper.keep(torch.tensor(keep))
        tokens = ids[keep, torch.arange(len(keep))]
        paths = [(paths[i][0], [*paths[i][1], int(token)]) for i, token in zip(keep, tokens, strict=True)]


@pytest.mark.parametrize("guidance", [0.0, 1.0])
@torch.no_grad()
def test_greedy_texts_are_those_of_transformers_generate(pair, guidance):
    model, lm = pair
    job = model.network.generator, model.writer().vocabulary, draws_for(model), guidance, Decoding("greedy"), 10
    assert write(*job) == stock_generate(lm, *job)


def test_packed_training_gives_the_plain_loss_and_gradient(pair):
    model, lm = pair
    generator, draws = model.network.generator, draws_for(model)
    texts = [
        generator.language_model.tokenize(text)
        for text in ("Yes.", "The bus was late again this morning.", "I said nothing.")
    ]

    def loss_and_gradient():
        content = draws.content.detach().requires_grad_()
        loss = generator.language_model.nll(generator.context(content, draws.label.detach(), draws.names), texts)
        return loss, torch.autograd.grad(loss.sum(), content)[0]

    fast, packed = loss_and_gradient(), generator.language_model.model
    assert any(isinstance(module, FrozenLinear) for module in packed.modules())
    try:
        generator.language_model.model = lm
        torch.testing.assert_close(fast, loss_and_gradient(), atol=1e-3, rtol=1e-3)
    finally:
        generator.language_model.model = packed
    assert fast[1].abs().sum() > 0


@pytest.mark.parametrize("method", ["greedy", "beam"])
@torch.no_grad()
def test_a_text_is_the_same_alone_and_in_a_batch(trained, method):
    draws = draws_for(trained)
    job = trained.network.generator, trained.writer().vocabulary
    alone = [write(*job, one, 1.0, Decoding(method), 30)[0] for one in draws.split(1)]
    assert write(*job, draws, 1.0, Decoding(method), 30) == alone


@torch.no_grad()
def test_steering_can_forbid_an_early_end_and_a_second_use_of_a_word(trained):
    generator, vocabulary = trained.network.generator, trained.writer().vocabulary

    def written(**changes):
        draws = replace(draws_for(trained, NAMES * 8), **{"length": 0, "repeat": 0, **changes})
        with seeded(0):
            return write(generator, vocabulary, draws, 0, Decoding(), 40)

    def repeats(texts):
        used = [
            [token for token in generator.language_model.tokenize(text) if vocabulary.content_words[token]]
            for text in texts
        ]
        return sum(len(own) - len(set(own)) for own in used)

    assert len(" ".join(written(length=50))) > 1.1 * len(" ".join(written()))
    assert repeats(written(length=50, repeat=50)) == 0 < repeats(written(length=50))
