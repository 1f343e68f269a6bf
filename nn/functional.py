"""The functions behind the layers."""

from singe.nn._functions.activation import *
from singe.nn._functions.attention import *
from singe.nn._functions.classification import *
from singe.nn._functions.conv import *
from singe.nn._functions.dropout import *
from singe.nn._functions.linear import *
from singe.nn._functions.norm import *
from singe.nn._functions.pooling import *
