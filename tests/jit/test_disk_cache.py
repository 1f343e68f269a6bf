from concurrent.futures import ThreadPoolExecutor

import pytest

from singe._backends import diskcache


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SINGE_CACHE", str(tmp_path / "cache"))


def test_an_entry_is_made_once():
    assert diskcache.cached("kind", "key", lambda: b"first") == b"first"
    assert diskcache.cached("kind", "key", lambda: b"second") == b"first"
    assert diskcache.cached("kind", "other key", lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b"X" + b[1:]])
def test_a_damaged_entry_is_made_again(damage):
    diskcache.write("kind", "key", b"content")
    path = diskcache.path_of("kind", "key")
    path.write_bytes(damage(path.read_bytes()))
    assert diskcache.cached("kind", "key", lambda: b"again") == b"again"
    assert diskcache.read("kind", "key") == b"again"


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert diskcache.cached("kind", "key", lambda: b"made") == b"made"


def test_writers_side_by_side_never_show_a_mixture():
    def write_and_read(number):
        diskcache.write("kind", "key", bytes([number]) * 100_000)
        return diskcache.read("kind", "key")

    with ThreadPoolExecutor(4) as pool:
        assert all(len(set(content)) == 1 for content in pool.map(write_and_read, range(40)))
