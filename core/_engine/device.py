"""Where tensors that 0.1.0 pickled look for their device."""

from singe._types.device import Device as Device
