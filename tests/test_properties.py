"""The bounds and divergences, on tensors that hypothesis makes up. The examples are the same in every run."""

import math

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.distributions import Categorical, Independent, MixtureSameFamily, Normal, kl_divergence
from torch.testing import assert_close

from vae_dprior.latent.epsilon import estimate_epsilon, unbiased_mmd_squared
from vae_dprior.latent.gaussian import Posterior, gaussian_kl
from vae_dprior.latent.independence import HSIC, club, hsic
from vae_dprior.latent.other_priors import CategoricalPrior, QuantizedPrior, VampPrior
from vae_dprior.latent.priors import GaussianLabelPrior, MixturePrior, mixture_kl, soft_bound
from vae_dprior.latent.regularizers import MMD, mmd_squared, project_out

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
variances = st.floats(0.05, 50)


def tensors(*shape):
    """Multiples of an eighth, so that two points are either the same or clearly apart."""
    return arrays(np.int64, shape, elements=st.integers(-32, 32)).map(
        lambda array: torch.from_numpy(array).double() / 8
    )


@st.composite
def mixtures(draw):
    d, k = draw(st.integers(1, 4)), draw(st.integers(1, 6))
    q = Posterior(*draw(tensors(2, 3, d)))
    return q, draw(tensors(3, d)), draw(tensors(k, d)), draw(tensors(k)).log_softmax(dim=0), draw(variances)


samples = st.tuples(st.integers(2, 7), st.integers(1, 4)).flatmap(lambda shape: tensors(2, *shape))


@seeded
@given(tensors(3, 2, 4), variances)
def test_the_gaussian_kl_is_pytorchs(values, variance):
    q, mean = Posterior(*values[:2]), values[2]
    expected = kl_divergence(Normal(q.mean, q.std), Normal(mean, math.sqrt(variance))).sum(dim=-1)
    assert_close(gaussian_kl(q, mean, variance), expected)


@seeded
@given(mixtures())
def test_the_exact_mixture_term_is_pytorchs_and_both_em_terms_bound_it(case):
    q, z, means, log_weights, variance = case
    exact, hard, soft = (mixture_kl(*case, em) for em in ("exact", "hard", "soft"))
    prior = MixtureSameFamily(Categorical(logits=log_weights), Independent(Normal(means, math.sqrt(variance)), 1))
    assert_close(exact, -Normal(q.mean, q.std).entropy().sum(dim=-1) - prior.log_prob(z))
    assert (exact <= hard + 1e-9).all() and (hard <= exact + math.log(len(means)) + 1e-9).all()
    assert (exact <= soft + 1e-9).all()


@seeded
@given(tensors(2, 3, 5))
def test_the_soft_bound_is_loose_by_the_kl_of_its_responsibilities(values):
    costs, logits = values
    gap = soft_bound(costs, logits.softmax(dim=-1)) + torch.logsumexp(-costs, dim=-1)
    assert_close(gap, kl_divergence(Categorical(logits=logits), Categorical(logits=-costs)))


@seeded
@given(samples, st.floats(0.1, 10))
def test_both_estimates_of_mmd_follow_their_definitions(pair, h):
    (x, y), n = pair, pair.shape[1]
    xx, yy, xy = (torch.exp(-(a[:, None] - b).square().sum(dim=-1) / (2 * h**2)) for a, b in ((x, x), (y, y), (x, y)))
    assert_close(mmd_squared(x, y, bandwidth=h), xx.mean() + yy.mean() - 2 * xy.mean())
    off = ~torch.eye(n, dtype=torch.bool)
    assert_close(unbiased_mmd_squared(x, y, h), float(xx[off].mean() + yy[off].mean() - 2 * xy.mean()))
    assert_close(mmd_squared(x, y, "linear"), torch.dist(x.mean(dim=0), y.mean(dim=0)) ** 2)


