"""Joining samples into a batch of tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

import singe
from singe._ops.creation import adopt
from singe.data._checks import whole_number
from singe.data._nesting import map_items, named_items, with_items

_WIDER_SIGNED = {np.dtype(np.uint16): np.int32, np.dtype(np.uint32): np.int64}

Path = tuple[Any, ...]  # the keys and positions that lead to a field of a sample
Join = Callable[[Sequence[Any], Path], Any]

# Types that are joined in their own way, by `function(batch, collate_fn_map=...)` as in PyTorch.
default_collate_fn_map: dict[type, Callable[..., Any]] = {}


def to_tensor(fresh: np.ndarray) -> singe.Tensor:
    """Wrap an array that nobody else holds."""
    if fresh.dtype in _WIDER_SIGNED:
        fresh = fresh.astype(_WIDER_SIGNED[fresh.dtype])
    elif fresh.dtype == np.uint64:
        fresh = np.array(fresh.tolist(), np.int64)  # by way of Python, so that an overflow raises
    return adopt(np.asarray(fresh))


def default_convert(sample: Any) -> Any:
    """Turn the NumPy values in one sample into tensors, and keep its structure.

    Args:
        sample: Any nesting of dicts, dataclasses, tuples and lists.
    """
    if isinstance(sample, np.ndarray | np.generic) and sample.dtype.kind not in "OSU":
        return to_tensor(np.array(sample))
    if isinstance(sample, tuple | list):
        return _like_sequence(sample, [default_convert(item) for item in sample])
    return map_items(sample, default_convert)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, through any dicts, dataclasses, tuples and lists.

    Tensors, arrays and numbers become tensors (Python's floats are float64); strings stay a list.

    Args:
        batch: N samples of one structure. A field of the shape (...) becomes (N, ...).
    """
    return _collate(batch, (), _stack, lambda _: False)


def pad_collate(
    batch: Sequence[Any], padding_value: float | Mapping[Any, float] = 0, multiple_of: int = 1
) -> Any:
    """Like `default_collate`, but pad sequences at the end of their first axis to the longest.

    Args:
        batch: N samples. A tensor, an array or a list of numbers becomes (N, longest, ...).
        padding_value: A number, or a mapping from a dict's key or a tuple's position to one. A
            field that it leaves out gets 0.
        multiple_of: The length is rounded up to this, which leaves `jit` fewer shapes to plan for.
    """
    whole_number("multiple_of", multiple_of, 1)
    unused = set(padding_value) if isinstance(padding_value, Mapping) else set()

    def pad_and_stack(values: Sequence[Any], path: Path) -> Any:
        key = path[-1] if path else None
        unused.discard(key)
        fill = padding_value.get(key, 0) if isinstance(padding_value, Mapping) else padding_value
        if isinstance(values[0], list) or getattr(values[0], "ndim", 0) > 0:
            values = _padded(values, fill, multiple_of)
        return _stack(values, path)

    result = _collate(batch, (), pad_and_stack, _is_number_list)
    if unused:
        raise ValueError(f"padding_value names {sorted(unused, key=str)}, which no sample has")
    return result


def _is_number_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, Number) for item in value)


def _padded(sequences: Sequence[Any], fill: float, multiple_of: int) -> list[Any]:
    length = math.ceil(max(map(len, sequences)) / multiple_of) * multiple_of
    if isinstance(sequences[0], singe.Tensor):
        _check_fill(fill, np.dtype(sequences[0].dtype))
        return [
            singe.cat([tensor, tensor.new_full((length - len(tensor), *tensor.shape[1:]), fill)])
            for tensor in sequences
        ]
    arrays = [np.asarray(sequence) for sequence in sequences]
    # An empty list has no dtype of its own: NumPy's float64 for it must not spread.
    dtypes = {array.dtype for array in arrays if array.size}
    dtype = np.result_type(*dtypes) if dtypes else np.dtype(int)
    _check_fill(fill, dtype)
    padded = [np.full((length, *array.shape[1:]), fill, dtype) for array in arrays]
    for target, array in zip(padded, arrays):
        target[: len(array)] = array
    return padded


def _check_fill(fill: float, dtype: np.dtype) -> None:
    with np.errstate(invalid="ignore"):
        if dtype.kind in "biu" and np.array(fill).astype(dtype).item() != fill:
            raise ValueError(
                f"{dtype} can't hold the padding_value {fill}; widen that field, or give each "
                "field its own, as in padding_value={'labels': -100}"
            )


def _collate(batch: Sequence[Any], path: Path, join: Join, is_leaf: Callable[[Any], bool]) -> Any:
    first = batch[0]
    for kind, function in default_collate_fn_map.items():
        if isinstance(first, kind):
            return function(batch, collate_fn_map=default_collate_fn_map)
    if isinstance(first, str | bytes):
        return batch
    if named_items(first) is not None:
        columns = _columns(batch, path).items()
        return with_items(
            first, {key: _collate(column, (*path, key), join, is_leaf) for key, column in columns}
        )
    if isinstance(first, Sequence) and not is_leaf(first):
        _check_equal("length", [len(sample) for sample in batch], path)
        fields = enumerate(zip(*batch))
        return _like_sequence(
            first, [_collate(field, (*path, place), join, is_leaf) for place, field in fields]
        )
    return join(batch, path)


def _columns(batch: Sequence[Any], path: Path) -> dict[Any, list[Any]]:
    """The values of each named item, across the samples."""
    rows = batch if type(batch[0]) is dict else [named_items(sample) or {} for sample in batch]
    first = rows[0]
    for row in rows:
        if row.keys() != first.keys():
            raise ValueError(
                f"{_name(path)} has the keys {list(first)} in one sample and {list(row)} in another"
            )
    return {key: [row[key] for row in rows] for key in first}


def _stack(values: Sequence[Any], path: Path) -> Any:
    for kind in set(map(type, values)):
        if not issubclass(kind, singe.Tensor | np.ndarray | np.generic | int | float | complex):
            raise TypeError(
                f"{_name(path)} is a {kind.__name__}, which can't be put in a tensor. Convert "
                "or remove it in a transform (ToTensor does images), or pass a collate_fn."
            )
    _check_equal("shape", [tuple(getattr(value, "shape", ())) for value in values], path)
    if isinstance(values[0], singe.Tensor):
        return singe.stack(list(values))
    stacked = np.array(values)
    if stacked.dtype.kind in "OSUmM":
        raise TypeError(f"{_name(path)} has the dtype {stacked.dtype}, which no tensor can hold")
    return to_tensor(stacked)


def _check_equal(quality: str, values: list[Any], path: Path) -> None:
    if values.count(values[0]) != len(values):
        other = next(place for place, value in enumerate(values) if value != values[0])
        raise RuntimeError(
            f"{_name(path)} must be of equal size throughout a batch, but has {quality} "
            f"{values[0]} in entry 0 and {values[other]} in entry {other}. Resize images in a "
            "transform, or pad sequences with collate_fn=pad_collate."
        )


def _name(path: Path) -> str:
    return "sample" + "".join(f"[{key!r}]" for key in path)


def _like_sequence(model: Any, items: list[Any]) -> Any:
    return type(model)(*items) if hasattr(model, "_fields") else items
