"""Export other people's models, and compare the files with singe at other sizes.

    singe run benchmarks/onnx_zoo.py ZOO.py [NAME...]

ZOO.py defines `ZOO`: for each name, a function that builds the model, and for each argument a
function of a NumPy generator that makes its example. A NAME may be a glob; the default is all of
timm and transformers. Each file has a dynamic batch, and a dynamic length if it takes a sequence.
It must pass ONNX's checker, and give the model's outputs in onnxruntime and from `load_onnx`.
"""

import argparse
import fnmatch
import os
import runpy
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import singe
from singe.record.onnx import load_onnx, save_onnx

TOLERANCE = 2e-4  # of each output's norm
SEQUENCES = {"input_ids", "attention_mask", "input_values", "tokens"}
OTHER_SIZES = [(1, -3), (3, 7)]  # a batch size, and what is added to the length


def dynamic_axes(inputs: dict[str, np.ndarray], with_length: bool) -> dict[str, dict[int, str]]:
    """Labels are a sequence if they are shaped as the tokens are."""
    tokens = inputs.get("input_ids", np.empty(()))
    axes = {name: {0: "batch"} for name in inputs}
    for name, array in inputs.items():
        if with_length and (name in SEQUENCES or array.shape == tokens.shape):
            axes[name][1] = "length"
    return axes


def resized(array: np.ndarray, axes: dict[int, str], batch: int, more: int) -> np.ndarray:
    """Cut short, or repeated: the batch from its start, and a sequence from its second half."""
    array = array[np.arange(batch) % len(array)]
    if 1 in axes:
        places, length = np.arange(array.shape[1] + more), array.shape[1]
        array = array[:, np.where(places < length, places, length - 1 - places % 3)]
    return array


def error_of(found: list[np.ndarray], expected: list[np.ndarray]) -> float:
    errors = [0.0]
    for have, want in zip(found, expected, strict=True):
        if (have.shape, have.dtype) != (want.shape, want.dtype):
            raise ValueError(f"got {have.dtype}{have.shape} for {want.dtype}{want.shape}")
        errors.append(np.linalg.norm(have - want) / max(np.linalg.norm(want), 1e-30))
    return float(np.max(errors))


def tensors_in(result: object) -> list[np.ndarray]:
    if isinstance(result, singe.Tensor):
        return [result.numpy()]
    parts = result.values() if isinstance(result, dict) else result
    is_nest = isinstance(result, dict | tuple | list)
    return [array for part in parts for array in tensors_in(part)] if is_nest else []


@singe.no_grad()
def check(build, makers, path: Path, with_length: bool) -> float:
    """The largest relative error."""
    singe.manual_seed(0)
    model, random = build().eval(), np.random.default_rng(0)
    for parameter in model.parameters():  # so that no branch is multiplied by 0
        parameter += 0.02 * singe.randn_like(parameter)
    example = {name: make(random) for name, make in makers.items()}
    if "input_values" in example:  # whose labels are for a CTC loss, which reads their values
        example.pop("labels", None)
    axes = dynamic_axes(example, with_length)
    save_onnx(model, (), path, {k: singe.tensor(x) for k, x in example.items()}, dynamic_axes=axes)
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session, imported, errors = onnxruntime.InferenceSession(path, options), load_onnx(path), []
    for sizes in OTHER_SIZES:
        inputs = {name: resized(array, axes[name], *sizes) for name, array in example.items()}
        expected = tensors_in(model(**{name: singe.tensor(x) for name, x in inputs.items()}))
        errors += [
            error_of(x, expected)
            for x in (session.run(None, inputs), tensors_in(imported(**inputs)))
        ]
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("zoo")
    parser.add_argument("names", nargs="*", default=["timm/*", "hf/*"])
    parser.add_argument("--batch-only", action="store_true", help="keep the lengths fixed")
    parser.add_argument("--traceback", action="store_true", help="print each failure in full")
    args = parser.parse_intermixed_args()
    os.environ.update(HF_HUB_OFFLINE="1", TRANSFORMERS_VERBOSITY="error")
    warnings.simplefilter("ignore")
    zoo, passed = runpy.run_path(args.zoo)["ZOO"], 0
    names = [name for name in zoo if any(fnmatch.fnmatch(name, each) for each in args.names)]
    for name in names:
        start = time.perf_counter()
        try:
            with tempfile.TemporaryDirectory() as folder:
                error = check(*zoo[name], Path(folder, "model.onnx"), not args.batch_only)
            verdict, detail = "ok" if error <= TOLERANCE else "WRONG", f"{error:.0e}"
        except Exception as failure:
            verdict, detail = "ERROR", " ".join(f"{type(failure).__name__}: {failure}".split())
            if args.traceback:
                traceback.print_exc()
        passed += verdict == "ok"
        print(f"{name:26} {verdict:5} {time.perf_counter() - start:5.1f}s  {detail}", flush=True)
    print(f"{passed} of {len(names)}")
    return int(passed < len(names))


if __name__ == "__main__":
    sys.exit(main())
