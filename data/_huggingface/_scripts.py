"""Datasets that a Python script defines.

`datasets` 4 and later refuse to run them. So a trusted script runs once, in a separate environment
with the last version that does, and its saved result is read with the installed one. That
environment is no sandbox.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
from datasets import DownloadMode
from datasets.data_files import DataFilesDict, sanitize_patterns

from singe.data._cache import cache_path, file_stamps, publish, scratch_beside

_CACHE_VERSION = 1
_REQUIREMENTS = ["datasets==3.6.0", "pillow", "soundfile"]
_RUNNER = """
import json, sys, datasets
if sys.version_info >= (3, 14):  # this override, which only sorts keys, no longer fits `pickle`
    del datasets.utils._dill.Pickler._batch_setitems
job = json.load(sys.stdin)
datasets.load_dataset(trust_remote_code=True, **job["options"]).save_to_disk(job["target"])
"""


def local_script(path: str) -> Path | None:
    """`path` if it is a script, or the script that is named after the folder it is in."""
    source = Path(os.path.abspath(path))
    script = source if source.suffix == ".py" else source / f"{source.name}.py"
    return script if script.is_file() else None


def hub_script(path: str, error: Exception, options: dict[str, Any]) -> Path | None:
    """The downloaded script of a Hub dataset, if that is why `datasets` raised `error`."""
    refused = "scripts are no longer supported" in str(error)
    if os.path.exists(path) or path.endswith(".py"):
        if refused and not os.path.exists(path):
            raise FileNotFoundError(f"there is no dataset script at {path}") from None
        return None
    file: dict[str, Any] = {
        "repo_id": path,
        "filename": f"{path.rpartition('/')[2]}.py",
        "repo_type": "dataset",
        "revision": options.get("revision"),
    }
    if refused:
        return Path(huggingface_hub.hf_hub_download(**file, token=options.get("token")))
    if isinstance(error, ConnectionError):  # offline, an earlier download will do
        cached = huggingface_hub.try_to_load_from_cache(**file)
        return Path(cached) if isinstance(cached, str) else None
    return None


def run_once(
    path: str, script: Path, name: str | None, requirements: list[str], options: dict[str, Any]
) -> Path:
    """The folder that holds the script's splits. It runs again only if its inputs have changed."""
    local = os.path.exists(path)
    options = {**options, "name": name, "path": str(script) if local else path}
    cache_dir, token = options.pop("cache_dir", None), options.pop("token", None)
    reuse = DownloadMode.REUSE_DATASET_IF_EXISTS
    refresh = DownloadMode(options.pop("download_mode", None) or reuse) != reuse

    def place() -> Path:
        # A Hub script's place in the download cache names its commit.
        inputs = file_stamps(_local_inputs(script, options)) if local else str(script)
        key = (_CACHE_VERSION, inputs, requirements, _as_json(options))
        return cache_path(cache_dir, "scripts", *key)

    target = place()
    if target.exists() and not refresh:
        return target
    print(f"Running {script} with {_REQUIREMENTS[0]}", file=sys.stderr)
    with scratch_beside(target) as scratch:
        job = {**options, "token": token, "cache_dir": scratch / "work"}
        _run(script, requirements, _as_json({"options": job, "target": scratch / "saved"}), scratch)
        target = place()  # the script may have written to its own folder
        if refresh:
            shutil.rmtree(target, ignore_errors=True)
        publish(scratch / "saved", target)
    return target


def _local_inputs(script: Path, options: dict[str, Any]) -> Iterator[Path]:
    """The files that a script is likely to read: its folder's, and those the options name."""
    owns_folder = script.parent.name == script.stem
    files = list(script.parent.rglob("*") if owns_folder else script.parent.iterdir())
    if options.get("data_dir"):
        files += Path(options["data_dir"]).rglob("*")
    if options.get("data_files"):
        patterns = sanitize_patterns(options["data_files"])
        for names in DataFilesDict.from_patterns(patterns, str(script.parent)).values():
            files += map(Path, names)
    return (file for file in files if file.is_file() and file.suffix != ".pyc")


def _as_json(value: Any) -> str:
    def as_path(item: Any) -> str:
        if not isinstance(item, os.PathLike):
            raise TypeError(f"a script dataset's options must be plain values, unlike {item!r}")
        return os.fspath(item)

    return json.dumps(value, default=as_path, sort_keys=True)


def _run(script: Path, requirements: list[str], job: str, scratch: Path) -> None:
    command = [sys.executable, "-m", "uv", "run", "--isolated", "--no-project", "--quiet"]
    command += ["--python", sys.executable]
    command += [f"--with={requirement}" for requirement in (*_REQUIREMENTS, *requirements)]
    command += ["python", "-P", "-c", _RUNNER]  # -P: import nothing from the current folder
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["HF_MODULES_CACHE"] = str(scratch / "modules")
    result = subprocess.run(
        command, input=job, env=environment, text=True, errors="replace", stderr=subprocess.PIPE
    )
    if result.returncode:
        raise RuntimeError(
            f"running {script} failed. Its first run installs {_REQUIREMENTS[0]}, which needs a "
            "package index; name any other packages that it imports in script_requirements=[...]."
            f"\n{result.stderr[-4000:]}"
        )
