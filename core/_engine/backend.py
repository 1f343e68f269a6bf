"""What a device has to provide, and where its backend registers."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from singe._engine.op import Call, Executor, Op
from singe._engine.program import Program
from singe._engine.value import Data, Value
from singe._types.device import Device
from singe._types.errors import DeviceError
from singe._types.layout import Layout
from singe._types.spec import Number

Array = np.ndarray[Any, Any]


class Recurrence(enum.Enum):
    """Whether a program is likely to run again, and so how much its plan is worth."""

    SURE = enum.auto()  # a jitted function, or a step of an optimizer: tune it now
    UNKNOWN = enum.auto()  # build it quickly, and tune it if it turns out to be hot


class IndexCheck(NamedTuple):
    """A place where a plan looks up positions that a tensor holds."""

    entry: int
    axis_size: int


class Plan:
    """A program, made ready to run on any inputs of the same specs and layouts."""

    overwrites: Sequence[int] = ()  # the inputs whose memory it writes in
    shared_results: Sequence[tuple[int, int]] = ()  # pairs of results that lie in the same memory
    index_checks: Sequence[IndexCheck] = ()

    def run(self, inputs: list[Data], numbers: Sequence[Number]) -> Sequence[Data]:
        """The data of the held results. `inputs` must hold the old values if this raises."""
        raise NotImplementedError


class Fault(NamedTuple):
    """An index that a kernel found out of range."""

    position: int
    axis_size: int


class Backend:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.ordinal = device.index or 0  # the device's number as other libraries count it

    def index_of(self, ordinal: int) -> int:
        """singe's number for the device of this kind that other libraries call `ordinal`."""
        return ordinal

    # Running

    def executor(self, call: Call) -> Executor:
        """What runs one call at once."""
        raise NotImplementedError

    def view(self, call: Call, value: Value) -> Value | None:
        """The result of a view, in the memory of its computed operand, if it can lie there."""
        return None

    def plan(self, program: Program, recurrence: Recurrence) -> Plan:
        raise NotImplementedError

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        """The results of `op.run`, with this device's NumPy and arrays."""
        raise NotImplementedError

    def repeat(self, call: Call, arrays: Sequence[Any]) -> Sequence[Array]:
        """The results of a loop on NumPy's arrays, if those are this device's."""
        raise NotImplementedError

    def synchronize(self) -> None:
        """Wait for all the work so far."""

    def fault(self) -> Fault | None:
        """What went wrong in the work that has finished, if anything. It does not wait."""
        return None

    def clear_fault(self) -> None:
        """Let updates take effect again. The device must be idle."""

    def last_good_update(self) -> int:
        """The serial number of the latest optimizer step that no fault came before."""
        raise NotImplementedError

    # Memory

    def layouts(self, values: Sequence[Value]) -> tuple[Layout, ...]:
        raise NotImplementedError

    def from_host(self, array: Array, overlaps: bool = False) -> Data:
        """The device's copy of an array. The CPU keeps the array, which nobody else may then use.

        With `overlaps`, it is worth spending memory to copy while the device does earlier work.
        """
        raise NotImplementedError

    def to_host(self, value: Value) -> Array:
        """A new array, or on the host the value's own. It waits only for this value."""
        raise NotImplementedError

    def foresee(self, value: Value) -> Array | None:
        """What `to_host` will give, if the host can tell without running anything on the device."""
        return None

    def are_writable(self, arrays: Iterable[Data]) -> bool:
        """Whether their memory can be written in place, once nobody else holds it."""
        raise NotImplementedError

    def separate(self, writer: Value, others: Sequence[Value]) -> None:
        """Copy, so that `writer` has writable memory that none of the `others` sees."""
        raise NotImplementedError

    def bytes_in_use(self) -> int:
        """What tensors and plans hold, on a device that counts it."""
        return 0


_connectors: dict[str, Callable[[Device], Backend]] = {}
backends: dict[Device, Backend] = {}


def register(device_type: str, connect: Callable[[Device], Backend]) -> None:
    """`connect` makes the backend of one device of this type, or raises DeviceError."""
    _connectors[device_type] = connect


def backend_of(device: Device) -> Backend:
    return backends.get(device) or backends.setdefault(device, _connect(device))


def _connect(device: Device) -> Backend:
    if device.type not in _connectors:
        raise DeviceError(f"singe can't use {device.type} devices; use 'cpu' or 'cuda'")
    return _connectors[device.type](device)


def blame(error: BaseException, entry: int) -> None:
    """Note which of a program's entries made its plan fail."""
    vars(error)["singe_entry"] = entry


def blamed_entry(error: BaseException) -> int | None:
    return vars(error).get("singe_entry")
