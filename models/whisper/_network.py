"""Whisper's encoder and decoder, with the module names of OpenAI's checkpoints."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import singe
from singe import Tensor, nn
from singe.models.whisper._attention import attend
from singe.models.whisper._cache import KeyValueCache
from singe.nn import functional as F


@dataclass(frozen=True)
class ModelDimensions:
    """The sizes of a Whisper model: the `dims` of OpenAI's checkpoints."""

    n_mels: int
    n_audio_ctx: int
    n_audio_state: int
    n_audio_head: int
    n_audio_layer: int
    n_vocab: int
    n_text_ctx: int
    n_text_state: int
    n_text_head: int
    n_text_layer: int

    def __post_init__(self) -> None:
        for name, size in asdict(self).items():
            if not isinstance(size, int) or size < 1:
                raise ValueError(f"{name} must be a positive whole number, not {size!r}")


class MultiHeadAttention(nn.Module):
    """Attention of `x` to the audio `xa` or, without that, to itself."""

    def __init__(self, n_state: int, n_head: int, is_causal: bool = False) -> None:
        super().__init__()
        if n_state % n_head:
            raise ValueError(f"a width of {n_state} doesn't divide among {n_head} heads")
        self.n_head, self.is_causal = n_head, is_causal
        self.query = nn.Linear(n_state, n_state)
        self.key = nn.Linear(n_state, n_state, bias=False)
        self.value = nn.Linear(n_state, n_state)
        self.out = nn.Linear(n_state, n_state)

    def forward(
        self, x: Tensor, xa: Tensor | None = None, kv_cache: KeyValueCache | None = None
    ) -> Tensor:
        query, is_cached = self.query(x), kv_cache is not None and kv_cache.is_filled
        if kv_cache and is_cached and xa is not None:
            return self.out(kv_cache.attend_to_audio(self, query))
        source = x if xa is None else xa
        key, value = self.key(source), self.value(source)
        if kv_cache and is_cached:
            return self.out(kv_cache.attend_to_text(self, query, key, value))
        if kv_cache:
            kv_cache.fill(self, key, value, is_audio=xa is not None)
        return self.out(attend(query, key, value, heads=self.n_head, is_causal=self.is_causal))


class ResidualAttentionBlock(nn.Module):
    """A pre-norm transformer layer. With `cross_attention` it is the decoder's, and causal."""

    def __init__(self, n_state: int, n_head: int, cross_attention: bool = False) -> None:
        super().__init__()
        self.attn = MultiHeadAttention(n_state, n_head, is_causal=cross_attention)
        self.attn_ln = nn.LayerNorm(n_state)
        self.cross_attn = MultiHeadAttention(n_state, n_head) if cross_attention else None
        self.cross_attn_ln = nn.LayerNorm(n_state) if cross_attention else None
        self.mlp = nn.Sequential(
            nn.Linear(n_state, 4 * n_state), nn.GELU(), nn.Linear(4 * n_state, n_state)
        )
        self.mlp_ln = nn.LayerNorm(n_state)

    def forward(
        self, x: Tensor, xa: Tensor | None = None, kv_cache: KeyValueCache | None = None
    ) -> Tensor:
        x = x + self.attn(self.attn_ln(x), kv_cache=kv_cache)
        if xa is not None:
            assert self.cross_attn is not None and self.cross_attn_ln is not None
            x = x + self.cross_attn(self.cross_attn_ln(x), xa, kv_cache=kv_cache)
        return x + self.mlp(self.mlp_ln(x))

    def audio_scores(self, x: Tensor, xa: Tensor, heads: Sequence[int]) -> Tensor:
        """The cross-attention's `heads` before softmax: (batch, heads, length, frames)."""
        assert self.cross_attn is not None and self.cross_attn_ln is not None
        x = self.cross_attn_ln(x + self.attn(self.attn_ln(x)))
        query, key = (
            each.unflatten(2, (self.cross_attn.n_head, -1)).float()
            for each in (self.cross_attn.query(x), self.cross_attn.key(xa))
        )
        scores = [query[:, :, head] @ key[:, :, head].mT for head in heads]
        return singe.stack(scores, dim=1) / math.sqrt(query.shape[3])


class AudioEncoder(nn.Module):
    """From log-mel frames (batch, n_mels, 2 * n_ctx) to features (batch, n_ctx, n_state)."""

    def __init__(self, n_mels: int, n_ctx: int, n_state: int, n_head: int, n_layer: int) -> None:
        super().__init__()
        self.input_shape = (n_mels, 2 * n_ctx)
        self.conv1 = nn.Conv1d(n_mels, n_state, kernel_size=3, padding=1)
        self.conv2 = nn.Conv1d(n_state, n_state, kernel_size=3, stride=2, padding=1)
        self.register_buffer("positional_embedding", _sinusoids(n_ctx, n_state))
        self.blocks = nn.ModuleList(ResidualAttentionBlock(n_state, n_head) for _ in range(n_layer))
        self.ln_post = nn.LayerNorm(n_state)

    def forward(self, mel: Tensor) -> Tensor:
        if mel.shape[1:] != self.input_shape:
            n_mels, frames = self.input_shape
            raise ValueError(
                f"this Whisper takes (batch, {n_mels}, {frames}), not {tuple(mel.shape)}; "
                f"use log_mel_spectrogram(pad_or_trim(audio), {n_mels})"
            )
        x = F.gelu(self.conv1(mel.to(self.positional_embedding.dtype)))
        x = F.gelu(self.conv2(x)).transpose(1, 2) + self.positional_embedding
        for block in self.blocks:
            x = block(x)
        return self.ln_post(x)


class TextDecoder(nn.Module):
    """From tokens (batch, length) and audio features to float32 logits (batch, length, n_vocab).

    With a cache, only the logits at the cache's position are computed.
    """

    def __init__(self, n_vocab: int, n_ctx: int, n_state: int, n_head: int, n_layer: int) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(n_vocab, n_state)
        nn.init.normal_(self.token_embedding.weight, std=0.02)  # it is also the output layer
        self.positional_embedding = nn.Parameter(singe.randn(n_ctx, n_state) * 0.02)
        self.blocks = nn.ModuleList(
            ResidualAttentionBlock(n_state, n_head, cross_attention=True) for _ in range(n_layer)
        )
        self.ln = nn.LayerNorm(n_state)

    def forward(self, tokens: Tensor, xa: Tensor, kv_cache: KeyValueCache | None = None) -> Tensor:
        n_ctx = len(self.positional_embedding)
        if tokens.ndim != 2 or tokens.shape[1] > n_ctx:
            raise ValueError(f"tokens must be (batch, at most {n_ctx}), not {tuple(tokens.shape)}")
        if kv_cache is not None and kv_cache.is_filled:
            places = F.embedding(kv_cache.position, self.positional_embedding)
        else:
            places = self.positional_embedding[: tokens.shape[1]]
        x = self.token_embedding(tokens) + places
        for block in self.blocks:
            x = block(x, xa, kv_cache=kv_cache)
        if kv_cache is not None and not kv_cache.is_filled:
            x = kv_cache.at_position(x)
        return F.linear(self.ln(x), self.token_embedding.weight).float()


def _sinusoids(length: int, width: int) -> Tensor:
    """Sines, then cosines, with wavelengths from 2 pi to 10,000 times that."""
    rates = (singe.arange(width // 2) * -math.log(10_000) / (width // 2 - 1)).exp()
    angles = singe.arange(length).unsqueeze(1) * rates
    return singe.cat([angles.sin(), angles.cos()], dim=1)
