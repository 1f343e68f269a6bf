"""Quantized weights and activations."""
