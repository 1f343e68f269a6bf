import contextlib

import pytest
import torch

import singe
from support.oracle import check, normal

# Each takes a float32 matrix and a 16-bit one.
OPS = {
    "matmul": lambda lib, F, x, h: x @ x,
    "mixed matmul": lambda lib, F, x, h: x @ h,
    "float64 matmul": lambda lib, F, x, h: x.double() @ x.double(),
    "bmm": lambda lib, F, x, h: lib.bmm(x[None], h[None]),
    "addmm": lambda lib, F, x, h: lib.addmm(x, x, x),
    "einsum": lambda lib, F, x, h: lib.einsum("ij,jk->ik", x, x),
    "linear": lambda lib, F, x, h: F.linear(x, x, x[0]),
    "conv": lambda lib, F, x, h: F.conv1d(x, x[:, :, None], x[0]),
    "transposed conv": lambda lib, F, x, h: F.conv_transpose1d(x, x[:, :, None]),
    "attention": lambda lib, F, x, h: F.scaled_dot_product_attention(x, h, x),
    "add": lambda lib, F, x, h: x + h,
    "relu": lambda lib, F, x, h: h.relu(),
    "gelu": lambda lib, F, x, h: F.gelu(h),
    "cat": lambda lib, F, x, h: lib.cat([x, h]),
    "mean": lambda lib, F, x, h: h.mean(),
    "embedding": lambda lib, F, x, h: F.embedding(x.argmax(1), x),
    "batch norm": lambda lib, F, x, h: F.batch_norm(h, None, None, x[0], x[1], training=True),
    "cross entropy": lambda lib, F, x, h: F.cross_entropy(h, x.argmax(1)),
    "mse": lambda lib, F, x, h: F.mse_loss(h, h),
    "l1": lambda lib, F, x, h: F.l1_loss(h, h),
    "bce": lambda lib, F, x, h: F.binary_cross_entropy_with_logits(h, h.sigmoid()),
}
# PyTorch's manual lists these as float32 on a GPU only. Its CPU build can't show that.
WIDE_ON_GPU = {
    "exp": lambda lib, F, x, h: h.exp(),
    "pow": lambda lib, F, x, h: h**3,
    "sum": lambda lib, F, x, h: h.sum(),
    "softmax": lambda lib, F, x, h: h.softmax(0),
    "log softmax": lambda lib, F, x, h: h.log_softmax(0),
    "layer norm": lambda lib, F, x, h: F.layer_norm(h, (4,), x[0], x[1]),
    "group norm": lambda lib, F, x, h: F.group_norm(h, 2, x[0], x[1]),
}


def result_dtype(lib, op, device, dtype):
    x = lib.tensor(normal(4, 4), device=device)
    with lib.autocast(device, getattr(lib, dtype)):
        result = op(lib, lib.nn.functional, x, x.to(getattr(lib, dtype)))
    return str(result.dtype).partition(".")[2]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", OPS | WIDE_ON_GPU)
def test_result_dtypes_are_pytorchs(name, device, dtype):
    op = (OPS | WIDE_ON_GPU)[name]
    is_listed = device != "cpu" and name in WIDE_ON_GPU
    expected = "float32" if is_listed else result_dtype(torch, op, "cpu", dtype)
    assert result_dtype(singe, op, device, dtype) == expected


def test_gradients_return_in_the_parameters_dtype():
    def forward(lib, x, weight):
        with lib.autocast(x.device.type, lib.bfloat16):
            hidden = lib.nn.functional.linear(x, weight).relu()
            with lib.autocast(x.device.type, enabled=False):
                exact = x @ weight
        return hidden, exact

    check(forward, normal(3, 4), normal(4, 4), tolerance=3e-2)


def test_autocast_decorates_ends_on_errors_and_keeps_to_its_device():
    x = singe.ones(2, 2)
    assert singe.amp.autocast("cpu")(lambda: x @ x)().dtype == singe.bfloat16
    with contextlib.suppress(KeyError), singe.autocast("cpu"):
        raise KeyError
    with singe.autocast("cuda"):
        assert (x @ x).dtype == singe.float32
    with pytest.raises(ValueError, match="float16 or bfloat16"):
        singe.autocast("cpu", singe.int8)


@pytest.mark.parametrize("cast_inputs", [None, "float32"])
def test_a_function_keeps_its_autocast_in_backward(cast_inputs):
    def product(lib, x, y):
        options = {"device_type": x.device.type}

        class Product(lib.autograd.Function):
            @staticmethod
            @lib.amp.custom_fwd(**options, cast_inputs=cast_inputs and getattr(lib, cast_inputs))
            def forward(ctx, x, y):
                ctx.save_for_backward(x, y)
                return x @ y

            @staticmethod
            @lib.amp.custom_bwd(**options)
            def backward(ctx, grad):
                x, y = ctx.saved_tensors
                return grad @ y.T, x.T @ grad

        with lib.autocast(x.device.type, lib.bfloat16):
            return Product.apply(x, y.bfloat16())

    check(product, normal(3, 4), normal(4, 2), tolerance=3e-2)
