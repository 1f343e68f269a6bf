import re

import numpy as np
import pytest
from PIL import Image

from singe.data import Subset
from singe.examples import mnist
from singe.record import SafetensorsRecorder


def test_the_sample_is_the_start_of_the_real_set(shared):
    sample, real = mnist.digits("test"), mnist.digits("test", str(shared / "data/mnist"))
    assert (len(mnist.digits("train")), len(sample)) == (6000, 1000)
    for index in (0, 999):
        assert sample[index]["label"] == real[index]["label"]
        assert np.array_equal(sample[index]["image"], real[index]["image"])


def test_it_learns_and_saves_its_results(tmp_path, monkeypatch, capsys, device):
    digits = mnist.digits
    monkeypatch.setattr(mnist, "digits", lambda split, _: Subset(digits(split), range(192)))
    monkeypatch.setattr(mnist, "BATCH_SIZE", 8)
    monkeypatch.chdir(tmp_path)
    mnist.main(["--epochs", "2", "--device", device])
    lines = capsys.readouterr().out.splitlines()
    assert "the sample of MNIST that ships with singe" in lines[1]
    assert float(re.fullmatch(r"test accuracy: (\d+\.\d\d)%", lines[-1])[1]) > 60
    folder = tmp_path / "runs/mnist/run-1"
    mnist.network().load_state_dict(SafetensorsRecorder().load(folder / "model.safetensors"))
    assert Image.open(folder / "predictions.png").size == (1000, 520)


def test_a_bad_device_is_one_line_and_makes_no_folder(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        mnist.main(["--device", "gpu", "--out", str(tmp_path / "run")])
    assert capsys.readouterr().err.startswith("error: unknown device 'gpu'")
    assert not (tmp_path / "run").exists()
