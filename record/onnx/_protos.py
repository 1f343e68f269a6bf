"""From ONNX's files and messages to arrays, dtypes and declared types."""

import math
import os
import re
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from singe._types.dtypes import Dtype
from singe.record._errors import FREE_BYTES, RecordError
from singe.record.onnx._graph import Declared

BUFFERS_KEY = (
    "singe.buffers"  # in a model's metadata: the initializers that don't train, a line each
)

Source = str | os.PathLike[str] | onnx.ModelProto


def name_of(source: Source) -> str:
    """What error messages call the model."""
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise TypeError(f"expected a path or an onnx.ModelProto, not {type(source).__name__}")
    return "the model" if isinstance(source, onnx.ModelProto) else os.fspath(source)


def open_model(source: Source) -> tuple[onnx.ModelProto, Path | None]:
    """The model, and its file if it has one."""
    if isinstance(source, onnx.ModelProto):
        model, model_path = source, None
    else:
        model_path = Path(source)
        try:
            model = onnx.load(source, format="protobuf", load_external_data=False)
        except DecodeError:
            raise RecordError("it is truncated or damaged, or is not an ONNX model") from None
    # A file that is cut between two fields still parses. The opsets follow the graph.
    if not (model.HasField("graph") and model.opset_import):
        raise RecordError("it has no graph or no opset: it is truncated, or is not an ONNX model")
    return model, model_path


def exported_parameters(model: onnx.ModelProto) -> dict[str, bool]:
    """Whether each tensor was a parameter, if the exporter says so: singe, or `torch.export`."""
    notes = {each.key: each.value for each in (*model.metadata_props, *model.graph.metadata_props)}
    if BUFFERS_KEY in notes:
        buffers = set(notes[BUFFERS_KEY].splitlines())
        return {each.name: each.name not in buffers for each in model.graph.initializer}
    signature = notes.get("pkg.torch.export.ExportedProgram.graph_signature", "")
    found = re.findall(r": ([A-Z_]+) target='([^'\n]*)'", signature)
    return {name: kind == "PARAMETER" for kind, name in found}


def dtype_of(code: int) -> Dtype | None:
    """The dtype for one of TensorProto's codes, where 0 means that none is given."""
    if code in (onnx.TensorProto.STRING, onnx.TensorProto.COMPLEX128):
        raise NotImplementedError(f"{onnx.TensorProto.DataType.Name(code).lower()} tensors")
    return Dtype(onnx.helper.tensor_dtype_to_np_dtype(code)) if code else None


def declared(proto: onnx.TypeProto) -> Declared:
    kind = proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        inner = declared(getattr(proto, kind).elem_type)
        is_sequence = inner.is_sequence or kind == "sequence_type"
        return Declared(inner.dtype, inner.shape, is_sequence, kind == "optional_type")
    if kind not in ("tensor_type", None):
        raise NotImplementedError(f"values of {kind}")
    tensor = proto.tensor_type
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in tensor.shape.dim
    )
    return Declared(dtype_of(tensor.elem_type), shape if tensor.HasField("shape") else None)


def array_of(
    tensor: onnx.TensorProto | onnx.SparseTensorProto, model_path: Path | None
) -> np.ndarray:
    """The values of a TensorProto or a SparseTensorProto."""
    if isinstance(tensor, onnx.SparseTensorProto):
        return _densified(tensor, model_path)
    dtype_of(tensor.data_type)  # raises if singe has no such dtype
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        tensor = _with_external_data(tensor, model_path)
    try:
        return numpy_helper.to_array(tensor)
    except ValueError as error:
        raise RecordError(f"the data of {tensor.name!r} is truncated or damaged: {error}") from None


def _densified(tensor: onnx.SparseTensorProto, model_path: Path | None) -> np.ndarray:
    values, indices = array_of(tensor.values, model_path), array_of(tensor.indices, model_path)
    if math.prod(tensor.dims) * values.itemsize > FREE_BYTES:
        raise RecordError(f"the sparse tensor {tensor.values.name!r} would take over 1 GiB")
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    dense[np.unravel_index(indices, dense.shape) if indices.ndim == 1 else (*indices.T,)] = values
    return dense


def _data_folders(model_path: Path) -> list[Path]:
    """Where a name in the model's folder may lead, through symbolic links."""
    folder = model_path.parent.resolve()
    folders = [folder, model_path.resolve().parent]
    # In the Hub's CACHE/REPOSITORY/snapshots/, files are links to its own blobs or to shared ones.
    for above in folder.parents:
        if above.name == "snapshots" and re.match(r"(models|datasets|spaces)--", above.parent.name):
            folders += [above.parent / "blobs", above.parent.parent / "blobs"]
    return folders


def _with_external_data(tensor: onnx.TensorProto, model_path: Path | None) -> onnx.TensorProto:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    subject = f"the external data of {tensor.name!r}, {location!r},"
    if model_path is None:
        raise RecordError(f"{subject} is not loaded; pass the model's path instead")
    path = (model_path.parent / location).resolve()
    named = Path(os.path.normpath(location))
    is_below = not named.anchor and ".." not in named.parts
    if not (is_below and any(map(path.is_relative_to, _data_folders(model_path)))):
        raise RecordError(f"{subject} is outside the model's folder; copy it beside the model")
    if not path.is_file():
        raise RecordError(f"{subject} is missing; copy it beside the model")
    size, offset = path.stat().st_size, int(entries.get("offset", 0))
    length = int(entries.get("length", size - offset))
    if not 0 <= offset <= offset + length <= size:
        raise RecordError(f"{subject} is truncated: it has {size} bytes of {offset + length}")
    loaded = onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
    with path.open("rb") as file:
        file.seek(offset)
        loaded.raw_data = file.read(length)
    return loaded
