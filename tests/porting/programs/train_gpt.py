"""Train a small Llama-style GPT on the bytes of a file, with checkpoints."""

import argparse
import inspect
import math
import os
from contextlib import nullcontext
from dataclasses import asdict, dataclass

import numpy as np
import torch
import torch.nn as nn
from torch.nn import functional as F


@dataclass
class Config:
    vocab_size: int = 256
    block_size: int = 16
    n_layer: int = 2
    n_head: int = 2
    n_embd: int = 32
    dropout: float = 0.1


def rotary_table(dim, length):
    freqs = 1.0 / (10000 ** (torch.arange(0, dim, 2)[: dim // 2].float() / dim))
    angles = torch.outer(torch.arange(length, dtype=torch.float32), freqs)
    return torch.view_as_real(torch.polar(torch.ones_like(angles), angles))


def rotate(x: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    turned = pairs * torch.view_as_complex(table[: x.size(2)])
    return torch.view_as_real(turned).flatten(3).type_as(x)


class Attention(nn.Module):
    def __init__(self, cfg, flash):
        super().__init__()
        self.n_head, self.dropout = cfg.n_head, cfg.dropout
        self.qkv = nn.Linear(cfg.n_embd, 3 * cfg.n_embd, bias=False)
        self.proj = nn.Linear(cfg.n_embd, cfg.n_embd, bias=False)
        self.flash = flash and hasattr(torch.nn.functional, "scaled_dot_product_attention")
        mask = torch.tril(torch.ones(cfg.block_size, cfg.block_size))
        self.register_buffer("mask", mask[None, None], persistent=False)

    def forward(self, x, table):
        B, T, C = x.size()
        q, k, v = (
            t.view(B, T, self.n_head, -1).transpose(1, 2) for t in self.qkv(x).split(C, dim=2)
        )
        q, k = rotate(q, table), rotate(k, table)
        if self.flash:
            p = self.dropout if self.training else 0
            y = F.scaled_dot_product_attention(q, k, v, attn_mask=None, dropout_p=p, is_causal=True)
        else:
            att = torch.einsum("bhqd,bhkd->bhqk", q, k) / math.sqrt(k.size(-1))
            att = att.masked_fill(self.mask[:, :, :T, :T] == 0, torch.finfo(att.dtype).min)
            y = F.softmax(att, dim=-1, dtype=torch.float32).to(q.dtype) @ v
        return self.proj(y.transpose(1, 2).contiguous().view(B, T, C))


class Block(nn.Module):
    def __init__(self, cfg, index):
        super().__init__()
        self.ln1, self.ln2 = nn.RMSNorm(cfg.n_embd), nn.LayerNorm(cfg.n_embd)
        self.attn = Attention(cfg, flash=index % 2 == 0)
        self.up = nn.Linear(cfg.n_embd, 4 * cfg.n_embd)
        self.proj = nn.Linear(2 * cfg.n_embd, cfg.n_embd)

    def forward(self, x, table):
        x = x + self.attn(self.ln1(x), table)
        gate, value = self.up(self.ln2(x)).chunk(2, dim=-1)
        return x + self.proj(F.silu(gate) * value)


class GPT(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.cfg = cfg
        self.transformer = nn.ModuleDict(
            {
                "wte": nn.Embedding(cfg.vocab_size, cfg.n_embd),
                "drop": nn.Dropout(cfg.dropout),
                "h": nn.ModuleList([Block(cfg, i) for i in range(cfg.n_layer)]),
                "ln_f": nn.LayerNorm(cfg.n_embd),
            }
        )
        self.lm_head = nn.Linear(cfg.n_embd, cfg.vocab_size, bias=False)
        self.transformer.wte.weight = self.lm_head.weight
        self.register_buffer("table", rotary_table(cfg.n_embd // cfg.n_head, cfg.block_size))
        self.apply(self._init_weights)
        for name, p in self.named_parameters():
            if name.endswith("proj.weight"):
                p.data.mul_((2 * cfg.n_layer) ** -0.5)

    def _init_weights(self, module):
        if isinstance(module, (nn.Linear, nn.Embedding)):
            torch.nn.init.trunc_normal_(module.weight, mean=0.0, std=0.02)
        if isinstance(module, nn.Linear) and module.bias is not None:
            module.bias.data.zero_()

    def forward(self, idx, targets=None):
        x = self.transformer.drop(self.transformer.wte(idx))
        for block in self.transformer.h:
            x = block(x, self.table)
        x = self.transformer.ln_f(x)
        if targets is None:
            return self.lm_head(x[:, [-1], :]), None
        logits = self.lm_head(x)
        flat = logits.view(-1, logits.size(-1))
        return logits, F.cross_entropy(flat, targets.view(-1), ignore_index=-1)

    @torch.inference_mode()
    def generate(self, idx, max_new_tokens, temperature=0.8, top_k=20, top_p=0.9):
        for _ in range(max_new_tokens):
            logits = self(idx[:, -self.cfg.block_size :])[0][:, -1, :] / temperature
            v, _ = torch.topk(logits, min(top_k, logits.size(-1)))
            logits[logits < v[:, [-1]]] = -float("Inf")
            probs, order = torch.sort(F.softmax(logits, dim=-1), dim=-1, descending=True)
            probs[torch.cumsum(probs, dim=-1) - probs > top_p] = 0.0
            probs.div_(probs.sum(dim=-1, keepdim=True))
            choice = torch.gather(order, -1, torch.multinomial(probs, num_samples=1))
            idx = torch.cat((idx, choice), dim=1)
        return idx


parser = argparse.ArgumentParser()
parser.add_argument("text")
parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
parser.add_argument("--dtype", default="bfloat16", choices=["float32", "bfloat16", "float16"])
parser.add_argument("--max-iters", type=int, default=200)
parser.add_argument("--stop-at", type=int)
parser.add_argument("--compile", action="store_true")
args = parser.parse_args()
device, batch_size, accumulation = args.device, 8, 2

torch.manual_seed(1337)
torch.set_float32_matmul_precision("high")
torch.backends.cuda.matmul.allow_tf32 = True
torch.backends.cudnn.allow_tf32 = True
device_type = "cuda" if "cuda" in device else "cpu"
dtype = getattr(torch, args.dtype)
ctx = nullcontext() if dtype == torch.float32 else torch.amp.autocast(device_type, dtype=dtype)
scaler = torch.amp.GradScaler(device_type, enabled=(args.dtype == "float16"))

data = np.memmap(args.text, dtype=np.uint8, mode="r")
n = int(0.9 * len(data))
splits = {"train": data[:n], "val": data[n:]}
cfg = Config()


def get_batch(split):
    d = splits[split]
    ix = torch.randint(len(d) - cfg.block_size - 1, (batch_size,))
    x = torch.stack([torch.from_numpy(d[i : i + cfg.block_size].astype(np.int64)) for i in ix])
    y = torch.stack(
        [torch.from_numpy(d[i + 1 : i + 1 + cfg.block_size].astype(np.int64)) for i in ix]
    )
    if device_type == "cuda":
        x, y = x.pin_memory(), y.pin_memory()
    return x.to(device, non_blocking=True), y.to(device, non_blocking=True)


@torch.no_grad()
def estimate_loss(iters=4):
    model.eval()
    losses = torch.zeros(iters)
    for k in range(iters):
        with ctx:
            losses[k] = model(*get_batch("val"))[1].item()
    model.train()
    return losses.mean()


def get_lr(it, peak=1e-2, warmup=5):
    if it < warmup:
        return peak * (it + 1) / warmup
    return peak * (0.55 + 0.45 * math.cos(math.pi * it / args.max_iters))


raw_model = model = GPT(cfg).to(device)
print("parameters:", sum(p.numel() for p in model.parameters()))
groups = [
    {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
    {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
]
fused = "fused" in inspect.signature(torch.optim.AdamW).parameters and device_type == "cuda"
optimizer = torch.optim.AdamW(groups, lr=1e-2, betas=(0.9, 0.95), fused=fused)

iter_num = 0
if os.path.exists("ckpt.pt"):
    checkpoint = torch.load("ckpt.pt", map_location="cpu")
    assert Config(**checkpoint["config"]) == cfg
    state = {k.removeprefix("_orig_mod."): v for k, v in checkpoint["model"].items()}
    model.load_state_dict(state)
    optimizer.load_state_dict(checkpoint["optimizer"])
    scaler.load_state_dict(checkpoint["scaler"])
    torch.set_rng_state(checkpoint["rng"])
    iter_num = checkpoint["iter_num"]
    print("resumed:", iter_num)
if args.compile:
    model = torch.compile(model)

while iter_num < (args.stop_at or args.max_iters):
    for group in optimizer.param_groups:
        group["lr"] = get_lr(iter_num)
    for _ in range(accumulation):
        with ctx:
            logits, loss = model(*get_batch("train"))
            loss = loss / accumulation
        scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad(set_to_none=True)
    if device_type == "cuda":
        torch.cuda.synchronize()
    if iter_num % 50 == 0:
        print(f"iter {iter_num}, loss {loss.item() * accumulation:.4f}, norm {norm:.2f}")
    iter_num += 1

checkpoint = {
    "model": model.state_dict(),
    "optimizer": optimizer.state_dict(),
    "scaler": scaler.state_dict(),
    "rng": torch.get_rng_state(),
    "config": asdict(cfg),
    "iter_num": iter_num,
}
torch.save(checkpoint, "ckpt.pt")
print("tied:", raw_model.lm_head.weight.data_ptr() == raw_model.transformer.wte.weight.data_ptr())
print("logits:", logits.shape, logits.dtype == dtype, logits.element_size())
val_loss = estimate_loss()
prompt = torch.tensor(list(b"First"), dtype=torch.long, device=device)[None, ...]
print(bytes(raw_model.eval().generate(prompt, 12)[0].tolist()))
print(f"perplexity {math.exp(val_loss):.1f}")
print(f"result: {val_loss:.4f}")
