"""Linear algebra on the last two axes, with PyTorch's names. Leading axes are a batch."""

from singe._ops.products import matmul as matmul
from singe._primitives.solvers import LinAlgError as LinAlgError
from singe.linalg._bands import *
from singe.linalg._factor import *
from singe.linalg._norms import *
from singe.linalg._products import *
from singe.linalg._solve import *
