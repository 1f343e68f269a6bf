import json
import math

import pytest
import torch

import singe
from singe.optim import lr_scheduler

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyTorch's, on the order of steps

SCHEDULES = {
    "lambda": lambda s, o: s.LambdaLR(o, [lambda t: 0.9**t, lambda t: 1 / (t + 1)]),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda t: 0.95),
    "step": lambda s, o: s.StepLR(o, 4, 0.5),
    "multi step": lambda s, o: s.MultiStepLR(o, [0, 3, 17, 17, 20], 0.5),
    "constant": lambda s, o: s.ConstantLR(o, 0.25, 15),
    "linear": lambda s, o: s.LinearLR(o, 0.1, 0.9, 15),
    "linear to zero": lambda s, o: s.LinearLR(o, 1.0, 0.0, 15),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.9),
    "polynomial": lambda s, o: s.PolynomialLR(o, 20, 2.0),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 7, 0.001),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 4),
    "longer restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.001),
    "cyclic": lambda s, o: s.CyclicLR(o, 0.01, [0.1, 0.2], 3, 5),
    "halving cyclic": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 4, mode="triangular2"),
    "fading cyclic": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 4, mode="exp_range", gamma=0.9),
    "custom cyclic": lambda s, o: s.CyclicLR(o, 0.01, 0.1, 4, scale_fn=lambda c: 1 / c),
    "one cycle": lambda s, o: s.OneCycleLR(o, [0.1, 0.2], 30),
    "three phases": lambda s, o: s.OneCycleLR(
        o, 0.1, epochs=3, steps_per_epoch=10, three_phase=True, anneal_strategy="linear"
    ),
    "sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, 1, 5), s.CosineAnnealingLR(o, 15), s.ConstantLR(o, 0.1)], [5, 20]
    ),
    "warm cyclic": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o), s.CyclicLR(o, 0.01, 0.1, 4, cycle_momentum=False)], [5]
    ),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o), s.ExponentialLR(o, 0.9)]),
    "chained cosine": lambda s, o: s.ChainedScheduler([s.StepLR(o, 3), s.CosineAnnealingLR(o, 9)]),
    "nested": lambda s, o: s.SequentialLR(
        o, [s.ChainedScheduler([s.LinearLR(o), s.StepLR(o, 2)]), s.ExponentialLR(o, 0.9)], [15]
    ),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1, cooldown=2, min_lr=[1e-3, 0]),
    "rising plateau": lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 2, 0.1, "abs"),
}


def make(lib, name, optimizer="SGD"):
    groups = [{"params": [lib.zeros(1, requires_grad=True)], "lr": lr} for lr in (0.1, 0.02)]
    return SCHEDULES[name](lib.optim.lr_scheduler, getattr(lib.optim, optimizer)(groups))


def follow(scheduler, epochs):
    seen = []
    for epoch in epochs:
        for group in scheduler.optimizer.param_groups:
            seen += [group["lr"], group["betas"][0] if "betas" in group else group["momentum"]]
        seen += scheduler.get_last_lr()
        if type(scheduler).__name__ == "ReduceLROnPlateau":
            scheduler.step(2 + math.sin(epoch))
        else:
            scheduler.step()
    return seen


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates_and_momenta_are_pytorchs(name, optimizer):
    ours, theirs = (follow(make(lib, name, optimizer), range(30)) for lib in (singe, torch))
    assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("source", [singe, torch], ids=["ours", "PyTorch's"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_continues_from_json(name, source):
    first, second = make(source, name), make(singe, name)
    follow(first, range(12))
    saved = json.loads(json.dumps([first.optimizer.state_dict(), first.state_dict()]))
    second.optimizer.load_state_dict(saved[0])
    second.load_state_dict(saved[1])
    expected = follow(first, range(12, 30))
    assert follow(second, range(12, 30)) == pytest.approx(expected, rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("name", ["step", "linear", "cosine", "restarts", "longer restarts"])
def test_jumping_to_an_epoch(name):
    ours, theirs = make(singe, name), make(torch, name)
    for epoch in (9, 2.5, 13.25, 0):
        ours.step(epoch), theirs.step(epoch)
        assert ours.get_last_lr() == pytest.approx(theirs.get_last_lr())


@pytest.mark.parametrize("kind", ["StepLR", "ExponentialLR", "CosineAnnealingLR", "PolynomialLR"])
def test_resuming_by_last_epoch(kind):
    def rates(lib):
        optimizer = make(lib, "constant").optimizer
        scheduler = getattr(lib.optim.lr_scheduler, kind)(optimizer, 4, last_epoch=3)
        return follow(scheduler, range(10))

    assert rates(singe) == pytest.approx(rates(torch))


@pytest.mark.parametrize("name", ["step", "exponential", "linear", "polynomial"])
def test_a_group_added_later_follows_the_schedule(name):
    def rates(lib):
        scheduler = make(lib, name)
        follow(scheduler, range(3))
        scheduler.optimizer.add_param_group({"params": [lib.zeros(1, requires_grad=True)]})
        return follow(scheduler, range(3, 30))

    assert rates(singe) == pytest.approx(rates(torch))


def test_noam_rises_to_its_peak_and_falls_as_a_root():
    optimizer = singe.optim.Adam([singe.zeros(1, requires_grad=True)], lr=2.0)
    rates = follow(lr_scheduler.NoamLR(optimizer, model_size=16, warmup_steps=4), range(16))[::3]
    assert rates[:4] == pytest.approx([0.0625, 0.125, 0.1875, 0.25])
    assert rates[15] == pytest.approx(0.125)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda s, o: s.StepLR(o, 0), "step_size"),
        (lambda s, o: s.StepLR(o, 2, last_epoch=3), "load the optimizer's state"),
        (lambda s, o: s.StepLR([], 2), "takes a singe optimizer"),
        (lambda s, o: s.LambdaLR(o, [abs, abs]), "2 values, but the optimizer has 1 groups"),
        (lambda s, o: s.OneCycleLR(o, 0.1), "needs total_steps"),
        (lambda s, o: follow(s.OneCycleLR(o, 0.1, 5), range(6)), "total_steps is 5"),
        (lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [3]), "0 rising milestones"),
        (lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)]), "needs a metric"),
        (lambda s, o: s.ReduceLROnPlateau(o, "lowest"), "'min', 'max'"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        build(lr_scheduler, singe.optim.SGD([singe.zeros(1, requires_grad=True)]))


@pytest.mark.parametrize("source", ["cosine", "longer restarts"])
@pytest.mark.parametrize(
    "name", ["step", "multi step", "constant", "linear", "exponential", "polynomial"]
)
def test_the_options_of_another_kind_of_schedule_have_no_effect(name, source):
    def rates(lib):
        other, scheduler = make(lib, source), make(lib, name)
        follow(other, range(3))
        scheduler.load_state_dict(other.state_dict())
        return follow(scheduler, range(3, 30))

    assert rates(singe) == pytest.approx(rates(torch))
