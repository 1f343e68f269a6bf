import pytest


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """An empty cache for the `datasets` library, and no requests to the Hub."""
    import datasets

    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", folder)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return folder
