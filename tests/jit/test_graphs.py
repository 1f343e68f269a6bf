"""Captured graphs on a real GPU, whose small memsets become kernels."""

import numpy as np
import pytest

import singe
from singe._engine.backend import backend_of

pytestmark = pytest.mark.skipif(not singe.cuda.is_available(), reason="there is no GPU")
SIZE = 1 << 20


@pytest.fixture
def driver():
    driver = backend_of(singe.device("cuda")).driver
    with driver.current():
        yield driver


@pytest.fixture
def replaced(monkeypatch):
    """The size of each memset that a kernel has taken the place of."""
    from singe._backends.cuda.function import Function

    sizes, add_to = [], Function.add_to
    monkeypatch.setattr(Function, "add_to", lambda *a: sizes.append(a[-1][1]) or add_to(*a))
    return sizes


@pytest.mark.parametrize("is_loop", [False, True])
def test_memsets_keep_their_effects_and_their_order(is_loop, driver, replaced):
    from cupy.cuda import runtime

    sevens, middle, last = (driver.xp.full(SIZE, 7, np.uint8) for _ in range(3))
    stop = driver.xp.zeros(1, bool)
    writes = [(3, 0, 4), (7, 0, 1), (100, 0, 1001), (105, 9, 4), (5000, 0, 600_000)]

    def enqueue(stream):
        runtime.memsetAsync(sevens.data.ptr, 0, 2, stream.ptr)  # nothing comes before it
        driver.copy(middle.data.ptr, sevens.data.ptr, SIZE, stream)
        for start, value, nbytes in writes:
            runtime.memsetAsync(middle.data.ptr + start, value, nbytes, stream.ptr)
        driver.copy(last.data.ptr, middle.data.ptr, SIZE, stream)
        runtime.memsetAsync(middle.data.ptr, 0, 64, stream.ptr)  # or after this

    replay = (
        driver.capture_while(enqueue, stop.data.ptr, False) if is_loop else driver.capture(enqueue)
    )
    expected = np.full(SIZE, 7, np.uint8)
    for start, value, nbytes in [(0, 0, 2), *writes]:
        expected[start : start + nbytes] = value
    for _ in range(3):
        replay()
        np.testing.assert_array_equal(last.get(), expected)
        assert not middle[:64].any()
    assert sorted(replaced) == [1, 2, 4, 64, 1001]


def test_a_failed_capture_leaves_the_stream_usable(driver):
    source, target = driver.xp.ones(8, np.uint8), driver.xp.zeros(8, np.uint8)
    with pytest.raises(ZeroDivisionError):
        driver.capture(lambda stream: 1 / 0)
    driver.capture(lambda stream: driver.copy(target.data.ptr, source.data.ptr, 8, stream))()
    assert target.all()
