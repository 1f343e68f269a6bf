from pathlib import Path

import pytest

import singe
from singe import nn
from singe.quantization import QuantizedTensor, quantize
from singe.record import PyTorchRecorder, SafetensorsRecorder
from support.oracle import assert_close, normal

VERSION_1 = Path(__file__).with_name("version_1.safetensors")


@pytest.mark.parametrize(
    "recorder", [SafetensorsRecorder(), PyTorchRecorder()], ids=["safetensors", "pt"]
)
def test_round_trip(device, recorder, tmp_path):
    x = singe.tensor(normal(3, 7), device=device)
    saved = {
        "tensor": quantize(x),
        "channel": quantize(x.bfloat16(), "symmetric", axis=-1),
        "block": quantize(x, dtype="int4", block_size=4),
    }
    recorder.save(saved, tmp_path / "all")
    recorder.save(saved["block"], tmp_path / "one")
    record = recorder.load(tmp_path / "all", device=device)
    for name, q in saved.items():
        loaded = QuantizedTensor.from_state_dict(record, name)
        assert repr(loaded) == repr(q)
        assert loaded.dequantize().equal(q.dequantize())
    alone = QuantizedTensor.from_state_dict(recorder.load(tmp_path / "one", device=device))
    assert repr(alone) == repr(saved["block"])


def test_version_1_still_loads():
    record = SafetensorsRecorder().load(VERSION_1)
    blocks = QuantizedTensor.from_state_dict(record, "blocks")
    assert blocks.dequantize().tolist() == [[-5, 10, 0.5, 7.5, -30]]
    whole = QuantizedTensor.from_state_dict(record, "whole")
    assert whole.dequantize().tolist() == [-0.5, 0, 127]
    layer = nn.quantize_module(nn.Conv1d(1, 2, 2, bias=False))
    layer.load_state_dict(SafetensorsRecorder().load(VERSION_1, "layer"))
    assert layer.weight.tolist() == [[[127, -3]], [[2, -254]]]


def test_a_model_loads_only_in_the_format_it_was_saved_in(tmp_path):
    saved, same, other = (nn.quantize_module(nn.Linear(6, 2), block_size=n) for n in (3, 3, 4))
    singe.save(saved.state_dict(), tmp_path / "model.pt")
    same.load_state_dict(singe.load(tmp_path / "model.pt"))
    assert_close(same(singe.ones(6)), saved(singe.ones(6)))
    with pytest.raises(RuntimeError, match="symmetric_int8_block3"):
        other.load_state_dict(singe.load(tmp_path / "model.pt"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_1", "format_2", "newer release"),
        ("format_1", "marker", "not a quantized tensor"),
        ("int8", "int4", "needs 'values', uint8"),
        ("axis0", "axis1", r"of the shape \(1, 3\)"),
        ("zero_point", "offset", "needs 'zero_point'"),
    ],
)
def test_a_damaged_record_is_refused(old, new, message):
    state = quantize(singe.ones(2, 3), axis=0).state_dict()
    with pytest.raises(ValueError, match=message):
        QuantizedTensor.from_state_dict({k.replace(old, new): v for k, v in state.items()})
