"""The C++ compiler as other machines have it: broken, shared, interrupted or short of room."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import singe
from singe._backends.cpu import compiler
from singe._engine.backend import backend_of

REAL = compiler.find_compiler()
SOURCE = 'extern "C" int answer() { return 42; }'
pytestmark = pytest.mark.skipif(REAL is None, reason="there is no C++ compiler")


@pytest.fixture
def use_script(tmp_path, monkeypatch):
    """Makes a shell script the compiler, as a new process would find it."""

    def use(text):
        (script := tmp_path / "c++").write_text(f"#!/bin/sh\n{text}\n")
        script.chmod(0o755)
        monkeypatch.setenv("CXX", str(script))
        compiler._working_compiler.cache_clear()

    monkeypatch.setenv("SINGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    yield use
    compiler._working_compiler.cache_clear()


@pytest.mark.parametrize(
    "script",
    [
        r"printf 'install the tools \377' >&2; exit 1",
        "exit 0",
        f'case "$*" in *" -o "*) echo "no linker" >&2; exit 1;; esac; exec {REAL} "$@"',
        f'exec {REAL} -c "$@"',  # as a cross-compiler does, it builds what can't be loaded
    ],
    ids=["stub", "silent", "no linker", "other machine"],
)
def test_jit_warns_and_runs_on_numpy_if_the_compiler_does_not_work(use_script, script, tmp_path):
    use_script(script)
    backend_of(singe.device("cpu")).plans.clear()
    with pytest.warns(UserWarning, match="runs on NumPy.*Set CXX"):
        assert singe.jit(lambda x: (x * 3).amin())(singe.ones(1 << 20)).item() == 3
    backend_of(singe.device("cpu")).plans.clear()


def test_a_small_plan_starts_no_compiler(use_script, tmp_path):
    use_script("touch started")
    assert singe.jit(lambda x: x.tan().sum())(singe.zeros(37)).item() == 0
    assert not (tmp_path / "started").exists()


def test_source_that_is_wrong_raises(use_script):
    use_script(f'exec {REAL} "$@"')
    with pytest.raises(compiler.CompilerError, match="nonsense"):
        compiler.load("nonsense")


def test_a_cached_library_that_does_not_load_is_built_again(use_script, tmp_path):
    use_script(f'exec {REAL} "$@"')
    compiler.load(SOURCE)
    (entry,) = (tmp_path / "cache" / "cpu").iterdir()
    key = f"{compiler._working_compiler()._target} {SOURCE}"
    compiler.diskcache.write("cpu", key, b"sound, but for another system")
    assert compiler.load(SOURCE).answer() == 42
    assert entry.stat().st_size > 1000


def test_processors_share_no_entries(use_script, tmp_path):
    for instructions, entries in (("OLD", 1), ("OLD", 1), ("NEW", 2)):
        use_script(f'exec {REAL} -D__{instructions}__ "$@"')
        compiler.load(SOURCE)
        assert len(list((tmp_path / "cache" / "cpu").iterdir())) == entries


def test_a_temporary_folder_that_fills_up_gives_way_to_the_cache(use_script, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    use_script(f'case "$*" in *{temporary}*) [ -e full ] && exit 1;; esac; exec {REAL} "$@"')
    assert compiler.find_compiler()
    (tmp_path / "full").touch()
    assert compiler.load(SOURCE).answer() == 42
    assert [each.name for each in (tmp_path / "cache").iterdir()] == ["cpu"]


def test_a_full_cache_keeps_no_partial_entry(use_script, tmp_path, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    use_script(f'exec {REAL} "$@"')
    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert compiler.load(SOURCE).answer() == 42
    assert not list((tmp_path / "cache" / "cpu").iterdir())


def test_a_user_without_a_home_needs_no_cache(use_script, monkeypatch):
    def no_home():
        raise RuntimeError("Could not determine home directory.")

    use_script(f'exec {REAL} "$@"')
    monkeypatch.delenv("SINGE_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(Path, "home", no_home)
    assert compiler.load(SOURCE).answer() == 42


def test_a_compiler_that_a_scheduler_killed_is_run_again(use_script, tmp_path):
    use_script(f'[ -e killed ] || {{ touch killed; kill -TERM $$; }}; exec {REAL} "$@"')
    assert compiler.load(SOURCE).answer() == 42 and (tmp_path / "killed").exists()


def run_python(code, prefix=(), **environment):
    code = f"from singe._backends.cpu import compiler\n{code}\n"
    code += f"print(compiler.load({SOURCE!r}).answer())"
    command, env = [*prefix, sys.executable, "-c", code], os.environ | environment
    done = subprocess.run(command, env=env, capture_output=True, text=True, start_new_session=True)
    assert done.stdout == "42\n", done.stderr


def test_a_signal_to_our_process_group_misses_the_compiler(use_script):
    use_script(f'kill -{signal.SIGTERM:d} -$PPID; exec {REAL} "$@"')  # the child leads its group
    run_python("import signal; signal.signal(signal.SIGTERM, lambda *_: None)")


@pytest.mark.parametrize("variable", ["TMPDIR", "SINGE_CACHE"])
@pytest.mark.parametrize("options", ["noexec", "ro", "size=4k"])
def test_one_folder_may_be_noexec_or_read_only_or_full(use_script, tmp_path, variable, options):
    (folder := tmp_path / "mounted").mkdir()
    mount = f'mount -t tmpfs -o {options} none "$0" && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", mount, folder]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("needs the right to make a private mount")
    run_python("", prefix, **{variable: str(folder)})
