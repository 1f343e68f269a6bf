"""PyTorch's checkpoint formats, read and written without PyTorch.

Bytes flow through `containers` (zip, legacy, tar), then `unpickler`, which builds `values` and
`tensors`. A tensor's numbers come from `views` of `blobs`, and only when they are asked for.
"""
