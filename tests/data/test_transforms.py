import colorsys
import pickle

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance

import singe
from singe.data import transforms as T
from singe.data.transforms import functional as TF

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)
PLANES = torch.tensor(PIXELS).permute(2, 0, 1) / 255
GEOMETRIC = [
    T.Resize(7),
    T.CenterCrop((15, 9)),
    T.Pad((1, 2), fill=0),
    T.RandomCrop(14, padding=1, pad_if_needed=True, padding_mode="reflect"),
    T.RandomResizedCrop(8),
    T.RandomHorizontalFlip(1),
    T.RandomVerticalFlip(1),
    T.RandomRotation(40, expand=True),
    T.RandomAffine(20, (0.2, 0.2), (0.8, 1.2), 10, T.InterpolationMode.BILINEAR),
    T.GaussianBlur(3, (1, 2)),
    T.RandomErasing(1),
]
COLOUR = [T.ColorJitter(0.3, 0.3, 0.3, 0.1), T.Grayscale(3), T.RandomGrayscale(1)]


def seeded(transform, image):
    singe.manual_seed(5)
    return transform(image)


@pytest.mark.parametrize("transform", GEOMETRIC + COLOUR, ids=lambda t: type(t).__name__)
def test_every_kind_of_image_is_treated_alike(transform, device):
    picture = seeded(pickle.loads(pickle.dumps(transform)), PICTURE)
    assert isinstance(picture, Image.Image)
    assert not np.array_equal(picture, PIXELS)
    array = seeded(transform, PIXELS)
    assert (type(array), array.dtype) == (np.ndarray, np.uint8)
    np.testing.assert_allclose(array, np.asarray(picture), atol=1)

    batch = singe.stack([TF.to_tensor(PICTURE)] * 2).to(device)
    result = seeded(transform, batch)
    assert (result.dtype, result.device) == (singe.float32, batch.device)
    np.testing.assert_allclose(result.numpy()[1].transpose(1, 2, 0) * 255, array, atol=3)


@pytest.mark.parametrize("transform", GEOMETRIC, ids=lambda t: type(t).__name__)
def test_grey_arrays_keep_their_axes(transform):
    expected = seeded(transform, PIXELS)[..., 0]
    np.testing.assert_array_equal(seeded(transform, PIXELS[..., 0]), expected, strict=True)
    assert seeded(transform, PIXELS[..., :1]).shape == (*expected.shape, 1)


def test_conversions():
    tensor = T.Compose([T.ToTensor(), T.Normalize([0.5, 0.4, 0.3], [0.5])])(PICTURE)
    expected = (PLANES - torch.tensor([0.5, 0.4, 0.3])[:, None, None]) / 0.5
    np.testing.assert_allclose(tensor.numpy(), expected.numpy(), atol=1e-6, strict=True)
    assert T.ToTensor()(PIXELS[..., 0]).shape == (1, 12, 16)
    as_bytes = T.PILToTensor()(PICTURE)
    as_floats = T.ConvertImageDtype(singe.float32)(as_bytes)
    np.testing.assert_allclose(as_floats.numpy(), PLANES.numpy(), atol=1e-7)
    assert TF.convert_image_dtype(as_floats, singe.uint8).tolist() == as_bytes.tolist()
    np.testing.assert_array_equal(T.ToPILImage()(as_bytes), PIXELS)
    np.testing.assert_allclose(T.ToPILImage()(as_floats), PIXELS, atol=1)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(5, 7), (20, 30)])
def test_resize_equals_pytorchs(mode, size):
    expected = torch.nn.functional.interpolate(PLANES[None], size, mode=mode, antialias=True)[0]
    result = TF.resize(TF.to_tensor(PICTURE), size, T.InterpolationMode(mode))
    np.testing.assert_allclose(result.numpy(), expected.numpy(), atol=1e-5)


