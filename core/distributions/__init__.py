"""The commonest probability distributions, with the names of `torch.distributions`."""

from singe.distributions._base import Distribution, Independent, kl_divergence
from singe.distributions._continuous import Normal, Uniform
from singe.distributions._discrete import Bernoulli, Categorical

__all__ = [
    "Bernoulli", "Categorical", "Distribution", "Independent", "Normal", "Uniform", "kl_divergence",
]  # fmt: skip
