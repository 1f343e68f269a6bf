"""The oracle itself must be able to fail."""

import pytest

import singe
from support.oracle import check, normal


@pytest.mark.parametrize(
    ("wrong", "complaint"),
    [
        (lambda x: x * x + 1e-3, "result 0"),
        (lambda x: (x * x).double(), "result 0"),
        (lambda x: (x * x).unsqueeze(0), "result 0"),
        (lambda x: x * x.detach(), "derivative 1"),
        (lambda x: (x * x).detach(), "derivative 1"),
        (lambda x: 2 * x * x.detach() - (x * x).detach(), "derivative 2"),
    ],
)
def test_it_catches(wrong, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(lambda lib, x: wrong(x) if lib is singe else x * x, normal(3), order=2)
