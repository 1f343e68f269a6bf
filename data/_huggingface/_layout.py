"""What the names in a folder say: which split each file is in, and which class."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

Place = tuple[str, ...]  # the folders down to a file, and then its name
Splits = dict[str, dict[Place, Place]]  # for each file, the folders that may name its class

METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

_SPLIT_OF_WORD = (
    dict.fromkeys(("train", "training"), "train")
    | dict.fromkeys(("validation", "valid", "val", "dev"), "validation")
    | dict.fromkeys(("test", "testing", "eval", "evaluation"), "test")
)
_FILLERS = {"data", "dataset", "set", "split", "images", "audio", "of"}


def is_split_name(name: str) -> bool:
    """Whether this names a split and no more: `Train` or `val2017`, but not `freight train`."""
    return _mentioned_split(name) is not None and not _other_words(name)


def find_splits(places: Collection[Place]) -> Splits:
    """The splits that the first level of split folders gives, or else the names of the files."""
    splits: Splits = defaultdict(dict)
    for depth in range(max(map(len, places)) - 1):
        if named := _split_folders(places, depth):
            rest = "other" if "train" in named.values() else "train"
            for place in places:
                split = named.get(place[depth], rest) if len(place) > depth + 1 else rest
                splits[split][place] = tuple(place[:depth] + place[depth + 1 : -1])
            outside = ["/".join(place) for place in splits.get("other", []) if _is_sample(place)]
            warn_of(outside, f"outside the folders {sorted(named)}, so in split='other'")
            return splits
    mentions = {place: _mentioned_split(place[-1]) for place in filter(_is_sample, places)}
    by_name = all(mentions.values())  # never only some of the files
    if not by_name and len(set(mentions.values())) > 2:
        odd = ["/".join(place) for place, split in mentions.items() if split]
        warn_of(odd, "named like a split, unlike other files, so in 'train'; use folders to split")
    for place, mention in mentions.items():
        splits[mention if by_name and mention else "train"][place] = place[:-1]
    return splits


def given_splits(splits: Mapping[str, Collection[Place]]) -> Splits:
    """Splits that are known. A folder that only tells them apart is no class."""
    parents = [{place[-2:-1] for place in filter(_is_sample, each)} for each in splits.values()]
    classes = {name for names in parents if len(names) > 1 for name in names}
    return {
        split: {place: place[-2:-1] if place[-2:-1] in classes else () for place in places}
        for split, places in splits.items()
    }


def find_classes(folders: Mapping[Place, Place]) -> dict[Place, str]:
    """The class of each file that is in a class's folder; none if there would be only one."""
    depths = {len(names) for names in folders.values() if names}
    # Equally deep files take the innermost name that varies; others the outermost.
    levels = range(max(depths, default=0))
    for level in reversed(levels) if len(depths) == 1 else levels:
        classes = {place: names[level] for place, names in folders.items() if len(names) > level}
        names = set(classes.values())
        if len(names) > 1 and not _are_splits(names):  # unpacking often leaves `test/test/`
            return classes
    return {}


def warn_of(files: Sequence[str], finding: str) -> None:
    """Point out files that are not as expected, if there are any."""
    if files:
        others = f" and {len(files) - 1} more" if len(files) > 1 else ""
        warnings.warn(f"{files[0]}{others}: {finding}", stacklevel=2)


def _split_folders(places: Collection[Place], depth: int) -> dict[str, str]:
    """The split of each folder at this depth that is one. `train` beside `bus` is a class."""
    inside = [place[depth:] for place in places if len(place) > depth + 1]
    folders = {place[0] for place in inside}
    named = {name: split for name in folders if (split := _mentioned_split(name))}
    exact = set(filter(is_split_name, named))
    holds_dataset = any(p[0] in exact and (len(p) > 2 or not _is_sample(p)) for p in inside)
    leading = {_SPLIT_OF_WORD.get(re.split(r"[-_\d]", name.lower())[0]) for name in folders}
    all_lead = None not in leading and len(leading) > 1  # `train_pics` and `test_shots`
    return named if _are_splits(named) or holds_dataset or all_lead or exact == folders else {}


def _are_splits(names: Collection[str]) -> bool:
    """Whether two differ only in their split, as `seg_train` and `seg_test` do."""
    readings = {(split, _other_words(name)) for name in names if (split := _mentioned_split(name))}
    return len({words for _, words in readings}) < len(readings)


def _is_sample(place: Place) -> bool:
    return place[-1].lower() not in METADATA_NAMES


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.lower()))


def _mentioned_split(name: str) -> str | None:
    splits = {_SPLIT_OF_WORD[word] for word in _words(name) & _SPLIT_OF_WORD.keys()}
    return splits.pop() if len(splits) == 1 else None


def _other_words(name: str) -> frozenset[str]:
    return frozenset(_words(name) - _SPLIT_OF_WORD.keys() - _FILLERS)
