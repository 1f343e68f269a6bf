"""Hub names, against a local server. The address is read at import, so these use a new process."""

import os
import subprocess
import sys
import zipfile

import pytest

from support.hub import serve_hub
from support.script_datasets import skip_without_package_index
from support.sounds import tone, write_sound

PRELUDE = """
import datasets, huggingface_hub
from singe.data import DataLoader, HuggingFaceDataset
datasets.config.USE_PARQUET_EXPORT = False  # it is on another server

def load(name, **options):
    return HuggingFaceDataset(name, **{"token": "secret"} | options)

def fails(name, **options):
    try:
        load(name, **options)
    except Exception as error:
        return str(error)
"""
SCRIPT = b"""
import datasets

class Coded(datasets.GeneratorBasedBuilder):
    def _info(self):
        return datasets.DatasetInfo()

    def _split_generators(self, dl_manager):
        return [datasets.SplitGenerator("train", {"path": dl_manager.download("word.txt")})]

    def _generate_examples(self, path):
        yield 0, {"word": open(path).read()}
"""


@pytest.fixture
def run(tmp_path):
    def run(repositories, program):
        with serve_hub(repositories, token="secret") as address:
            environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
                "HF_ENDPOINT": address,
                "HF_HOME": str(tmp_path),
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "HF_UPDATE_DOWNLOAD_COUNTS": "0",
                "USE_TORCH": "0",
            }
            subprocess.run([sys.executable, "-c", PRELUDE + program], env=environment, check=True)

    return run


def test_revisions_tokens_streaming_and_refusal(run, tmp_path):
    write_sound(tmp_path / "a.wav", [tone(8000)], 8000)
    clips = {
        "a.wav": (tmp_path / "a.wav").read_bytes(),
        "metadata.csv": b"file_name,text\na.wav,hello\n",
    }
    with zipfile.ZipFile(tmp_path / "clips.zip", "w") as archive:
        for name, content in clips.items():
            archive.writestr(name, content)
    repositories = {
        ("me/zipped", "main"): {"clips.zip": (tmp_path / "clips.zip").read_bytes()},
        ("me/words", "main"): {"train.jsonl": b'{"word": "new"}\n'},
        ("me/words", "v1"): {"train.jsonl": b'{"word": "old"}\n'},
        ("me/clips", "main"): clips,
        ("me/coded", "main"): {"coded.py": b"raise SystemExit('it ran')"},
    }
    run(
        repositories,
        """
assert "cannot be accessed" in fails("me/words", token="wrong")
assert list(load("me/words")) == [{"word": "new"}]
assert list(load("me/words", revision="v1")) == [{"word": "old"}]
assert list(load("me/words", streaming=True)) == [{"word": "new"}]
for streaming in False, True:
    (batch,) = DataLoader(load("me/clips", streaming=streaming), num_workers=1, timeout=60)
    assert (batch["text"], batch["audio"]["array"].shape) == (["hello"], (1, 4000))
    (row,) = load("me/zipped", streaming=streaming)
    assert (row["text"], len(row["audio"]["array"])) == ("hello", 4000)
assert "trust_remote_code=True" in fails("me/coded")
datasets.config.HF_HUB_OFFLINE = huggingface_hub.constants.HF_HUB_OFFLINE = True
assert len(load("me/clips")[0]["audio"]["array"]) == 4000
""",
    )


def test_a_trusted_script_is_then_there_offline(run):
    skip_without_package_index()
    run(
        {("me/coded", "v1"): {"README.md": b"Coded", "coded.py": SCRIPT, "word.txt": b"made"}},
        """
for offline in False, True:
    datasets.config.HF_HUB_OFFLINE = huggingface_hub.constants.HF_HUB_OFFLINE = offline
    assert list(load("me/coded", revision="v1", trust_remote_code=True)) == [{"word": "made"}]
    assert "trust_remote_code=True" in fails("me/coded", revision="v1")
""",
    )
