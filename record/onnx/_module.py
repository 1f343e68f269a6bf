"""`load_onnx`, and the module that it gives."""

from __future__ import annotations

from typing import Any

import singe
from singe import Tensor, nn
from singe.record._errors import RecordError
from singe.record.onnx._inputs import checked, matched
from singe.record.onnx._model import Model
from singe.record.onnx._protos import Source
from singe.record.onnx._run import run_graph
from singe.record.onnx._values import placed


def load_onnx(source: Source) -> OnnxModule:
    """A trainable module from an ONNX file or an `onnx.ModelProto`.

    Raises RecordError if the model is damaged, or lists all in it that is unsupported.
    """
    model = Model(source)
    if model.unsupported:
        lines = "".join(f"\n  {line}" for line in model.unsupported)
        raise RecordError(f"{model.name}: singe can't run these unsupported parts:{lines}")
    return OnnxModule(model)


class OnnxModule(nn.Module):
    """An imported graph, made by `load_onnx`. Its state has the names of the file's initializers.

    `input_names` and `output_names` give the order of its arguments and results.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.input_names = tuple(model.inputs)
        self.output_names = tuple(name for name, _ in model.outputs)
        self._graph, self._inputs = model.graph, model.inputs
        self._paths: dict[str, str] = {}
        # It follows `to`, even in a model that has no weights.
        self.register_buffer("_placement", singe.zeros(0), persistent=False)
        for name, tensor in model.parameters.items():
            self._attach(name, nn.Parameter(tensor))
        for name, tensor in model.buffers.items():
            self._attach(name, nn.Buffer(tensor))

    def _attach(self, name: str, tensor: Tensor) -> None:
        """Put "a.b.weight" in the submodule "a.b". A part that is taken gains an underscore."""
        *parents, leaf = (part or "_" for part in name.split("."))
        owner: nn.Module = self
        path = []
        for part in parents:
            while hasattr(owner, part) and part not in owner._modules:
                part += "_"
            if part not in owner._modules:
                owner.add_module(part, nn.Module())
            owner = getattr(owner, part)
            path.append(part)
        while hasattr(owner, leaf) or leaf == "forward":
            leaf += "_"
        setattr(owner, leaf, tensor)
        self._paths[name] = ".".join([*path, leaf])

    def forward(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Run the graph on tensors or NumPy arrays, given by position or by name."""
        given = matched(self._inputs, args, kwargs)
        state = {name: self.get_parameter(path) for name, path in self._paths.items()}
        tensors = (x for x in (*state.values(), *given.values()) if isinstance(x, Tensor))
        device = next(tensors, self._placement).device
        inputs = [
            checked(name, given.get(name), declared, device, self._placement.dtype)
            for name, declared in self._inputs.items()
        ]
        outputs = (placed(each, device) for each in run_graph(self._graph, inputs, device, state))
        # A write to a result must not reach an input, a weight or a constant.
        return tuple(_copied(each) for each in outputs)


def _copied(value: Any) -> Any:
    if isinstance(value, list):
        return [each.clone() for each in value]
    return None if value is None else value.clone()
