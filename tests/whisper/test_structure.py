import ast
import graphlib

from support.project import ROOT

PACKAGE = "singe.models.whisper"


def imported_by(path):
    """The package's modules that a file imports anywhere, as in functions or for types alone."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            names.append(node.module)
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    inner = {name.removeprefix(PACKAGE) for name in names if name.startswith(PACKAGE)}
    return {name.lstrip(".") or "__init__" for name in inner}


def test_there_are_no_import_cycles():
    graph = {path.stem: imported_by(path) for path in ROOT.glob("models/whisper/*.py")}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # which raises on a cycle
    assert order[-2:] == ["_model", "__init__"]
