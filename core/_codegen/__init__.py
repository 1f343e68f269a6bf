"""Turns fused groups of nodes into C++, in the parts that the CPU and CUDA share."""