def test_geometry():
    assert (TF.resize(PICTURE, 6).size, TF.resize(PICTURE, 9, max_size=10).size) == (
        (8, 6),
        (10, 7),
    )
    np.testing.assert_array_equal(TF.center_crop(PIXELS, (4, 6)), PIXELS[4:8, 5:11])
    np.testing.assert_array_equal(TF.hflip(PIXELS), PIXELS[:, ::-1])
    np.testing.assert_array_equal(TF.vflip(PIXELS), PIXELS[::-1])
    np.testing.assert_array_equal(TF.rotate(PIXELS, 90, expand=True), np.rot90(PIXELS))
    square = PIXELS[:, :12]
    np.testing.assert_array_equal(TF.affine(square, 90, (0, 0), 1, 0), np.rot90(square, -1))
    moved = TF.affine(PIXELS, 0, (2, 1), 1, 0, fill=(1, 2, 3))
    np.testing.assert_array_equal(moved[1:, 2:], PIXELS[:-1, :-2])
    assert moved[0, 0].tolist() == [1, 2, 3]
    assert TF.pad(np.array([[1]]), (1, 0, 2, 1), fill=7).tolist() == [[7, 1, 7, 7], [7] * 4]


@pytest.mark.parametrize("factor", [0.4, 1.5])
def test_colour_equals_pillows(factor):
    for adjust, enhancer in [
        (TF.adjust_brightness, ImageEnhance.Brightness),
        (TF.adjust_contrast, ImageEnhance.Contrast),
        (TF.adjust_saturation, ImageEnhance.Color),
    ]:
        expected = np.asarray(enhancer(PICTURE).enhance(factor), float)
        np.testing.assert_allclose(adjust(PIXELS, factor), expected, atol=1)


def test_hue_equals_the_standard_librarys():
    def turned(rgb):
        hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
        return colorsys.hsv_to_rgb((hue - 0.3) % 1, saturation, value)

    expected = np.apply_along_axis(turned, 2, PIXELS / 255)
    np.testing.assert_allclose(TF.adjust_hue(PIXELS / 255, -0.3), expected, atol=1e-5)


def test_blur_spreads_a_point_along_the_axis_asked_for():
    point = np.zeros((5, 5), np.float32)
    point[2, 2] = 1
    kernel = np.exp([-0.5, 0, -0.5])
    blurred = TF.gaussian_blur(point, (3, 1), 1.0)
    np.testing.assert_allclose(blurred[2, 1:4], kernel / kernel.sum(), rtol=1e-5)


def test_random_transforms_cover_their_ranges():
    singe.manual_seed(0)
    corners = {T.RandomCrop.get_params(PIXELS, (11, 14))[:2] for _ in range(80)}
    assert corners == {(top, left) for top in range(2) for left in range(3)}
    applied = [T.RandomApply([abs], p=0.25)(-1) for _ in range(400)]
    assert 70 < applied.count(1) < 130
    choice = T.RandomChoice([str, abs, T.Lambda(float)], p=[1, 0, 1])
    assert {choice(-1) for _ in range(40)} == {"-1", -1.0}
    order = T.RandomOrder([lambda text: text + "a", lambda text: text + "b"])
    assert {order("") for _ in range(40)} == {"ab", "ba"}


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: T.Normalize([0], [1])(PICTURE), "ToTensor"),
        (lambda: T.Normalize([0] * 3, [1] * 3)(singe.zeros(1, 2, 2)), "1 channels"),
        (lambda: T.RandomCrop(13)(PIXELS), "pad_if_needed"),
        (lambda: T.Resize(4)({"image": PIXELS}), "dict"),
        (lambda: T.Resize(4)(singe.zeros(1, 8, 8, requires_grad=True)), "no gradient"),
        (lambda: T.RandomHorizontalFlip(2), "between 0 and 1"),
        (lambda: T.ColorJitter(hue=0.7), "hue"),
        (lambda: T.ColorJitter(-0.1), "brightness"),
        (lambda: T.RandomRotation(-5), "degrees"),
    ],
)
def test_errors(attempt, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        attempt()
