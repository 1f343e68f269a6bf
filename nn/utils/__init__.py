"""Tools that work on parameters and their gradients."""

from singe.nn.utils._clip_grad import *
