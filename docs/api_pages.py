"""A Sphinx extension that writes a page for each module that docs/reference.md lists."""

import importlib
import inspect
import re
import shutil
import textwrap
from collections.abc import Iterator
from typing import Any

LISTED = re.compile(r"^\| `(singe[\w.]*)` \|", re.MULTILINE)
INDENTED_BLOCK = re.compile(r"((?<=\n\n)(?: {4}.*\n)+)")


def write_pages(app: Any) -> None:
    folder = app.srcdir / "docs/api"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    indexed: set[type] = set()
    for name in LISTED.findall((folder.parent / "reference.md").read_text(encoding="utf-8")):
        page = "\n\n".join(page_of(name, indexed))
        (folder / f"{name}.rst").write_text(page, encoding="utf-8")


def page_of(name: str, indexed: set[type]) -> Iterator[str]:
    module = importlib.import_module(name)
    found = {key: getattr(module, key) for key in sorted(dir(module), key=str.lower)}
    public = {key: each for key, each in found.items() if key[0] != "_" and callable(each)}
    yield f"{name}\n{'=' * len(name)}"
    yield f".. automodule:: {name}"
    yield ".. autosummary::\n   :signatures: none\n\n" + textwrap.indent("\n".join(public), "   ")
    for key, each in public.items():
        if not inspect.isclass(each):
            yield f".. autofunction:: {key}"
        elif each in indexed or (key != each.__name__ and each.__name__ in public):  # an alias
            yield f".. autoclass:: {key}\n   :no-index:"
        else:
            indexed.add(each)
            yield class_entry(key, each)


def class_entry(name: str, cls: type) -> str:
    """A class shows what it has from private bases. A public base has an entry of its own."""
    public = [base for base in cls.__mro__[1:] if is_public(base)]
    shown_elsewhere = ", ".join(sorted({each.__name__ for base in public for each in base.__mro__}))
    return f".. autoclass:: {name}\n   :members:\n   :inherited-members: {shown_elsewhere}"


def is_public(cls: type) -> bool:
    package = importlib.import_module(cls.__module__.partition("._")[0])
    return cls.__name__[0] != "_" and getattr(package, cls.__name__, None) is cls


def link_modules(app: Any, name: str, source: list[str]) -> None:
    if name == "docs/reference":
        pages = [f"api/{module}" for module in LISTED.findall(source[0])]
        source[0] = LISTED.sub(r"| [`\1`](api/\1.rst) |", source[0])
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *pages, "```"])


def as_restructured(app: Any, kind: str, name: str, thing: Any, _: Any, lines: list[str]) -> None:
    """Docstrings are plain text: an indented block is a formula, and a star is no emphasis."""
    parts = INDENTED_BLOCK.split("\n".join([*lines, ""]))
    parts[::2] = map(escaped, parts[::2])
    parts[1::2] = (f".. code-block:: text\n\n{block}" for block in parts[1::2])
    lines[:] = "".join(parts).splitlines()


def escaped(prose: str) -> str:
    parts = re.split(r"(`[^`]+`)", prose)
    parts[::2] = (re.sub(r"[*|]|_\b", r"\\\g<0>", text) for text in parts[::2])
    return "".join(parts)


def setup(app: Any) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("source-read", link_modules)
    app.connect("autodoc-process-docstring", as_restructured, priority=100)  # before Napoleon
