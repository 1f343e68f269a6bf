"""A line search for the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from singe import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9  # the conditions' c1 and c2


class Point(NamedTuple):
    """The objective at some distance along the line."""

    distance: float
    loss: float
    slope: float
    grad: Tensor


class LineSearch:
    """Looks for a point well below `start` where the slope has flattened.

    It evaluates one guess and then at most `tries` more, and tells no points apart that are closer
    than `resolution`.
    """

    def __init__(
        self, evaluate: Callable[[float], Point], start: Point, tries: int, resolution: float
    ) -> None:
        self._evaluate, self._start = evaluate, start
        self._tries, self._resolution = tries, resolution

    def run(self, guess: float) -> Point:
        """Stride outward until a minimum is enclosed, and then close in on it."""
        previous, point = self._start, self._evaluate(guess)
        strides = 0
        while self._tries > 0:
            if not self._descends(point) or (strides > 1 and point.loss >= previous.loss):
                return self._zoom(previous, point)
            if self._is_flat(point):
                return point
            if point.slope >= 0:
                return self._zoom(previous, point)
            nearest = point.distance + 0.01 * (point.distance - previous.distance)
            guess = _cubic_minimum(previous, point, nearest, 10 * point.distance)
            previous, point, strides = point, self._try(guess), strides + 1
        return point if point.loss < self._start.loss else self._start

    def _zoom(self, low: Point, high: Point) -> Point:
        hugged_an_end = False
        while True:
            if high.loss < low.loss:
                low, high = high, low
            left, right = sorted((low.distance, high.distance))
            if self._tries <= 0 or right - left < self._resolution:
                return low
            guess, margin = _cubic_minimum(low, high, left, right), 0.1 * (right - left)
            # A guess near an end barely narrows the range, so never take two in a row.
            if hugged_an_end or guess in (left, right):
                guess, hugged_an_end = min(max(guess, left + margin), right - margin), False
            else:
                hugged_an_end = min(guess - left, right - guess) < margin
            point = self._try(guess)
            if not self._descends(point) or point.loss >= low.loss:
                high = point
            elif self._is_flat(point):
                return point
            elif point.slope * (high.distance - low.distance) >= 0:
                low, high = point, low
            else:
                low = point

    def _try(self, distance: float) -> Point:
        self._tries -= 1
        return self._evaluate(distance)

    def _descends(self, point: Point) -> bool:
        return point.loss <= self._start.loss + _DECREASE * point.distance * self._start.slope

    def _is_flat(self, point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * self._start.slope


def _cubic_minimum(one: Point, other: Point, least: float, most: float) -> float:
    """Where the cubic through two points, with their slopes, is lowest; failing that, midway."""
    near, far = (one, other) if one.distance <= other.distance else (other, one)
    span = far.distance - near.distance
    try:
        bend = near.slope + far.slope - 3 * (far.loss - near.loss) / span
        root = math.sqrt(bend * bend - near.slope * far.slope)
        best = far.distance - span * (far.slope + root - bend) / (far.slope - near.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        best = math.nan
    return (least + most) / 2 if math.isnan(best) else min(max(best, least), most)
