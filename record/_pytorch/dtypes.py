"""PyTorch's names for dtypes and for the storage classes that imply one."""

import ml_dtypes
import numpy as np

STORAGES = {
    "bool": "BoolStorage",
    "uint8": "ByteStorage",
    "int8": "CharStorage",
    "int16": "ShortStorage",
    "int32": "IntStorage",
    "int64": "LongStorage",
    "float16": "HalfStorage",
    "bfloat16": "BFloat16Storage",
    "float32": "FloatStorage",
    "float64": "DoubleStorage",
    "complex64": "ComplexFloatStorage",
    "complex128": "ComplexDoubleStorage",
}
_FLOAT8 = [f"float8_{bits}" for bits in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]

# The dtypes that PyTorch and NumPy share, under the same name in both.
SHARED: dict[str, np.dtype] = {
    name: np.dtype(getattr(ml_dtypes, name, name))
    for name in (*STORAGES, "uint16", "uint32", "uint64", *_FLOAT8)
}

# How one element of each PyTorch dtype lies in a file. Those that NumPy lacks are raw bits here.
ELEMENTS: dict[str, np.dtype] = {
    **SHARED,
    "complex32": np.dtype(np.uint32),
    "bits16": np.dtype(np.uint16),
    **dict.fromkeys(
        ("float4_e2m1fn_x2", "bits8", "bits1x8", "bits2x4", "bits4x2"), SHARED["uint8"]
    ),
}

# The element of each storage class. Those of quantized tensors hold plain integers.
STORAGE_ELEMENTS: dict[str, np.dtype] = {
    **{storage: SHARED[name] for name, storage in STORAGES.items()},
    "QInt8Storage": SHARED["int8"],
    "QInt32Storage": SHARED["int32"],
    "QUInt8Storage": SHARED["uint8"],
    "UntypedStorage": SHARED["uint8"],
    "_UntypedStorage": SHARED["uint8"],
}