@seeded
@given(samples)
def test_gaussian_mmd_is_bounded_symmetric_and_blind_to_place_and_scale(pair):
    x, y = pair
    value = mmd_squared(x, y)
    assert 0 <= value <= 2 and mmd_squared(x, x) < 1e-9
    assert_close(mmd_squared(4 * y + 3, 4 * x + 3), value)


@seeded
@given(samples)
def test_hsic_follows_its_definition_and_is_zero_for_a_constant(pair):
    (x, y), n = pair, pair.shape[1]
    centre = torch.eye(n).double() - 1 / n
    assert_close(hsic(x, y, "linear"), (x.T @ centre @ y).square().sum() / n**2)
    assert_close(hsic(x, y), hsic(y, x))
    assert hsic(x, y) > -1e-9 and hsic(x, torch.ones_like(y)).abs() < 1e-9


@seeded
@given(samples)
def test_club_with_unit_gaussians_is_the_covariance_of_guess_and_target(pair):
    guesses, targets = pair
    assert_close(club(guesses, targets), ((guesses - guesses.mean(dim=0)) * targets).sum(dim=1).mean())


def with_points(prior, points):
    prior.build(points.shape[1])
    prior.points.data = points
    return prior


@seeded
@given(mixtures())
def test_the_other_priors_costs_follow_their_definitions(case):
    q, z, points, *_ = case
    k, d = points.shape
    vamp = with_points(VampPrior(k), points)
    vamp.attach(lambda inputs: Posterior(inputs, inputs / 2))
    prior = MixtureSameFamily(Categorical(logits=0 * points[:, 0]), Independent(Normal(points, (points / 4).exp()), 1))
    assert_close(vamp.kl(q, z), -Normal(q.mean, q.std).entropy().sum(dim=-1) - prior.log_prob(z))

    squared = (q.mean[:, None] - points).square().sum(dim=-1)
    choice = Categorical(logits=-squared / (2 * math.sqrt(d)))
    assert_close(with_points(CategoricalPrior(k), points).kl(q, z), math.log(k) - choice.entropy())
    assert_close(with_points(QuantizedPrior(k), points).kl(q, z), math.log(k) + 1.25 * squared.min(dim=1).values / 2)


@seeded
@given(mixtures())
def test_the_mixture_prior_weighs_its_clusters_by_their_sizes(case):
    q, z, points, _, variance = case
    prior, counts = MixturePrior(variance=variance, em="exact"), torch.arange(len(points)) + 1
    prior.build(points.shape[1])
    prior.centroids, prior.counts = points, counts
    assert_close(prior.double().kl(q, z), mixture_kl(q, z, points, (counts / counts.sum()).log(), variance, "exact"))


@seeded
@given(samples)
def test_the_regularizers_have_their_signs_and_the_projection_leaves_nothing(pair):
    x, y = pair
    assert_close(MMD(2.0)(x, y, None), -2 * mmd_squared(x, y))
    assert_close(HSIC(2.0)(x, y, None), 2 * hsic(x, y))
    direction = torch.ones(1, x.shape[1]).double() / math.sqrt(x.shape[1])
    assert_close(project_out(x, direction), x - x.mean(dim=1, keepdim=True))


@seeded
@given(st.floats(0.5, 8))
def test_epsilon_of_two_points_is_known(gap):
    found = estimate_epsilon(lambda n: torch.zeros(n, 1), lambda n: torch.full((n, 1), gap), bandwidth=2.0, n=4)
    assert math.isclose(found.value, 1 / (2 - 2 * math.exp(-(gap**2) / 8)), rel_tol=1e-4)


@seeded
@given(variances)
def test_draws_have_the_variance_that_was_asked_for(variance):
    torch.manual_seed(0)
    zeros = torch.zeros(4000, 1)
    for draws in Posterior(zeros, zeros + math.log(variance)).sample(), GaussianLabelPrior(variance).sample(zeros):
        assert math.isclose(draws.var(), variance, rel_tol=0.1)
