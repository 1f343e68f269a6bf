"""Sphinx's settings for `scripts/docs`. Its source is the whole checkout, so all links hold."""

import re
import shutil
import sys
from pathlib import Path
from typing import Any

from pygments.lexers import TextLexer

import singe

sys.path.append(str(Path(__file__).parent))

project, release = "singe", singe.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "api_pages"]
root_doc = "README"
include_patterns = ["*.md", "docs/**", "examples/*.md"]
exclude_patterns = [".*", "build", "runs"]
html_theme, html_title = "furo", f"singe {release}"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
smartquotes_action = "D"  # only dashes, since "same" is a string to type

default_role = "py:obj"
add_module_names = autosummary_generate = autodoc_inherit_docstrings = napoleon_use_param = False
autoclass_content, autodoc_typehints = "both", "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def add_contents(app: Any, name: str, source: list[str]) -> None:
    """The sidebar has the README's pages, in the order of its table."""
    if name == root_doc:
        pages = re.findall(r"\]\(([\w/]+)\.md\)", source[0].partition("## Manual")[2])
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *pages, "```"])


def add_front_page(app: Any, error: Exception | None) -> None:
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app: Any) -> None:
    app.add_lexer("output", TextLexer)
    app.connect("source-read", add_contents)
    app.connect("build-finished", add_front_page)
