"""Lets a layer's product apply the GELU that follows it, which saves a pass over its result.

cuBLASLt has only the tanh form. Its epilogues for gradients are slower than our own kernels.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from singe._engine.op import Call, checked
from singe._planner.node import Node
from singe._planner.spelled_out import is_call_of
from singe._primitives.gelu import AffineGelu, gelu
from singe._primitives.matmul import AFFINE, Affine, Matmul
from singe._primitives.views import Reshape
from singe._types import dtypes


def may_be_an_epilogue(call: Call) -> bool:
    """cuBLASLt's tanh is too rough for 32 bits."""
    is_tanh_gelu = is_call_of(call, gelu) and not call.op.statics["is_exact"]  # type: ignore[attr-defined]
    return is_tanh_gelu and call.device.is_accelerator and call.output.dtype in dtypes.HALVES


def fuse_epilogues(
    nodes: Sequence[Node], gelus: Mapping[Node, Node], supports: Callable[[Call], bool]
) -> None:
    """Change some of the `nodes` in place. `gelus` has each GELU's operand, by its result."""
    readers = defaultdict(list)
    for node in nodes:
        for operand in node.inputs:
            readers[operand].append(node)

    def goes_to_products(node: Node) -> bool:
        """If a kernel of ours reads it, that computes the GELU at no cost."""
        return bool(readers[node]) and all(
            goes_to_products(each) if each.call.op.is_view else isinstance(each.op, Matmul | Affine)
            for each in readers[node]
        )

    for result, operand in gelus.items():
        product = operand.inputs[0] if isinstance(operand.op, Reshape) else operand
        if product.op is AFFINE and goes_to_products(result):
            call = checked(AffineGelu(), *product.call.inputs)
            if supports(call):
                _fuse(product, result, call)


def _fuse(product: Node, result: Node, call: Call) -> None:
    """The product gets a second result, and the GELU's old one becomes a view of that."""
    (replaced,) = result.inputs  # the same in float32, whose number is free now
    activated = Node(replaced.number, product.spec, call.op, product.inputs)
    for node in (siblings := (product, activated)):
        node.op, node.call, node.siblings, node.entry = call.op, call, siblings, product.entry
    result.call = checked(Reshape(result.spec.shape), activated.spec)
    result.op, result.inputs = result.call.op, (activated,)
