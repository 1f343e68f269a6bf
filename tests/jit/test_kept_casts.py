"""Under autocast, an update also writes the narrow weights for the next step."""

import copy

import pytest

import singe
from singe import nn, optim
from singe._engine.backend import backend_of
from support.oracle import normal


@pytest.fixture(autouse=True)
def fresh_plans(gpu):
    yield
    backend_of(gpu).plans.clear()


class Training:
    def __init__(self, device):
        singe.manual_seed(0)
        layers = nn.Embedding(50, 16), nn.Linear(16, 300), nn.Tanh(), nn.Linear(300, 8)
        self.model, self.device = nn.Sequential(*layers).to(device), device
        self.optimizer = optim.SGD(self.model.parameters(), 0.5)
        self.weight = self.model[1].weight
        self.ids = singe.arange(32, device=device)

    def loss(self, ids):
        with singe.autocast("cuda", singe.bfloat16):
            return (self.model(ids).float() - 1).square().mean()

    @singe.jit
    def step(self, ids):
        loss = self.loss(ids)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()


def nothing(training):
    pass


def write_a_weight(training):
    training.weight.data.mul_(-1)


def upload_a_weight(training):
    training.weight.data = singe.tensor(normal(300, 16), device=training.device)


def restore_a_snapshot(training):
    state = copy.deepcopy(training.model.state_dict())
    training.step(training.ids)
    training.model.load_state_dict(state)


def train_another_model(training):
    other = Training(training.device)
    write_a_weight(other)
    other.step(other.ids)


def use_the_scratch_memory(training):
    x = singe.ones(300, 300, device=training.device)
    singe.jit(lambda: (x @ x @ x).sum())().item()


def release_the_scratch_memory(training):
    backend_of(training.device).heap.release()


def skip_a_step(training):
    with pytest.raises(IndexError):
        training.step(training.ids + 40).item()


@pytest.mark.parametrize(
    "disturb",
    [
        nothing, write_a_weight, upload_a_weight, restore_a_snapshot, train_another_model,
        use_the_scratch_memory, release_the_scratch_memory, skip_a_step,
    ],
)  # fmt: skip
def test_the_casts_are_never_stale(disturb, gpu, monkeypatch):
    def losses():
        backend_of(gpu).plans.clear()
        training, found = Training(gpu), []
        for turn in range(7):
            found.append(training.step(training.ids).item())
            if turn in (0, 4):  # before the step is a CUDA graph, and after
                disturb(training)
        plans = backend_of(gpu).plans.values()
        return found, max(len(plan.schedule.kept_casts) for plan in plans)

    found, kept = losses()
    monkeypatch.setattr("singe._planner.schedule._next_casts", lambda *_: {})
    assert (kept, losses()) == (4, (pytest.approx(found, rel=1e-5), 0))


@pytest.mark.parametrize("count", [7, 9, 20])
def test_tiny_weights_that_fill_one_kernel(count, gpu, monkeypatch):
    def trained():
        backend_of(gpu).plans.clear()
        singe.manual_seed(0)
        heads = nn.ModuleList(nn.Linear(16, 2) for _ in range(count)).to(gpu)
        optimizer, x = optim.AdamW(heads.parameters(), 0.1), singe.randn(32, 16).to(gpu)

        @singe.jit
        def step():
            with singe.autocast("cuda", singe.bfloat16):
                loss = sum((head(x).float() - 2).square().mean() for head in heads)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss.detach()

        return [step().item() for _ in range(6)]

    found = trained()
    monkeypatch.setattr("singe._planner.schedule._next_casts", lambda *_: {})
    assert found == pytest.approx(trained(), rel=1e-5)


def test_only_a_step_after_a_change_casts_the_weights(gpu):
    def launches():
        with singe.profiler.profile() as profile:
            training.step(training.ids)
        return sum(event.device != "cpu" for event in profile.events)

    training = Training(gpu)
    first, second = launches(), launches()
    training.weight.data = training.weight.detach().cpu().to(gpu)
    assert (launches(), launches()) == (second + 1, second)
    assert first > second
