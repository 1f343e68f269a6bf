import gc
import weakref

import numpy as np
import pytest

import singe
from singe.autograd import Function, gradcheck
from singe.autograd.function import once_differentiable
from singe.utils import array_op
from support.oracle import check, normal


def test_saved_arguments_and_results_give_second_derivatives():
    def scaled_exp(lib, x, y):
        class ScaledExp(lib.autograd.Function):
            @staticmethod
            def forward(ctx, x, rate, y):
                result = (rate * x).exp() * y
                ctx.save_for_backward(result, None, x)
                ctx.rate = rate
                return result

            @staticmethod
            def backward(ctx, grad):
                result, nothing, x = ctx.saved_tensors
                assert nothing is None and ctx.needs_input_grad == (True, False, True)
                return grad * result * ctx.rate, None, grad * (ctx.rate * x).exp()

        return ScaledExp.apply(x.sin(), 0.5, y).tanh()

    check(scaled_exp, normal(3, 4), normal(4), order=2)


def test_setup_context_and_results_of_every_kind():
    def peak(lib, x):
        class Peak(lib.autograd.Function):
            @staticmethod
            def forward(x, gain=3.0):
                return x.argmax(), "label", x * gain, x + 1, x.sign()

            @staticmethod
            def setup_context(ctx, inputs, output):
                ctx.gain = inputs[1]
                ctx.mark_non_differentiable(output[4])

            @staticmethod
            def backward(ctx, _, by_label, by_product, by_unused, __):
                assert by_label is None
                return by_product * ctx.gain + by_unused, None

        place, label, product, _, sign = Peak.apply(x)
        assert label == "label" and not sign.requires_grad
        return place, product * sign

    check(peak, normal(5))


def test_returning_an_argument_and_writing_in_place():
    def reverse_then_double(lib, x):
        class Reverse(lib.autograd.Function):
            forward = staticmethod(lambda ctx, x: x)
            backward = staticmethod(lambda ctx, grad: -grad)

        class Double(lib.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.mark_dirty(x)
                return x.mul_(2)

            backward = staticmethod(lambda ctx, grad: 7 * grad)

        base = Reverse.apply(x) * x
        row = base[1]
        assert Double.apply(row) is row
        return base

    check(reverse_then_double, normal(3, 4))


class Square(Function):
    @staticmethod
    def forward(ctx, x, answer=None):
        ctx.save_for_backward(x)
        ctx.answer = answer
        return x * x

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return ctx.answer(grad) if ctx.answer else (grad.mul_(2 * x), None)


def test_backward_sees_old_values_and_its_writes_stay_its_own():
    x = singe.tensor([3.0], requires_grad=True)
    y = x * 1
    total = y + Square.apply(y)
    y.zero_()
    total.backward()
    assert x.grad.item() == 7


def test_backward_frees_what_was_saved_without_the_collector():
    y = singe.ones(3, requires_grad=True) * 2
    value, loss = weakref.ref(y._value), Square.apply(y).sum()
    del y
    gc.disable()
    try:
        assert value() is not None
        loss.backward()
        assert value() is None
    finally:
        gc.enable()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda grad: grad, "Square.backward returned 1 gradients for 2 arguments"),
        (lambda grad: (grad[:2], None), r"float32 \(2,\) on cpu for argument 0, .* \(3,\)"),
        (lambda grad: (grad.numpy(), None), "returned ndarray for argument 0"),
    ],
)
def test_a_wrong_backward_is_named(answer, message):
    with pytest.raises(RuntimeError, match=message):
        Square.apply(singe.ones(3, requires_grad=True), answer).sum().backward()


def test_once_differentiable_refuses_a_second_derivative():
    class Once(Square):
        backward = staticmethod(once_differentiable(Square.backward))

    x = singe.tensor(3.0, requires_grad=True)
    (slope,) = singe.autograd.grad(Once.apply(x), x, create_graph=True)
    assert slope.item() == 6
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()


def test_gradcheck_tells_right_from_wrong():
    array = normal(2, 2, dtype=np.float64)
    x = singe.tensor(array, requires_grad=True)
    assert gradcheck(Square.apply, x)
    assert not gradcheck(lambda x: x.detach() * 2, x, raise_exception=False)
    with pytest.raises(RuntimeError, match="element 0 of input 0 is 1 by autodiff"):
        gradcheck(Square.apply, (x, lambda grad: (grad, None)))
    np.testing.assert_array_equal(x.numpy(), array)
    with pytest.raises(ValueError, match="float64"):
        gradcheck(Square.apply, x.float())


KERNEL = """
extern "C" __global__ void scaled_power(const float* x, float* y, float scale, int power, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = scale * (power == 3 ? x[i] * x[i] * x[i] : x[i] * x[i]);
}
"""


@array_op
def scaled_power(x, scale, power):
    assert x.flags.c_contiguous
    if isinstance(x, np.ndarray):
        return scale * x**power
    import cupy

    y = cupy.empty_like(x)
    arguments = (x, y, np.float32(scale), np.int32(power), np.int32(x.size))
    cupy.RawKernel(KERNEL, "scaled_power")(((x.size + 255) // 256,), (256,), arguments)
    return y


class Cube(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return scaled_power(x, 1, 3)

    @staticmethod
    def backward(ctx, grad):
        return grad * scaled_power(x=ctx.saved_tensors[0], scale=3, power=2)


def test_a_kernel_is_an_op_on_each_device_eager_and_jitted():
    check(
        lambda lib, x: Cube.apply(x.sin().T).tanh(),
        normal(30, 20),
        reference=lambda lib, x: (x.sin().T ** 3).tanh(),
    )


def test_a_kernel_has_no_gradient_of_its_own(device):
    x = singe.ones(2, device=device, requires_grad=True)
    (slope,) = singe.autograd.grad(Cube.apply(x).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="scaled_power has no gradient"):
        slope.sum().backward()


def test_an_array_op_shares_no_memory_with_its_results(device):
    kept = []

    @array_op
    def both(x):
        kept.append(x + 1)
        return kept[0], x.sum()

    shifted, total = both(singe.ones(2, device=device))
    kept[0][:] = 0
    assert (shifted.tolist(), total.item(), total.device) == ([2, 2], 2, device)


def test_array_op_mistakes_are_refused():
    x = singe.ones(2)
    with pytest.raises(ValueError, match="read-only"):
        array_op(lambda x: x.fill(0))(x)
    with pytest.raises(TypeError, match="must return numpy arrays, not NoneType"):
        array_op(lambda x: None)(x)
    with pytest.raises(TypeError, match="needs a tensor argument"):
        scaled_power(np.ones(2), 1, 2)
