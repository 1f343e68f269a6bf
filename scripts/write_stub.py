"""Write core/_out_functions.pyi: each function's own signature and docstring, with `out` added.

python scripts/write_stub.py
"""

import ast
import functools
import inspect
import subprocess
import sys
import textwrap
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from singe import _out_functions

STUB = Path(__file__).parents[1] / "core" / "_out_functions.pyi"
HEADER = "# Written by scripts/write_stub.py. Edit the functions in _ops/, and run that."
# The type of `out`, by what the function returns. Other results are tuples of tensors.
OUT_TYPES = {"Tensor": "Tensor", "Any": "Tensor | Sequence[Tensor]", "bool": None}


def definition(name: str, function: Callable[..., Any]) -> ast.FunctionDef:
    """The signature of `function`, with `out` and without a body."""
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(node, ast.FunctionDef) and node.returns
    if out := OUT_TYPES.get(ast.unparse(node.returns), "Sequence[Tensor]"):
        node.args.kwonlyargs.append(ast.arg("out", ast.parse(f"{out} | None", mode="eval").body))
        node.args.kw_defaults.append(ast.Constant(None))
    node.name, node.decorator_list, node.body = name, [], [ast.Expr(ast.Constant(...))]
    return node


def definitions(name: str, function: Callable[..., Any]) -> list[ast.FunctionDef]:
    """One for each overload. The first has the docstring's summary, for editors to show."""
    overloads = typing.get_overloads(function)
    nodes = [definition(name, each) for each in overloads or [function]]
    for node in nodes:
        node.decorator_list = [ast.Name("overload")] if overloads else []
    nodes[0].body = [ast.Expr(ast.Constant(str(function.__doc__).partition("\n")[0]))]
    return nodes


@functools.cache
def origins(module: str) -> dict[str, str]:
    """The module that defines each name which `module` imports, or has as a class or an alias."""
    found = {}
    for node in ast.walk(ast.parse(inspect.getsource(sys.modules[module]))):
        match node:
            case ast.ImportFrom(str(origin), names):
                found |= {alias.name: origin for alias in names}
            case (
                ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name))
            ) if name[0].isupper():
                found[name] = module
    return found


def statements() -> Iterator[str]:
    """The imports, and then the functions. A second name for a function is an assignment."""
    imports = {"from collections.abc import Sequence", "from typing import overload"}
    first_names: dict[Callable[..., Any], str] = {}
    body = []
    for name, function in sorted(vars(_out_functions)["_PLAIN"].items()):
        if (first := first_names.setdefault(function, name)) != name:
            body.append(f"{name} = {first}")
            continue
        known = origins(function.__module__)
        for node in definitions(name, function):
            used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
            imports |= {f"from {known[each]} import {each}" for each in used & known.keys()}
            body.append(ast.unparse(node))
    yield from sorted(imports)
    yield from body


def stub() -> str:
    text = "\n".join([HEADER, "", *statements()])
    for command in (["check", "--select=I", "--fix-only"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", f"--stdin-filename={STUB}"]
        text = subprocess.check_output(ruff, input=text, encoding="utf-8", cwd=STUB.parent)
    return text


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
