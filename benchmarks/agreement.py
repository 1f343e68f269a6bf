"""Checks on a GPU that each training workload's loss and gradients are PyTorch's.

    python benchmarks/agreement.py [--file wider_workloads.py] [NAME...]

The reference is PyTorch in float32 without TF32. From the same weights and batch, with dropout off,
singe at the workload's precision may be at most twice as far from it as PyTorch at that precision.
A random ResNet's gradients are mostly noise in bfloat16, so singe in float32 must also come within
5%. If one draw of weights fails, the medians of 15 decide. Exits with 1 if those fail too.
"""

import argparse
import re
import sys
from typing import Any, NamedTuple

import numpy as np
import torch
import workloads

import singe
from singe.models.whisper._checkpoints import _HUB_TO_OPENAI

Results = dict[str, np.ndarray]
DRAWS = 15


class Errors(NamedTuple):
    """Relative distances from the reference."""

    own_loss: float
    peer_loss: float
    own_grads: float
    peer_grads: float
    in_float32: float

    @property
    def are_small(self) -> bool:
        is_loss_close = self.own_loss <= max(2 * self.peer_loss, 1e-3)
        return is_loss_close and self.own_grads <= 2 * self.peer_grads and self.in_float32 < 0.05


def own_name(workload: str, key: str) -> str:
    for pattern, replacement in _HUB_TO_OPENAI if workload == "whisper_train" else ():
        key = re.sub(pattern, replacement, key)
    return key


def differentiate(lib: Any, workload: workloads.Workload, is_exact: bool) -> Any:
    lib.set_float32_matmul_precision("highest" if is_exact else "high")
    lib.backends.cudnn.allow_tf32 = not is_exact
    for module in workload.model.modules():
        if isinstance(module, lib.nn.Dropout):
            module.eval()
        elif isinstance(module, lib.nn.MultiheadAttention | lib.nn.RNNBase):
            module.dropout = 0.0
    lib.randn_like = lambda x: workloads.noise(lib, "cuda", *x.shape)  # the same in both
    workload.model.zero_grad()
    with lib.autocast("cuda", lib.bfloat16, enabled=workload.is_bf16 and not is_exact):
        loss = workload.loss(workload.model)
    loss.backward()
    return loss.detach()


def results(name: str, workload: workloads.Workload, loss: Any) -> Results:
    named = workload.model.named_parameters()
    grads = {own_name(name, k) if isinstance(p, torch.Tensor) else k: p.grad for k, p in named}
    return {k: t.cpu().numpy() for k, t in ({"loss": loss} | grads).items() if t is not None}


def distance(actual: Results, exact: Results, keys: list[str]) -> float:
    error = sum(np.square(actual[key] - exact[key]).sum(dtype=np.float64) for key in keys)
    return float(np.sqrt(error / sum(np.square(exact[key]).sum(dtype=np.float64) for key in keys)))


def drawn_errors(name: str) -> Errors | None:
    """With new random weights. None if the workload has no gradients."""
    theirs, ours = (workloads.TRAINING[name](lib, "cuda") for lib in (torch, singe))
    if ours.is_bf16 is None:
        return None
    state = {own_name(name, k): t.cpu().numpy() for k, t in theirs.model.state_dict().items()}
    assert not ours.model.load_state_dict(state, strict=False).missing_keys
    exact, peer = (results(name, theirs, differentiate(torch, theirs, e)) for e in (True, False))
    jitted = singe.jit(differentiate)
    own_exact, own = (results(name, ours, jitted(singe, ours, e)) for e in (True, False))
    grads = [key for key in own if key != "loss"]
    pairs = (distance(each, exact, keys) for keys in (["loss"], grads) for each in (own, peer))
    return Errors(*pairs, distance(own_exact, exact, grads))


def agrees(name: str) -> bool:
    errors, draws = drawn_errors(name), 1
    if errors is None:
        print(f"{name:14} has no gradients to check")
        return True
    if not errors.are_small:  # either library's error can vary tenfold with the weights
        draws = DRAWS
        errors = Errors(*np.median([errors, *(drawn_errors(name) for _ in range(1, draws))], 0))
    print(
        f"{name:14} loss: singe {errors.own_loss:.1e}, PyTorch {errors.peer_loss:.1e}; "
        f"gradients: singe {errors.own_grads:.1e}, PyTorch {errors.peer_grads:.1e}, "
        f"singe in float32 {errors.in_float32:.1e}; draws: {draws}"
    )
    return errors.are_small


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--file", help="a Python file with more workloads")
    options = parser.parse_args()
    every = workloads.add_from(options.file) if options.file else list(workloads.TRAINING)
    verdicts = [agrees(name) for name in options.names or every]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
