"""The files of a local dataset, with each zip as a folder, and the kind of sample that they are."""

import functools
import importlib
import shutil
import zipfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from singe.data._cache import building, cache_path, file_stamps
from singe.data._huggingface._layout import METADATA_NAMES, Place, is_split_name
from singe.data._images import image_extensions
from singe.data._walk import files_under, is_visible

Listing = dict[Place, str]  # from a file's place to the path that opens it

# A kind names its column, its builder in `datasets` and its feature.
KINDS = ("video", "audio", "nifti", "pdf", "image")
_MORE_AUDIO = (".aac", ".aif", ".aifc", ".amr", ".m4a", ".m4b", ".mka", ".mp2", ".oga", ".sph")


def list_folder(folder: str) -> Listing:
    """The visible files under a folder."""
    top = Path(folder).absolute()
    return {Path(file).relative_to(top).parts: file for file in files_under(top)}


def unzipped(listing: Listing, cache_dir: str | None) -> Listing:
    """A zip's files take its place, as if in a folder of its name."""
    opened = {place: file for place, file in listing.items() if not _is_zip(file)}
    for place in listing.keys() - opened.keys():
        members, name = _unzip(listing[place], cache_dir), Path(place[-1]).stem
        if all(place[:-1] + member in listing for member in members):
            continue  # it has been unpacked beside itself
        has_own_folder = all(member[0] == name for member in members)
        folder = place[:-1] if has_own_folder else (*place[:-1], name)
        opened |= {folder + member: file for member, file in members.items()}
    return dict(sorted(opened.items()))


def kind_of(name: str) -> str | None:
    """The kind of sample that a file of this name is, in any letter case."""
    return _kinds_by_extension().get(Path(name.lower().replace(".nii.gz", ".nii")).suffix)


def main_kind(listing: Listing) -> str | None:
    """The commonest kind of sample; None if the samples are the rows of tables, or of texts."""
    places = [Path(*place[:-1], name) for place, file in listing.items() for name in _names(file)]
    kinds = Counter(filter(None, (kind_of(place.name) for place in places)))
    if not kinds:
        return None
    ((kind, count),) = kinds.most_common(1)
    if any(place.name.lower() in METADATA_NAMES for place in places):
        return kind
    others = [place for place in places if not kind_of(place.name)]
    endings = Counter(place.suffix.lower() for place in others)
    if endings.keys() & {".parquet", ".arrow", ".tar"}:
        return None
    tables = (place.stem for place in others if place.suffix in (".csv", ".tsv", ".jsonl"))
    folders = {name for place in places if kind_of(place.name) for name in place.parent.parts}
    if any(map(is_split_name, tables)) and not any(map(is_split_name, folders)):
        return None  # train.csv, beside images/
    most = max(endings.values(), default=0)
    return kind if count > most or count == most > 1 else None  # a text for each picture


def _is_zip(file: str) -> bool:
    return file.lower().endswith(".zip")


def _open_zip(file: str) -> zipfile.ZipFile:
    if not zipfile.is_zipfile(file):
        raise ValueError(f"{file} is damaged, or is no zip: replace or remove it")
    return zipfile.ZipFile(file)


def _names(file: str) -> Iterable[str]:
    """A file's own name, or the names in a zip."""
    if not _is_zip(file):
        return [Path(file).name]
    with _open_zip(file) as archive:
        files = (member.filename for member in archive.infolist() if not member.is_dir())
        return [name for name in files if all(map(is_visible, Path(name).parts))]


def _unzip(file: str, cache_dir: str | None) -> Listing:
    folder = cache_path(cache_dir, "zips", file_stamps([Path(file)]))
    if not folder.exists():
        with building(folder) as draft, _open_zip(file) as archive:
            draft.mkdir()
            size = sum(member.file_size for member in archive.infolist())
            if size > shutil.disk_usage(draft).free:
                raise OSError(f"{file} holds {size:,} bytes: give a cache_dir with room for them")
            archive.extractall(draft)
    return list_folder(str(folder))


@functools.cache
def _kinds_by_extension() -> dict[str, str]:
    kinds: dict[str, str] = {}
    for kind in KINDS:
        module = importlib.import_module(f"datasets.packaged_modules.{kind}folder.{kind}folder")
        kinds |= dict.fromkeys(getattr(module, f"{kind.title()}Folder").EXTENSIONS, kind)
    return kinds | dict.fromkeys(_MORE_AUDIO, "audio") | dict.fromkeys(image_extensions(), "image")
