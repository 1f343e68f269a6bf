"""A softmax over many classes, which spends little on the rare ones."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError
from singe.nn._layers.containers import ModuleList, Sequential
from singe.nn._layers.linear import Linear
from singe.nn._module import Module

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class AdaptiveOutput(NamedTuple):
    """Each target's log-probability, and the mean of their negatives."""

    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """p(class) = p(its cluster) * p(class | its cluster), for classes sorted commonest first.

    The `head` scores the commonest classes and the clusters (Grave et al., 2017). A cluster's
    layers in `tail` see only the rows whose targets are in it, so a call reads the targets. From
    (N, in_features) and (N,), it gives each target's log-probability and the mean loss.

    Args:
        in_features: The input's width.
        n_classes: How many classes there are.
        cutoffs: The first class of each cluster, in rising order.
        div_value: Each cluster works on this many times fewer features than the one before.
        head_bias: Whether the head adds a bias.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if not len(cutoffs) or any(a >= b for a, b in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(f"cutoffs must rise, from above 0 to below {n_classes}; not {cutoffs}")
        self.in_features, self.n_classes = in_features, n_classes
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for number, (start, stop) in enumerate(itertools.pairwise(self.cutoffs), 1):
            widths = in_features, int(in_features // div_value**number), stop - start
            layers = (Linear(*pair, False, device, dtype) for pair in itertools.pairwise(widths))
            self.tail.append(Sequential(*layers))

    def reset_parameters(self) -> None:
        """Draw the weights anew."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> AdaptiveOutput:
        """From (N, in_features) and (N,) classes. N may be left out."""
        if input_.ndim > 2 or input_.shape[:-1] != target_.shape:
            reason = "it takes (N, in_features) with (N,)"
            raise ShapeError(reason).naming(type(self).__name__, input_, target_)
        x, target = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1).long()
        classes = target.numpy()
        if not ((classes >= 0) & (classes < self.n_classes)).all():
            raise IndexError(f"a target is out of range for {self.n_classes} classes")
        clusters = sum(target >= start for start in self.cutoffs[:-1])
        in_head = singe.where(
            target < self.shortlist_size, target, self.shortlist_size - 1 + clusters
        )
        output = _log_probs_at(self.head(x), in_head)
        for layers, (start, stop) in zip(self.tail, itertools.pairwise(self.cutoffs)):
            if len(found := ((classes >= start) & (classes < stop)).nonzero()[0]):
                rows = singe.tensor(found, device=x.device)
                output = output.index_add(
                    0, rows, _log_probs_at(layers(x[rows]), target[rows] - start)
                )
        return AdaptiveOutput(output.view(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities of all classes, (N, n_classes)."""
        common, clusters = (
            self.head(input).log_softmax(-1).split([self.shortlist_size, self.n_clusters], -1)
        )
        pairs = zip(self.tail, clusters.split(1, -1))
        return singe.cat(
            [common, *(layers(input).log_softmax(-1) + own for layers, own in pairs)], -1
        )

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each row."""
        return self.log_prob(input).argmax(-1)


def _log_probs_at(logits: Tensor, classes: Tensor) -> Tensor:
    return logits.log_softmax(1).gather(1, classes.unsqueeze(1)).squeeze(1)
