"""Fourier transforms. A last axis of 2 holds real and imaginary parts; one of 1, real values."""

import numpy as np

import singe
from singe import Tensor
from singe._ops.arguments import as_axis
from singe._types.dtypes import Dtype
from singe.record.onnx._registry import operator


@operator("DFT")
def dft(
    x: Tensor,
    length: int | None = None,
    axis: int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Tensor:
    if x.dtype == singe.float64:
        raise NotImplementedError("singe has no complex128, so it can't transform float64")
    dim = as_axis((1 if opset < 20 else -2) if axis is None else axis, x.ndim)
    real = x[..., 0].float()
    signal = singe.complex(real, x[..., 1].float() if x.shape[-1] == 2 else singe.zeros_like(real))
    if inverse and onesided:
        return singe.fft.irfft(signal, length, dim)[..., None].to(x.dtype)
    result = (singe.fft.ifft if inverse else singe.fft.fft)(signal, length, dim)
    if onesided:
        result = result.narrow(dim, 0, result.shape[dim] // 2 + 1)
    return singe.view_as_real(result).to(x.dtype)


@operator("STFT", untrained=["window"])
def stft(
    x: Tensor,
    step: int,
    window: Tensor | None = None,
    length: int | None = None,
    *,
    onesided: int = 1,
    opset: int,
) -> Tensor:
    x = x[..., None] if x.ndim == 2 else x  # PyTorch leaves out the last axis
    frames = x.unfold(1, length or (x.shape[1] if window is None else len(window)), step)
    frames = frames if window is None else frames * window
    return dft(frames.mT, axis=2, onesided=onesided, opset=opset)


@operator("MelWeightMatrix")
def mel_weight_matrix(
    bands: int,
    dft_length: int,
    sample_rate: int,
    low_hertz: float,
    high_hertz: float,
    *,
    output_datatype: Dtype = singe.float32,
    device: str,
) -> Tensor:
    low, high = 2595 * np.log10(1 + np.array([low_hertz, high_hertz]) / 700)
    mels = low + np.arange(bands + 2) * (high - low) / (bands + 2)
    edges = (dft_length + 1) * 700 * (10 ** (mels / 2595) - 1) // sample_rate
    left, center, right = (singe.tensor(edges[k : k + bands], device=device) for k in range(3))
    bins = singe.arange(dft_length // 2 + 1, device=device)[:, None]
    rising = (bins - left) / (center - left).clamp(min=1)
    falling = (right - bins) / (right - center).clamp(min=1)
    return singe.where(bins == center, 1, rising.minimum(falling).relu()).to(output_datatype)
