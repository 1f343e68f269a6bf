"""The tables that make ops the methods of a Tensor."""
