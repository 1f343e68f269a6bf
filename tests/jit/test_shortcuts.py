"""Routine ops take a shortcut to a GPU's tape, and nothing shows it but their speed."""

import threading
import weakref

import pytest

import singe
from singe._engine import shortcuts
from singe._engine.backend import backend_of
from singe._engine.modes import modes
from singe._engine.tape import Tape


@pytest.fixture
def taken(monkeypatch):
    """The names of the ops that took the shortcut."""
    record, names = Tape.record_routine, []

    def noting(tape, entry):
        if result := record(tape, entry):
            names.append(entry[0].op.name)
        return result

    monkeypatch.setattr(Tape, "record_routine", noting)
    return names


@pytest.fixture
def pending(gpu):
    """Makes [0, 1, 2] on a new tape."""

    def pending():
        modes.recorder.flush()
        return singe.arange(3.0, device=gpu)

    return pending


def test_they_give_the_same_program(pending, gpu, taken, monkeypatch):
    def step():
        x = pending()
        taken.clear()
        return (-x.half().unsqueeze(1) * x - x).tolist()

    backend, programs = backend_of(gpu), []
    step()
    plan = backend.plan
    monkeypatch.setattr(backend, "plan", lambda *asked: programs.append(asked[0]) or plan(*asked))
    assert step() == [[0, -1, -2], [0, -2, -4], [0, -3, -6]]
    assert taken == ["cast", "reshape", "neg", "mul", "sub"]
    monkeypatch.setattr(Tape, "record_routine", lambda *_: None)
    step()
    quick, slow = programs
    assert quick == slow


def test_they_see_a_write_through_another_view(pending, taken):
    for _ in range(2):
        x = pending()
        column = x.unsqueeze(1)
        before = -column
        x.add_(1)
        after = -column
        assert (before.tolist(), after.tolist()) == ([[0], [-1], [-2]], [[-1], [-2], [-3]])
    assert "neg" in taken


def test_they_leave_a_pending_leaf_to_autodiff(pending):
    for _ in range(2):
        x = pending().requires_grad_()
        (x * x).sum().backward()
        assert x.grad.tolist() == [0, 2, 4]


def test_they_stay_off_a_tape_that_another_thread_reads_meanwhile(pending, monkeypatch):
    (-pending()).tolist()
    x, interned_call = pending(), shortcuts.interned_call

    def interrupted(*key):
        reader = threading.Thread(target=x.tolist)
        reader.start()
        reader.join()
        return interned_call(*key)

    monkeypatch.setattr(shortcuts, "interned_call", interrupted)
    assert (-x).tolist() == [0, -1, -2]


def test_they_leave_out_a_cast_that_no_plan_can_hold(pending, taken):
    for _ in range(2):
        x = pending()
        taken.clear()
        assert x.to(singe.float8_e4m3fn).tolist() == [0, 1, 2]
        assert not taken


def test_a_long_run_of_them_is_still_cut(pending, taken):
    (-pending()).tolist()
    x = pending()
    first = x._value.tape
    for _ in range(3 * first.limit):
        x = -x
    assert first.is_closed
    assert len(taken) > first.limit


def test_other_recorders_see_every_op(pending, taken):
    for _ in range(2):
        x = pending()
        assert singe.func.vmap(lambda row, x=x: row * -x)(x).tolist()[2] == [0, -2, -4]
    assert "neg" not in taken


def test_a_flush_lets_go_of_the_tape(pending):
    """A tape's notes can hold an optimizer, and with it much memory."""
    tape = weakref.ref(pending()._value.tape)
    assert tape() is not None
    modes.recorder.flush()
    assert tape() is None
