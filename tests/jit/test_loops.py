"""`scan` and `while_loop`, against the same loops in Python."""

import numpy as np
import pytest

import singe
from singe import nn
from singe._backends.cuda import loops
from singe._engine.backend import backend_of
from singe.nn import functional as F
from support.oracle import assert_close, normal


def unrolled(step, carry, xs=None, length=None, reverse=False):
    order = range(length or len(xs))
    ys = {}
    for turn in reversed(order) if reverse else order:
        carry, ys[turn] = step(carry, None if xs is None else xs[turn])
    return carry, None if ys[0] is None else singe.stack([ys[turn] for turn in order])


def assert_like_python(program, arrays, device, wrapper=singe.jit):
    """`program(scan, *tensors)` gives a list of tensors; their gradients are compared too."""

    def results(scan, device):
        tensors = [singe.tensor(each, device=device, requires_grad=True) for each in arrays]
        found = program(scan, *tensors)
        loss = sum((each * each).sum() for each in found if each.requires_grad)
        return *found, *singe.autograd.grad(loss, tensors, materialize_grads=True)

    wanted = results(unrolled, "cpu")
    for ours, theirs in zip(wrapper(results)(singe.scan, device), wanted, strict=True):
        assert_close(ours, theirs, 2e-4)


def elman(reverse=False):
    def program(scan, hidden, xs, weight, bias):
        def step(hidden, x):
            hidden = F.linear(hidden, weight, bias).add(x).tanh()
            return hidden, hidden.sum(1) * bias[0]

        return scan(step, hidden, xs, reverse=reverse)

    return program, [normal(3, 5), normal(7, 3, 5), normal(5, 5), normal(5)]


@pytest.mark.parametrize("reverse", [False, True])
def test_a_recurrence_and_its_gradients(reverse, target):
    assert_like_python(*elman(reverse), target)


def test_outside_jit(target):
    assert_like_python(*elman(), target, wrapper=lambda function: function)


def test_a_loop_too_long_to_unroll(gpu, monkeypatch):
    monkeypatch.setattr(loops, "_MOST_UNROLLED_OPS", 0)
    backend_of(gpu).plans.clear()
    for _ in range(3):
        assert_like_python(*elman(reverse=True), gpu)
    backend_of(gpu).plans.clear()


def test_carries_that_swap_stay_or_count(target):
    def program(scan, a, b):
        def step(carry, _):
            a, b, still, count = carry
            return (b, a * 0.5 + b.T.detach() + count, still, count + 1), still * a

        count = singe.zeros((), dtype=singe.int64, device=a.device)
        carry, ys = scan(step, (a, b, a.exp(), count), length=4)
        return *carry, ys

    assert_like_python(program, [normal(3, 3), normal(3, 3) + 1], target)


def test_a_loop_in_a_loop(target):
    def program(scan, xs, weight):
        def outer(total, row):
            total, ys = scan(lambda c, x: ((c * weight + x).sin(), c), total, row)
            return total, ys.sum(0)

        return scan(outer, xs[0, 0], xs)

    assert_like_python(program, [normal(3, 4, 2), normal(2)], target)


def test_a_second_derivative(target):
    def program(scan, *tensors):
        last, ys = elman()[0](scan, *tensors)
        return singe.autograd.grad(last.sum() + ys.sin().sum(), tensors, create_graph=True)

    assert_like_python(program, elman()[1], target)


def test_a_gradient_that_a_body_takes_is_followed(target):
    def program(scan, start, xs):
        def descend(point, x):
            return point - 0.1 * singe.func.grad(lambda p: (p * x).sin().sum())(point), point

        return scan(descend, start, xs)

    assert_like_python(program, [normal(3), normal(4, 3)], target)


def test_unused_results_with_infinite_slopes_leave_gradients_alone(target):
    def program(scan, xs):
        def step(carry, x):
            used, feeder, unused = carry
            return (used * feeder, feeder + x, (unused * 0 + x * 0).sqrt()), (used * 0).log()

        return scan(step, (xs[0], xs[1], xs[2].abs()), xs)[0][:1]

    assert_like_python(program, [normal(4, 3)], target)


def test_products_are_truncated_at_each_turn(target):
    xs, weight = (singe.full(shape, 0.9, device=target) for shape in ((5, 2, 2), (2, 2)))
    total, _ = singe.scan(lambda c, x: (c + (x @ weight).long(), None), xs[0].long(), xs)
    assert total.tolist() == [[5, 5]] * 2


def test_products_are_widened_before_they_are_added(target):
    xs = singe.full((4, 2, 2), 128.0, device=target).half()
    total, _ = singe.scan(lambda c, x: (c + (x @ x).float(), None), xs[0].float() * 0, xs)
    assert total.tolist() == [[2**17] * 2] * 2


