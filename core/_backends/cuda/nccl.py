"""Sums over the ranks' GPUs, by NCCL."""

from __future__ import annotations

import ctypes
import socket
from collections.abc import Iterator, Sequence
from typing import Any

from cupy.cuda import nccl, runtime

from singe._backends.cuda.algorithm import Algorithm
from singe._engine.op import Call
from singe._engine.program import Settings
from singe._planner.schedule import Place
from singe._ranks import world
from singe._types import dtypes
from singe._types.errors import DeviceError


class Nccl:
    """A communicator for the current GPU. All ranks make it as they build their first bucket."""

    def __init__(self) -> None:
        if not nccl.available:
            raise DeviceError("several GPUs need NCCL: pip install nvidia-nccl-cu13 (or -cu12)")
        ranks, gpu = world(), runtime.deviceGetPCIBusId(runtime.getDevice())
        gpus = ranks.gather("starting NCCL", (socket.gethostname(), gpu))
        if len(set(gpus)) < ranks.size:
            raise DeviceError(
                f"{ranks.size} ranks have only {len(set(gpus))} GPUs between them; "
                "start at most one rank for each GPU"
            )
        self.version: int = nccl.get_version()
        identity = ranks.from_first("starting NCCL", nccl.get_unique_id)
        self._communicator = nccl.NcclCommunicator(ranks.size, identity, ranks.rank)
        # Never destroyed, since that would hang the exit for as long as a CUDA graph holds it.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._communicator))

    def algorithms(
        self, call: Call, places: Sequence[Place], settings: Settings, first: int
    ) -> Iterator[Algorithm]:
        codes = {dtypes.float32: nccl.NCCL_FLOAT32, dtypes.float64: nccl.NCCL_FLOAT64}
        parts = [(spec.numel, codes[spec.dtype]) for spec in call.inputs]

        def enqueue(addresses: Sequence[int], workspace: int, stream: Any) -> None:
            nccl.groupStart()  # NCCL joins the calls of a group, so we need not pack the bucket
            for source, target, (count, code) in zip(addresses, addresses[len(parts) :], parts):
                self._communicator.allReduce(source, target, count, code, nccl.NCCL_SUM, stream.ptr)
            nccl.groupEnd()

        yield Algorithm(0, 0, enqueue)
