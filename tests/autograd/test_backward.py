import numpy as np
import pytest

import singe
from singe._engine.modes import switched
from singe._engine.recorders import Recorder
from support.oracle import check, integers, normal

SECOND_ORDER = {
    "chain": lambda lib, x, w: ((x @ w).tanh() ** 3 / (1 + x[:, :1].exp())).mean(0),
    "softmax": lambda lib, x, w: (x @ w).softmax(-1) * (x @ w).log_softmax(0),
    "statistics": lambda lib, x, w: x.std(0) * x.prod(0) + w.logsumexp(1) * w.amax(1),
    "layer norm": lambda lib, x, w: lib.nn.functional.layer_norm(x, (4,), w[0], w[1]),
    "attention": lambda lib, x, w: lib.nn.functional.scaled_dot_product_attention(x, w, w * 2),
    "writes": lambda lib, x, w: (x * 2).mul_(w[0].clone())[1:].add_(w[1]).sin(),
}


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_second_derivatives(name):
    check(SECOND_ORDER[name], normal(3, 4), normal(4, 4), order=2, tolerance=1e-4)


def test_third_derivatives():
    check(lambda lib, x: (x * x.sum()).sigmoid(), normal(3, dtype=np.float64), order=3)


def test_a_gradient_penalty_trains_a_convolution():
    def penalized(lib, images, kernel, labels):
        F = lib.nn.functional
        images, kernel = images.requires_grad_(), kernel.requires_grad_()
        loss = F.cross_entropy(F.gelu(F.conv2d(images, kernel, stride=2)).mean((2, 3)), labels)
        (slope,) = lib.autograd.grad(loss, images, create_graph=True)
        (loss + 100 * slope.square().sum()).backward()
        return images.grad, kernel.grad

    check(penalized, normal(2, 2, 5, 5), normal(3, 2, 3, 3), integers(0, 3, 2), order=0)


def test_hooks_run_in_order_replace_gradients_and_can_be_removed():
    def hooked(lib, x):
        seen = []
        hidden = x.requires_grad_().sin()
        hidden.register_hook(lambda grad: grad * 2)
        hidden.register_hook(lambda grad: seen.append(grad.clone()))
        hidden.register_hook(lambda grad: grad * 100).remove()
        x.register_hook(lambda grad: grad.clamp(-1, 1))
        (hidden * hidden + hidden).sum().backward()
        (x.requires_grad_(False).requires_grad_() * 5).sum().backward()
        return seen, x.grad

    check(hooked, normal(5), order=0)


@pytest.mark.parametrize("retains_first", [True, False])
def test_retain_grad_gives_the_hooked_gradient_and_accumulates(retains_first):
    def retained(lib, x):
        hidden = x.requires_grad_() * 2
        steps = [hidden.retain_grad, lambda: hidden.register_hook(lambda grad: grad * 3)]
        for step in steps[:: 1 if retains_first else -1]:
            step()
        loss = hidden.square().sum()
        loss.backward(retain_graph=True)
        loss.backward()
        return hidden.grad, x.grad, hidden.retains_grad * lib.ones(())

    check(retained, normal(4), order=0)


def test_retain_grad_follows_a_write():
    def retained(lib, x):
        hidden = x.requires_grad_() * 2
        hidden.retain_grad()
        hidden.mul_(5).sum().backward()
        return hidden.grad, x.grad

    check(retained, normal(4), order=0)


def test_post_accumulate_hooks_see_the_total():
    def stepped(lib, x):
        seen = []
        x.requires_grad_().register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.clone()))
        for _ in range(2):
            x.square().sum().backward()
        lib.autograd.grad(x.sum(), x)
        return seen

    check(stepped, normal(3), order=0)


def test_grad_and_chosen_inputs():
    def chosen(lib, x, y, unused):
        x, y, unused = (each.requires_grad_() for each in (x, y, unused))
        hidden = x * y
        results = [hidden.sin(), hidden.sum()]
        found = lib.autograd.grad(
            results, [x, hidden, x, unused], [y.detach(), None], True, materialize_grads=True
        )
        assert x.grad is None
        results[1].backward(inputs=[y, hidden])
        assert x.grad is None
        return found, y.grad, hidden.grad

    check(chosen, normal(3), normal(3, seed=1), normal(2), order=0)


def test_gradients_that_were_one_tensor_do_not_share_writes():
    def added(lib, x, y):
        (x.requires_grad_() + y.requires_grad_()).sum().backward()
        x.grad.mul_(5)
        return x.grad, y.grad

    check(added, normal(3), normal(3, seed=1), order=0)


def test_the_switches_nest_and_decorate():
    x = singe.ones(1, requires_grad=True)
    with singe.no_grad():
        assert not (x * 2).requires_grad
        assert singe.enable_grad()(lambda: x * 2)().requires_grad
        assert singe.inference_mode(False)(lambda: x * 2)().requires_grad
    assert not singe.inference_mode()(lambda: x * 2)().requires_grad
    with singe.set_grad_enabled(False):
        assert not singe.is_grad_enabled()
    assert singe.is_grad_enabled()


def test_no_grad_covers_a_generator_but_not_its_caller():
    @singe.no_grad()
    def modes():
        reply = yield singe.is_grad_enabled()
        yield reply, singe.is_grad_enabled()

    generator = modes()
    assert next(generator) is False and singe.is_grad_enabled()
    assert generator.send("hello") == ("hello", False) and singe.is_grad_enabled()


def test_a_deep_graph_needs_no_recursion():
    x = y = singe.ones((), requires_grad=True)
    for _ in range(3000):
        y = y + x
    y.backward()
    assert x.grad.item() == 3001


@pytest.mark.parametrize(
    "parts", [iter, singe.unbind, lambda x: x.split(1), lambda x: x.chunk(len(x))]
)
def test_backward_through_a_loop_over_rows_does_linear_work(parts):
    def elements_computed(rows):
        x, sizes = singe.ones(rows, 4, requires_grad=True), []
        loss = singe.stack([row.sin() for row in parts(x)]).sum()

        class Counting(Recorder):
            def record(self, call, values, is_tracked):
                sizes.append(call.output.numel)
                return super().record(call, values, is_tracked)

        with switched(recorder=Counting()):
            loss.backward()
        return sum(sizes)

    assert 0 < elements_computed(100) <= 10 * elements_computed(10)


def twice(x):
    loss = x.exp().sum()
    loss.backward()
    loss.backward()


def hooked_badly(x):
    x.register_hook(lambda grad: grad[:1])
    x.sum().backward()


@pytest.mark.parametrize("wrap", [lambda f: f, singe.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (twice, "retain_graph=True"),
        (hooked_badly, r"hook turned a gradient of float32 \(2,\) on cpu into float32 \(1,\)"),
        (lambda x: (x * 2).backward(), "reduce it first"),
        (lambda x: (x * 2).backward(singe.ones(3)), "must have the tensor's shape"),
        (lambda x: singe.autograd.grad([x.sum(), x.sum()], x, [None]), "2 outputs, but 1"),
        (lambda x: x.detach().sum().backward(), "does not require grad"),
        (lambda x: x.sum().backward(inputs=[]), "inputs is empty"),
        (lambda x: singe.autograd.grad(x.sum(), x * 2), "allow_unused"),
        (lambda x: x.mul_(2), "leaf"),
        (lambda x: x.long().requires_grad_(), "only floats"),
    ],
)
def test_mistakes_are_named(mistake, message, wrap):
    with pytest.raises(RuntimeError, match=message):
        wrap(mistake)(singe.ones(2, requires_grad=True))
