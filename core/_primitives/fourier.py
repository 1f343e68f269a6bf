"""Discrete Fourier transforms along one axis. None is normalized."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from singe._engine.opaque import Opaque
from singe._primitives.assembly import resized
from singe._primitives.base import replaced
from singe._primitives.sources import counting
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


@static
class Fourier(Opaque):
    """From complex to complex."""

    axis: int
    inverse: bool

    def infer(self, x: Spec) -> Spec:
        return x

    def run(self, xp: ModuleType, x: Any) -> Any:
        if self.inverse:
            return xp.fft.ifft(x, axis=self.axis, norm="forward")
        return xp.fft.fft(x, axis=self.axis)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return Fourier(self.axis, not self.inverse)(grad)[0]


@static
class RealFourier(Opaque):
    """From a real signal to the frequencies that are not negative."""

    axis: int

    def infer(self, x: Spec) -> Spec:
        return x.like(replaced(x.shape, self.axis, x.shape[self.axis] // 2 + 1), dtypes.complex64)

    def run(self, xp: ModuleType, x: Any) -> Any:
        return xp.fft.rfft(x, axis=self.axis)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return Fourier(self.axis, inverse=True)(resized(grad, self.axis, x.shape[self.axis]))[0]


@static
class InverseRealFourier(Opaque):
    """From the length // 2 + 1 frequencies that are not negative to a real signal."""

    axis: int
    length: int

    def infer(self, x: Spec) -> Spec:
        return x.like(replaced(x.shape, self.axis, self.length), dtypes.float32)

    def run(self, xp: ModuleType, x: Any) -> Any:
        # cuFFT's result is undefined unless the frequencies that are their own mirror are real.
        x = x.swapaxes(self.axis, -1).copy()
        x.imag[..., 0] = 0
        x.imag[..., (self.length + 1) // 2 :] = 0
        return xp.fft.irfft(x, self.length, norm="forward").swapaxes(self.axis, -1)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        frequency = counting(x.shape[self.axis], x.device)
        has_mirror = (frequency > 0) & (2 * frequency < self.length)
        uses = (1.0 + has_mirror).view(replaced((1,) * x.ndim, self.axis, -1))
        return RealFourier(self.axis)(grad)[0] * uses
