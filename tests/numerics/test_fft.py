import numpy as np
import pytest
import torch

import singe
from support.numerics import complex_normal
from support.oracle import assert_close, check, normal

WINDOWS = ["bartlett", "blackman", "hamming", "hann", "kaiser"]


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize(
    "options", [{}, {"n": 7, "norm": "ortho"}, {"n": 20, "dim": 0, "norm": "forward"}, {"n": 1}]
)
def test_one_axis(name, options):
    x = normal(3, 13) if name in ("rfft", "ihfft") else complex_normal(3, 13)
    check(lambda lib, x: getattr(lib.fft, name)(x, **options), x, order=2)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(
    ("suffix", "options"),
    [("2", {}), ("n", {}), ("n", {"s": (3, -1), "norm": "ortho"}), ("n", {"dim": (2, 0)})],
)
def test_several_axes(name, suffix, options):
    x = normal(4, 5, 6) if name == "rfft" else complex_normal(4, 5, 6)
    check(lambda lib, x: getattr(lib.fft, name + suffix)(x.transpose(0, 1), **options), x)


def test_real_and_integer_signals():
    check(lambda lib, x: lib.fft.fft(x), normal(401))
    check(lambda lib, x: lib.fft.rfft(x), np.arange(6))


def test_an_empty_batch_gives_an_empty_spectrum(device):
    assert singe.fft.rfft(singe.zeros(0, 8, device=device)).shape == (0, 5)


@pytest.mark.parametrize("n", [4, 5])
def test_frequencies_and_shifts(n):
    check(lambda lib: (lib.fft.fftfreq(n, 0.1), lib.fft.rfftfreq(n, dtype=lib.float64)))
    check(lambda lib, x: (lib.fft.fftshift(x), lib.fft.ifftshift(x, -1)), normal(3, n))


@pytest.mark.parametrize("name", WINDOWS)
def test_windows(name):
    for length in (0, 1, 2, 7, 400):
        for periodic in (True, False):
            ours, theirs = (getattr(lib, f"{name}_window") for lib in (singe, torch))
            assert_close(ours(length, periodic), theirs(length, periodic))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hop_length": 5, "normalized": True, "onesided": False},
        {"center": False},
        {"pad_mode": "constant"},
        {"pad_mode": "replicate"},
        {"pad_mode": "circular"},
    ],
)
@pytest.mark.parametrize("shape", [(50,), (2, 41)])
def test_stft(options, shape):
    def spectra(lib, x, window):
        return lib.stft(x, 15, win_length=12, window=window, return_complex=True, **options)

    check(spectra, normal(*shape), normal(12))


def test_power_spectrum_as_speech_models_take_it():
    def power(lib, x):
        window = lib.hann_window(400, device=x.device)
        return lib.stft(x, 400, 160, window=window, return_complex=True)[..., :-1].abs() ** 2

    check(power, normal(1600))


@pytest.mark.parametrize(
    ("frequencies", "options"),
    [
        (9, {}),
        (9, {"length": 30, "normalized": True}),
        (9, {"center": False, "hop_length": 7}),
        (16, {"return_complex": True}),
        (16, {}),
    ],
)
def test_istft(frequencies, options):
    def signal(lib, spectra):
        return lib.istft(spectra, 16, window=lib.hamming_window(16).to(spectra.device), **options)

    check(signal, complex_normal(2, frequencies, 10))


def test_istft_undoes_stft(device):
    x, window = singe.randn(1000, device=device), singe.hann_window(75, device=device)
    assert_close(singe.istft(x.stft(75, window=window), 75, window=window, length=1000), x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: singe.fft.fft(x.double()), "no complex128"),
        (lambda x: singe.fft.rfft(x.cfloat()), "use fft"),
        (lambda x: singe.fft.fft(x, n=0), "at least 1 point"),
        (lambda x: singe.fft.fft(x, norm="unit"), "'ortho'"),
        (lambda x: singe.fft.fftn(x, s=(2, 3), dim=0), "same axes"),
        (lambda x: singe.stft(x, 16), "longer signal"),
        (lambda x: singe.stft(x, 16, center=False), "size 16"),
        (lambda x: singe.stft(x, 4, window=x), "win_length is 4"),
        (lambda x: singe.stft(x, 4, pad_mode="wrap"), "circular"),
        (lambda x: singe.istft(x.stft(4), 8), "needs 5 frequencies"),
        (lambda x: singe.istft(x.stft(4), 4, 4, 2), "uncovered"),
        (lambda x: singe.hann_window(-1), "negative"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(singe.ones(8))
