import pytest

from support.whisper import small_whisper, write_tokenizer


@pytest.fixture(scope="session")
def tokenizer_file(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("whisper") / "tokenizer.json")


@pytest.fixture
def model(tokenizer_file):
    return small_whisper(tokenizer_file)
