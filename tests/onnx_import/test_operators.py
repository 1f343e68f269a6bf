"""What the node cases leave out: old opsets and rare attributes, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import singe
from singe.record.onnx import load_onnx
from support.onnx_models import assert_matches_onnxruntime, normal, parsed


def single(op_type, opset, *arrays, outputs=1, **attributes):
    """A model of one node, and its input. The arrays after the first are initializers."""
    names = ["" if array is None else f"in{place}" for place, array in enumerate(arrays)]
    arrays = {name: np.asarray(array) for name, array in zip(names, arrays) if name}
    x, results = arrays.pop("in0"), [f"out{place}" for place in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, **attributes)],
        "g",
        [helper.make_tensor_value_info("in0", helper.np_dtype_to_tensor_dtype(x.dtype), None)],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), {"in0": x}


def case(op_type, opset, *arrays, **attributes):
    return pytest.param(*single(op_type, opset, *arrays, **attributes), id=f"{op_type}-{opset}")


def recurrent(op_type, gates, *more, **attributes):
    weights = normal(2, 3 * gates, 2), normal(2, 3 * gates, 3), normal(2, 6 * gates)
    lengths, state = np.int32([4, 1, 3]), normal(2, 3, 3)
    attributes |= {"hidden_size": 3, "direction": "bidirectional", "outputs": 2 + (gates == 4)}
    return case(op_type, 14, normal(4, 3, 2), *weights, lengths, state, *more, **attributes)


def integers(dtype, *shape):
    info = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(info.min, info.max, shape, dtype)


f32 = np.float32
LINE, IMAGE, VOLUME = normal(2, 4, 7), normal(2, 4, 6, 7), normal(1, 2, 4, 5, 3)
CASES = [
    case("Pad", 7, LINE, pads=[0, 1, -1, 0, 0, 2], value=1.5),
    case("Pad", 11, LINE, [0, -1, 2, 1, 0, -3]),
    *(case("Pad", 19, LINE, [2, -1, 1, 3], None, [1, -1], mode=m) for m in ("edge", "reflect")),
    case("Pad", 19, LINE, [2, 3], None, [1], mode="wrap"),
    # onnxruntime 1.30 gives garbage when it has to wrap more than once.
    *[case("Pad", 19, LINE, [5, 9], None, [1], mode="wrap")] * (onnxruntime.__version__ >= "1.32"),
    case("Squeeze", 11, normal(1, 3, 1, 1), axes=[0, -1]),
    case("Squeeze", 13, normal(1, 3, 1, 1)),
    case("Unsqueeze", 11, LINE, axes=[-1, 0, 2]),
    case("Slice", 9, LINE, starts=[1, -3], ends=[9, -1], axes=[0, 2]),
    case("Slice", 13, LINE, [-99, 2**62], [-(2**63), -(2**63)], [1, 2], [-1, -2]),
    case("Split", 11, LINE, axis=-1, split=[3, 4], outputs=2),
    case("Clip", 7, LINE, min=-0.5),
    case("TopK", 9, LINE, k=2, axis=1, outputs=2),
    case("Softmax", 11, LINE),
    case("LogSoftmax", 11, LINE, axis=-2),
    case("Hardmax", 11, LINE),
    case("Dropout", 7, LINE, ratio=0.5),
    case("Celu", 12, LINE, alpha=2.0),
    case("Shrink", 9, LINE, bias=0.2),
    case("MeanVarianceNormalization", 9, IMAGE),
    case("ReduceProd", 11, LINE, axes=[0, -1], keepdims=0),
    case("ReduceMean", 13, np.int32([[-7, 2], [3, 4]]), axes=[1]),
    case("Div", 14, np.uint32([2**32 - 1, 7]), np.uint32([2, 2])),
    case("Mul", 14, np.uint64([2**63 + 5]), np.uint64([3])),
    case("ConstantOfShape", 9, [2, 1], value=onnx.numpy_helper.from_array(np.array([2**62 + 1]))),
    case("ConstantOfShape", 9, [3], value=onnx.numpy_helper.from_array(np.array([True]))),
    case("EyeLike", 22, np.zeros((2, 3), np.uint64), k=1),
    case("Gather", 13, LINE, np.int32(-2), axis=1),
    case("GatherND", 13, LINE, [1, -1]),
    case("BatchNormalization", 7, LINE, *[abs(normal(4, 7))] * 4, spatial=0),
    case("LRN", 13, IMAGE, size=3, alpha=0.5),
    case("Conv", 11, LINE, normal(6, 2, 3), normal(6), group=2, pads=[0, 3], dilations=[2]),
    case("Conv", 11, VOLUME, normal(3, 2, 2, 2, 3), strides=[1, 2, 2], auto_pad="SAME_LOWER"),
    case("ConvTranspose", 11, LINE, normal(4, 3, 3), normal(6), group=2, pads=[2, 0], strides=[3]),
    case("ConvTranspose", 11, IMAGE, normal(4, 1, 3, 4), strides=[2, 2], auto_pad="SAME_LOWER"),
    case("ConvTranspose", 11, IMAGE, normal(4, 1, 3, 3), strides=[2, 2], output_shape=[12, 12]),
    case("ConvTranspose", 11, VOLUME, normal(2, 2, 3, 3, 3), strides=[2] * 3, pads=[1] * 6,
         output_padding=[1, 0, 1]),
    case("MaxPool", 12, IMAGE, kernel_shape=[3, 2], pads=[2, 0, 1, 1], strides=[2, 2], ceil_mode=1,
         storage_order=1, outputs=2),
    case("AveragePool", 19, IMAGE, kernel_shape=[3, 3], pads=[1, 0, 1, 2], strides=[2, 2],
         ceil_mode=1, count_include_pad=1),
    case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    case("Resize", 10, IMAGE, f32([1, 1, 0.6, 2.5])),
    case("Resize", 11, normal(1, 1, 9, 10), f32([]), f32([1, 1, 1 / 3, 0.7]), nearest_mode="floor",
         coordinate_transformation_mode="asymmetric"),
    case("Resize", 13, integers(np.uint8, 1, 1, 3, 4), None, None, [1, 1, 7, 9]),
    case("Resize", 18, IMAGE, None, None, [2, 4, 2, 3], mode="cubic", antialias=1),
    case("RoiAlign", 10, IMAGE, f32([[-2, 1, 5, 9], [2, 2, 2, 2]]), [1, 0], output_width=2),
    case("MatMulInteger", 10, integers(np.uint8, 3, 900), integers(np.uint8, 900, 2), np.uint8(3),
         np.uint8([1, 200])),
    case("QuantizeLinear", 21, LINE, f32([0.01, 1e-5]), np.uint16([9, 30000]), axis=0),
    recurrent("RNN", 1, activations=["LeakyRelu", "HardSigmoid"], activation_alpha=[0.1, 0.3],
              activation_beta=[0.4]),
    recurrent("GRU", 3, clip=0.8),
    recurrent("GRU", 3, linear_before_reset=1),
    recurrent("LSTM", 4, 2 * normal(2, 3, 3), normal(2, 9), clip=0.8),
    recurrent("LSTM", 4, input_forget=1),
]  # fmt: skip


@pytest.mark.parametrize(("model", "inputs"), CASES)
def test_it_matches_onnxruntime(model, inputs, device):
    assert_matches_onnxruntime(model, inputs, device=device)


def test_uint64_is_refused_where_a_sign_would_change_the_answer():
    model, inputs = single("Div", 14, np.uint64([2**63]), np.uint64([2]))
    with pytest.raises(NotImplementedError, match=r"Div node 'out0'.*uint64 values of 2\*\*63"):
        load_onnx(model)(**inputs)


def test_log_softmax_has_the_usual_gradient(device):
    model, _ = single("LogSoftmax", 13, f32([0]))
    x = singe.tensor([1.0, 3.0, 3.0, -np.inf], device=device, requires_grad=True)
    load_onnx(model)(x)[0][0].backward()
    np.testing.assert_allclose(x.grad.numpy(), np.eye(4)[0] - x.softmax(0).numpy(), atol=1e-6)


@pytest.mark.parametrize(
    ("op_type", "rest", "attributes", "mean", "deviation"),
    [
        ("Bernoulli", (), {}, 0.2, 0.4),
        ("Dropout", (f32(0.2), True), {}, 0.2, 0.1),
        ("RandomUniformLike", (), {"low": 1.0, "high": 3.0}, 2, 3**-0.5),
        ("RandomNormalLike", (), {"mean": 1.0, "scale": 0.5}, 1, 0.5),
    ],
)
def test_random_operators(op_type, rest, attributes, mean, deviation, device):
    model, inputs = single(op_type, 22, np.full(10_000, 0.2, "f"), *rest, **attributes)
    module = load_onnx(model).to(device)
    first, second = (module(**inputs)[0].numpy() for _ in range(2))
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], atol=0.02)
    assert not np.array_equal(first, second)


def test_a_seed_attribute_fixes_the_stream():
    model, inputs = single("RandomUniformLike", 22, normal(5), seed=3.0)
    module = load_onnx(model)
    first, second = module(**inputs)[0], module(**inputs)[0]
    assert singe.equal(first, load_onnx(model)(**inputs)[0])
    assert not singe.equal(first, second)


def test_attention_has_one_gradient_for_a_fully_masked_row_fused_or_not(device):
    mask, gradients = singe.tensor([[True, True], [False, False]], device=device), []
    for attributes in ("", "<softcap = 1e4>"):  # a cap this high changes only which code runs
        signature = "g (float[1, 1, 2, 3] x, bool[2, 2] mask) => (float[1, 1, 2, 3] y)"
        model = parsed(f"{signature} {{ y = Attention{attributes}(x, x, x, mask) }}", opset=23)
        x = singe.tensor(normal(1, 1, 2, 3), device=device, requires_grad=True)
        (y,) = load_onnx(model).to(device)(x, mask)
        y.sum().backward()
        assert not y[0, 0, 1].any()
        gradients.append(x.grad.numpy())
    np.testing.assert_allclose(*gradients, rtol=1e-4, equal_nan=False)
