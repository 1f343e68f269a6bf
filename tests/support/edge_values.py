"""The values of each dtype at which arithmetic goes wrong, and a comparison that misses nothing."""

import ml_dtypes
import numpy as np

NAN, INF = float("nan"), float("inf")


def kind_of(dtype):
    """The letter of its family: bool, integer, float or complex."""
    return {"u": "i", "V": "f"}.get(np.dtype(dtype).kind, np.dtype(dtype).kind)


@np.errstate(all="ignore")
def edges(dtype):
    """Limits, zeros, ties, shift counts, and where functions overflow or change their method."""
    dtype, kind = np.dtype(dtype), kind_of(dtype)
    if kind == "b":
        return np.array([False, True])
    if kind == "i":
        info = np.iinfo(dtype)
        sizes = [1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 100, 257, 2049, 65520, 2**24 + 1]
        sizes += [2**24 + 2**16 + 1, 2**32 + 1, 2**53 + 1, info.max - 1, info.max]
        values = {0, info.min, *sizes, *(-size for size in sizes)}
        return np.array(sorted(each for each in values if info.min <= each <= info.max), dtype)
    if kind == "c":
        parts = [0.0, -0.0, 1.0, -2.5, 1e-30, 3e25, INF, NAN]
        return np.array([complex(real, imaginary) for real in parts for imaginary in parts], dtype)
    info = ml_dtypes.finfo(dtype)
    eps = float(info.eps)
    sizes = [0, info.smallest_subnormal, info.tiny, eps, 0.1, 0.3, 0.5, 1 - eps / 2, 1, 1 + eps]
    sizes += [1.5, 2, 2.5, 3, np.pi, 7, 20, 88.5, 100, 709, 0.5 / eps + 0.5, 2 / eps, info.max, INF]
    sizes += [1 + 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, 2**-25, 65520]  # ties in 16 bits
    sizes += [1 + 2**-8 + 2**-30, 1 + 2**-11 + 2**-30]  # which become ties in 32
    sizes = np.unique(np.array([float(each) for each in sizes]).astype(dtype).astype(float))
    return np.array([*sizes, *-sizes, NAN]).astype(dtype)


def ordinary(dtype, count, seed):
    """Seeded values between the edges, of many sizes."""
    rng, kind = np.random.default_rng(seed), kind_of(dtype)
    if kind in "bi":
        return rng.integers(*((0, 2) if kind == "b" else (-(2**62), 2**62)), count).astype(dtype)
    real, imaginary = rng.standard_normal((2, count)) * 2.0 ** rng.integers(-6, 6, count)
    return (real + 1j * imaginary if kind == "c" else real).astype(dtype)


def pairs(values):
    """Two arrays that hold each value beside each other."""
    return np.repeat(values, len(values)), np.tile(values, len(values))


@np.errstate(all="ignore")
def differences(actual, expected, ulps=0, floor=0.0, signed_zeros=True):
    """Where two arrays of one dtype differ by more than `ulps` in the last place, and `floor`.

    NaN matches only NaN, and an infinity or a zero only one of its sign.
    """
    if kind_of(expected.dtype) in "bi":
        return actual != expected
    if kind_of(expected.dtype) == "c":
        if ulps:  # relative to the whole number, since its parts may cancel
            floor = np.maximum(floor, np.nan_to_num(abs(expected), posinf=0) * ulps * 2.0**-23)
        parts = ((part(actual), part(expected)) for part in (np.real, np.imag))
        return np.logical_or(*(differences(*each, ulps, floor, signed_zeros) for each in parts))
    info = ml_dtypes.finfo(expected.dtype)
    ulps = min(ulps, 1) if info.bits == 16 else ulps  # they are computed in 32
    actual, expected = actual.astype(float), expected.astype(float)
    unit = np.maximum(abs(expected) * float(info.eps), float(info.smallest_subnormal))
    is_near = np.isfinite(expected) & (abs(actual - expected) <= ulps * unit + floor)
    matches = (actual == expected) | (np.isnan(actual) & np.isnan(expected)) | is_near
    is_other_zero = (actual == 0) & (expected == 0) & (np.signbit(actual) != np.signbit(expected))
    return ~matches | (is_other_zero & signed_zeros)
