"""The functions behind the layers."""

from singe.nn._functions.activation import *
from singe.nn._functions.adaptive import *
from singe.nn._functions.attention import *
from singe.nn._functions.averaging import *
from singe.nn._functions.classification import *
from singe.nn._functions.conv import *
from singe.nn._functions.ctc import *
from singe.nn._functions.distance import *
from singe.nn._functions.dropout import *
from singe.nn._functions.embedding import *
from singe.nn._functions.grids import *
from singe.nn._functions.interpolation import *
from singe.nn._functions.likelihood import *
from singe.nn._functions.linear import *
from singe.nn._functions.margins import *
from singe.nn._functions.multihead import *
from singe.nn._functions.norm import *
from singe.nn._functions.padding import *
from singe.nn._functions.pooling import *
from singe.nn._functions.positions import *
from singe.nn._functions.rearranging import *
from singe.nn._functions.regression import *
from singe.nn._functions.sample_norm import *
from singe.nn._functions.unpooling import *
