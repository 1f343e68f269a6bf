"""Positions in a sequence, as sinusoids that are added or as rotations."""

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._types.dtypes import wide
from singe._types.errors import ShapeError
from singe.nn._functions.checks import check_floats

__all__ = ["positional_encoding", "rotary_encoding"]


def positional_encoding(
    input: Tensor, start: int | Tensor = 0, max_timescale: float = 10000.0, interleaved: bool = True
) -> Tensor:
    """(..., length, width), plus the sinusoids of Vaswani and others (2017).

    At the position t, the pair i gains the sine and cosine of t / max_timescale ** (2 * i / width).
    Positions count from the call's `start`, a number or a tensor that broadcasts to (..., length).

    Args:
        max_timescale: About how many positions the slowest pair takes to turn by a radian.
        interleaved: Whether sines and cosines alternate, or fill one half each.
    """
    _check("positional_encoding", input)
    return _with_sinusoids(input, start, base=max_timescale, interleaved=interleaved)


def rotary_encoding(
    input: Tensor, start: int | Tensor = 0, theta: float = 10000.0, interleaved: bool = True
) -> Tensor:
    """(..., length, width), with pairs of features turned by their position (Su and others, 2021).

    At the position t, the pair i turns by t / theta ** (2 * i / width). Positions count from the
    call's `start`, a number or a tensor that broadcasts to (..., length).

    Args:
        theta: About how many positions the slowest pair takes to turn by a radian.
        interleaved: Whether a pair is two neighbours, or one feature from each half, as in the
            Llama weights on the Hub.
    """
    _check("rotary_encoding", input)
    return _rotated(input, start, base=theta, interleaved=interleaved)


def _check(name: str, x: Tensor) -> None:
    if x.ndim < 2 or x.shape[-1] % 2:
        raise ShapeError("it takes (..., length, width) with an even width").naming(name, x)
    check_floats(name, x)


def _angles(x: Tensor, start: int | Tensor, base: float) -> Tensor:
    """(..., length, width / 2)."""
    length, width = x.shape[-2:]
    places = singe.arange(length, device=x.device) + start
    exponents = singe.arange(0, width, 2, dtype=wide(x.dtype), device=x.device) / width
    return places.unsqueeze(-1) * base**-exponents


def _paired(first: Tensor, second: Tensor, interleaved: bool) -> Tensor:
    return singe.stack([first, second], -1 if interleaved else -2).flatten(-2)


@composite
def _with_sinusoids(x: Tensor, start: int | Tensor, *, base: float, interleaved: bool) -> Tensor:
    angles = _angles(x, start, base)
    return (x + _paired(angles.sin(), angles.cos(), interleaved)).to(x.dtype)


@composite
def _rotated(x: Tensor, start: int | Tensor, *, base: float, interleaved: bool) -> Tensor:
    angles, half = _angles(x, start, base), x.shape[-1] // 2
    a, b = (x[..., ::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])
    cos, sin = angles.cos(), angles.sin()
    return _paired(a * cos - b * sin, a * sin + b * cos, interleaved).to(x.dtype)
