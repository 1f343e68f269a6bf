"""LoRA (Hu et al., 2021): fine-tuning a frozen Linear through a small, low-rank correction."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Iterator

import singe
from singe import Tensor
from singe._types.dtypes import wide
from singe.nn import functional as F
from singe.nn._layers.linear import Linear, reset_affine
from singe.nn._module import Module
from singe.nn._parameter import Parameter

__all__ = ["LoRALinear", "add_lora", "lora_state_dict", "merge_lora"]


class LoRALinear(Module):
    """base(x) + dropout(x) @ lora_A.T @ lora_B.T * alpha / rank.

    It starts equal to `base`. The factors, (rank, in_features) and (out_features, rank), are kept
    in at least 32 bits, whatever the base's dtype.

    Args:
        base: The `Linear` to correct, which is frozen.
        rank: The width between the two factors.
        alpha: The correction's scale; by default `rank`.
        dropout: The dropout of the correction's input.
    """

    def __init__(
        self, base: Linear, rank: int = 8, alpha: float | None = None, dropout: float = 0.0
    ) -> None:
        super().__init__()
        if not isinstance(base, Linear):
            raise TypeError(f"LoRALinear wraps a Linear, not {type(base).__name__}; see add_lora")
        if rank < 1 or not 0 <= dropout < 1:
            raise ValueError(f"LoRA needs rank >= 1 and 0 <= dropout < 1, not {rank} and {dropout}")
        self.out_features, self.in_features = base.weight.shape
        self.rank, self.dropout = rank, dropout
        self.alpha = rank if alpha is None else alpha
        dtype = wide(base.weight.dtype)
        self.lora_A = Parameter(base.weight.new_empty(rank, self.in_features, dtype=dtype))
        self.lora_B = Parameter(base.weight.new_zeros(self.out_features, rank, dtype=dtype))
        reset_affine(self.lora_A, None)
        self.base = base.requires_grad_(False)
        self.training = base.training

    @property
    def weight(self) -> Tensor:
        """The corrected matrix, for a parent that reads a layer's weight and never calls it."""
        with singe.autocast(self.lora_A.device.type, enabled=False):
            correction = self.lora_B @ self.lora_A * (self.alpha / self.rank)
        return (self.base.weight + correction).to(self.base.weight.dtype)

    @property
    def bias(self) -> Tensor | None:
        """The base layer's."""
        return self.base.bias

    def forward(self, input: Tensor) -> Tensor:
        kept = F.dropout(input, self.dropout, self.training)
        narrow = F.linear(kept, self.lora_A.to(input.dtype))
        correction = F.linear(narrow * (self.alpha / self.rank), self.lora_B.to(input.dtype))
        return self.base(input) + correction

    def merge(self) -> Linear:
        """The base layer, with the correction moved into its weight.

        That weight is a new Parameter, so any layer that was tied to the old one is unaffected.
        """
        self._check_mergeable()
        self.base.weight = Parameter(self.weight.detach(), self.base.weight.requires_grad)
        self.lora_B.data.zero_()
        return self.base

    def _check_mergeable(self) -> None:
        if hasattr(self.base, "weight_quantized"):
            raise TypeError(
                "a quantized weight can't take in LoRA's correction; keep the two apart, or load "
                "lora_state_dict() into the float model, merge there, and quantize that"
            )
        if not isinstance(self.base.weight, Parameter):
            raise TypeError(
                "a weight that is computed, as by weight_norm or fake_quantize_module, can't take "
                "in LoRA's correction; make it a plain Parameter before merging"
            )


def add_lora(
    model: Module,
    rank: int = 8,
    alpha: float | None = None,
    dropout: float = 0.0,
    *,
    targets: str | Iterable[str] = "*",
) -> Module:
    """Wrap the model's Linear layers in LoRALinear, and freeze all else. Returns `model`.

    A target matches the end of a layer's dotted name and may hold wildcards, as "query" or
    "decoder.*.mlp.*" do. Make the optimizer afterwards.
    """
    linears = {name: layer for name, _, layer in _places(model) if isinstance(layer, Linear)}
    patterns = [targets] if isinstance(targets, str) else list(targets)
    chosen: dict[Linear, None] = {}  # a set in a fixed order, so that a seed fixes the factors
    for target in patterns or [""]:  # "" matches nothing, so no targets is an error too
        names = [name for name in linears if fnmatch.fnmatchcase(f".{name}", f"*.{target}")]
        if not names:
            raise ValueError(
                f"no Linear inside this {type(model).__name__} matches {target!r}; "
                f"the names of those without LoRA begin {list(linears)[:8]}"
            )
        chosen |= dict.fromkeys(linears[name] for name in names)
    _replace(model, {layer: LoRALinear(layer, rank, alpha, dropout) for layer in chosen})
    factors = set(_factors(model).values())
    for parameter in model.parameters():
        if parameter not in factors:
            parameter.requires_grad_(False).grad = None
    return model


def merge_lora(model: Module) -> Module:
    """Turn each LoRALinear back into its Linear, with what it has learned. Returns the model."""
    if isinstance(model, LoRALinear):
        return model.merge()
    layers = [each for each in model.modules() if isinstance(each, LoRALinear)]
    for layer in layers:  # first, so that an error leaves the model as it was
        layer._check_mergeable()
    _replace(model, {layer: layer.merge() for layer in layers})
    return model


def lora_state_dict(model: Module) -> dict[str, Tensor]:
    """Only the LoRA factors. After the same `add_lora`, load them with `strict=False`."""
    return {name: factor.detach() for name, factor in _factors(model).items()}


def _factors(model: Module) -> dict[str, Parameter]:
    named = model.named_parameters()
    return {name: each for name, each in named if name.split(".")[-1] in ("lora_A", "lora_B")}


def _places(model: Module) -> Iterator[tuple[str, Module, Module]]:
    """Each submodule's dotted name, its parent and itself, but for those inside a LoRALinear."""
    for name, module in list(model.named_modules(remove_duplicate=False))[1:]:
        parent = model.get_submodule(name.rpartition(".")[0])
        if not isinstance(parent, LoRALinear):
            yield name, parent, module


def _replace(model: Module, replacements: dict[Module, Module]) -> None:
    for name, parent, module in list(_places(model)):
        if module in replacements:
            parent.add_module(name.rpartition(".")[2], replacements[module])
