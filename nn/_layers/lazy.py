"""Layers that learn their number of input features from their first input."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn._docstrings import with_details_of
from singe.nn._functions.checks import check_rank
from singe.nn._functions.families import Sizes
from singe.nn._layers import conv, norm
from singe.nn._layers.linear import Linear
from singe.nn._module import Module
from singe.nn._uninitialized import UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = [
    "LazyBatchNorm1d", "LazyBatchNorm2d", "LazyBatchNorm3d", "LazyConv1d", "LazyConv2d",
    "LazyConv3d", "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyConvTranspose3d",
    "LazyInstanceNorm1d", "LazyInstanceNorm2d", "LazyInstanceNorm3d", "LazyLinear",
    "LazyModuleMixin",
]  # fmt: skip


class LazyModuleMixin(Module if TYPE_CHECKING else object):  # type: ignore[misc]
    """The first base of a module with uninitialized parameters: define `initialize_parameters`.

    That gets the arguments of the first call, and materializes them, unless a state dict has.
    The module then turns into its class's `cls_to_become`, if there is one.
    """

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self._register_load_state_dict_pre_hook(self._take_saved_shapes)
        self._initialize_hook = self.register_forward_pre_hook(self._initialize, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and initialize the parameters, given the arguments of `forward`."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of its own parameters or buffers still lacks a shape."""
        return bool(self._uninitialized())

    def _uninitialized(self) -> dict[str, Any]:
        tensors = {**self._parameters, **self._buffers}
        return {name: tensor for name, tensor in tensors.items() if is_lazy(tensor)}

    def _take_saved_shapes(self, state: Mapping[str, Any], prefix: str, *_: Any) -> None:
        for name, tensor in self._uninitialized().items():
            saved = state.get(prefix + name)
            if isinstance(saved, Tensor | np.ndarray) and not is_lazy(saved):
                tensor.materialize(saved.shape)

    def _initialize(self, _: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.initialize_parameters(*args, **kwargs)
        if left := list(self._uninitialized()):
            raise RuntimeError(f"{type(self).__name__}.initialize_parameters left out {left}")
        self._initialize_hook.remove()
        self._load_hook.remove()
        del self._initialize_hook, self._load_hook
        if becomes := vars(type(self)).get("cls_to_become"):  # a subclass keeps its own code
            self.__class__ = becomes


class _LazyLayer(LazyModuleMixin):
    """A layer that is built for no input features, and then forgets its tensors."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, tensor in self._saved_tensors().items():
            if tensor.ndim:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))

    def reset_parameters(self) -> None:
        """Draw the weights anew, once they have shapes."""
        if not self.has_uninitialized_params():
            super().reset_parameters()

    def _materialize(self, weight: tuple[int, ...], others: int) -> None:
        """Give the weight one shape, and all else one length. What was loaded is kept."""
        missing = self._uninitialized()
        loaded = {
            tensor: tensor.detach().clone()
            for name, tensor in self._saved_tensors().items()
            if missing and name not in missing
        }
        for name, tensor in missing.items():
            tensor.materialize(weight if name == "weight" else (others,))
        if missing:
            self.reset_parameters()
        with singe.no_grad():
            for tensor, values in loaded.items():
                tensor.copy_(values)


@with_details_of(Linear)
class LazyLinear(_LazyLayer, Linear):
    """`Linear`, whose `in_features` is the last size of its first input."""

    cls_to_become = Linear

    def __init__(
        self,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__(out_features, bias, device, dtype)

    def initialize_parameters(self, input: Tensor) -> None:
        self._materialize((self.out_features, input.shape[-1]), self.out_features)
        self.in_features = self.weight.shape[1]


class _LazyFilters(_LazyLayer):
    def initialize_parameters(self, input: Tensor, *_: Any, **__: Any) -> None:
        check_rank(type(self).__name__, input, self._rank + 1, self._rank + 2)
        channels, groups = input.shape[-self._rank - 1], self.groups
        if channels % groups:
            raise ValueError(f"the input's {channels} channels don't make {groups} groups")
        sizes = [channels, self.out_channels] if self.transposed else [self.out_channels, channels]
        self._materialize((sizes[0], sizes[1] // groups, *self.kernel_size), self.out_channels)
        shape = self.weight.shape
        self.in_channels = shape[0] if self.transposed else shape[1] * groups


class _LazyConv(_LazyFilters):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__(
            out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode,
            device, dtype,
        )  # fmt: skip


class _LazyConvTranspose(_LazyFilters):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__(
            out_channels, kernel_size, stride, padding, output_padding, groups, bias, dilation,
            padding_mode, device, dtype,
        )  # fmt: skip


class _LazyNorm(_LazyLayer):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def reset_running_stats(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_running_stats()

    def initialize_parameters(self, input: Tensor) -> None:
        check_rank(type(self).__name__, input, *self._ranks)
        is_one_sample = isinstance(self, norm._InstanceNorm) and input.ndim == self._ranks[0]
        self.num_features = input.shape[0 if is_one_sample else 1]
        self._materialize((self.num_features,), self.num_features)


@with_details_of(conv.Conv1d)
class LazyConv1d(_LazyConv, conv.Conv1d):
    """`Conv1d`, whose `in_channels` comes from its first input."""

    cls_to_become = conv.Conv1d


@with_details_of(conv.Conv2d)
class LazyConv2d(_LazyConv, conv.Conv2d):
    """`Conv2d`, whose `in_channels` comes from its first input."""

    cls_to_become = conv.Conv2d


@with_details_of(conv.Conv3d)
class LazyConv3d(_LazyConv, conv.Conv3d):
    """`Conv3d`, whose `in_channels` comes from its first input."""

    cls_to_become = conv.Conv3d


@with_details_of(conv.ConvTranspose1d)
class LazyConvTranspose1d(_LazyConvTranspose, conv.ConvTranspose1d):
    """`ConvTranspose1d`, whose `in_channels` comes from its first input."""

    cls_to_become = conv.ConvTranspose1d


@with_details_of(conv.ConvTranspose2d)
class LazyConvTranspose2d(_LazyConvTranspose, conv.ConvTranspose2d):
    """`ConvTranspose2d`, whose `in_channels` comes from its first input."""

    cls_to_become = conv.ConvTranspose2d


@with_details_of(conv.ConvTranspose3d)
class LazyConvTranspose3d(_LazyConvTranspose, conv.ConvTranspose3d):
    """`ConvTranspose3d`, whose `in_channels` comes from its first input."""

    cls_to_become = conv.ConvTranspose3d


@with_details_of(norm.BatchNorm1d)
class LazyBatchNorm1d(_LazyNorm, norm.BatchNorm1d):
    """`BatchNorm1d`, whose `num_features` comes from its first input."""

    cls_to_become = norm.BatchNorm1d


@with_details_of(norm.BatchNorm2d)
class LazyBatchNorm2d(_LazyNorm, norm.BatchNorm2d):
    """`BatchNorm2d`, whose `num_features` comes from its first input."""

    cls_to_become = norm.BatchNorm2d


@with_details_of(norm.BatchNorm3d)
class LazyBatchNorm3d(_LazyNorm, norm.BatchNorm3d):
    """`BatchNorm3d`, whose `num_features` comes from its first input."""

    cls_to_become = norm.BatchNorm3d


@with_details_of(norm.InstanceNorm1d)
class LazyInstanceNorm1d(_LazyNorm, norm.InstanceNorm1d):
    """`InstanceNorm1d`, whose `num_features` comes from its first input."""

    cls_to_become = norm.InstanceNorm1d


@with_details_of(norm.InstanceNorm2d)
class LazyInstanceNorm2d(_LazyNorm, norm.InstanceNorm2d):
    """`InstanceNorm2d`, whose `num_features` comes from its first input."""

    cls_to_become = norm.InstanceNorm2d


@with_details_of(norm.InstanceNorm3d)
class LazyInstanceNorm3d(_LazyNorm, norm.InstanceNorm3d):
    """`InstanceNorm3d`, whose `num_features` comes from its first input."""

    cls_to_become = norm.InstanceNorm3d
