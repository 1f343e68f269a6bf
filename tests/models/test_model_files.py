"""Hub names, against a local server. The address is read at import, so these use a new process."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

import pytest
import safetensors.numpy

import singe
from singe.models import GPT2, GPT2Config, Whisper, resnet18
from support.hub import serve_hub

CONFIG = GPT2Config(vocab_size=5, n_positions=4, n_embd=4, n_layer=1, n_head=1)
PROGRAM = """
from singe.models import GPT2, Whisper, resnet18

for revision in (None, "old"):
    print(GPT2.from_pretrained("a/b", revision=revision).wte.weight[0, 0].item())
resnet = lambda name, revision: resnet18(weights=name, revision=revision)
for load in (GPT2.from_pretrained, Whisper.from_pretrained, resnet):
    try:
        load("a/b", revision="absent")
    except FileNotFoundError as error:
        print(str(error).partition(";")[0])
"""


def hub_state(fill):
    state = {k: v.numpy() * 0 + fill for k, v in GPT2(CONFIG).state_dict().items()}
    return {name: array.T.copy() if ".c_" in name else array for name, array in state.items()}


def test_each_revision_opens_and_stays_cached_while_the_hub_refuses(tmp_path):
    config = {"config.json": json.dumps(asdict(CONFIG)).encode()}
    singe.save({k: singe.tensor(v) for k, v in hub_state(2).items()}, tmp_path / "shard.bin")
    index = {"weight_map": dict.fromkeys(hub_state(2), "shard.bin")}
    repositories = {
        ("a/b", "main"): config | {"model.safetensors": safetensors.numpy.save(hub_state(1))},
        ("a/b", "old"): config | {
            "pytorch_model.bin.index.json": json.dumps(index).encode(),
            "shard.bin": (tmp_path / "shard.bin").read_bytes(),
        },
    }  # fmt: skip

    def run(token):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path), "HF_TOKEN": token}
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    with serve_hub(repositories, token="secret") as address:
        assert run("secret") == ["1.0", "2.0", *["a/b has no revision 'absent'"] * 3]
        refused = run("expired")
    assert refused[:2] == ["1.0", "2.0"]
    assert ["from the Hub failed" in line for line in refused[2:]] == [True] * 3


def test_only_a_hub_name_takes_a_revision(tmp_path):
    (tmp_path / "tiny.pt").touch()
    with pytest.raises(ValueError, match="only a Hub name takes a revision"):
        GPT2.from_pretrained(tmp_path, revision="v1")
    with pytest.raises(ValueError, match="only a Hub name takes a revision"):
        Whisper.from_pretrained(tmp_path / "tiny.pt", revision="v1")
    with pytest.raises(ValueError, match="a revision needs weights="):
        resnet18(revision="v1")
