"""Real weights from the Hub, for the tests that skip without them."""

import pytest

from singe.models._hub import ModelFiles


def hub_folder(name):
    """The cached folder that holds the model's config.json and model.safetensors."""
    pytest.importorskip("huggingface_hub")
    try:
        (files := ModelFiles(name)).find("config.json")
        return files.find("model.safetensors").parent
    except FileNotFoundError:
        pytest.skip(f"{name} can't be fetched")
