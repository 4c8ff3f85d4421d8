"""A seed repeats when calls run in threads, and the global generators are left to the caller."""

import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

from vae_dprior import ContraARAE, DPrior, StandardPrior
from vae_dprior.core import runtime
from vae_dprior.core.randomness import rng
from vae_dprior.core.runtime import seeded


class GlobalPrior(StandardPrior):
    """A user's part, which knows nothing of `rng`."""

    def latent(self, q):
        return q.mean + q.std * torch.randn_like(q.mean)

    def sample(self, n):
        return torch.randn(n, 64)


def race(*calls):
    """The results of calls that start together, in threads that take very short turns."""
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        return call()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(len(calls)) as pool:
            return list(pool.map(run, calls))
    finally:
        sys.setswitchinterval(interval)


def global_state():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def write(model, seed):
    sources = ["The soup was poor.", "I found my room cold."]
    if isinstance(model, ContraARAE):
        return model.transfer(sources, "positive", decoding="nucleus", keep="length", seed=seed).to_csv()
    generated = model.generate("calm", 2, candidates=4, seed=seed)
    rewritten = model.transfer(sources[0], "calm", seed=seed)
    return generated.to_csv(), rewritten.to_csv()


def make_fit_and_write(make, rows, seed):
    model = make().fit(rows.text, rows.label, steps=4, validation=rows[:4], seed=seed)
    weights = {name: hash(weight.numpy().tobytes()) for name, weight in model._weights().items()}
    return weights, model.validation, write(model, seed)


MAKERS = {
    "dprior": lambda: DPrior("tiny", device="cpu", max_tokens=16),
    "a user's part": lambda: DPrior("tiny", device="cpu", max_tokens=16, content_prior=GlobalPrior()),
    "plain arae": lambda: ContraARAE("tiny", device="cpu", word_dropout=0.1),
    "aligned arae": lambda: ContraARAE("tiny", device="cpu", networks="aligned"),
}


@pytest.mark.filterwarnings("ignore:.*were cut to")
@pytest.mark.parametrize("make", MAKERS.values(), ids=list(MAKERS))
def test_racing_calls_give_what_they_give_alone(make, reviews):
    calls = [partial(make_fit_and_write, make, reviews[:24], seed) for seed in (1, 2)]
    before = global_state()
    alone = [call() for call in calls]
    assert alone[0] != alone[1]
    assert race(*calls) == alone
    assert global_state() == before


def test_threads_share_a_model_while_the_caller_draws_undisturbed(trained):
    alone = [write(trained, seed) for seed in (1, 2)]
    finished = []

    def write_and_report(seed):
        try:
            return write(trained, seed)
        finally:
            finished.append(seed)

    def draw_until_finished():
        draws = [torch.rand(()).item()]
        while len(finished) < 2:
            time.sleep(0.001)
            draws.append(torch.rand(()).item())
        return draws

    torch.manual_seed(5)
    *together, draws = race(partial(write_and_report, 1), partial(write_and_report, 2), draw_until_finished)
    assert together == alone
    torch.manual_seed(5)
    assert draws == [torch.rand(()).item() for _ in draws]


@pytest.mark.parametrize("kind", [DPrior, ContraARAE])
def test_built_in_parts_never_borrow_the_global_generator(kind, reviews, monkeypatch):
    rows = reviews[:24]
    model = kind("tiny", device="cpu").fit(rows.text, rows.label, steps=1)
    monkeypatch.setattr(runtime, "_borrowing_global_generators", lambda _: pytest.fail("borrowed"))
    write(model.fit(rows.text, rows.label, steps=3, validation=rows[:4]), seed=0)


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_private_and_borrowing_blocks_draw_the_same_numbers(outer, inner):
    with seeded(1):
        expected = [torch.rand(3), torch.rand(3)]
    with seeded(1, private=outer):
        first = torch.rand(3, generator=rng())
        with seeded(1, private=inner):
            assert torch.rand(3, generator=rng()).equal(first)
        second = torch.rand(3, generator=rng())
    assert first.equal(expected[0]) and second.equal(expected[1])
    assert rng() is None
