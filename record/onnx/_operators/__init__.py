"""One short function for each operator, in files by family. Importing a file registers them."""

from singe.record.onnx._operators import (  # noqa: F401
    activation,
    casting,
    control,
    convolution,
    creation,
    elementwise,
    indexing,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reduction,
    resize,
    sampling,
    searching,
    sequences,
    shape,
    signal,
)
