"""The wheel, built from the sdist and installed away from the checkout."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import singe
from support.project import FOLDERS, PACKAGES, PYPROJECT, ROOT, source_files

EXTRAS = PYPROJECT["project"]["optional-dependencies"]
TRAINING = """
import singe
from singe import nn, optim
from singe.data import DataLoader, Subset
from singe.examples import mnist
from singe.trainer import Accuracy, Learner

singe.manual_seed(0)
model = nn.Sequential(nn.Flatten(), nn.Linear(784, 10))
loader = DataLoader(Subset(mnist.digits("train"), range(512)), 64)
learner = Learner(
    model, optim.Adam(model.parameters(), 0.01), mnist.step, metrics=[Accuracy()],
    device="cpu", jit=True, directory=None, progress=False,
)
accuracy = learner.fit(loader, epochs=3)["train/accuracy"][-1]
print(singe.__file__, accuracy, sep="\\n")
"""


def run(*command, folder):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    process = subprocess.run(command, cwd=folder, env=inherited, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def build(kind, source):
    call = f"from setuptools import build_meta; build_meta.build_{kind}('dist')"
    run(sys.executable, "-c", call, folder=source)
    (built,) = (source / "dist").iterdir()
    return built


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from a copy, since setuptools leaves files behind and packs those that it finds."""
    copy, unpacked = tmp_path_factory.mktemp("copy"), tmp_path_factory.mktemp("unpacked")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    shutil.unpack_archive(build("sdist", copy), unpacked)
    return build("wheel", *unpacked.iterdir())


@pytest.fixture(scope="module")
def scripts(wheel, tmp_path_factory):
    """The programs of a new environment, which has the wheel and borrows all else but PyTorch."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    scripts = Path(paths["scripts"])
    offline = ["--offline", "--no-cache", "--no-deps", "--python", home]
    run(sys.executable, "-m", "uv", "pip", "install", *offline, wheel, folder=home)
    # The .pth files in a borrowed folder are not read, so an editable singe there stays unseen.
    lines = [*site.getsitepackages(), "import sys; sys.modules['torch'] = None"]
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(lines))
    return scripts


def test_every_package_is_listed():
    modules = (path for path in source_files() if path.suffix == ".py")
    assert sorted(PACKAGES) == sorted({".".join(path.parent.parts) for path in modules})


def test_the_wheel_holds_every_source_and_data_file(wheel):
    with zipfile.ZipFile(wheel) as archive:
        packed = {Path(name) for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == set(source_files())
    assert {".py", ".h", ".npz", ".typed"} <= {path.suffix for path in packed}


def test_the_installed_command_runs(scripts, tmp_path):
    assert run(scripts / "singe", "--version", folder=tmp_path) == [f"singe {singe.__version__}"]
    assert any(line.startswith("cpu") for line in run(scripts / "singe", "info", folder=tmp_path))


def test_the_installed_package_trains_beside_a_users_modules(scripts, tmp_path):
    for folder in FOLDERS:
        (tmp_path / f"{folder}.py").write_text("raise SystemExit('the wrong module was loaded')")
    *_, origin, accuracy = run(scripts / "python", "-c", TRAINING, folder=tmp_path)
    assert Path(origin).is_relative_to(scripts.parent)
    assert float(accuracy) > 0.8


def test_extras_are_spelled_out_since_an_index_may_have_another_singe():
    def packages(*extras):
        return {re.match(r"[\w-]+", each)[0] for extra in extras for each in EXTRAS[extra]}

    assert "singe" not in packages(*EXTRAS)
    features = set(EXTRAS) - {"all", "dev", "docs", "cuda12", "cuda13"}
    assert set(EXTRAS["all"]) == {each for extra in features for each in EXTRAS[extra]}
    assert packages("audio") < packages("whisper") and packages("all", "docs") < packages("dev")


def test_no_text_advises_installing_singe_by_name():
    texts = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *source_files().values()]
    advice = re.compile(rb"pip install ['\"]?singe(?![-/\w])")
    assert not [path for path in texts if advice.search(path.read_bytes())]
