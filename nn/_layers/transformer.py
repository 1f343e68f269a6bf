"""The Transformer of Vaswani and others (2017), and its parts."""

import copy
import math
from collections.abc import Callable
from typing import Any

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn import functional as F
from singe.nn import init
from singe.nn._functions.checks import check_choice
from singe.nn._functions.multihead import causal_mask
from singe.nn._layers.attention import MultiheadAttention
from singe.nn._layers.containers import ModuleList
from singe.nn._layers.dropout import Dropout
from singe.nn._layers.linear import Linear
from singe.nn._layers.norm import LayerNorm
from singe.nn._module import Module

__all__ = [
    "Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer",
]  # fmt: skip

Activation = str | Callable[[Tensor], Tensor]


class _Layer(Module):
    """Residual blocks: one for each attention, then a feed-forward network."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        options: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            heads = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **options)
            self.add_module(name, heads)
        self.linear1 = Linear(d_model, dim_feedforward, **options)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **options)
        for block in range(1, len(self._attentions) + 2):
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, **options))
            self.add_module(f"dropout{block}", Dropout(dropout))
        if isinstance(activation, str):
            check_choice("a named activation", activation, "relu", "gelu")
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation
        self.norm_first = norm_first

    def _residual(self, block: int, x: Tensor, branch: Callable[..., Tensor], *args: Any) -> Tensor:
        norm, dropout = getattr(self, f"norm{block}"), getattr(self, f"dropout{block}")
        if self.norm_first:
            return x + dropout(branch(norm(x), *args))
        return norm(x + dropout(branch(x, *args)))

    def _attend(
        self, x: Tensor, memory: Tensor | None, mask: Any, padding: Any, is_causal: bool
    ) -> Tensor:
        """Attention to `memory`, or if that is None, to `x` itself."""
        attention, source = (self.self_attn, x) if memory is None else (self.multihead_attn, memory)
        masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
        return attention(x, source, source, need_weights=False, **masks)[0]

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_Layer):
    """Self-attention, then a feed-forward network, over (length, N, d_model):

        x = norm1(x + attention(x, x))
        x = norm2(x + linear2(activation(linear1(x))))

    Its masks are those of `MultiheadAttention`.

    Args:
        d_model: The width of the sequences.
        nhead: How many heads each attention has.
        dim_feedforward: The hidden width of the feed-forward network.
        dropout: The dropout of attention weights, of that hidden layer, and of each block's result.
        activation: That hidden layer's: "relu", "gelu" or a function.
        layer_norm_eps: The norms' `eps`.
        batch_first: Whether N comes before the length.
        norm_first: Whether each block is x + block(norm(x)), in place of norm(x + block(x)).
        bias: Whether the linear layers and the norms add one.
        device, dtype: Those of the weights.
    """

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        x = self._residual(1, src, self._attend, None, src_mask, src_key_padding_mask, is_causal)
        return self._residual(2, x, self._feed_forward)


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's `memory`, then a feed-forward network:

        x = norm1(x + attention(x, x))
        x = norm2(x + attention(x, memory))
        x = norm3(x + linear2(activation(linear1(x))))

    x is (length, N, d_model), and `memory` has a length of its own. Its masks are those of
    `MultiheadAttention`.

    Args:
        d_model: The width of the sequences.
        nhead: How many heads each attention has.
        dim_feedforward: The hidden width of the feed-forward network.
        dropout: The dropout of attention weights, of that hidden layer, and of each block's result.
        activation: That hidden layer's: "relu", "gelu" or a function.
        layer_norm_eps: The norms' `eps`.
        batch_first: Whether N comes before the length.
        norm_first: Whether each block is x + block(norm(x)), in place of norm(x + block(x)).
        bias: Whether the linear layers and the norms add one.
        device, dtype: Those of the weights.
    """

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = (tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        cross = (memory_mask, memory_key_padding_mask, memory_is_causal)
        x = self._residual(1, tgt, self._attend, None, *own)
        x = self._residual(2, x, self._attend, memory, *cross)
        return self._residual(3, x, self._feed_forward)


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _through(self, x: Tensor, *args: Any, **masks: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **masks)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of an encoder layer, one after another, over (length, N, d_model).

    Args:
        encoder_layer: The layer to copy. All copies start with its weights.
        num_layers: How many copies to make.
        norm: A module that comes last.
        enable_nested_tensor, mask_check: Speed hints, which have no effect.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        return self._through(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )


class TransformerDecoder(_Stack):
    """Copies of a decoder layer over (length, N, d_model), which all attend to one `memory`.

    Args:
        decoder_layer: The layer to copy. All copies start with its weights.
        num_layers: How many copies to make.
        norm: A module that comes last.
    """

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._through(
            tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask, tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )  # fmt: skip


class Transformer(Module):
    """decoder(tgt, encoder(src)), without embeddings or positions.

    It maps `src` (S, N, d_model) and `tgt` (T, N, d_model) to (T, N, d_model).

    Args:
        d_model: The width of the sequences.
        nhead: How many heads each attention has.
        dim_feedforward: The hidden width of the feed-forward network.
        dropout: The dropout of attention weights, of that hidden layer, and of each block's result.
        activation: That hidden layer's: "relu", "gelu" or a function.
        layer_norm_eps: The norms' `eps`.
        batch_first: Whether N comes before the length.
        norm_first: Whether each block is x + block(norm(x)), in place of norm(x + block(x)).
        bias: Whether the linear layers and the norms add one.
        num_encoder_layers, num_decoder_layers: The depth of each half.
        custom_encoder, custom_decoder: A module to use in place of either.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = F.relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first

        def stack(kind: Any, layer_kind: type[_Layer], depth: int) -> Module:
            layer = layer_kind(
                d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first,
                norm_first, bias, device, dtype,
            )  # fmt: skip
            return kind(layer, depth, LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype))

        if custom_encoder is None:
            custom_encoder = stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        return self.decoder(
            tgt, memory, tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask,
            tgt_is_causal, memory_is_causal,
        )  # fmt: skip

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceLike | None = None, dtype: Dtype | None = None
    ) -> Tensor:
        """The causal mask to add to scores: -inf above the diagonal, and 0 elsewhere."""
        zeros = singe.zeros(sz, sz, device=device, dtype=dtype)
        return zeros.masked_fill(causal_mask(sz, sz, device), -math.inf)
