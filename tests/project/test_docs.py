"""The Python blocks of each page, run top to bottom as a reader would."""

import os
import re
import subprocess
import sys

import pytest

from support.project import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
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
    return subprocess.run(
        [sys.executable, "-X", "utf8", "-c", RUNNER, page],
        input=program_of(page.read_text(encoding="utf-8")), cwd=folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"},
        capture_output=True, encoding="utf-8",
    )  # fmt: skip


@pytest.mark.parametrize(
    "page", [page for page in PAGES if b"```python" in page.read_bytes()], ids=lambda p: p.name
)
def test_the_page_runs(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    assert len(BLOCK.findall(text)) == text.count("```python")
    process = run(page, tmp_path)
    assert process.returncode == 0, process.stderr


def test_a_broken_block_is_reported_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```py\nno\n```\n- so\n  ```python\n  1 / x\n  ```\n")
    error = run(page, tmp_path).stderr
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
