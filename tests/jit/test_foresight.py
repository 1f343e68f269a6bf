"""On a GPU, a question about integers is answered without cutting a step in two."""

import numpy as np
import pytest
import torch

import singe
from singe._engine.composite import composite
from singe.nn import functional as F
from support.oracle import assert_close

VIEWS = [lambda x: x, lambda x: x[40:70:3], lambda x: x.view(10, 10).T[3], lambda x: x[32:][32:]]


@pytest.mark.parametrize("view", VIEWS)
def test_a_branch_on_uploaded_integers_runs_nothing_on_the_gpu(view, gpu, runs):
    total = view(singe.arange(100)).sum().item()
    x = view(singe.tensor([*range(100)], device=gpu))
    assert (bool(x.sum() == total), bool(x.sum() + 1 == total), runs) == (True, False, [])


def test_a_branch_sees_what_a_plan_wrote_over_an_upload(gpu):
    step, kept = singe.jit(lambda x: x.add_(1).sum()), []
    for call in range(6):  # launched, captured, and replayed on a static input
        x = singe.tensor([call] * 40, device=gpu)
        kept.append((call, x.clone(), x, x[32:]))
        step(x)
        for start, old, new, view in kept:
            assert (old == start).all() and (new == start + 1).all() and (view != start).all()


LABELS = [[3, -100, 1, 0], [-100, 2, 2, -100]]


def uploaded(gpu):
    return singe.tensor(LABELS, device=gpu)


def computed(gpu):
    """The same labels, of which the host has no copy."""
    labels = singe.tensor(LABELS, device=gpu).float().long()
    singe.cuda.synchronize(gpu)
    return labels


def forward_pass(gpu):
    weight = singe.ones(3, device=gpu, requires_grad=True)
    return weight, (weight * 2).exp().sum()


def is_pending(tensor):
    return tensor._value.tape is not None


QUESTIONS = {
    "flag": lambda x: (x >= 0).all(),
    "count": lambda x: (x >= 0).sum(),
    "lengths": lambda x: (x >= 0).sum(-1),
    "strided": lambda x: (x + 1).T[::2],
    "broadcast": lambda x: (x[0] * 2).expand(3, 4),
    "places": lambda x: (x >= 0).nonzero(),
    "no places": lambda x: (x > 9).nonzero(),
    "places in a view": lambda x: (x == 2).T.nonzero(),
    "written": lambda x: x.clone().clamp_(min=0).add_(1),
    "mask of float ones": lambda x: x.new_ones(2, 4, dtype=singe.float32).bool() & (x > 0),
}


@pytest.mark.parametrize("question", QUESTIONS.values(), ids=QUESTIONS)
@pytest.mark.parametrize("source", [uploaded, computed])
def test_a_question_about_integers_leaves_the_forward_pass_pending(source, question, gpu, runs):
    labels = source(gpu)
    weight, loss = forward_pass(gpu)
    runs.clear()
    answer = question(labels)
    assert answer.tolist() == question(singe.tensor(LABELS)).tolist()
    assert is_pending(loss)
    assert source is computed or runs == []
    (loss * answer.sum()).backward()
    assert_close(weight.grad, np.full(3, 2 * np.exp(2) * answer.sum().item(), np.float32))
    assert labels.tolist() == LABELS


@pytest.mark.parametrize("source", [uploaded, computed])
def test_each_answer_follows_the_writes_before_it(source, gpu):
    labels = source(gpu)
    _, loss = forward_pass(gpu)
    for turn in range(1, 4):
        labels += 1
        answer = labels.cpu()
        assert answer.tolist() == (np.array(LABELS) + turn).tolist()
        answer.zero_()
    assert is_pending(loss)
    loss.item()
    assert labels.tolist() == (np.array(LABELS) + 3).tolist()


def test_a_mask_too_large_for_the_host_does_not_cut_either(gpu):
    _, loss = forward_pass(gpu)
    lengths = singe.ones(2, 100_000, dtype=singe.int64, device=gpu).sum(-1)
    places = (singe.arange(70_000, device=gpu) > 0).nonzero()
    assert (lengths.tolist(), places.shape) == ([100_000] * 2, (69_999, 1))
    assert is_pending(loss)


@composite
def rounded_third(x):
    return (x / 3).round().long()


@pytest.mark.parametrize(("question", "values"), [(singe.argmax, [0.5, 2.0]), (rounded_third, [4])])
def test_a_question_that_floats_lead_to_cuts_so_that_it_has_one_answer(question, values, gpu):
    x = singe.tensor(values, device=gpu)
    _, loss = forward_pass(gpu)
    assert question(x).item() == 1
    assert not is_pending(loss)


@pytest.mark.parametrize("source", [uploaded, computed])
def test_a_bad_index_in_a_question_names_its_line(source, gpu):
    labels = source(gpu)
    forward_pass(gpu)
    with pytest.raises(IndexError, match=r"-100 is out of range.*test_foresight\.py"):
        singe.arange(7, device=gpu)[labels].tolist()


@pytest.mark.parametrize("source", [uploaded, computed])
def test_a_loop_of_reads_ends_in_a_cut(source, gpu, runs):
    count = source(gpu)[0, 3]
    _, loss = forward_pass(gpu)
    for turn in range(1, 100):
        count = count + 1
        assert count.item() == turn
    assert not is_pending(loss)
    assert max(len(program.entries) for program, _ in runs) < 75


def test_a_ctc_step_on_joined_labels_and_masked_frames_is_one_plan(gpu):
    def step(lib, device):
        rng = np.random.default_rng(0)
        frames, blank = (
            lib.tensor(rng.standard_normal(shape, np.float32), device=device, requires_grad=True)
            for shape in [(2, 9, 5), (5,)]
        )
        labels = lib.tensor(LABELS, device=device)
        hidden = frames * 2
        hidden[lib.tensor(rng.random((2, 9)) < 0.3, device=device)] = blank
        lengths = lib.ones(2, 9, dtype=lib.int64, device=device).sum(-1)
        loss = (F if lib is singe else torch.nn.functional).ctc_loss(
            hidden.log_softmax(-1).transpose(0, 1),
            labels.masked_select(labels > 0),
            lengths,
            (labels > 0).sum(-1),
        )
        loss.backward()
        assert lib is torch or is_pending(hidden)
        return loss, frames.grad, blank.grad

    for actual, expected in zip(step(singe, gpu), step(torch, "cpu")):
        assert_close(actual, expected)
