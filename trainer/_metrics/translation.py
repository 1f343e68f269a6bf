"""BLEU and ROUGE-L, which score generated text by what it shares with a reference."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from singe.trainer._metrics.text import TextMetric

# The "13a" tokenization of WMT's mteval: symbols stand alone, but for those inside a number.
_PLAIN = {"<skipped>": "", "-\n": "", "&quot;": '"', "&amp;": "&", "&lt;": "<", "&gt;": ">"}
_SPLITS = [
    (re.compile(r"""[!"#$%&()*+/:;<=>?@[\\\]^_`{|}~]"""), r" \g<0> "),
    (re.compile(r"([^0-9])([.,])"), r"\1 \2 "),
    (re.compile(r"([.,])([^0-9])"), r" \1 \2"),
    (re.compile(r"([0-9])-"), r"\1 - "),
]


class _Overlap(TextMetric):
    higher_is_better = True
    _takes_alternatives = True

    def __init__(
        self,
        decode: Callable[[list[int]], str] | None = None,
        *,
        tokenize: Callable[[str], Sequence[str]] | None = None,
        **options: Any,
    ) -> None:
        self.tokenize = tokenize
        super().__init__(decode, **options)

    def _words(self, text: str) -> list[str]:
        raise NotImplementedError

    def _units(self, text: str) -> Sequence[str]:
        return (self.tokenize or self._words)(text)


class BLEU(_Overlap):
    """The BLEU of all samples together, from 0 to 1: sacreBLEU's default figure over 100.

        BLEU = min(1, exp(1 - reference_length / length)) * geometric_mean(precisions)

    The inputs are those of `WordErrorRate`, and a target may also be a list of references.

    Args:
        decode: Turns a list of ids into a string.
        max_order: The precisions are those of runs of 1 to this many words.
        options: Those of `RougeL`. By default, spaces and punctuation part the words.
    """

    name = "bleu"

    def __init__(
        self,
        decode: Callable[[list[int]], str] | None = None,
        *,
        max_order: int = 4,
        **options: Any,
    ) -> None:
        if max_order < 1:
            raise ValueError(f"max_order must be at least 1, not {max_order}")
        self.max_order = max_order
        super().__init__(decode, **options)

    def _words(self, text: str) -> list[str]:
        text = text.rstrip()
        for marked, plain in _PLAIN.items():
            text = text.replace(marked, plain)
        text = f" {text} "
        for pattern, spaced in _SPLITS:
            text = pattern.sub(spaced, text)
        return text.split()

    def _measure(self, said: Sequence[str], meant: list[Sequence[str]]) -> dict[str, float]:
        nearest = min(map(len, meant), key=lambda length: (abs(length - len(said)), length))
        counts: dict[str, float] = {"samples": 1, "reference_length": nearest}
        for order in range(1, self.max_order + 1):
            runs, allowed = _runs(said, order), Counter[tuple[str, ...]]()
            for reference in meant:
                allowed |= _runs(reference, order)
            counts |= {f"runs {order}": runs.total(), f"matches {order}": (runs & allowed).total()}
        return counts

    def _figure(self, counts: Counter[str]) -> float:
        if not (counts["matches 1"] and counts[f"runs {self.max_order}"]):
            return 0.0 if counts["samples"] else math.nan
        logs, floor = [], 1.0
        for order in range(1, self.max_order + 1):
            if not (matches := counts[f"matches {order}"]):  # counted as 1/2, then 1/4, and so on
                floor /= 2
            logs.append(math.log((matches or floor) / counts[f"runs {order}"]))
        brevity = min(0, 1 - counts["reference_length"] / counts["runs 1"])
        return math.exp(brevity + sum(logs) / len(logs))


def _runs(words: Sequence[str], order: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[start:] for start in range(order))))


class RougeL(_Overlap):
    """The mean over the samples of 2 * L / (length + reference_length), from 0 to 1.

    L is the length of the longest sequence of words that both have in order. The inputs are those
    of `BLEU`; of several references, the best counts.

    Args:
        decode: Turns a list of ids into a string.
        tokenize: Splits a string into words; for a language without spaces, pass `list`. By
            default a word is a run of letters and digits, in lower case. rouge-score does the
            same, but drops all that is not ASCII.
        options: Those of `WordErrorRate`.
    """

    name = "rouge_l"

    def _words(self, text: str) -> list[str]:
        letters = (char if unicodedata.category(char)[0] in "LMN" else " " for char in text.lower())
        return "".join(letters).split()

    def _measure(self, said: Sequence[str], meant: list[Sequence[str]]) -> dict[str, float]:
        scores = (2 * _common_length(said, each) / max(len(said) + len(each), 1) for each in meant)
        return {"samples": 1, "total": max(scores)}

    def _figure(self, counts: Counter[str]) -> float:
        return counts["total"] / counts["samples"] if counts["samples"] else math.nan


def _common_length(first: Sequence[str], second: Sequence[str]) -> int:
    """That of the longest common subsequence, a row at a time."""
    ids = {word: number for number, word in enumerate(second)}
    others, row = np.array([ids[word] for word in second]), np.zeros(len(second) + 1, np.int64)
    for word in first:
        row[1:] = np.maximum.accumulate(
            np.maximum(row[1:], row[:-1] + (others == ids.get(word, -1)))
        )
    return int(row[-1])
