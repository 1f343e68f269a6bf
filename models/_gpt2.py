"""GPT-2 (Radford et al., 2019), with the module names of its checkpoints on the Hub."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Self, TypedDict, Unpack, cast

import numpy as np

import singe
from singe import Tensor, nn
from singe.models._generation import Cache, generate
from singe.models._hub import ModelFiles, Source, check_shapes
from singe.nn import functional as F

# Settings of a config.json that this model has only one way.
_FIXED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}


class _Changes(TypedDict, total=False):
    """The fields of a GPT2Config."""

    vocab_size: int
    n_positions: int
    n_embd: int
    n_layer: int
    n_head: int
    layer_norm_epsilon: float
    embd_pdrop: float
    attn_pdrop: float
    resid_pdrop: float


@dataclass(frozen=True)
class GPT2Config:
    """The sizes and dropout rates, under the Hub's names. The defaults are the smallest GPT-2's."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_layer: int = 12
    n_head: int = 12
    layer_norm_epsilon: float = 1e-5
    embd_pdrop: float = 0.1
    attn_pdrop: float = 0.1
    resid_pdrop: float = 0.1

    def __post_init__(self) -> None:
        for name in ("vocab_size", "n_positions", "n_embd", "n_layer", "n_head"):
            size, least = getattr(self, name), int(name != "n_layer")
            if not isinstance(size, Integral) or size < least:
                raise ValueError(f"{name} must be a whole number from {least} up, not {size!r}")
        if self.n_embd % self.n_head:
            raise ValueError(f"n_embd, {self.n_embd}, must be a multiple of n_head, {self.n_head}")


def _linear(n_in: int, n_out: int, additions: int = 1) -> nn.Linear:
    """A layer that is one of many `additions` to the residual stream starts smaller."""
    layer = nn.Linear(n_in, n_out)
    nn.init.normal_(layer.weight, std=0.02 / math.sqrt(additions))
    nn.init.zeros_(layer.get_parameter("bias"))
    return layer


class Attention(nn.Module):
    def __init__(self, config: GPT2Config) -> None:
        super().__init__()
        self.n_head, self.dropout = config.n_head, config.attn_pdrop
        self.c_attn = _linear(config.n_embd, 3 * config.n_embd)
        self.c_proj = _linear(config.n_embd, config.n_embd, 2 * config.n_layer)

    def forward(self, x: Tensor, cache: Cache | None = None) -> Tensor:
        heads = self.c_attn(x).unflatten(2, (3, self.n_head, -1))
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        mask = None
        if cache is not None:
            key, value, mask = cache.extend(self, key, value)
        dropout = self.dropout if self.training else 0.0
        is_causal = mask is None  # a cache's mask is causal already
        mixed = F.scaled_dot_product_attention(query, key, value, mask, dropout, is_causal)
        return self.c_proj(mixed.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self, config: GPT2Config) -> None:
        super().__init__()
        self.c_fc = _linear(config.n_embd, 4 * config.n_embd)
        self.c_proj = _linear(4 * config.n_embd, config.n_embd, 2 * config.n_layer)

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config: GPT2Config) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        self.attn = Attention(config)
        self.ln_2 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        self.mlp = MLP(config)
        self.drop = nn.Dropout(config.resid_pdrop)

    def forward(self, x: Tensor, cache: Cache | None = None) -> Tensor:
        x = x + self.drop(self.attn(self.ln_1(x), cache))
        return x + self.drop(self.mlp(self.ln_2(x)))


class GPT2(nn.Module):
    """The next token's logits (batch, length, vocab_size) after each token of (batch, length)."""

    def __init__(self, config: GPT2Config | None = None) -> None:
        super().__init__()
        self.config = config = config or GPT2Config()
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.n_positions, config.n_embd)
        self.drop = nn.Dropout(config.embd_pdrop)
        self.h = nn.ModuleList(Block(config) for _ in range(config.n_layer))
        self.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        nn.init.normal_(self.wte.weight, std=0.02)
        nn.init.normal_(self.wpe.weight, std=0.02)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        """With a `cache`, the tokens continue its text, and only the last one's logits return."""
        if tokens.ndim != 2 or tokens.shape[1] > self.config.n_positions:
            raise ValueError(
                f"GPT2 takes tokens as (batch, length) with a length of at most "
                f"{self.config.n_positions}, not {tuple(tokens.shape)}"
            )
        positions = singe.arange(tokens.shape[1], device=tokens.device)
        positions = positions if cache is None else cache.advance(positions)
        x = self.drop(self.wte(tokens) + self.wpe(positions))
        for block in self.h:
            x = block(x, cache)
        return F.linear(self.ln_f(x if cache is None else x[:, -1:]), self.wte.weight)

    def generate(
        self,
        tokens: Tensor,
        max_new_tokens: int = 20,
        *,
        temperature: float = 0.0,
        top_k: int | None = None,
        eos_token_id: int | None = None,
    ) -> Tensor:
        """The prompts (batch, length), continued in eval mode.

        At temperature 0 each token is the likeliest; otherwise it is drawn, from the `top_k`
        likeliest if given. A row that gives `eos_token_id` repeats it until all rows have.
        """
        limit = self.config.n_positions
        return generate(self, tokens, max_new_tokens, limit, temperature, top_k, eos_token_id)

    @classmethod
    def from_pretrained(
        cls, source: Source, *, revision: str | None = None, **changes: Unpack[_Changes]
    ) -> Self:
        """Load a folder or a Hub name, such as "openai-community/gpt2", in float32 and eval mode.

        `revision` is a branch, tag or commit on the Hub. Other keywords change fields of its
        GPT2Config, such as the dropout rates.
        """
        files = ModelFiles(source, revision)
        saved = files.read_json()
        for name, value in _FIXED.items():
            if saved.get(name, value) != value:
                raise ValueError(f"{source} has {name}={saved[name]!r}, but GPT2 needs {value!r}")
        known = {each.name: saved[each.name] for each in fields(GPT2Config) if each.name in saved}
        config, state = replace(GPT2Config(**known), **changes), {}
        # The files may hold the causal masks and the tied head. Their matrices are (in, out).
        unused = r"\.attn\.(masked_)?bias$|^lm_head\.weight$"
        with files.read_weights(key_remap=[(r"^transformer\.", "")], exclude=unused) as record:
            check_shapes(source, record, _telling_shapes(config))
            for name in record:
                array = record.numpy(name).T if ".c_" in name else record.numpy(name)
                state[name] = singe.tensor(np.ascontiguousarray(array), singe.float32)

        @singe.jit  # so that the random weights, which nothing reads, are never drawn
        def build() -> GPT2:
            model = cls(config)
            model.load_state_dict(state, assign=True)
            return model

        return cast(Self, build().eval())


def _telling_shapes(config: GPT2Config) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Enough of the tensors in the Hub's file to show each of the sizes."""
    yield "wte.weight", (config.vocab_size, config.n_embd)
    yield "wpe.weight", (config.n_positions, config.n_embd)
    for layer in range(config.n_layer):
        yield f"h.{layer}.mlp.c_fc.weight", (config.n_embd, 4 * config.n_embd)
