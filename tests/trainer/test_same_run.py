"""A resumed run is the same run or is refused, and each figure is of the weights that it names."""

import numpy as np
import pytest

import singe
from singe import nn, optim
from singe.data import DataLoader, SubsetRandomSampler, TensorDataset, random_split
from singe.trainer import Accuracy, Learner, WeightAveraging
from support.training import At, bits, learner, loaders

ROWS = np.random.default_rng(0).normal(size=(40, 2)).astype(np.float32)


def line_learner(directory):
    model = nn.Linear(2, 1)
    step = lambda model, batch: model(batch[0]).square().mean()  # noqa: E731
    optimizer = optim.SGD(model.parameters(), 0.1)
    return Learner(model, optimizer, step, directory=directory, device="cpu", progress=False)


def part():
    return random_split(TensorDataset(ROWS), [30, 10])[0]


SPLITS = {
    "subset": lambda: DataLoader(part(), 5),
    "nested": lambda: DataLoader((TensorDataset(ROWS) + part()).map(tuple), 5),
    "sampler": lambda: DataLoader(
        TensorDataset(ROWS), 5, sampler=SubsetRandomSampler(part().indices)
    ),
    "indexed": lambda: DataLoader(TensorDataset(ROWS[part().indices]), 5),
    "list": lambda: [(rows,) for rows in np.split(ROWS[part().indices], 6)],
}


@pytest.mark.parametrize("role", ["train", "valid"])
@pytest.mark.parametrize("split", SPLITS)
def test_another_split_is_refused(tmp_path, split, role):
    def fit(seed, epochs):
        singe.manual_seed(seed)
        pair = [SPLITS[split](), [(ROWS,)]]
        line_learner(tmp_path).fit(*pair[:: 1 if role == "train" else -1], epochs, resume=True)

    fit(1, 1), fit(1, 2)
    with pytest.raises(ValueError, match=f"{role} loader .*set a seed"):
        fit(2, 3)


def test_data_that_rounds_otherwise_is_the_same(tmp_path):
    line_learner(tmp_path).fit([(ROWS,)])
    assert (
        len(line_learner(tmp_path).fit([(ROWS / 3 * 3,)], None, 2, resume=True)["train/loss"]) == 2
    )


def test_validation_data_can_be_mended_before_it_has_counted(tmp_path):
    with pytest.raises(FloatingPointError, match="in validation of epoch 1/1, at batch 1"):
        line_learner(tmp_path).fit([(ROWS,)], [(ROWS * np.nan,)])
    resumed = line_learner(tmp_path)
    assert np.isfinite(resumed.fit([(ROWS,)], [(ROWS,)], resume=True)["valid/loss"]).all()
    assert resumed.step == 1


def test_a_metric_with_other_options_is_refused(tmp_path):
    learner(tmp_path).fit(*loaders())
    with pytest.raises(ValueError, match="accuracy ignore_index: was -100, is now 0"):
        learner(tmp_path, metrics=[Accuracy(ignore_index=0)]).fit(*loaders(), 2, resume=True)


def regroup(trainer):
    moved = trainer.optimizer.param_groups[0]["params"].pop(0)
    trainer.optimizer.add_param_group({"params": [moved], "lr": 0.1})


@pytest.mark.parametrize(
    "change",
    [
        regroup,
        lambda trainer: setattr(trainer.model[5], "p", 0.6),
        lambda trainer: trainer.model[1].eval(),
        lambda trainer: setattr(trainer, "clip_norm", 0.01),
    ],
    ids=["groups", "dropout", "mode", "clip_norm"],
)
def test_what_a_callback_changed_is_resumed(tmp_path, change):
    def trained(directory, *callbacks):
        options = {"scheduler": None, "scheduler_interval": None}
        trainer = learner(directory, callbacks=[At(1, change), *callbacks], **options)
        return trainer.fit(*loaders(), 3, resume=True), bits(trainer.model)

    trained(tmp_path, At(2, Learner.stop))
    trained(tmp_path, At(6, Learner.stop))
    assert trained(tmp_path) == trained(None)


def test_a_run_whose_callback_took_another_optimizer_is_refused(tmp_path):
    def switch(trainer):
        trainer.optimizer = optim.Adam(trainer.model.parameters())

    learner(tmp_path, callbacks=[At(2, switch)]).fit(*loaders())
    with pytest.raises(ValueError, match=r"had gone over to \['Adam'"):
        learner(tmp_path).fit(*loaders(), 2, resume=True)


@pytest.mark.parametrize("epochs", [2, 3], ids=["trains on", "has nothing left"])
def test_a_resumed_fit_leaves_the_average_of_the_unbroken_run(tmp_path, epochs):
    unbroken = learner(averaging=WeightAveraging(0.9))
    unbroken.fit(*loaders(), 3)
    trainer = learner(tmp_path, averaging=WeightAveraging(0.9))
    trainer.fit(*loaders(), epochs)
    trainer.fit(*loaders(), 3, resume=True)
    assert bits(trainer.model) == bits(unbroken.model)


def test_figures_under_averaging_are_those_of_the_model_that_is_handed_back(tmp_path):
    train, valid = loaders()
    trainer = learner(tmp_path, averaging=WeightAveraging(0.9))
    history, other = trainer.fit(train, valid, 3), learner(seed=1)
    exported = learner(seed=2)
    exported.model.load_state_dict(trainer.model.state_dict())
    assert exported.evaluate(valid)["loss"] == pytest.approx(history["valid/loss"][-1])
    trainer.model.load_state_dict(other.model.state_dict())
    assert trainer.evaluate(valid) == other.evaluate(valid)
    trainer.load(tmp_path / "checkpoints/step-00000008-epoch-0002.safetensors")
    assert trainer.evaluate(valid)["loss"] == pytest.approx(history["valid/loss"][1])


@pytest.mark.parametrize("cache", [None, [1.0, 2.0, 3.0]])
def test_averaging_passes_over_a_buffer_that_is_dropped_or_resized(cache):
    def replace(trainer):
        trainer.model.cache = cache and singe.tensor(cache)

    trainer = learner(averaging=WeightAveraging(), callbacks=[At(1, replace)])
    trainer.model.register_buffer("cache", singe.zeros(2))
    trainer.fit(*loaders())
    assert trainer.model.cache is None if cache is None else trainer.model.cache.tolist() == cache


def test_the_best_weights_are_those_that_were_validated(tmp_path):
    class Prune:
        def on_epoch_end(self, learner):
            nn.init.zeros_(learner.model[6].weight)

    trainer = learner(tmp_path, callbacks=[Prune()])
    history = trainer.fit(*loaders(), 2)
    trainer.load("best")
    assert trainer.evaluate(loaders()[1])["loss"] == pytest.approx(min(history["valid/loss"]))
    trainer.load("last")
    assert not trainer.model[6].weight.any()


def test_load_brings_back_what_is_trained_outside_the_model(tmp_path):
    model, shift = nn.Linear(1, 1).freeze(), nn.Parameter(singe.zeros(()))
    step = lambda model, target: (shift - target).square()  # noqa: E731
    trainer = Learner(model, optim.SGD([shift], 0.25), step, directory=tmp_path, device="cpu")
    assert trainer.fit([1.0], [0.5], 3)["valid/loss"][0] == 0
    trainer.load("best")
    assert trainer.evaluate([0.5]) == {"loss": 0}
