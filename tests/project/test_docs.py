"""The Python blocks of each page, run top to bottom as a reader would, and what they print."""

import doctest
import functools
import os
import re
import subprocess
import sys

import pytest

import singe
from singe._backends.cpu.compiler import find_compiler
from support.project import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r"^```output\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUNNER = """
import sys

def refuse_network(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and type(arguments[1]) is tuple):
        sys.exit("the page uses the network")

sys.addaudithook(refuse_network)
exec(compile(sys.stdin.read(), sys.argv.pop(), "exec"))
"""


def program_of(text):
    """The blocks, each on the lines that it has in the page, so that a traceback points there."""
    program = ""
    for block in BLOCK.finditer(text):
        program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n"))
        program += re.sub(f"(?m)^{block[1]}", "", block[2])
    return program


def run(page, folder):
    """Its `stdout` has the errors too, in the order that a terminal shows."""
    return subprocess.run(
        [sys.executable, "-u", "-X", "utf8", "-c", RUNNER, page],
        input=program_of(page.read_text(encoding="utf-8")), cwd=folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"},
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8",
    )  # fmt: skip


def shows(text, printed):
    """Whether the output blocks, in which ... stands for anything, are all that was printed."""
    shown = "".join(OUTPUT.findall(text))
    return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if b"```python" in page.read_bytes()], ids=lambda p: p.name
)
def test_the_page_runs(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    assert len(BLOCK.findall(text)) == text.count("```python")
    process = run(page, tmp_path)
    assert process.returncode == 0, process.stdout
    if OUTPUT.search(text) and page.name != "architecture.md":  # which needs a compiler; see below
        assert shows(text, process.stdout), process.stdout


@pytest.mark.skipif(find_compiler() is None, reason="there are no kernels without a C++ compiler")
def test_the_worked_step_prints_the_tape_plan_and_kernel_that_its_page_shows(tmp_path):
    page = ROOT / "docs/architecture.md"
    text, printed = page.read_text(encoding="utf-8"), run(page, tmp_path).stdout
    assert shows(text, printed), printed
    for right, wrong in [("exp [0]", "exp [1]"), ("map: mul", "map: div"), ("t1 * t3", "t1 + t3")]:
        assert not shows(text.replace(right, wrong), printed)


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_a_page_names_exist(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    names = re.findall(r"`([\w/]+\.py)`", text)
    files = [file for each in ("core", "record", "tests") for file in ROOT.glob(f"{each}/**/*.py")]
    assert names and not [name for name in names if not any(file.match(name) for file in files)]


def test_what_is_listed_as_missing_is():
    text = (ROOT / "docs/porting.md").read_text(encoding="utf-8")
    rows = text.partition("### What is missing")[2].partition("## From Burn")[0].splitlines()
    missing = "".join(row.split("|")[1] for row in rows if row.startswith("|"))
    names = re.findall(r"`((?:nn|optim|linalg|distributions)\.[\w.]+)`", missing)
    assert len(names) > 10
    for name in names:
        *path, last = name.split(".")
        assert not hasattr(functools.reduce(getattr, path, singe), last), name


def test_the_primitive_that_is_quoted_is_the_sources():
    (quoted,) = re.findall(r"```py\n(.*\n)```", (ROOT / "CONTRIBUTING.md").read_text("utf-8"))
    assert quoted in (ROOT / "core/_primitives/elementwise.py").read_text("utf-8")


def test_a_broken_block_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```py\nno\n```\n- so\n  ```python\n  1 / x\n  ```\n")
    error = run(page, tmp_path).stdout
    assert 'page.md", line 9' in error and "ZeroDivisionError" in error


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{path}#{anchor}"
