"""The recorders: one way to load, and a way to save for each format."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, ClassVar

from singe.record import _formats, _safetensors
from singe.record._atomic import File, atomic_write
from singe.record._errors import RecordError, reading
from singe.record._nested import read_nested
from singe.record._outgoing import PRECISIONS, at_precision, outgoing, unsavable
from singe.record._pytorch.writer import Checkpoint
from singe.record._record import Record
from singe.record._select import Filter, KeyRemap, Selection
from singe.record._stored import Content, StoredTensor
from singe.record._tree import CONTAINERS, check_depth, children, descend, flatten


class Recorder:
    """Loads checkpoints of either format. Its subclasses each load and save one."""

    _format: ClassVar[str | None] = None
    _check_crc = True

    def __init__(self, precision: str | None = None) -> None:
        if precision is not None and precision not in PRECISIONS:
            raise ValueError(f"precision must be None or one of {[*PRECISIONS]}, got {precision!r}")
        self.precision = precision

    def load(
        self,
        path: File,
        top_level_key: str | None = None,
        key_remap: KeyRemap | None = None,
        *,
        include: Filter | None = None,
        exclude: Filter | None = None,
        device: Any = None,
    ) -> Record:
        """Open a checkpoint, or the `*.index.json` of a sharded one, as a Record.

        Args:
            path: A path, or a binary file that stays open while the record is read.
            top_level_key: The key that holds the weights; it may be a dotted path.
            key_remap: Pairs of a regular expression and its replacement, applied in turn.
            include: Keep only the names, after `key_remap`, in which one of these is found.
            exclude: Leave out the names, after `key_remap`, in which one of these is found.
            device: Where the tensors go; by default the CPU.
        """
        selection = Selection(key_remap, include, exclude)
        content = self._open(path)
        with reading(content.name):
            wanted = descend(content.root, top_level_key)
            tensors = flatten(wanted)
            if top_level_key is not None and not tensors and not _is_empty_dict(wanted):
                raise RecordError(f"{top_level_key!r} holds no tensors; read() gives other values")
            tensors = selection.apply(tensors)
            content.check(tensors)
        record = Record(content, tensors, device)
        if not key_remap:  # The versions are filed under the old names.
            record._metadata = getattr(wanted, "_metadata", None)
        return record

    def read(self, path: File, top_level_key: str | None = None) -> Any:
        """A file's nested content, with its tensors on the CPU. Unlike `load`, it is not lazy.

        Args:
            path: A path or a binary file.
            top_level_key: The key of the part to read; by default, all of it.
        """
        with closing(self._open(path)) as content:
            return read_nested(content, top_level_key)

    def _open(self, path: File) -> Content:
        return _formats.open_content(path, self._format, self._check_crc)


class SafetensorsRecorder(Recorder):
    """Loads and saves safetensors files.

    Args:
        precision: What floating-point tensors are saved as: "half", "bfloat16", "full" or
            "double". By default each keeps its dtype.
    """

    _format = _formats.SAFETENSORS

    def save(self, state: Any, path: File, metadata: Mapping[str, str] | None = None) -> None:
        """Save tensors or arrays atomically.

        Args:
            state: A state dict or a Record. Nested containers flatten to dotted names.
            path: A path or a binary file.
            metadata: Text that comes back as `record.metadata`; by default a Record's own.
        """
        if metadata is None:
            metadata = state.metadata if isinstance(state, Record) else {}
        for key, text in metadata.items():
            if not (isinstance(key, str) and isinstance(text, str)):
                raise TypeError(f"metadata maps str to str, got {key!r}: {text!r}; use json.dumps")
        tensors = flatten(_only_tensors(state, ()))
        cast = {name: at_precision(name, t, self.precision) for name, t in tensors.items()}
        with atomic_write(path) as file:
            _safetensors.write(file, cast, dict(metadata))


class PyTorchRecorder(Recorder):
    """Loads and saves PyTorch checkpoints. It needs no PyTorch, and no file ever runs code.

    Args:
        precision: What floating-point tensors are saved as: "half", "bfloat16", "full" or
            "double". By default each keeps its dtype.
        check_crc: Whether to refuse a tensor whose bytes don't match the zip's checksum.
    """

    _format = _formats.PYTORCH

    def __init__(self, precision: str | None = None, *, check_crc: bool = True) -> None:
        super().__init__(precision)
        self._check_crc = check_crc

    def save(self, state: Any, path: File) -> None:
        """Save nested content atomically, for `torch.load(weights_only=True)` on any machine.

        Args:
            state: Tensors, numbers and text, in any nesting of containers.
            path: A path or a binary file.
        """

        def prepare(name: str, tensor: StoredTensor) -> StoredTensor:
            return replace(at_precision(name, tensor, self.precision), location="cpu")

        checkpoint = Checkpoint(state, prepare)
        with atomic_write(path) as file:
            checkpoint.write(file)


def _only_tensors(value: Any, path: tuple[str, ...]) -> Any:
    """The same nesting with its tensors described. Any other value would be lost, so it raises."""
    value = outgoing(value)
    if isinstance(value, StoredTensor):
        return value
    if path and path[-1].rpartition(".")[2] == "_extra_state":  # Flattened, it would not load.
        fix = "safetensors holds a module's extra state only if it is one tensor, so use singe.save"
        raise unsavable(".".join(path), value, fix)
    if not isinstance(value, CONTAINERS):
        fix = "safetensors holds only tensors, so put it in `metadata` or use singe.save"
        raise unsavable(".".join(path), value, fix)
    check_depth(len(path))
    return {key: _only_tensors(child, (*path, str(key))) for key, child in children(value)}


def _is_empty_dict(value: Any) -> bool:
    return isinstance(value, dict) and not value
