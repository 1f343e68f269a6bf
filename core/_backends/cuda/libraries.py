"""Which calls go to cuBLASLt, cuDNN and NCCL, and which of their algorithms each gets."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

from singe._backends import diskcache
from singe._backends.cuda.algorithm import Algorithm, Library
from singe._backends.cuda.chunk_attention import chunk_attention
from singe._backends.cuda.depthwise import depthwise
from singe._backends.cuda.kernels import Kernels
from singe._backends.cuda.masked_attention import masked_attention
from singe._engine.op import Call, Op
from singe._engine.opaque import Planned
from singe._engine.program import Settings
from singe._planner.demands import is_generated, is_plain_depthwise
from singe._planner.schedule import Place
from singe._planner.sizes import substituted
from singe._planner.symbolic import Unfit
from singe._primitives.attention import Attention, AttentionGradient
from singe._primitives.chunk_attention import ChunkAttention
from singe._primitives.collective import AllReduce
from singe._primitives.conv import Convolution
from singe._primitives.loop import Repeat
from singe._primitives.masked_attention import MaskedAttention, MaskedAttentionGradient
from singe._primitives.matmul import Affine, Matmul
from singe._types import dtypes
from singe._types.layout import Layout, channels_last
from singe._types.symbols import roughly

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver

_CANDIDATES = 8  # that are timed
_LONG_SECONDS = 2e-3  # a call that takes longer is timed only once
_HOPELESS_SECONDS = 0.05
_MOST_PREPARED = 4096
_MOST_HEADS = 65_535  # or sequences: cuDNN gives each an axis of its grid, and does not check


def is_worth_a_library(call: Call, architecture: int) -> bool:
    """False for calls that a library lacks, or that fuse better as their decomposition."""
    op, dtype = call.op, call.inputs[0].dtype
    if not all(spec.numel for spec in (*call.inputs, *call.outputs)):
        return False
    if isinstance(op, ChunkAttention) or is_plain_depthwise(call):  # ours, for any card
        return True
    if dtype == dtypes.bfloat16 and architecture < 80:
        return False
    if isinstance(op, Affine) and dtypes.wide(dtype) != dtypes.float32:
        return False
    if isinstance(op, Matmul | Affine):
        is_vector = 1 in (*call.output.shape[-2:], call.inputs[0].shape[-1])
        return dtypes.is_differentiable(dtype) and not is_vector
    if isinstance(op, Convolution):
        return dtype != dtypes.float64
    if isinstance(op, MaskedAttention | MaskedAttentionGradient):
        return architecture >= 80
    if not isinstance(op, Attention | AttentionGradient):
        return False
    query, key, value = (spec.shape for spec in call.inputs[:3])
    fits = query[-1] == value[-1] <= 128 and query[-1] % 8 == 0 and min(query[-2], key[-2]) > 1
    fits = fits and max(query[:2]) <= _MOST_HEADS
    # cuDNN scales after it has masked and taken each row's maximum.
    scale = (op.forward if isinstance(op, AttentionGradient) else op).scale
    return dtype in dtypes.HALVES and architecture >= 80 and fits and scale > 0


def has_choices(call: Call) -> bool:
    """Whether a library call is one of cuBLASLt's or cuDNN's, which offer several algorithms."""
    kinds = Matmul | Affine | Convolution | Attention | AttentionGradient
    return isinstance(call.op, kinds) and not is_plain_depthwise(call)


class Libraries:
    def __init__(self, driver: Driver, kernels: Kernels) -> None:
        self._driver, self._kernels = driver, kernels
        self._prepared: dict[Hashable, Algorithm | None] = {}
        self._refused: set[Call] = set()

    @functools.cached_property
    def _cublas(self) -> Library:
        from singe._backends.cuda.cublas import Cublas

        return Cublas()

    @functools.cached_property
    def _convolution(self) -> Library:
        from singe._backends.cuda.convolution import CudnnConvolution

        return CudnnConvolution(self._driver.index)

    @functools.cached_property
    def _attention(self) -> Library:
        from singe._backends.cuda.attention import CudnnAttention

        return CudnnAttention(self._driver, self.has_ragged_attention)

    @functools.cached_property
    def _nccl(self) -> Library:
        from singe._backends.cuda.nccl import Nccl

        return Nccl()

    @property
    def has_ragged_attention(self) -> bool:
        """Whether one cuDNN plan can serve many lengths, as on data-center GPUs since Hopper."""
        return self._driver.architecture // 10 in (9, 10)

    def supports(self, call: Call, settings: Settings) -> bool:
        """Whether a call stays as it is in a GPU's graph, rather than being decomposed."""
        if is_generated(call.op) or isinstance(call.op, AllReduce | Repeat | Planned):
            return True
        if call in self._refused or not is_worth_a_library(call, self._driver.architecture):
            return False
        if not isinstance(call.op, Convolution) or is_plain_depthwise(call):
            return True
        call = substituted(call, roughly)  # at other sizes, `prepare` asks again
        places = [Place.fresh(s, channels_last(s.shape)) for s in (*call.inputs, call.output)]
        return self.choice(call, places, settings, tune=False) is not None

    def prepare(
        self, call: Call, places: Sequence[Place], settings: Settings, tune: bool
    ) -> Algorithm:
        """With `tune`, the fastest algorithm, unless results have to repeat across processes."""
        if isinstance(call.op, AllReduce):  # never timed, as the other ranks would not take part
            return next(self._nccl.algorithms(call, places, settings, 0))
        if isinstance(call.op, MaskedAttention | MaskedAttentionGradient):
            return masked_attention(call, places, self._kernels)
        if isinstance(call.op, ChunkAttention):
            return chunk_attention(call, places, self._kernels)
        if is_plain_depthwise(call):
            return depthwise(call, places, self._kernels)
        algorithm = self.choice(call, places, settings, tune and not settings.deterministic)
        if algorithm is None:
            raise Unfit(call)
        return algorithm

    def give_up_on(self, call: Call) -> bool:
        """Decompose a call from now on. False if that had been decided already."""
        is_new = call not in self._refused
        self._refused.add(call)
        return is_new

    def choice(
        self, call: Call, places: Sequence[Place], settings: Settings, tune: bool
    ) -> Algorithm | None:
        """None if the library refuses the call. The answer is remembered."""
        problem = (call.op, *((p.spec, Layout(p.layout.strides)) for p in places), settings)
        # Where a step's shapes change, many of its calls are still those of a plan that was tuned.
        key = (*problem, tune or (*problem, True) in self._prepared)
        if key not in self._prepared:
            if len(self._prepared) >= _MOST_PREPARED:
                self._prepared.clear()
            library = self._library_for(call.op)
            starting = functools.partial(library.algorithms, call, places, settings)
            if tune:
                name = f"{self._driver.name} {library.version} {key}"
                self._prepared[key] = self._tuned(name, starting, places)
            else:
                self._prepared[key] = next(starting(0), None)
        return self._prepared[key]

    def _library_for(self, op: Op) -> Library:
        if isinstance(op, Matmul | Affine):
            return self._cublas
        return self._convolution if isinstance(op, Convolution) else self._attention

    def _tuned(
        self, name: str, starting: Callable[[int], Iterator[Algorithm]], places: Sequence[Place]
    ) -> Algorithm | None:
        known = diskcache.read("tuning", name)
        if known and (algorithm := next(starting(int(known)), None)):
            return algorithm
        packed = (Place.fresh(place.spec, Layout(place.layout.strides)) for place in places)
        scratch = [self._driver.allocate(place.buffer.nbytes) for place in packed]
        addresses = [memory.ptr for memory in scratch]

        def seconds(algorithm: Algorithm) -> float:
            workspace = self._driver.allocate(algorithm.workspace_bytes)
            enqueue = functools.partial(algorithm.enqueue, addresses, workspace.ptr)
            enqueue(self._driver.stream)  # some engines load their code on the first call
            (once,) = self._driver.laps([enqueue])
            return once if once > _LONG_SECONDS else self._driver.seconds(enqueue, repeats=2)

        times: dict[Algorithm, float] = {}
        for algorithm in itertools.islice(starting(0), _CANDIDATES):
            times[algorithm] = seconds(algorithm)
            if times[algorithm] > max(_HOPELESS_SECONDS, 10 * min(times.values())):
                break  # we have come to the library's last resorts
        best = min(times, key=times.__getitem__, default=None)
        if best is not None:
            diskcache.write("tuning", name, str(best.number).encode())
        return best
