"""What a CSV column holds. Arrow reads the values; text that a number would spoil stays text."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

ARROW_TYPES = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), str: pa.string()}

_SAMPLE_ROWS = 1000
_MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none"])
_CODE = r"^-?(0\d|\d{19,}$)"  # a postcode, or an id too long for an integer
_ROUNDED_BY_FLOAT = r"^-?\d{16,}$"
_THOUSANDS = {".": "[, '\u00a0\u202f\u2019]", ",": "[. '\u00a0\u202f\u2019]"}  # by decimal mark
_NUMBER_LIKE = re.compile(
    r"[-+\u2212(]?[$£€¥]? ?-?\d+(?:[.,'\u00a0\u202f\u2019]\d{3})*(?:[.,]\d+)?(?:e[-+]?\d+)?"
    r"(?:[-)]|\s?[%$£€¥]|\s[a-z]{1,3})?",
    re.IGNORECASE,
)


def looks_like_number(cell: str) -> bool:
    """Whether a person would see a number, in any notation and with any unit."""
    return bool(_NUMBER_LIKE.fullmatch(cell.strip()))


def is_mostly_numbers(cells: pa.ChunkedArray) -> bool:
    sample = [cell for cell in cells[:_SAMPLE_ROWS].unique().to_pylist() if cell.strip()]
    return 2 * sum(map(looks_like_number, sample)) >= len(sample) > 0


def convert(cells: pa.ChunkedArray, kind: type, decimal: str | None) -> pa.ChunkedArray | None:
    """Cells as `kind`, or None if one is not. Thousands may be grouped if `decimal` is known."""
    return cells if kind is str else _cast(_tidy(cells, decimal), kind)


def infer_type(parts: Sequence[tuple[pa.ChunkedArray, str | None]]) -> type:
    """int, float, bool or str, for a column's cells in each file and that file's decimal mark."""
    for rows in (_SAMPLE_ROWS, None):  # the first rows spare a copy of a long column of text
        tidied = [_tidy(cells[:rows].unique(), mark) for cells, mark in parts]
        text = pa.chunked_array(tidied)
        kind = next((kind for kind in (int, float, bool) if _cast(text, kind) is not None), str)
        if kind is str or matching(text, _CODE):
            return str
    no_numbers = [cells for (cells, _), each in zip(parts, tidied) if each.null_count == len(each)]
    if len(no_numbers) == len(parts) or any(matching(cells, r"\S") for cells in no_numbers):
        return str  # with no number beside it, NA may be a word
    return str if kind is float and matching(text, _ROUNDED_BY_FLOAT) else kind


def first_misfit(cells: pa.ChunkedArray, kind: type, decimal: str | None) -> str:
    """The first cell that is not of `kind`, by bisection."""
    while len(cells) > 1:
        first, second = cells[: len(cells) // 2], cells[len(cells) // 2 :]
        cells = first if convert(first, kind, decimal) is None else second
    return cells[0].as_py()


def matching(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return cells.filter(pc.match_substring_regex(cells, pattern))


def _cast(text: pa.ChunkedArray, kind: type) -> pa.ChunkedArray | None:
    if (kind is bool and matching(text, r"^\d")) or (kind is int and matching(text, "x")):
        return None  # Arrow would take 1 for true, and 0x1f for 31
    try:
        values = text.cast(ARROW_TYPES[kind])
    except pa.ArrowInvalid:
        return None
    if kind is int and values.null_count:
        return None
    return values.fill_null(float("nan")) if kind is float else values


def _tidy(cells: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
    """Numbers in the notation that Arrow reads, and null for what is missing."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    text = pc.if_else(pc.is_in(text, _MISSING), None, text)
    text = pc.replace_substring_regex(pc.replace_substring(text, "\u2212", "-"), r"^\+", "")
    if decimal:
        grouped = rf"^-?[1-9]\d{{0,2}}({_THOUSANDS[decimal]}\d{{3}})+([{decimal}]\d*)?$"
        ungrouped = pc.replace_substring_regex(text, _THOUSANDS[decimal], "")
        text = pc.if_else(pc.match_substring_regex(text, grouped), ungrouped, text)
    if decimal == ",":  # a point that is left must not pass for the decimal mark
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    return text
