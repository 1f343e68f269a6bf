"""Multi-head attention, and the encodings of position that go with it."""

from typing import Any

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn import functional as F
from singe.nn import init
from singe.nn._layers.linear import Linear
from singe.nn._layers.stateless import Stateless
from singe.nn._module import Module
from singe.nn._parameter import OptionalParameter, Parameter

__all__ = ["MultiheadAttention", "PositionalEncoding", "RotaryEncoding"]


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in each head, and projects the joined heads:

        head = softmax(q @ k.T / sqrt(embed_dim / num_heads) + mask) @ v

    It maps a query (L, N, embed_dim), a key (S, N, kdim) and a value (S, N, vdim) to
    (L, N, embed_dim), and the weights (N, L, S). N may be left out.

    Args:
        embed_dim: The width of the query and of the result.
        num_heads: Each head has the width embed_dim / num_heads.
        dropout: The dropout of the attention weights.
        bias: Whether the projections add one.
        add_bias_kv: Whether a learned key and value join each sequence.
        add_zero_attn: Whether a key and a value of zeros do.
        kdim, vdim: The widths of the key and the value; by default `embed_dim`.
        batch_first: Whether N comes first in the inputs and the result.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"embed_dim {embed_dim} doesn't divide among {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def parameter(is_present: bool, *shape: int) -> OptionalParameter:
            return Parameter(singe.empty(shape, device=device, dtype=dtype)) if is_present else None

        is_packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = parameter(is_packed, 3 * embed_dim, embed_dim)
        self.q_proj_weight = parameter(not is_packed, embed_dim, embed_dim)
        self.k_proj_weight = parameter(not is_packed, embed_dim, self.kdim)
        self.v_proj_weight = parameter(not is_packed, embed_dim, self.vdim)
        self.in_proj_bias = parameter(bias, 3 * embed_dim)
        self.bias_k = parameter(add_bias_kv, 1, 1, embed_dim)
        self.bias_v = parameter(add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("_weight"):
                init.xavier_uniform_(parameter)
            elif name.startswith("bias_"):
                init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | Any]:
        """The result and the weights.

        A bool mask is true where a key is hidden, and a float one is added to the scores.

        Args:
            query, key, value: For self-attention, the same tensor.
            key_padding_mask: (N, S).
            need_weights: If false, the weights are None, and attention is fused.
            attn_mask: (L, S) or (N * num_heads, L, S).
            average_attn_weights: If false, the weights are (N, num_heads, L, S).
            is_causal: Says that `attn_mask`, which may then be left out, hides just the later keys.
        """
        return F.multi_head_attention_forward(
            query, key, value, self.embed_dim, self.num_heads, self.in_proj_weight,
            self.in_proj_bias, self.bias_k, self.bias_v, self.add_zero_attn, self.dropout,
            self.out_proj.weight, self.out_proj.bias, self.training, key_padding_mask, need_weights,
            attn_mask, self.q_proj_weight is not None, self.q_proj_weight, self.k_proj_weight,
            self.v_proj_weight, average_attn_weights=average_attn_weights, is_causal=is_causal,
            batch_first=self.batch_first,
        )  # fmt: skip


class PositionalEncoding(Stateless, function=F.positional_encoding):
    max_timescale: float = 10000.0
    interleaved: bool = True


class RotaryEncoding(Stateless, function=F.rotary_encoding):
    theta: float = 10000.0
    interleaved: bool = True
