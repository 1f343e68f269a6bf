import functools
import math
import time

import numpy as np
import pytest

import singe
from singe import trainer
from singe.trainer import Output

GENERATOR = np.random.default_rng(0)
SCORES = GENERATOR.normal(size=(30, 4, 5)).astype(np.float32)
LABELS = GENERATOR.choice([0, 1, 2, -100], size=(30, 5))  # class 3 is predicted, but never true
YESES = GENERATOR.integers(2, size=SCORES.shape)


def measured(metric, prediction, target, device="cpu"):
    """Over uneven batches, the later one jitted, and with the state carried through a reset."""
    metric.reset()
    for rows, update in ((slice(7), metric.update), (slice(7, None), singe.jit(metric.update))):
        state = metric.state_dict()
        metric.reset()
        metric.load_state_dict(state)
        tensors = (singe.tensor(each[rows], device=device) for each in (prediction, target))
        update(Output(singe.zeros(()), *tensors))
    return metric.compute()


@pytest.mark.parametrize("scores", [SCORES, SCORES.transpose(0, 2, 1)], ids=["second", "last"])
def test_accuracy_and_top_k(device, scores):
    counted, order = LABELS != -100, np.argsort(-SCORES, 1)
    for metric, k in ((trainer.Accuracy(), 1), (trainer.TopKAccuracy(2), 2)):
        expected = (order[:, :k] == LABELS[:, None]).any(1)[counted].mean()
        assert measured(metric, scores, LABELS, device) == pytest.approx(expected)


def test_a_constant_prediction_gets_no_credit_for_ties():
    assert measured(trainer.TopKAccuracy(2), np.zeros((8, 4), np.float32), np.arange(8) % 4) == 0.5


def test_yes_or_no_accuracy():
    logits, yeses = SCORES[:, 0, :1], YESES[:, 0, 0]
    expected = pytest.approx(((logits[:, 0] > 0) == yeses).mean())
    assert measured(trainer.Accuracy(), logits, yeses) == expected
    assert measured(trainer.Accuracy(), logits[:, 0], yeses.astype(np.float32)) == expected
    assert (
        measured(trainer.Accuracy(from_logits=False), 1 / (1 + np.exp(-logits)), yeses) == expected
    )
    assert measured(trainer.Accuracy(), (logits[:, 0] > 0).astype(int), yeses) == expected


FORMULAS = {
    trainer.Precision: lambda tp, fp, fn: tp / max(tp + fp, 1),
    trainer.Recall: lambda tp, fp, fn: tp / max(tp + fn, 1),
    functools.partial(trainer.FScore, 2): lambda tp, fp, fn: 5 * tp / (5 * tp + 4 * fn + fp),
    trainer.Dice: lambda tp, fp, fn: 2 * tp / (2 * tp + fp + fn),
    trainer.IoU: lambda tp, fp, fn: tp / (tp + fp + fn),
}


def confusion(said, true):
    return np.array([(said & true).sum(), (said & ~true).sum(), (~said & true).sum()])


@pytest.mark.parametrize("metric", FORMULAS, ids=["precision", "recall", "f2", "dice", "iou"])
def test_overlaps(device, metric):
    formula, counted = FORMULAS[metric], LABELS != -100
    said, true = SCORES.argmax(1)[counted], LABELS[counted]
    counts = [confusion(said == each, true == each) for each in range(4)]
    by_class = [formula(*each) for each in counts]
    by_column = [formula(*confusion(SCORES[:, n] > 0, YESES[:, n] == 1)) for n in range(4)]
    for options, prediction, target, expected in [
        ({}, SCORES, LABELS, np.mean(by_class)),
        ({"include_background": False}, SCORES, LABELS, np.mean(by_class[1:])),
        ({"average": "micro"}, SCORES, LABELS, formula(*sum(counts))),
        ({"average": "weighted"}, SCORES, LABELS, np.average(by_class[:3], 0, np.bincount(true))),
        ({"num_classes": 9}, SCORES.argmax(1), LABELS, np.mean(by_class)),
        ({"multilabel": True}, SCORES, YESES, np.mean(by_column)),
        ({}, SCORES[:, :1], YESES[:, 0], by_column[0]),
    ]:
        assert measured(metric(**options), prediction, target, device) == pytest.approx(expected)


def pairs_in_order(scores, is_member):
    return (np.sign(scores[is_member, None] - scores[~is_member]).mean() + 1) / 2


def test_auroc(device):
    tied = SCORES.round()
    by_column = [pairs_in_order(tied[:, n].ravel(), YESES[:, n].ravel() == 1) for n in range(4)]
    assert measured(trainer.AUROC(), tied[:, :1], YESES[:, 0], device) == pytest.approx(
        by_column[0]
    )
    multilabel = trainer.AUROC(multilabel=True)
    assert measured(multilabel, tied, YESES, device) == pytest.approx(np.mean(by_column))

    chances, counted = np.exp(SCORES) / np.exp(SCORES).sum(1, keepdims=True), LABELS != -100
    by_class = [pairs_in_order(chances[:, n][counted], LABELS[counted] == n) for n in range(3)]
    assert measured(trainer.AUROC(), SCORES, LABELS, device) == pytest.approx(np.mean(by_class))


