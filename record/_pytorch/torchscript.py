"""Give the modules of a TorchScript archive the shape of ordinary saved modules."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from singe.record._stand_in import StandIn
from singe.record._stored import StoredTensor

_CLASS = re.compile(r"^class (\w+)\(Module\):\n((?:  __\w+__ = \[.*\n)*)", re.MULTILINE)
_LIST = re.compile(r"^  __(\w+)__ = \[(.*)", re.MULTILINE)


def sort_attributes(objects: Iterable[StandIn], read_code: Callable[[str], str]) -> None:
    """Split each module's attributes into parameters, buffers and submodules.

    The pickle doesn't tell a buffer from any other tensor. The archive's code lists them, and
    is searched as text.
    """

    @cache
    def declarations(module: str) -> dict[str, dict[str, list[str]]]:
        return {
            name: {kind: re.findall(r'"([^"]*)"', names) for kind, names in _LIST.findall(body)}
            for name, body in _CLASS.findall(read_code(f"code/{module.replace('.', '/')}.py"))
        }

    for stand_in in objects:
        module, _, name = stand_in.saved_class.rpartition(".")
        attributes = vars(stand_in)
        declared = declarations(module).get(name) if module.startswith("__torch__") else None
        if declared is None or not attributes or "_modules" in attributes:
            continue
        tensors = {key: v for key, v in attributes.items() if isinstance(v, StoredTensor)}
        attributes.update(
            _parameters={key: tensors.get(key) for key in declared.get("parameters", ())},
            # Early versions listed no buffers, and counted every tensor.
            _buffers={key: tensors.get(key) for key in declared.get("buffers", tensors)},
            _modules={key: v for key, v in attributes.items() if isinstance(v, StandIn)},
        )
