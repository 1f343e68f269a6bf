import datasets

from singe.examples import script_dataset
from support.script_datasets import skip_without_package_index


def test_script_is_refused_run_once_and_refused_again(tmp_path, monkeypatch, capsys):
    skip_without_package_index()
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    script_dataset.main(["--out", str(tmp_path)])
    out, err = capsys.readouterr()
    outcomes = [line.split()[0] for line in out.splitlines() if line.startswith("  ")]
    assert outcomes[:4] == ["refused:", "998", "100", "refused:"]
    assert err.count("Running ") == 1
    assert "1001: [7, 11, 13, 0, 0, 0]" in out
