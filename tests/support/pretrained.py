"""Real weights from the Hub, for the tests that skip without them."""

import pytest

from singe.models._hub import find_file


def hub_folder(name):
    """The cached folder that holds the model's config.json and model.safetensors."""
    pytest.importorskip("huggingface_hub")
    try:
        find_file(name, "config.json")
        return find_file(name, "model.safetensors").parent
    except FileNotFoundError:
        pytest.skip(f"{name} can't be fetched")
