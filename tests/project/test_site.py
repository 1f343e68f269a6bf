"""The site that `scripts/docs` builds. Two modules stand for the API, which takes a minute."""

import html
import re
import shutil
import subprocess
import sys

from support.project import ROOT, source_files

LISTED = re.compile(r"^\| `(singe[\w.]*)` \|.*\n", re.MULTILINE)
SAMPLE = ("singe.optim", "singe.nn.init")
# PyTorch's second paths to what a listed module has, and the command.
UNLISTED = {
    "singe.autograd.function", "singe.backends", "singe.cli", "singe.cuda.amp",
    "singe.distributions.kl", "singe.distributions.transforms", "singe.distributions.utils",
}  # fmt: skip


def test_the_reference_lists_every_public_module():
    files = (path.with_suffix("") for path in source_files() if path.suffix == ".py")
    names = {".".join(path.parts).removesuffix(".__init__") for path in files}
    public = {name for name in names if "._" not in name and ".examples" not in name}
    assert set(LISTED.findall((ROOT / "docs/reference.md").read_text("utf-8"))) == public - UNLISTED


def test_the_site_builds_with_no_warning_and_loads_nothing_from_elsewhere(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    for page in [*ROOT.glob("*.md"), *ROOT.glob("examples/*.md")]:
        (copy := tmp_path / page.relative_to(ROOT)).parent.mkdir(exist_ok=True)
        shutil.copy(page, copy)
    reference = tmp_path / "docs/reference.md"
    sample = LISTED.sub(lambda row: row[0] * (row[1] in SAMPLE), reference.read_text("utf-8"))
    reference.write_text(sample, "utf-8")
    command = [sys.executable, "-m", "sphinx", "-q", "-W", "-c", "docs", ".", "build"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr

    site = tmp_path / "build"
    assert 'href="docs/tutorial.html"' in (site / "index.html").read_text("utf-8")
    assert 'href="api/singe.optim.html"' in (site / "docs/reference.html").read_text("utf-8")
    page = (site / "docs/api/singe.optim.html").read_text("utf-8")
    formulas = html.unescape("".join(re.findall(r"(?s)<pre>.*?</pre>", page)))
    assert "v = beta2 * v + (1 - beta2) * g**2" in formulas
    assert "<strong>amsgrad</strong>" in page and "t**beta2_decay" in page
    for file in site.rglob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]*="(https?:)?//', file.read_text("utf-8"))
