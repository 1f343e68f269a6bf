import numpy as np
import pytest

import singe
from support.oracle import assert_close, check, integers, normal

NAMES = ["sum", "mean", "prod", "min", "max", "sqrt_n"]


def one_by_one(torch, name, data, ids, count):
    limits = (torch.finfo if data.is_floating_point() else torch.iinfo)(data.dtype)
    empty = {"prod": 1, "min": limits.max, "max": limits.min}.get(name, 0)
    reductions = {
        "sum": lambda rows: rows.sum(0).to(data.dtype),
        "mean": lambda rows: rows.sum(0) / len(rows),
        "prod": lambda rows: rows.prod(0).to(data.dtype),
        "min": lambda rows: rows.amin(0),
        "max": lambda rows: rows.amax(0),
        "sqrt_n": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    }
    segments = [data[ids == each] for each in range(count)]
    filler = data.new_full((1, *data.shape[ids.ndim :]), empty)
    return torch.stack([reductions[name](rows if len(rows) else filler) for rows in segments])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("data", "ids", "count"),
    [
        (normal(7, 3), [4, 0, -1, 4, 2, 0, 4], 6),
        (normal(2, 3, 2), [[1, -5, 0], [1, 3, 1]], None),
        (np.array([2, 2, 0, 3, 0, 0, np.nan], np.float32), [0, 0, 1, 1, 2, 2, -1], 3),
        (integers(-5, 5, 5, 2, dtype=np.int32), [2, 2, 0, -1, 2], 4),
        (normal(0, 2), [], 2),
    ],
    ids=["unsorted", "two axes of ids", "ties and zeros", "integers", "no rows"],
)
def test_reductions(name, data, ids, count):
    check(
        lambda lib, data, ids: getattr(lib.segment, name)(data, ids, count),
        data,
        np.array(ids, np.int32),
        reference=lambda torch, data, ids: one_by_one(torch, name, data, ids, count or 4),
    )


@pytest.mark.parametrize("dtype", [singe.float16, singe.bfloat16])
def test_16_bit_sums_count_past_2048(device, dtype):
    ones = singe.ones(4096, dtype=dtype, device=device)
    ids = singe.zeros(4096, dtype=singe.int64, device=device)
    assert singe.segment.sum(ones, ids, 1).item() == 4096
    assert singe.segment.mean(ones * 64, ids, 1).item() == 64
    assert singe.segment.max(ones, ids, 2)[1].item() == singe.finfo(dtype).min


def test_no_segments(device):
    data = singe.ones(2, 3, device=device)
    assert_close(singe.segment.mean(data, [-1, -2]), np.zeros((0, 3), np.float32))


@pytest.mark.parametrize("count", [0, 2])
def test_an_id_out_of_range_raises(device, count):
    with pytest.raises(IndexError, match="out of range"):
        singe.segment.sum(singe.ones(2, device=device), [0, 2], count).numpy()


def test_bad_input():
    with pytest.raises(ValueError, match="leading axes"):
        singe.segment.sum(singe.ones(3, 2), [0, 1])
    with pytest.raises(TypeError, match="integers"):
        singe.segment.sum(singe.ones(2), [0.0, 1.0])
    with pytest.raises(ValueError, match="negative"):
        singe.segment.sum(singe.ones(2), [0, 1], -1)
