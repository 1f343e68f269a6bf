"""Gradients as values, and ops with gradients of your own."""

from singe._ops.backward import backward, grad
from singe.autograd._gradcheck import gradcheck
from singe.autograd._variable import Variable
from singe.autograd.function import Function

__all__ = ["Function", "Variable", "backward", "grad", "gradcheck"]
