"""Tell a checkpoint's format from its first bytes, and open it."""

import codecs
from pathlib import Path, PurePath

from singe.record import _safetensors
from singe.record._atomic import File
from singe.record._errors import RecordError, listing, reading
from singe.record._pytorch import containers
from singe.record._source import CUT_SHORT, Source, name_of
from singe.record._stored import Content, StoredTensor
from singe.record._tree import flatten

PYTORCH, SAFETENSORS, _INDEX = "PyTorch", "Safetensors", "index"

# What people find in place of a checkpoint, by how it starts.
_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the weights; run `git lfs pull`",
    b"<": "an HTML or XML page, not a checkpoint; the download gave a web page, so check its link",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"BZh": "compressed with bzip2; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"\x89HDF": "an HDF5 file, not a PyTorch or safetensors checkpoint",
    b"\x93NUMPY": "a NumPy array; open it with numpy.load",
    b"\x80": "a plain pickle or a damaged file, not what torch.save writes",
    b"GGUF": "a GGUF file, not a PyTorch or safetensors checkpoint",
}


def open_content(file: File, expected: str | None = None, check_crc: bool = True) -> Content:
    """Parse a checkpoint without reading its tensors. With `expected`, refuse the other format."""
    with reading(name_of(file)):
        source = Source(file)
        found = _detect(source)
        if found == _INDEX:
            return _open_shards(source, check_crc)
        if expected not in (None, found):
            raise RecordError(f"this is a {found} file; open it with {found}Recorder")
        return _parse(source, found, check_crc)


def _parse(source: Source, found: str, check_crc: bool) -> Content:
    if found == PYTORCH:
        return Content(containers.parse(source, check_crc), [source])
    return _safetensors.parse(source)


def _detect(source: Source) -> str:
    head = source.bytes_at(0, min(source.size, 512))
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if not head:
        raise RecordError("the file is empty")
    if head[7:9] == b"\0{":  # First, since the header's length or text may spell another's magic.
        return SAFETENSORS
    if containers.is_checkpoint(head):
        return PYTORCH
    if text.startswith(b"{"):
        return _INDEX
    for start, impostor in _IMPOSTORS.items():
        if text.startswith(start):
            raise RecordError(f"this is {impostor}")
    if not any(head):
        raise RecordError(CUT_SHORT)
    raise RecordError(f"this is not a PyTorch or safetensors checkpoint; it starts {head[:24]!r}")


def _open_shards(index: Source, check_crc: bool) -> Content:
    """Join the shards that a Hugging Face `*.index.json` lists."""
    weight_map = _safetensors.read_json(index, 0, index.size).get("weight_map")
    if not isinstance(weight_map, dict):
        raise RecordError(
            'this is JSON with no "weight_map": not a checkpoint, nor an index of one'
        )
    joined = Content({}, [index])
    shards: dict[str, dict[str, StoredTensor]] = {}
    for name, shard in weight_map.items():
        if shard not in shards:
            if PurePath(shard).anchor or ".." in PurePath(shard).parts:
                raise RecordError(f"the shard {shard!r} is outside the index's folder")
            with reading(f"shard {shard!r}"):
                source = Source(Path(index.name).parent / shard)
                content = _parse(source, _detect(source), check_crc)
                shards[shard] = flatten(content.root)
            joined.sources += content.sources
            joined.metadata |= content.metadata
        if name not in shards[shard]:
            held = listing(shards[shard])
            raise RecordError(f"the shard {shard!r} lacks {name!r}; it holds {held}")
        joined.root[name] = shards[shard][name]
    return joined
