"""The trainer's files stand on each other in one order, and keep out of the Learner's privates."""

import ast
import graphlib

from support.project import ROOT


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(["singe", *parts]).removesuffix(".__init__")


TREES = {module_name(path): ast.parse(path.read_bytes()) for path in ROOT.glob("trainer/**/*.py")}


def imported(tree):
    """At any depth, so also inside a function or under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in names)


IMPORTS = {name: TREES.keys() & imported(tree) for name, tree in TREES.items()}


def test_there_is_no_import_cycle():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert order[-2:] == ["singe.trainer._learner", "singe.trainer"]


def test_only_the_learner_reads_its_private_fields():
    def private_reads(tree, owners):
        return {
            node.attr
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute)
            and node.attr.startswith("_")
            and ast.unparse(node.value).rpartition(".")[2].lstrip("_") in owners
        }

    assert "_parts" in private_reads(TREES["singe.trainer._learner"], {"self"})
    for name, tree in TREES.items():
        assert not private_reads(tree, {"learner", "state"}), name