def test_a_constant_factor_is_not_stored_for_each_turn(gpu):
    def program(scan, xs, weight):
        return scan(lambda c, x: (c + x @ weight, c.new_zeros(())), xs[0], xs)

    backend_of(gpu).plans.clear()
    assert_like_python(program, [normal(50, 2, 16), normal(16, 16)], gpu)
    stored = (node for plan in backend_of(gpu).plans.values() for node in plan.schedule.places)
    assert max(node.spec.numel for node in stored) <= 50 * 2 * 16


def test_a_branch_on_the_result_of_a_loop_of_integers(target):
    @singe.jit
    def branches(n):
        counted = singe.while_loop(lambda n: n < 5, lambda n: n + 1, n[0])
        return bool(counted == 5), bool(singe.scan(lambda c, x: (c + x, None), n[0], n)[0] == 8)

    assert branches(singe.tensor([1, 2, 3], device=target)) == (True, False)


def test_open_loops_inside_loops_from_call_to_call(gpu):
    def program(turns, start):
        def doubled(carry, limit):
            return carry, singe.while_loop(lambda v: v < limit, lambda v: v * 2, carry)

        def outer(carry):
            count, x = carry
            return count + 1, singe.while_loop(lambda v: v < 9 * count, lambda v: v + start, x)

        _, last = singe.while_loop(lambda carry: carry[0] < turns, outer, (turns * 0, start))
        return last, singe.scan(doubled, start, 9 * singe.arange(4.0, device=start.device))[1]

    for call in range(6):
        found, wanted = (
            singe.jit(program)(singe.tensor(call, device=at), singe.tensor(1.5 + call, device=at))
            for at in (gpu, "cpu")
        )
        assert [each.tolist() for each in found] == [each.tolist() for each in wanted]
        if call == 3:
            backend_of(gpu).release()


def test_what_checks_values_outside_a_loop_works_inside(target):
    def program(scan, xs, matrix):
        def step(mean, x):
            chances = singe.distributions.Normal(mean, x.exp()).log_prob(x)
            return chances.tanh(), singe.linalg.det(matrix + mean)

        return scan(step, xs[0], xs)

    assert_like_python(program, [normal(4, 3), normal(3, 3)], target)


@pytest.mark.parametrize("reverse", [False, True])
def test_vmap_over_a_scan(reverse, target):
    program, (hidden, _, weight, bias) = elman(reverse)

    def mapped(scan, *tensors):
        return singe.vmap(lambda *each: program(scan, *each), (None, 1, None, 0))(*tensors)

    assert_like_python(
        mapped, [hidden, normal(7, 2, 3, 5), weight, np.stack([bias, -bias])], target
    )


def test_derivatives_of_functions_pass_through_a_scan(device):
    def loss(scan):
        def step(carry, x):
            padded = singe.zeros(3, device=device)
            padded[:2] = x.detach()
            return (carry * x + padded[1:]).sin(), carry

        return lambda xs: scan(step, xs[0], xs)[1].square().sum()

    xs = singe.tensor(normal(4, 3, 2), device=device)
    for transform in (singe.func.grad, singe.func.hessian):
        assert_close(*(singe.vmap(transform(loss(scan)))(xs) for scan in (singe.scan, unrolled)))


def test_vmap_over_a_while_loop_ends_each_example_in_its_own_time(target):
    def doubled(x):
        return singe.while_loop(lambda v: v < 20, lambda v: v * 2, x)

    starts = singe.tensor([1, 30, 7], device=target)
    assert singe.vmap(doubled)(starts).tolist() == [32, 30, 28]


def test_vmap_refuses_a_loop_that_draws():
    def noisy(xs):
        return singe.scan(lambda _, x: (None, F.dropout(x)), None, xs)[1]

    with pytest.raises(NotImplementedError, match="draw them first"):
        singe.vmap(noisy, randomness="same")(singe.ones(2, 3, 4))


def test_views_and_writes_inside_a_turn(target):
    def program(scan, xs, table):
        row = table[1]

        def step(carry, x):
            new = carry * row + table[0]
            new[1:] += x[:-1]
            return new.tanh(), new[:2]

        return scan(step, singe.zeros_like(row), xs)

    assert_like_python(program, [normal(5, 4), normal(2, 4)], target)


def test_ops_that_numpy_or_cupy_runs_whole(target):
    def program(scan, xs, matrix):
        def step(carry, x):
            solved = singe.linalg.solve(matrix + 4 * singe.eye(3, device=x.device), carry + x)
            return solved.sort().values, solved

        return scan(step, xs[0], xs)

    assert_like_python(program, [normal(4, 3), normal(3, 3)], target)


