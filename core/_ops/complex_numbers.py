"""Complex numbers: their parts, and math on them as functions of those parts.

Gradients follow PyTorch: that of a real loss L by z = x + iy is dL/dx + i dL/dy.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine import aliasing
from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._engine.handle import Handle
from singe._ops.creation import arange, as_tensor, ones_like
from singe._ops.precision import as_floats
from singe._primitives.base import zeros_as_ones
from singe._primitives.complex import Conj, ViewAsComplex, ViewAsReal
from singe._primitives.elementwise import WHERE
from singe._types import dtypes
from singe._types.errors import DtypeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "adjoint", "angle", "complex", "conj", "conj_physical", "imag", "isreal", "polar", "real",
    "resolve_conj", "sgn", "view_as_complex", "view_as_real",
]  # fmt: skip


def view_as_real(input: Tensor) -> Tensor:
    """The float32 view whose new last axis holds the real and imaginary parts."""
    if input.dtype != dtypes.complex64:
        raise DtypeError("it takes complex64").naming("view_as_real", input)
    return aliasing.view(ViewAsReal(), input.unsqueeze(-1))


def view_as_complex(input: Tensor) -> Tensor:
    """The complex64 view of a tensor whose last axis holds real and imaginary parts."""
    return aliasing.view(ViewAsComplex(), input).squeeze(-1)


def real(input: Tensor) -> Tensor:
    """The real part, as a view."""
    return view_as_real(input)[..., 0] if input.is_complex() else input


def imag(input: Tensor) -> Tensor:
    """The imaginary part, as a view."""
    if not input.is_complex():
        raise DtypeError("only complex tensors have an imaginary part").naming("imag", input)
    return view_as_real(input)[..., 1]


def conj(input: Tensor) -> Tensor:
    """The complex conjugate, as a view. A real tensor is its own."""
    return aliasing.view(Conj(), input) if input.is_complex() else input


def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugate, as a copy."""
    return conj(input).clone() if input.is_complex() else input


def resolve_conj(input: Tensor) -> Tensor:
    """`input` itself: singe's conjugates need no resolving."""
    return input


def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of the last two axes."""
    return conj(input.transpose(-2, -1))


def isreal(input: Tensor) -> Tensor:
    """Which elements have no imaginary part."""
    return imag(input) == 0 if input.is_complex() else ones_like(input, dtype=dtypes.bool_)


def complex(real: Tensor, imag: Tensor) -> Tensor:
    """real + imag * i, from float32 tensors that broadcast together."""
    if real.dtype != dtypes.float32 or imag.dtype != dtypes.float32:
        reason = "complex64 is made of float32; cast with .float()"
        raise DtypeError(reason).naming("complex", real, imag)
    return _complex(real, imag)


@composite
def _complex(real: Tensor, imag: Tensor) -> Tensor:
    is_imaginary = arange(2, device=real.device) == 1
    return view_as_complex(imag.unsqueeze(-1).where(is_imaginary, real.unsqueeze(-1)))


def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """abs * exp(angle * i)."""
    return complex(abs * angle.cos(), abs * angle.sin())


def angle(input: Tensor) -> Tensor:
    """The phase in radians, from -pi to pi."""
    if input.is_complex():
        return _angle(input)
    x = as_floats(input)
    return x.where(x.isnan(), (x < 0).to(x.dtype) * math.pi)


@composite
def _angle(z: Tensor) -> Tensor:
    return imag(z).atan2(real(z))


@_angle.gradient
def _(grad: Tensor, z: Tensor) -> tuple[Tensor]:
    turned = complex(-imag(z), real(z))
    return (turned * (grad / _abs(z).square().masked_fill(z == 0, 1)),)


def sgn(input: Tensor) -> Tensor:
    """z / |z|, and 0 at 0. For real numbers it is `sign`."""
    return input / _abs(input).masked_fill(input == 0, 1) if input.is_complex() else input.sign()


@composite
def _abs(z: Tensor) -> Tensor:
    wide = view_as_real(z).double()  # so that the squares neither overflow nor vanish
    x, y = wide[..., 0], wide[..., 1]
    return (x * x + y * y).sqrt().float()


@_abs.gradient
def _(grad: Tensor, z: Tensor) -> tuple[Tensor]:
    return (grad * sgn(z),)


def _holomorphic(derivative: Callable[[Tensor], Tensor]) -> Callable[..., composite[..., Tensor]]:
    """Makes a composite whose gradient comes from its complex derivative."""

    def decorate(body: Callable[[Tensor], Tensor]) -> composite[..., Tensor]:
        function = composite(body)
        function.gradient(lambda grad, z: (grad * conj(derivative(z)),))
        return function

    return decorate


@_holomorphic(lambda z: z.exp())
def _exp(z: Tensor) -> Tensor:
    return polar(real(z).exp(), imag(z))


@_holomorphic(lambda z: 1 / z)
def _log(z: Tensor) -> Tensor:
    return complex(_abs(z).log(), _angle(z))


@_holomorphic(lambda z: 0.5 / z.sqrt())
def _sqrt(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    larger = ((_abs(z) + x.abs()) / 2).sqrt()
    smaller = y.abs() / (2 * zeros_as_ones(larger))
    real_part = smaller.where(x < 0, larger)
    imaginary = larger.where(x < 0, smaller)
    is_below = 1 / y < 0  # -0 counts, as it picks the side of the branch cut
    return complex(real_part, (-imaginary).where(is_below, imaginary))


@_holomorphic(lambda z: z.cos())
def _sin(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return complex(x.sin() * y.cosh(), x.cos() * y.sinh())


@_holomorphic(lambda z: -z.sin())
def _cos(z: Tensor) -> Tensor:
    x, y = real(z), imag(z)
    return complex(x.cos() * y.cosh(), -x.sin() * y.sinh())


def any_complex(*operands: Any) -> bool:
    """Whether one of these tensors and numbers is complex."""
    return any(np.iscomplexobj(each) for each in operands)


def power(base: Any, exponent: Any) -> Tensor:
    """`pow`, where the base, the exponent or both are complex."""
    device = (base if isinstance(base, Handle) else exponent)._spec.device
    base, exponent = (as_tensor(each, dtypes.complex64, device) for each in (base, exponent))
    powers = _exp(exponent * _log(zeros_as_ones(base)))
    # A base of 0 stands for itself at an exponent of 1, to keep its gradient.
    of_zero = base.where(exponent == 1, apply(WHERE, real(exponent) > 0, 0, math.nan))
    return of_zero.where((base == 0) & (exponent != 0), powers)


# The elementwise primitives that take complex numbers by way of a function, by name.
COMPLEX_FORMS: dict[str, Callable[[Tensor], Tensor]] = {
    "abs": _abs,
    "cos": _cos,
    "exp": _exp,
    "log": _log,
    "sin": _sin,
    "sqrt": _sqrt,
}