def test_mae_and_psnr_do_not_wrap_around(device):
    first, second = np.random.default_rng(0).integers(256, size=(2, 10, 6), dtype=np.uint8)
    error = first.astype(float) - second
    assert measured(trainer.MAE(), first[:, None], second, device) == pytest.approx(
        abs(error).mean()
    )
    decibels = 20 * math.log10(255 / math.sqrt((error**2).mean()))
    assert measured(trainer.PSNR(255), first, second, device) == pytest.approx(decibels)


def test_perplexity_speed_and_memory(device, monkeypatch):
    now = [100.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    held = singe.ones(2**22, device=device)  # 16 MiB
    metrics = perplexity, speed, memory = trainer.Perplexity(), trainer.Speed(), trainer.Memory()
    for metric in metrics:
        metric.update(Output(held[0], weight=30))
        metric.update(Output(held[0] * 3, weight=singe.tensor(10, device=device)))
    now[0] += 4
    assert perplexity.compute() == pytest.approx(math.exp(1.5))
    assert speed.compute() == 10
    assert 16 <= memory.compute() < 2**17


def test_error_rates_of_text():
    words, characters = trainer.WordErrorRate(normalize=str.lower), trainer.CharErrorRate()
    words.update(Output(None, ["The cat  sat down", ""], ["the bat sat", "two words"]))
    words.update(Output(None, "b c a", "a b c"))
    assert words.compute() == (2 + 2 + 2) / 8
    characters.update(Output(None, ["kitten", "extra", "sunday"], ["sitting", "", "saturday"]))
    assert characters.compute() == (3 + 5 + 3) / 15


def test_error_rates_of_tokens(device):
    metric = trainer.WordErrorRate(lambda ids: " ".join(map(str, ids)))
    target = np.array([[0, 1, 2, -100]] * 10)
    assert measured(metric, np.array([[0, 2, -100]] * 10), target, device) == 1 / 3
    assert measured(metric, np.eye(5)[[[0, 1, 4, 3]] * 10], target, device) == 1 / 3


@pytest.mark.parametrize(
    ("metric", "prediction", "target", "message"),
    [
        (trainer.Accuracy(), SCORES[:, :, :4], LABELS[:, :4], "either axis could"),
        (trainer.Accuracy(), SCORES, LABELS[:, :3], "no axis of classes fits"),
        (trainer.Accuracy(), SCORES[:, 0], YESES[:, 0], "multilabel=True"),
        (trainer.Dice(), SCORES, np.full_like(LABELS, 255), "150 targets .* ignore_index"),
        (trainer.Dice(dim=1), SCORES, YESES, r"target\.argmax\(1\)"),
        (trainer.AUROC(), SCORES[:, 0, 0], YESES[:, 0, 0] + 1, "none of its classes"),
        (trainer.AUROC(), SCORES[:, 0, 0], YESES[:, 0, 0] * 2 - 1, "none of its classes"),
        (trainer.AUROC(), SCORES, np.full_like(LABELS, 255), "150 targets .* ignore_index"),
        (trainer.Accuracy(), SCORES[:, 0, 0], YESES[:, 0, 0] * 2 - 1, "neither 0 nor 1"),
        (trainer.Accuracy(), LABELS[:, 0].astype(np.float32), LABELS[:, 0], "neither 0 nor 1"),
        (trainer.IoU(), LABELS, LABELS, "num_classes"),
        (trainer.AUROC(), LABELS, LABELS, "needs scores"),
        (trainer.MAE(), SCORES[:, 0], SCORES[:, 0, 0], "give them one shape"),
        (trainer.WordErrorRate(), LABELS, LABELS, "decode="),
    ],
)
def test_what_is_ambiguous_raises(metric, prediction, target, message):
    with pytest.raises((TypeError, ValueError), match=message):
        measured(metric, prediction, target)


@pytest.mark.parametrize("kind", [trainer.Accuracy, trainer.FScore, trainer.IoU])
def test_an_epochs_scores_show_whether_they_are_probabilities(kind, device):
    def figure(metric, *batches):
        for scores in batches:
            prediction = singe.tensor(scores, device=device)
            metric.update(Output(None, prediction, singe.tensor([0, 1, 1], device=device)))
        return metric.compute()

    small, wide = [0.2, 0.9, 0.7], [-3.0, 0.4, 2.0]
    assert figure(kind(), small) == 1 > figure(kind(from_logits=True), small)
    assert figure(kind(), small, wide) == figure(kind(from_logits=True), small, wide)

    earlier, later = kind(from_logits=True), kind()  # as a first checkpoint of version 1 has it
    figure(earlier, small)
    later.load_state_dict(earlier.state_dict())
    assert figure(later, wide) == figure(earlier, wide)


def test_auroc_ranks_the_probabilities_of_classes_as_they_are():
    scores = np.array([[0.4, 0.3, 0.3], [0.41, 0.59, 0.0], [0.0, 0.0, 1.0]], np.float32)
    labels = np.array([1, 0, 2])
    as_given = measured(trainer.AUROC(from_logits=False), scores, labels)
    assert measured(trainer.AUROC(), scores, labels) == as_given
    assert measured(trainer.AUROC(from_logits=True), scores, labels) != as_given