def test_sampling_in_a_body(target):
    chances = singe.tensor([0.0, 0.5, 0.0, 0.5], device=target)
    _, drawn = singe.scan(lambda _, __: (None, singe.multinomial(chances * 2, 1)), None, length=40)
    assert set(drawn.flatten().tolist()) == {1, 3}


def test_nested_containers():
    def step(carry, x):
        return {"b": None, "a": carry["a"] + x[0]}, [x[1]["y"] * 2, None]

    xs = (singe.arange(3.0), {"y": singe.ones(3, 2)})
    carry, (ys, nothing) = singe.scan(step, {"a": singe.zeros(()), "b": None}, xs)
    assert (carry["a"].item(), carry["b"], ys.tolist(), nothing) == (3, None, [[2, 2]] * 3, None)


@pytest.mark.parametrize("length", [0, 1])
def test_the_shortest_loops(length, target):
    xs = singe.ones(length, 2, device=target)
    carry, ys = singe.scan(lambda c, x: (c + x, c), singe.ones(2, device=target), xs)
    assert (carry.tolist(), ys.shape) == ([1 + length] * 2, (length, 2))


@pytest.mark.parametrize("wrapper", [singe.jit, lambda function: function], ids=["jit", "plain"])
def test_writes_to_tensors_from_outside(wrapper, target):
    cache, total = singe.zeros(6, 2, device=target), singe.zeros(2, device=target)
    twin, view, at = singe.zeros(2, device=target), cache[1:], singe.zeros(1, device=target).long()
    twin.copy_(total)

    def step(_, x):
        cache.index_copy_(0, at, (x + total + twin)[None])
        total.add_(x)
        at.add_(1)
        return None, cache.sum()

    run = wrapper(lambda: singe.scan(step, None, singe.ones(3, 2, device=target))[1])
    assert [run().tolist(), run().tolist()] == [[2, 6, 12], [20, 30, 42]]
    assert (view[:, 0].tolist(), total.tolist(), twin.tolist()) == ([2, 3, 4, 5, 6], [6, 6], [0, 0])


def test_nothing_is_stale_from_call_to_call(target):
    for factor in (2.0, 3.0):
        extra = singe.tensor(factor, device=target)

        def step(carry, _, factor=factor, extra=extra):
            local = singe.tensor(1.0, device=target)
            local += carry * factor
            return local + extra, None

        last, _ = singe.scan(step, singe.zeros((), device=target), length=2)
        assert last.item() == (1 + factor) ** 2


def test_each_turn_draws_afresh_and_backward_knows_the_draws(target):
    def inner(_, x):
        return None, F.dropout(x, 0.5)

    def run():
        xs = singe.ones(3, 4, 64, device=target, requires_grad=True)
        _, ys = singe.scan(lambda _, row: singe.scan(inner, None, row), None, xs)
        ys.sum().backward()
        assert_close(xs.grad, ys.detach())
        return ys.detach().flatten(0, 1).numpy()

    singe.manual_seed(3)
    first, second = run(), run()
    singe.manual_seed(3)
    assert len(np.unique([*first, *second], axis=0)) == 24
    assert np.array_equal(run(), first)


