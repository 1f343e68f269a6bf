"""The functions that users call, each a short function of the primitives."""
