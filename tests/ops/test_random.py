import numpy as np
import pytest
import scipy.stats

import singe
from support.cases import each
from support.oracle import assert_close

COUNT = 20_000


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (singe.rand_like, scipy.stats.uniform()),
        (singe.randn_like, scipy.stats.norm()),
        (lambda x: x.uniform_(-1, 3), scipy.stats.uniform(-1, 4)),
        (lambda x: x.normal_(1, 2), scipy.stats.norm(1, 2)),
        (lambda x: singe.normal(x + 1, 2), scipy.stats.norm(1, 2)),
        (lambda x: singe.normal(1, 2, x.shape, device=x.device), scipy.stats.norm(1, 2)),
        (lambda x: x.exponential_(2), scipy.stats.expon(scale=0.5)),
        (lambda x: x.log_normal_(0, 0.5), scipy.stats.lognorm(0.5)),
    ],
)
def test_continuous_laws(draw, law, device):
    values = draw(singe.zeros(COUNT, device=device)).numpy()
    assert scipy.stats.kstest(values, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("draw", "shares"),
    [
        (lambda w: singe.randint(1, 4, (COUNT,), device=w.device), [0, 1 / 3, 1 / 3, 1 / 3]),
        (lambda w: singe.randint_like(w.new_zeros(COUNT), 2), [0.5, 0.5]),
        (lambda w: w.new_zeros(COUNT).random_(1, 3), [0, 0.5, 0.5]),
        (lambda w: w.new_zeros(COUNT, dtype=singe.bool).random_(), [0.5, 0.5]),
        (lambda w: w.new_full((COUNT,), 0.3).bernoulli(), [0.7, 0.3]),
        (lambda w: w.new_zeros(COUNT).bernoulli_(1), [0, 1]),
        (lambda w: w.multinomial(COUNT, replacement=True), [0, 0.25, 0, 0.75]),
        (lambda w: w.expand(COUNT, -1).multinomial(1), [0, 0.25, 0, 0.75]),
        (lambda w: w.expand(COUNT, -1).multinomial(2)[:, 1], [0, 0.75, 0, 0.25]),
    ],
)
def test_discrete_laws(draw, shares, device):
    values = draw(singe.tensor([0.0, 1, 0, 3, 0], device=device))
    found = np.bincount(values.long().numpy().ravel()) / COUNT
    np.testing.assert_allclose(found, shares, rtol=0.04)


@each(
    lambda device: singe.rand(5, 7, device=device),
    lambda device: singe.rand(35, dtype=singe.bfloat16, device=device),
    lambda device: singe.randn(35, device=device),
    lambda device: singe.randint(-(2**61), 2**62, (9,), device=device),
    lambda device: singe.randperm(20, device=device),
    lambda device: singe.ones(3, 20, device=device).multinomial(10),
    lambda device: singe.full((35,), 0.5, device=device).bernoulli(),
)
def test_one_seed_gives_one_stream_everywhere(function, device):
    singe.manual_seed(1)
    first, second = function("cpu"), function("cpu")
    assert not first.equal(second)
    for run in (function, singe.jit(function)):
        singe.manual_seed(1)
        assert_close(run(device), first)
        assert_close(run(device), second)


def test_a_generator_is_its_own_stream_and_can_rewind():
    generator, default = singe.Generator().manual_seed(3), singe.get_rng_state()
    state = generator.get_state()
    first = singe.randperm(50, generator=generator)
    assert sorted(first.tolist()) == list(range(50))
    assert singe.randperm(50, generator=generator.set_state(state)).equal(first)
    assert singe.get_rng_state().equal(default)