@pytest.mark.parametrize(("start", "turns"), [(27, 111), (1, 0)])
def test_while_loop(start, turns, target):
    count = singe.zeros((), device=target)

    def step(n):
        count.add_(1)
        return singe.where(n % 2 == 0, n // 2, 3 * n + 1)

    last = singe.while_loop(lambda n: n != 1, step, singe.tensor([start], device=target))
    assert (last.item(), count.item()) == (1, turns)


def test_a_condition_sees_the_writes_of_its_step(target):
    tokens, at = singe.zeros(9, device=target), singe.zeros(1, device=target).long()

    def step(_):
        tokens[at] = 2.0
        at.add_(1)

    singe.while_loop(lambda _: tokens.sum() < 7, step, None)
    assert tokens.tolist() == [2] * 4 + [0] * 5


def test_a_bad_index_in_a_turn_raises(target):
    table, places = singe.ones(3, device=target), singe.arange(5, device=target)
    with pytest.raises(IndexError, match=r"index [34] "):
        singe.scan(lambda _, at: (None, table[at]), None, places)[1].tolist()


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_bad_index_ends_a_loop_that_would_go_on(is_nested, target):
    links, turns = singe.tensor([1, 2, 0, 7], device=target), singe.zeros((), device=target)

    def follow(at):
        turns.add_(1)
        return (
            singe.scan(lambda c, _: (links[c], None), at, length=1)[0] if is_nested else links[at]
        )

    with pytest.raises(IndexError, match="index 7 "):
        singe.while_loop(lambda at: (at != 5) & (turns < 1000), follow, links[3:]).tolist()
    assert turns.item() < 2


def test_the_plan_does_not_grow_with_the_length():
    lstm, backend, sizes = nn.LSTM(4, 4), backend_of(singe.device("cpu")), []
    for length in (5, 50):
        backend.plans.clear()
        lstm.zero_grad()
        singe.jit(lambda x: lstm(x)[0].sum().backward())(singe.ones(length, 2, 4))
        sizes.append(sorted(len(plan._instructions) for plan in backend.plans.values()))
    assert sizes[0] == sizes[1]


def test_a_weights_gradient_is_one_product_after_the_loop(gpu):
    backend_of(gpu).plans.clear()
    assert_like_python(*elman(), gpu)
    turns = [p.schedule for p in backend_of(gpu).plans.values() if p.schedule.graph.program.is_turn]
    assert [sum(step.is_library_call for step in each.steps) for each in turns] == [1, 2]


def counting():
    turns = []
    return lambda carry, x: (carry + len(turns), turns.append(1))


def rebinding():
    state = [singe.ones(2)]

    def step(carry, x):
        state[0] = state[0] * 2 + x
        return carry + state[0], None

    return step


def indexing_in_python():
    rows = iter([singe.ones(2), singe.zeros(2)])
    return lambda carry, x: (carry + next(rows), None)


WEIGHT = singe.ones(2, requires_grad=True)
SHARED = singe.from_numpy(np.ones(2, np.float32))
REFUSED = {
    "singe.where in place of a branch": lambda c, x: (c if x.sum() > 0 else -c, None),
    "buffer of the full size": lambda c, x: (singe.cat([c, x]), None),
    "from float32 .2,. on cpu to float64": lambda c, x: (c.double(), None),
    "to a tuple of 2": lambda c, x: ((c, c), None),
    "must return .carry, y.": lambda c, x: c,
    "only tensors and None, not int": lambda c, x: (c, 1),
    "result depends on values": lambda c, x: (c, x[x > 0]),
    "a counter": counting(),
    "an attribute": rebinding(),
    "other ops or numbers": indexing_in_python(),
    "only without gradients": lambda c, x: (c, singe.tensor([1.0, 1.0]).add_(WEIGHT)),
    "memory that NumPy shares": lambda c, x: (c, SHARED.add_(x)),
    "write to a clone": lambda c, x: (c, SHARED[:1].zero_()),
    "through a hook": lambda c, x: ((y := c * WEIGHT).register_hook(print) and y, None),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_body_that_cannot_be_recorded_says_why(message):
    with pytest.raises(Exception, match=message):
        singe.scan(REFUSED[message], singe.zeros(2), singe.ones(3, 2))


@pytest.mark.parametrize("source", ["carry", "slice", "outside"])
def test_a_branch_in_a_body_is_refused_on_every_device(source, target):
    mask, rows = singe.tensor([1, 2], device=target), singe.tensor([[3, 4]], device=target)

    def step(carry, row):
        tested = {"carry": carry, "slice": row, "outside": mask}[source]
        return carry if (tested > 0).all() else -carry, None

    with pytest.raises(RuntimeError, match=r"singe\.where in place of a branch"):
        singe.scan(step, singe.ones(2, device=target), rows)


def test_a_failed_body_leaves_tensors_as_they_were(target):
    total = singe.ones(2, device=target) * 2

    def step(carry, _):
        total[0] += 1
        return carry, singe.tensor(total.sum().item())

    with pytest.raises(RuntimeError, match="has no value"):
        singe.scan(step, None, length=2)
    assert total.tolist() == [2, 2]


def test_bad_lengths_and_conditions():
    with pytest.raises(ValueError, match=r"one length .* \[3, 4\]"):
        singe.scan(lambda c, x: (c, None), None, singe.ones(3), length=4)
    with pytest.raises(ValueError, match="no xs to go along; give"):
        singe.scan(lambda c, x: (c, None), None)
    with pytest.raises(TypeError, match=r"a tensor, not bool; compare tensors without \.item"):
        singe.while_loop(lambda x: x.item() < 9, lambda x: x + 1, singe.ones(1))
    with pytest.raises(TypeError, match=r"one bool, not bool \(3,\).* \.any\(\)"):
        singe.while_loop(lambda x: x < 9, lambda x: x + 1, singe.ones(3))


def test_a_loop_whose_first_carry_is_empty_still_runs(target):
    def count(rows, total):
        return singe.scan(lambda c, _: ((c[0] * 2, c[1] + 1), c[1]), (rows, total), length=3)

    (_, total), seen = singe.jit(count)(singe.ones(0, 2).to(target), singe.zeros(()).to(target))
    assert (total.item(), seen.tolist()) == (3, [0, 1, 2])
