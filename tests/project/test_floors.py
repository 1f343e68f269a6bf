"""Imports inside core go one way: down its floors, and never in a cycle."""

import ast
import graphlib
import importlib.util
import itertools

import pytest

from support.project import FOLDERS, ROOT, source_files

# From the ground up. The public modules stand on these, and the root package on those.
FLOORS = [
    {"_types", "_extras", "_heartbeat", "_ranks", "_text", "_threads"},
    {"_engine"},
    {"_primitives"},
    {"_planner"},
    {"_codegen"},
    {"_backends"},
    {"_ops"},
    {"_methods"},
    {"_tensor"},
    {"_sparse_refusals"},
    {"_compile", "_in_place", "_out", "_out_functions", "_settings", "_sparse", "_sparse_creation"},
]
TENSOR_FOR_TYPES = "from singe._tensor import Tensor"


def core_sources():
    """The text of each file, by its module's name. A package's ends in `.__init__`."""
    return {
        ".".join(installed.with_suffix("").parts): path.read_text(encoding="utf-8")
        for installed, path in source_files().items()
        if path.suffix == ".py" and path.is_relative_to(ROOT / "core")
    }


def imported_names(node, package):
    """What is imported at any depth, or by a string. Only annotations may name Tensor freely."""
    children = ast.iter_child_nodes(node)
    match node:
        case ast.Import(names):
            yield from (alias.name for alias in names)
        case ast.ImportFrom(module, names, level):
            base = importlib.util.resolve_name("." * level + (module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in names)
        case ast.Call(function, [ast.Constant(str(name)), *_]):
            if ast.unparse(function).endswith(("import_module", "__import__")):
                yield name
        case ast.If(ast.Name("TYPE_CHECKING"), body, others):
            children = [*(each for each in body if ast.unparse(each) != TENSOR_FOR_TYPES), *others]
    for child in children:
        yield from imported_names(child, package)


def file_of(name, files):
    """The file of core that an import of `name` reads from, or None if it is outside core."""
    if name.partition(".")[2].partition(".")[0] in FOLDERS:
        return None
    while name:
        if found := {name, f"{name}.__init__"} & files:
            return found.pop()
        name = name.rpartition(".")[0]
    return None


def import_graph(sources):
    graph = {}
    for file, source in sources.items():
        names = imported_names(ast.parse(source), file.rpartition(".")[0])
        graph[file] = {file_of(name, sources.keys()) for name in names} - {None, file}
    return graph


def floor_of(file):
    top = file.split(".")[1]
    if top == "__init__":
        return len(FLOORS) + 1
    if not top.startswith("_"):
        return len(FLOORS)
    floors = [number for number, members in enumerate(FLOORS) if top in members]
    assert floors, f"give {top} a place in FLOORS"
    return floors[0]


def upward_imports(graph):
    return {(file, to) for file in graph for to in graph[file] if floor_of(to) > floor_of(file)}


def a_cycle(graph):
    """The imports that make up one cycle, if there is any."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(itertools.pairwise(reversed(error.args[1])))
    return set()


@pytest.fixture(scope="module")
def graph():
    return import_graph(core_sources())


def test_no_file_imports_from_a_floor_above_its_own(graph):
    assert not upward_imports(graph)


def test_no_files_import_each_other(graph):
    assert not a_cycle(graph)


def with_planted(graph, file, source):
    planted = import_graph(dict.fromkeys(graph, "") | {file: source})
    return graph | {file: graph[file] | planted[file]}


@pytest.mark.parametrize(
    "source, reached",
    [
        ("import singe\nsinge.where", "singe.__init__"),
        ("from singe import where", "singe.__init__"),
        ("from singe import linalg", "singe.linalg"),
        ("def late():\n from singe._ops import creation", "singe._ops.creation"),
        ("from .._planner.graph import Graph", "singe._planner.graph"),
        ("importlib.import_module('singe._backends.cpu')", "singe._backends.cpu.__init__"),
        ("if TYPE_CHECKING:\n from singe._codegen.body import Body", "singe._codegen.body"),
        (TENSOR_FOR_TYPES, "singe._tensor"),
    ],
)
def test_a_planted_upward_import_is_found(graph, source, reached):
    file = "singe._primitives.base"
    assert upward_imports(with_planted(graph, file, source)) == {(file, reached)}


@pytest.mark.parametrize(
    "file, imported",
    [
        ("singe._ops.creation", "singe._ops.reductions"),
        ("singe._backends.cuda.memory", "singe._backends.cuda.backend"),
    ],
)
def test_a_planted_cycle_within_a_floor_is_found(graph, file, imported):
    assert (file, imported) in a_cycle(with_planted(graph, file, f"def f():\n import {imported}"))
