"""The node cases that the onnx package generates: each passes, is refused, or is accounted for."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import singe
from singe.record import RecordError
from singe.record.onnx import load_onnx

# docs/onnx.md gives the cause of each.
KNOWN_WRONG = re.compile(
    r"test_(bernoulli.*|training_dropout(_default)?(_mask)?"
    r"|logsoftmax_small_log_probability_.*_expanded.*"
    r"|averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    r"|dft_inverse(_opset19)?|attention_4d_causal_fp16_expanded)"
)
CORRECTED_IN_1_24 = re.compile(
    r"test_(maxunpool_export_with_output_shape|resize_downsample_scales_.*_align_corners)"
)
UNSUPPORTED = re.compile(
    r"test_(adagrad|adam|momentum|nesterov_momentum|ai_onnx_ml|tfidfvectorizer|image_decoder"
    r"|dequantizepacked).*"
)
# These expect the very rounding of NumPy's FFT or of its float16 arithmetic.
ROUNDED_OTHERWISE_ON_A_GPU = re.compile(r"test_(dft|stft|.*(fp16|float16)).*")


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_ordinary(case):
    """Whether all inputs and outputs are plain tensors of NumPy's own real dtypes."""
    graph = case.model.graph
    if not all(each.type.HasField("tensor_type") for each in (*graph.input, *graph.output)):
        return False
    arrays = (np.asarray(as_array(each)) for side in case.data_sets[0] for each in side)
    return all(each.dtype.isbuiltin == 1 and each.dtype.kind in "biuf" for each in arrays)


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The generators overflow on purpose.
        return load_model_tests(kind="node")


def assert_same(got, want, rtol, atol):
    if want is None:
        assert got is None
    elif isinstance(want, list):
        assert len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair, rtol, atol)
    else:
        got, want = got.numpy(), np.asarray(as_array(want))
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            rtol = max(rtol, 2**-6) if want.dtype == singe.bfloat16 else rtol
            np.testing.assert_allclose(got.astype(complex), want.astype(complex), rtol, atol)


def failures(cases, device, prepare=lambda module: module):
    """What went wrong, by the case's name."""
    found = {}
    for case in cases:
        try:
            module = prepare(load_onnx(case.model).to(device))
            for inputs, outputs in case.data_sets:
                results = module(*map(as_array, inputs))
                assert_same(list(results), list(outputs), *tolerances(case, device))
        except Exception as error:
            found[case.name] = error
    return found


def tolerances(case, device):
    if device != "cpu" and ROUNDED_OTHERWISE_ON_A_GPU.fullmatch(case.name):
        return 2 * case.rtol, max(case.atol, 1e-4)
    return case.rtol, case.atol


def unexplained(found):
    def is_explained(name, error):
        if isinstance(error, AssertionError):
            is_stale = onnx.__version__.startswith("1.23.") and CORRECTED_IN_1_24.fullmatch(name)
            return is_stale or KNOWN_WRONG.fullmatch(name)
        return isinstance(error, RecordError) and UNSUPPORTED.fullmatch(name)

    return {k: f"{error!r:.300}" for k, error in found.items() if not is_explained(k, error)}


def test_the_ordinary_cases(cases, device):
    ordinary = list(filter(is_ordinary, cases))
    found = failures(ordinary, device)
    print(f"{len(ordinary) - len(found)} of {len(ordinary)} pass with onnx {onnx.__version__}")
    assert unexplained(found) == {}
    assert len(found) <= 64
    assert len(ordinary) - len(found) >= (1906 if len(ordinary) >= 1970 else 0.95 * len(ordinary))


def test_sequences_and_rare_dtypes_are_right_or_refused(cases):
    others = [case for case in cases if not is_ordinary(case)]
    found = failures(others, "cpu")
    refusals = (RecordError, NotImplementedError)
    assert {name: error for name, error in found.items() if not isinstance(error, refusals)} == {}
    assert len(found) <= 28 < len(others) / 4


def test_a_sample_under_jit(cases, device):
    sample = list(filter(is_ordinary, cases))[::80]
    assert unexplained(failures(sample, device, singe.jit)) == {}
