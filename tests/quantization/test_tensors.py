import numpy as np
import pytest
import torch

import singe
from singe.quantization import fake_quantize, quantize
from support.oracle import assert_close, normal

GROUPINGS = [{}, {"axis": 0}, {"axis": -1}, {"block_size": 4}, {"block_size": 10**9}]
SAMPLES = {
    "normal": normal(3, 2, 9) * np.float32([[[1e-3]], [[1]], [[50]]]),
    "positive": 5 + abs(normal(4, 6)),
    "zeros": np.zeros((2, 5), np.float32),
    "constant": np.full((2, 5), -3.7, np.float32),
    "huge": np.float32([[3e38, -3e38, 1]]),
    "tiny": np.float32([[1e-44, -1e-39, 0]]),
    "one axis": normal(7),
    "float64": normal(3, 8, dtype=np.float64),
    "no rows": normal(0, 5),
    "no columns": normal(2, 0),
}


def for_each_element(parameter, q):
    array = parameter.double().numpy()
    return array[..., np.arange(q.shape[-1]) // q.block_size] if q.block_size else array


@pytest.mark.parametrize("scheme", ["affine", "symmetric"])
@pytest.mark.parametrize("dtype", ["int8", "int4"])
@pytest.mark.parametrize("grouping", GROUPINGS, ids=str)
def test_the_error_is_at_most_half_a_step(device, scheme, dtype, grouping):
    for name, x in SAMPLES.items():
        q = quantize(singe.tensor(x, device=device), scheme, dtype, **grouping)
        step, zero_point = (for_each_element(each, q) for each in (q.scale, q.zero_point))
        restored = q.dequantize().numpy()
        assert (q.shape, q.device, restored.dtype) == (x.shape, device, x.dtype), name
        assert (abs(restored - x.astype(np.float64)) <= step * 0.5001).all(), name
        assert (restored[x == 0] == 0).all(), name
        assert_close(restored, ((q.int_repr().numpy() - zero_point) * step).astype(x.dtype))


@pytest.mark.parametrize("dtype", [singe.float16, singe.bfloat16], ids=str)
@pytest.mark.parametrize("scheme", ["affine", "symmetric"])
def test_16_bit_scales_never_clip(device, dtype, scheme):
    x = (normal(8, 50) * np.logspace(-7, 3, 8)[:, None]).astype(dtype)
    q = quantize(singe.tensor(x, device=device), scheme, axis=0)
    step = q.scale.double().numpy()
    exact = (q.int_repr().double() - q.zero_point).numpy() * step
    assert q.dequantize().dtype == dtype
    assert (abs(exact - x.astype(np.float64)) <= step * 0.5001).all()


@pytest.mark.parametrize("floats", [singe.float16, singe.bfloat16, singe.float32], ids=str)
@pytest.mark.parametrize("scheme", ["affine", "symmetric"])
@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_the_largest_floats_come_back_finite(device, floats, scheme, dtype):
    top = singe.finfo(floats).max
    x = singe.tensor([[-top, top, 0], [0, top, 1]], dtype=floats, device=device)
    q = quantize(x, scheme, dtype, axis=0)
    for restored in (q.dequantize(), fake_quantize(x, scheme, dtype, axis=0)):
        error = (restored.double() - x.double()).abs()
        assert (error <= q.scale.double() / 2 + top * singe.finfo(floats).eps).all()


@pytest.mark.parametrize("dtype", ["int8", "int4"])
def test_a_scalar(dtype):
    assert_close(quantize(singe.tensor(2.5), dtype=dtype).dequantize(), np.array(2.5, np.float32))


@pytest.mark.parametrize("run", [quantize, singe.jit(quantize)], ids=["eager", "jit"])
def test_affine_channels_match_pytorch(device, run):
    x = normal(5, 40) + np.float32([[0], [1], [-1], [9], [-9]])
    observer = torch.ao.quantization.PerChannelMinMaxObserver(dtype=torch.qint8)
    observer(torch.tensor(x))
    scale, zero_point = observer.calculate_qparams()
    expected = torch.fake_quantize_per_channel_affine(
        torch.tensor(x), scale, zero_point.int(), 0, -128, 127
    )
    q = run(singe.tensor(x, device=device), axis=0)
    assert_close(q.scale.flatten(), scale)
    assert q.zero_point.flatten().tolist() == zero_point.tolist()
    assert_close(q.dequantize(), expected)


def test_int4_is_packed_low_half_first(device):
    q = quantize(singe.tensor([[1.0, -7, 3]], device=device), "symmetric", "int4")
    assert q.values.tolist() == [[0x91, 0x03]]
    assert (q.int_repr().tolist(), q.nbytes) == ([[1, -7, 3]], 2 + 4)


@pytest.mark.parametrize("scheme", ["affine", "symmetric"])
def test_percentiles_leave_out_outliers(device, scheme):
    x = normal(2, 700)
    x[:, [0, -1]] = 1000
    options = {"block_size": 400, "calibration": "percentile", "percentile": 99}
    q = quantize(singe.tensor(x, device=device), scheme, **options)
    last = x[:, 400:]
    low, high = np.percentile(last, [1, 99], axis=1)
    step = (high - low) / 255 if scheme == "affine" else np.percentile(abs(last), 99, axis=1) / 127
    np.testing.assert_allclose(q.scale[:, 1].numpy(), step, rtol=1e-4)
    assert (q.int_repr()[:, [0, -1]] == 127).all()


def test_it_prints_its_scheme_and_parameters():
    assert repr(quantize(singe.tensor([0, 0.0051]))) == (
        "QuantizedTensor(affine int8 per tensor, shape=(2,), device='cpu',\n"
        "  values=[-128,  127],\n  scale=2e-05,\n  zero_point=-128)"
    )


def test_it_moves_between_devices(device):
    q = quantize(singe.tensor(normal(3, 4)), axis=1)
    moved = q.to(device)
    assert {moved.device, moved.scale.device, moved.zero_point.device} == {singe.device(device)}
    assert_close(moved.dequantize(), q.dequantize())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: quantize(x / 0), "NaN or infinity"),
        (lambda x: quantize(x.long()), "real floats"),
        (lambda x: quantize(x, "log"), "'affine' or 'symmetric'"),
        (lambda x: quantize(x, dtype="int2"), "'int8' or 'int4'"),
        (lambda x: quantize(x, axis=2), "out of range"),
        (lambda x: quantize(x, axis=0, block_size=2), "not both"),
        (lambda x: quantize(x, block_size=0), "positive"),
        (lambda x: quantize(x[0, 0], block_size=2), "0-d"),
        (lambda x: quantize(x, calibration="entropy"), "'minmax'"),
        (lambda x: quantize(x, percentile=99), "calibration='percentile'"),
        (lambda x: quantize(x, calibration="percentile", percentile=0.99), "above 50"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call(singe.ones(2, 3))
