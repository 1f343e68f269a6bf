"""All that the kernels' tests need of singe's insides: to compile, list, watch and break them."""

import contextlib
import dataclasses
import gc
from unittest import mock

import singe
import singe.utils.checkpoint
from singe._backends.cpu import backend
from singe._backends.cpu.compiler import find_compiler
from singe._codegen import lowering
from singe._engine.backend import backend_of
from singe._engine.dispatch import apply
from singe._engine.op import Op
from singe._primitives import elementwise
from singe._primitives.base import Fusible
from singe._primitives.elementwise import Elementwise
from singe._primitives.reduce import Combiner, Reduce
from singe._types.dtypes import KINDS
from singe.record.onnx._export.rules.elementwise import _EXACT_QUOTIENT

DTYPES = {dtype.name: dtype for dtype in KINDS}
HAS_COMPILER = find_compiler() is not None


@contextlib.contextmanager
def compiling(device="cpu"):
    """A block in which every plan is new, and is compiled however small it is."""
    plans = backend_of(singe.device(device)).plans
    plans.clear()
    try:
        with mock.patch.object(backend, "COMPILE_FROM", 0):
            yield
    finally:
        plans.clear()


def unchecked(name, *operands):
    """An elementwise primitive, without its function's check for a zero divisor."""
    return apply(getattr(elementwise, name), *operands)


def _instances(kind):
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def _subclasses(cls):
    return [each for child in cls.__subclasses__() for each in (child, *_subclasses(child))]


def _emitting_classes():
    found = (cls for cls in _subclasses(Op) if cls.__module__.startswith("singe"))
    return [cls for cls in found if getattr(cls, "emit", Fusible.emit) is not Fusible.emit]


def _name(op):
    if isinstance(op, Elementwise):
        return "clamp_max" if op is elementwise.CLAMP_MAX else op.name  # two are called clamp
    return f"unrolled {op.name}" if isinstance(op, Reduce) else type(op).__name__


def expressions():
    """Each elementwise primitive's name, with the dtypes that it computes in."""

    def computes_in(op, dtype):
        x, mask = singe.empty(1, dtype=dtype)._spec, singe.empty(1, dtype=singe.bool)._spec
        operands = (mask, x, x) if op.name == "where" else (x, x)
        try:
            return op.operand_dtypes(operands)[-1] == dtype
        except RuntimeError:
            return False

    ops = [op for op in _instances(Elementwise) if op is not _EXACT_QUOTIENT]  # only for files
    assert len({_name(op) for op in ops}) == len(ops), "one would hide another of its name"
    return {_name(op): {k for k, dtype in DTYPES.items() if computes_in(op, dtype)} for op in ops}


def others():
    """The name of each other primitive that writes C, and of each use of a combiner.

    Only a GPU has a FaultCheck or a HasFault, which the tests of deferral and of the guard run,
    or a Lookup, which test_few_rows.py does.
    """
    classes = [cls for cls in _emitting_classes() if not issubclass(cls, Elementwise | Reduce)]
    uses, combiners = ("unrolled", "total", "scatter"), _instances(Combiner)
    concrete = {cls.__name__ for cls in classes if "emit" in vars(cls) or not cls.__subclasses__()}
    return concrete - {"View", "FaultCheck", "HasFault", "Lookup"} | {
        f"{use} {each.name}" for use in uses for each in combiners
    }


@contextlib.contextmanager
def _intercepting(change):
    """`change(name, dtype, expression)` gives the C that each primitive writes."""

    def emitting(emit):
        def intercepted(op, body, node, at):
            dtype = (node.inputs[-1] if isinstance(op, Elementwise) else node).spec.dtype
            return change(_name(op), dtype.name, emit(op, body, node, at))

        return intercepted

    def combining(use, dtype, combiner):
        c = change(f"{use} {combiner.name}", dtype.name, combiner.c)
        return Combiner(combiner.name, combiner.numpy, c, combiner.identity)

    def total(name, dtype, combiner, term):
        return make_total(name, dtype, combining("total", dtype, combiner), term)

    def update(node, *others):
        op = node.op
        if op.combiner:
            node.op = dataclasses.replace(
                op, combiner=combining("scatter", node.spec.dtype, op.combiner)
            )
        try:
            return lower_update(node, *others)
        finally:
            node.op = op

    make_total, lower_update = lowering.Total, lowering._lower_update
    with contextlib.ExitStack() as stack:
        for cls in _emitting_classes():
            if "emit" in vars(cls):
                stack.enter_context(mock.patch.object(cls, "emit", emitting(cls.emit)))
        stack.enter_context(mock.patch.multiple(lowering, Total=total, _lower_update=update))
        yield


@contextlib.contextmanager
def watching():
    """Gives a set that comes to hold the name and dtype of each primitive that writes C."""
    seen = set()
    with _intercepting(lambda name, dtype, c: seen.add((name, dtype)) or c):
        yield seen


def sabotaging(names, wrong):
    """A block in which these primitives write `wrong` around their expressions."""
    return _intercepting(lambda name, dtype, c: wrong.format(c) if name in names else c)
