import numpy as np
import pytest

import singe
from singe.vision import crop_and_resize, non_max_suppression
from support.oracle import assert_close, check, normal


def overlap(a, b):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = sides.clip(0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


@pytest.mark.parametrize(
    ("limit", "threshold"), [(100, 0.3), (5, 0.5), (100, 0), (100, 1), (0, 0.5)]
)
def test_suppression_matches_the_definition(device, limit, threshold):
    corners = normal(40, 2, 2, dtype=np.float64)
    boxes, scores = np.sort(corners, 1).reshape(40, 4), normal(40).round(1)
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        is_clear = all(overlap(boxes[index], boxes[other]) <= threshold for other in kept)
        if is_clear and scores[index] > -1:
            kept.append(index)
    operands = [singe.tensor(each, device=device) for each in (corners.reshape(40, 4), scores)]
    for run in (non_max_suppression, singe.jit(non_max_suppression)):
        assert_close(run(*operands, limit, threshold, -1), np.array(kept[:limit], np.int64))


def test_suppression_at_its_thresholds(device):
    boxes = singe.tensor([[0, 0, 1, 2], [0, 0, 1, 1], [5, 5, 5, 5], [5, 5, 5, 5]], device=device)
    scores = singe.tensor([0.9, 0.8, 0.7, 0.1], device=device)
    assert non_max_suppression(boxes, scores, 9, 0.5).tolist() == [0, 1, 2, 3]
    assert non_max_suppression(boxes, scores, 9, 0.49, 0.1).tolist() == [0, 2]
    assert non_max_suppression(boxes[:0], scores[:0], 9).tolist() == []


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_crops_match_grid_sample(mode):
    def reference(torch, images, boxes, owners):
        y1, x1, y2, x2 = (2 * boxes - 1).T[..., None, None]
        y = y1 + (y2 - y1) * torch.linspace(0, 1, 3, dtype=torch.float64)[:, None]
        x = x1 + (x2 - x1) * torch.linspace(0, 1, 4, dtype=torch.float64)
        grid = torch.stack(torch.broadcast_tensors(x, y), -1)
        crops = torch.nn.functional.grid_sample(images[owners], grid, mode, align_corners=True)
        return crops.where((grid.abs() <= 1).all(-1)[:, None], -7)

    def ours(lib, images, boxes, owners):
        return crop_and_resize(images, boxes, owners, (3, 4), mode, -7)

    boxes = 0.5 + 0.4 * normal(6, 4, dtype=np.float64)
    assert (abs(boxes - 0.5) > 0.5).any()
    images, owners = normal(2, 3, 5, 7, dtype=np.float64), np.array([1, 0, 0, 1, 1, 0], np.int32)
    check(ours, images, boxes, owners, reference=reference)


def test_crops_at_the_edges(device):
    image = singe.tensor([[[[1, 2], [3, 4]]]], dtype=singe.uint8, device=device)
    whole = [[0, 0, 1, 1]]
    assert_close(crop_and_resize(image, whole, [0], 1), np.full((1, 1, 1, 1), 2.5, np.float32))
    assert crop_and_resize(image, whole, [0], 1, "nearest").item() == 4
    assert crop_and_resize(image, [], [], (2, 3)).shape == (0, 1, 2, 3)
    for size in (7, 12, 38):
        ones = singe.ones(1, 1, 30, 32, device=device)
        assert crop_and_resize(ones, [[0.1, 0.3, 1, 1]], [0], size).min().item() == 1


@pytest.mark.parametrize("index", [-1, 2])
def test_a_box_index_out_of_range_raises(device, index):
    with pytest.raises(IndexError, match="out of range"):
        crop_and_resize(singe.ones(2, 1, 3, 3, device=device), [[0, 0, 1, 1]], [index], 2).numpy()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda boxes: non_max_suppression(boxes, boxes[:, 0], 1, 1.5), "0 to 1"),
        (lambda boxes: non_max_suppression(boxes, boxes[:, 0], -1), "negative"),
        (lambda boxes: non_max_suppression(boxes, boxes[0], 1), "one score"),
        (lambda boxes: non_max_suppression(boxes.T, boxes[0], 1), r"\(count, 4\)"),
        (lambda boxes: crop_and_resize(boxes, boxes, [0, 0], 2), "channels"),
        (lambda boxes: crop_and_resize(boxes[None, None], boxes, [0], 2), "one index"),
        (lambda boxes: crop_and_resize(boxes[None, None], boxes, [0, 0], (2, 0)), "positive"),
        (lambda boxes: crop_and_resize(boxes[None, None], boxes, [0, 0], 2, "area"), "'nearest'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(singe.ones(2, 4))
