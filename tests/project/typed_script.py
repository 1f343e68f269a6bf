"""Read by mypy, and never run. A line that must be refused ends with the code of its error."""

from typing import assert_type

import numpy as np

import singe
import singe.nn.functional as F
from singe import Size, Tensor, nn, optim

x, y = singe.randn(2, 3), singe.zeros((2, 3), dtype=singe.float32, device=0)
linear = nn.Linear(3, 3)


class Block(nn.Module):
    def __init__(self, dtype: singe.dtype, device: singe.device) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(3, device=device, dtype=dtype)
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.GELU(), nn.Dropout(p=0.1))
        self.register_buffer("shift", singe.zeros(3))

    def forward(self, x: Tensor, scale: float = 1.0) -> Tensor:
        return x + self.layers(self.norm(x)) * scale + self.shift


@singe.no_grad()
def evaluate(x: Tensor, limit: int = 1) -> float:
    return x.sum().item()


@singe.compile(mode="default")
def step(x: Tensor, limit: int = 1) -> Tensor:
    return x


block = Block(singe.float32, singe.device("cpu")).to("cpu", singe.half).eval()

# Misspelt names

singe.zeroes(2)  # error: attr-defined
singe.sofmax(x, 0)  # error: attr-defined
F.rellu(x)  # error: attr-defined
nn.Linaer(2, 3)  # error: attr-defined
x.sofmax(0)  # error: attr-defined
x.grad.sofmax(0)  # error: union-attr
x.exp().mul_(2).sofmax(0)  # error: attr-defined
(x == y).summ()  # error: attr-defined
linear(x).sofmax(0)  # error: attr-defined
singe.nn.Linaer(2, 3)  # error: attr-defined
singe.optim.Adamw([x])  # error: attr-defined
singe.linalg.svdd(x)  # error: attr-defined
singe.utils.chekpoint.checkpoint(step, x)  # error: attr-defined
print(x.max(1).value)  # error: attr-defined

# Misspelt keywords

F.conv2d(x, y, strid=2)  # error: call-arg
F.conv_transpose1d(x, y, output_pading=1)  # error: call-arg
F.avg_pool3d(x, 2, ceil=True)  # error: call-arg
F.max_pool2d(x, 2, strid=2)  # error: call-overload
F.adaptive_avg_pool2d(x, size=1)  # error: call-arg
F.leaky_relu(x, slope=0.1)  # error: call-arg
F.leaky_relu_(x, slope=0.1)  # error: call-arg
F.mse_loss(x, y, reducton="sum")  # error: call-arg
x.add_(y, alpah=2)  # error: call-arg
x.clamp_(minimum=0)  # error: call-arg
x.squeeze_(dims=0)  # error: call-arg
x.std(dim=0, keep_dim=True)  # error: call-arg
x.new_ones(2, dtyp=singe.int64)  # error: call-arg
singe.zeros(2, dtyp=singe.int64)  # error: call-arg
singe.empty_like(x, devise="cpu")  # error: call-arg
singe.randn(2, require_grad=True)  # error: call-arg
singe.rand_like(x, generater=None)  # error: call-arg
singe.randint(0, 2, (3,), devise="cpu")  # error: call-arg
singe.hann_window(8, dtyp=singe.float64)  # error: call-arg
singe.fft.fftfreq(8, dtyp=singe.float64)  # error: call-arg
singe.add(x, y, alpah=2, out=y)  # error: call-arg
singe.cat([x, y], ot=y)  # error: call-arg
optim.AdamW([x], weight_decy=0.1)  # error: call-arg
nn.LSTM(2, 3, batch_frist=True)  # error: call-arg
nn.RNN(2, 3, bidirectonal=True)  # error: call-arg
nn.Dropout(prob=0.1)  # error: call-arg
nn.Sigmoid(inplace=True)  # error: call-arg
nn.Embedding.from_pretrained(x, padding_index=0)  # error: call-arg
block(x, scael=2.0)  # error: call-arg
block.compile(mod="default")  # error: call-arg
evaluate(x, limt=2)  # error: call-arg
step(x, limt=2)  # error: call-arg

# Wrong arguments

singe.zeros(2.5)  # error: arg-type
x.view(2, "3")  # error: arg-type
singe.add(x, y, out=3)  # error: arg-type
F.conv2d(x)  # error: call-arg
nn.Sequential([linear])  # error: call-overload
print(x + "2")  # error: arg-type

# What results are

assert_type(x.shape[0], int)
assert_type(x.shape[1:], Size)
assert_type(x.size(0), int)
assert_type(x.size(), Size)
assert_type(x.stride(0), int)
assert_type(x.max(1).values, Tensor)
assert_type(x.max(), Tensor)
assert_type(singe.min(x, y), Tensor)
assert_type(singe.median(x, dim=1).indices, Tensor)
assert_type(x.nonzero(as_tuple=True), tuple[Tensor, ...])
assert_type(x.unique(), Tensor)
assert_type(x.slogdet().sign, Tensor)
assert_type((x == y).float().mean(), Tensor)
assert_type(1 - 2 * x.mH.real / np.float32(2) ** x, Tensor)
assert_type(x.type(singe.LongTensor), Tensor)
assert_type(singe.atleast_2d(x), Tensor)
assert_type(F.max_pool2d(x, 2), Tensor)
assert_type(F.max_pool2d(x, 2, return_indices=True), tuple[Tensor, Tensor])
assert_type(block(x, scale=2.0), Tensor)
assert_type(singe.compile(block), Block)
assert_type(evaluate(x), float)
assert_type(singe.amp.GradScaler().scale(x), Tensor)
assert_type(singe.utils.checkpoint.checkpoint(block, x, use_reentrant=False), Tensor)

# Valid lines

singe.add(x, y, alpha=2, out=y)
singe.exp(input=x, out=y)
singe.max(x, 1, out=(x, y))
singe.special.erf(x, out=y)
x.mul(other=y).mul_(other=2).add_(y, alpha=0.5)
x.view(np.prod(x.shape), -1).reshape(x.shape).permute(1, 0).to(y)
singe.full_like(x, np.float32(1), memory_format=singe.preserve_format)
singe.einsum("ij,kj->ik", [x, y])
labels: singe.LongTensor = singe.LongTensor([1, 2])
assert isinstance(x, singe.FloatTensor)
nn.TransformerEncoderLayer(4, 2, activation=nn.GELU())
list(map(Tensor.mul, [x], [y]))
nn.init.zeros_(linear.bias)
nn.init.ones_(block.norm.weight)
output, (hidden, cell) = nn.LSTM(3, 4, batch_first=True)(x)
values, indices = nn.MaxPool1d(2, return_indices=True)(x)
nn.MultiheadAttention(3, 1)(x, x, x, need_weights=True)[1].mean()
nn.CrossEntropyLoss(label_smoothing=0.1)(x, y).backward()
groups = [{"params": [x]}, {"params": [y], "weight_decay": 0.0}]
optimizer = optim.AdamW(groups, fused=True)
singe.amp.GradScaler().step(optimizer)
loader = singe.utils.data.DataLoader([x, y], batch_size=2)
singe.save(block.state_dict(), "block.pt")
with singe.no_grad(), singe.autocast("cpu"):
    for parameter in block.parameters():
        parameter -= 0.1 * parameter.grad
        parameter *= 2
