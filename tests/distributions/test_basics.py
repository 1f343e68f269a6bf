import math

import numpy as np
import pytest

import singe
from singe import distributions as D
from support.oracle import check

KINDS = {
    "normal": lambda D, a, b: D.Normal(a, b.exp()),
    "normal with a number": lambda D, a, b: D.Normal(a + b, 2),
    "uniform": lambda D, a, b: D.Uniform(-a.exp(), 1 + b.exp()),
    "bernoulli by logits": lambda D, a, b: D.Bernoulli(logits=a + b),
    "bernoulli by probs": lambda D, a, b: D.Bernoulli((a + b).sigmoid()),
    "categorical by logits": lambda D, a, b: D.Categorical(logits=a + b),
    "categorical by probs": lambda D, a, b: D.Categorical((a + b).exp()),
    "independent": lambda D, a, b: D.Independent(D.Normal(a, b.exp()), 2),
}


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_figures_and_gradients_are_pytorchs(make):
    def figures(lib, a, b):
        p, q = make(lib.distributions, a, b), make(lib.distributions, a + 0.5, b + 0.25)
        shape = (2, *p.batch_shape, *p.event_shape)
        value = (lib.arange(math.prod(shape), device=a.device) % 2).reshape(shape).to(a.dtype)
        return p.log_prob(value), p.entropy(), lib.distributions.kl_divergence(p, q)

    noise = np.random.default_rng(0)
    check(figures, noise.normal(size=(3, 4)), noise.normal(size=4))


@pytest.mark.parametrize("kind", ["normal", "uniform", "bernoulli by logits", "independent"])
def test_draws_have_the_mean_and_deviation(kind, device):
    p = KINDS[kind](D, singe.rand(2, 3, device=device), singe.rand(3, device=device))
    draws = p.sample((20_000,))
    assert draws.shape == (20_000, 2, 3)
    assert ((draws.mean(0) - p.mean).abs() < 0.03 * p.stddev).all()
    assert singe.allclose(draws.std(0), p.stddev, rtol=0.03)


def test_categories_are_drawn_in_proportion_and_masked_ones_never(device):
    p = D.Categorical(logits=singe.tensor([0, -math.inf, math.log(3)], device=device))
    shares = p.sample((20_000,)).bincount() / 20_000
    assert shares.tolist() == pytest.approx([0.25, 0, 0.75], rel=0.05)
    assert p.entropy().item() == pytest.approx(0.5623, abs=1e-4)
    even = D.Categorical(singe.ones(3, device=device))
    assert D.kl_divergence(p, even).item() == pytest.approx(math.log(3) - 0.5623, abs=1e-4)
    assert D.kl_divergence(even, p).item() == math.inf


def test_a_value_may_be_a_number(device):
    p = D.Uniform(singe.zeros(2, device=device), 2)
    assert p.log_prob(0.5).tolist() == pytest.approx([-math.log(2)] * 2)


def test_only_rsample_has_gradients():
    p = D.Normal(singe.zeros(2, requires_grad=True), 1)
    assert p.rsample().requires_grad and not p.sample().requires_grad


def test_the_normal_cdf_and_its_inverse():
    p, x = D.Normal(1, 2), singe.tensor(1 + 2 * 1.96)
    assert p.cdf(x).item() == pytest.approx(0.975, abs=1e-4)
    assert p.icdf(p.cdf(x)).item() == pytest.approx(x.item(), abs=1e-3)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: D.Normal(0, -1),
        lambda: D.Normal(math.nan, 1),
        lambda: D.Uniform(1, 1),
        lambda: D.Bernoulli(1.5),
        lambda: D.Bernoulli(0.5, 0.5),
        lambda: D.Bernoulli(0.5).log_prob(singe.tensor(0.5)),
        lambda: D.Categorical(singe.zeros(2)),
        lambda: D.Categorical(singe.ones(2)).log_prob(singe.tensor(-1)),
        lambda: D.Independent(D.Normal(0, 1), 1),
    ],
)
def test_bad_parameters_and_values_raise(mistake):
    with pytest.raises(ValueError):
        mistake()


def test_a_divergence_between_kinds_is_refused():
    with pytest.raises(NotImplementedError, match="from Normal to Uniform"):
        D.kl_divergence(D.Normal(0, 1), D.Uniform(0, 1))


def test_a_uniform_draw_of_zero_picks_no_masked_outcome(monkeypatch):
    monkeypatch.setattr("singe.distributions._discrete.rand_like", singe.zeros_like)
    assert D.Categorical(logits=singe.tensor([-math.inf, -math.inf, 0])).sample().item() == 2


def test_a_geometric_is_made_under_vmap():
    means = singe.vmap(lambda probs: D.Geometric(probs).mean)(singe.tensor([0.5, 0.25]))
    assert means.tolist() == [1, 3]
