import collections
import functools

import numpy as np
import pytest
import torch

import singe
from singe import data
from singe.data import DataLoader, default_collate, pad_collate

Point = collections.namedtuple("Point", "x y")


def plain(value):
    """A batch from either library, as comparable Python values."""
    if isinstance(value, singe.Tensor | torch.Tensor):
        return value.numpy().dtype.name, value.tolist()
    if isinstance(value, dict):
        return type(value), {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda i: i,
        lambda i: i / 3,
        lambda i: i > 0,
        lambda i: np.float32(i),
        lambda i: str(i),
        lambda i: [i, i + 0.5],
        lambda i: (np.full((2, 3), i, np.uint8), "text"),
        lambda i: Point(i, {"deep": [np.arange(2.0)]}),
        lambda i: collections.OrderedDict(b=i, a=b"bytes"),
    ],
)
def test_collation_equals_pytorchs(make):
    batch = [make(i) for i in range(3)]
    assert plain(default_collate(batch)) == plain(torch.utils.data.default_collate(batch))
    assert plain(data.default_convert(batch)) == plain(torch.utils.data.default_convert(batch))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([{"x": np.zeros(2)}, {"x": np.zeros(3)}], r"sample\['x'\].*\(2,\).*\(3,\).*pad_collate"),
        ([[1], [1, 2]], "length 1 in entry 0 and 2 in entry 1"),
        ([{"x": 1}, {"x": None}], r"sample\['x'\] is a NoneType"),
        ([{"x": 1}, {"x": 1, "y": 2}], "keys"),
        ([1, "2"], "is a str"),
    ],
)
def test_collation_errors_name_the_field(batch, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        default_collate(batch)


def test_unsigned_arrays_are_widened():
    assert plain(default_collate([np.uint16(65535)])) == ("int32", [65535])
    with pytest.raises(OverflowError):
        default_collate([np.uint64(2**63)])


@pytest.mark.parametrize("kind", [list, np.array, singe.tensor])
def test_padding(kind):
    batch = [{"ids": kind(row), "labels": kind(row), "n": len(row)} for row in ([1], [2, 3, 4])]
    padded = pad_collate(batch, padding_value={"labels": -100}, multiple_of=4)
    assert plain(padded["ids"]) == ("int64", [[1, 0, 0, 0], [2, 3, 4, 0]])
    assert plain(padded["labels"]) == ("int64", [[1, -100, -100, -100], [2, 3, 4, -100]])
    assert padded["n"].tolist() == [1, 3]


def test_padding_edge_cases():
    assert plain(pad_collate([[], [7]])) == ("int64", [[0], [7]])
    frames, labels = pad_collate([(np.ones((1, 2), np.float32), 0), (np.ones((2, 2), "f"), 1)], 9)
    assert plain(frames) == ("float32", [[[1, 1], [9, 9]], [[1, 1], [1, 1]]])
    assert labels.tolist() == [0, 1]
    with pytest.raises(ValueError, match="lables"):
        pad_collate([{"labels": [1]}], padding_value={"lables": -100})


@pytest.mark.parametrize("kind", [np.array, singe.tensor])
@pytest.mark.parametrize(("dtype", "fill"), [("uint8", -100), ("bool", -100), ("int64", 0.5)])
def test_padding_that_the_dtype_would_change_is_refused(kind, dtype, fill):
    with pytest.raises(ValueError, match=f"{dtype} can't hold the padding_value {fill}"):
        pad_collate([kind(np.ones(length, dtype)) for length in (1, 2)], fill)


@pytest.mark.parametrize(
    "make",
    [
        lambda: data.TensorDataset(singe.arange(14.0).reshape(7, 2), np.arange(7)),
        lambda: data.InMemoryDataset({"x": np.eye(7, dtype="f"), "y": list("abcdefg")}),
        lambda: data.Subset(data.TensorDataset(singe.arange(9)), singe.tensor([8, 1, -2, 3])),
    ],
)
def test_whole_batch_lookups_equal_sample_by_sample(make):
    def batches(**options):
        return plain(list(DataLoader(make(), 3, shuffle=True, seed=0, **options)))

    assert batches() == batches(collate_fn=functools.partial(default_collate))


def test_a_subclass_is_read_through_its_own_getitem():
    class Negating:
        def __getitem__(self, index):
            return -super().__getitem__(index)[0]

    class Negated(Negating, data.TensorDataset):
        pass

    assert next(iter(DataLoader(Negated(singe.arange(3)), 3))).tolist() == [0, -1, -2]


def test_tensor_datasets_stay_on_their_device_and_see_writes(device):
    values = singe.zeros(4, device=device)
    loader = DataLoader(data.TensorDataset(values), 2)
    values[1] = 5
    (batch,) = next(iter(loader))
    assert (batch.tolist(), batch.device) == ([0, 5], values.device)


def test_writing_to_a_sample_leaves_the_dataset_alone():
    for dataset in map(data.InMemoryDataset, ([{"x": np.zeros(2)}], {"x": np.zeros((1, 2))})):
        dataset[0]["x"] += 1
        assert dataset[0]["x"].tolist() == [0, 0]


def test_pandas_columns_are_read_by_position_and_not_by_label():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": [0, 1, 2], "y": [0, 10, 20]}).iloc[[2, 0, 1]]
    for samples in (frame, {"x": frame["x"].to_numpy(), "y": frame["y"]}):
        dataset = data.InMemoryDataset(samples)
        assert list(dataset) == frame.to_dict("records")
        assert next(iter(DataLoader(dataset, 3)))["y"].tolist() == [20, 0, 10]


def test_combinations():
    numbers = data.InMemoryDataset(range(5))
    assert list(numbers.map(str)) == list("01234")
    assert list(numbers.window(2, stride=2)) == [[0, 1], [2, 3]]
    assert list(data.WindowDataset("abcd", 3)) == ["abc", "bcd"]
    assert len(numbers.window(9)) == 0
    joined = numbers + data.ConcatDataset([[], "xy"])
    assert (list(joined), joined[-2]) == ([0, 1, 2, 3, 4, "x", "y"], "x")
    assert data.StackDataset(a=numbers, b="vwxyz")[1] == {"a": 1, "b": "w"}
    assert data.StackDataset(numbers, "vwxyz")[1] == (1, "w")
    chain = data.ChainDataset([range(2)]).map(str) + "z"
    assert (list(chain), len(chain)) == (["0", "1", "z"], 3)
    with pytest.raises(TypeError, match="not a mask"):
        data.Subset(numbers, np.arange(5) > 2)
    with pytest.raises(ValueError, match=r"\[2, 3\]"):
        data.TensorDataset(singe.zeros(2), singe.zeros(3))


def test_a_shuffled_stream_keeps_every_sample():
    singe.manual_seed(0)
    mixed = list(data.ChainDataset([range(100)]).shuffle(10))
    assert mixed != sorted(mixed) == list(range(100))


@pytest.mark.parametrize("lengths", [[0.3, 0.3, 0.4], [0.8, 0.2], [4, 7]])
def test_random_split(lengths):
    def split():
        return data.random_split(range(11), lengths, singe.Generator().manual_seed(0))

    expected = torch.utils.data.random_split(range(11), lengths)
    assert list(map(len, split())) == list(map(len, expected))
    samples = [sample for part in split() for sample in part]
    assert samples != sorted(samples) == list(range(11))
    assert samples == [sample for part in split() for sample in part]


@pytest.mark.parametrize("lengths", [[5, 5], [0.5, 0.4], [12, -1]])
def test_random_split_checks_lengths(lengths):
    with pytest.raises(ValueError, match="random_split needs"):
        data.random_split(range(11), lengths)


def test_an_index_error_in_a_transform_does_not_end_a_loop():
    seconds = data.InMemoryDataset(["ab", "c", "de"]).map(lambda word: word[1])
    for dataset in (seconds, data.Subset(seconds, [0, 1]), seconds + seconds, seconds.window(2)):
        with pytest.raises(IndexError, match="string index"):
            list(dataset)


def test_a_dataset_without_a_length_ends_at_its_index_error():
    class Letters(data.Dataset):
        def __getitem__(self, index):
            return "ab"[index]

    assert list(Letters().map(str.upper)) == ["A", "B"]
    assert list(DataLoader(Letters(), None, sampler=[1])) == ["b"]
