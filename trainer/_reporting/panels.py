"""Which curves are drawn together, in a picture or a terminal, and with how many points."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from singe.trainer._log import Curve, Curves

Panels = dict[str, Curves]  # by figure, then by split
STEPS = "steps"  # stands for a split, beside "train" and "valid"
_MOST_POINTS = 300


def panels_of(steps: Curves, validations: Curves) -> Panels:
    """The loss comes first, and the rate and the gradients' norm last."""
    panels: Panels = {}
    for key in validations:
        panels[key.partition("/")[2] or key] = {}
    for name, curve in steps.items():
        if not re.fullmatch(r"lr/\d+", name):  # a model may have dozens of groups
            panels.setdefault(name, {})[STEPS] = thinned(curve)
    for key, curve in validations.items():
        split, _, name = key.partition("/")
        panels[name or key][split] = thinned(curve)
    return dict(sorted(panels.items(), key=lambda panel: panel[0] in ("lr", "grad_norm")))


def colours_of(panels: Panels, fixed: Mapping[str, str], others: Sequence[str]) -> dict[str, str]:
    """A colour for each split: its fixed one, or else the next of `others`."""
    splits = dict.fromkeys(split for curves in panels.values() for split in curves)
    unfixed = [split for split in splits if split not in fixed]
    return {**fixed, **dict(zip(unfixed, itertools.cycle(others)))}


def thinned(curve: Curve, most: int = _MOST_POINTS) -> Curve:
    """Without what is not finite. A long one has the means of neighbours in their place."""
    count = min(map(len, curve))
    points = np.array([curve.steps[:count], curve.values[:count]], np.float64)
    points = points[:, np.isfinite(points[1])]
    if (count := points.shape[1]) > most:
        edges = np.linspace(0, count, most + 1).astype(int)
        points = np.add.reduceat(points, edges[:-1], axis=1) / np.diff(edges)
    return Curve(*points.tolist())
