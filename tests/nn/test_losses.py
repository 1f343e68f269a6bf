"""Losses and distances."""

import numpy as np
import pytest

import singe
from singe.nn import functional as F
from support.oracle import check, check_module, integers, normal

X, Y, Z = (normal(4, 5, seed=seed) for seed in range(3))
P, Q = 1 / (1 + np.exp(X)), 1 / (1 + np.exp(Y))
SIGNS = np.sign(Z).astype(np.int64)
LISTS = np.array([[3, 0, -1, 1, 2], [-1, 0, 0, 0, 0], [4, 3, 2, 1, 0], [2, 2, 1, -1, 0]])

LOSSES = [
    ("L1Loss", {}, X, Y),
    ("MSELoss", {}, X, Y),
    ("SmoothL1Loss", {"beta": 0.7}, X, Y),
    ("SmoothL1Loss", {"beta": 0}, X, Y),
    ("HuberLoss", {"delta": 0.7}, X, Y),
    ("BCELoss", {"weight": Q[0]}, P, Q),
    ("BCEWithLogitsLoss", {}, X * 60, Q),
    ("BCEWithLogitsLoss", {"weight": Q[0], "pos_weight": P[0] * 3}, X.round(), Q),
    ("KLDivLoss", {}, X, Q),
    ("KLDivLoss", {"log_target": True}, X, Y),
    ("PoissonNLLLoss", {"full": True}, X, Q * 4),
    ("PoissonNLLLoss", {"log_input": False}, P, Q),
    ("GaussianNLLLoss", {"full": True, "eps": 0.4}, X, Y, P),
    ("GaussianNLLLoss", {}, X, Y, P[:, 0]),
    ("MarginRankingLoss", {"margin": 0.3}, X, Y, SIGNS),
    ("HingeEmbeddingLoss", {"margin": 0.3}, X, SIGNS),
    ("CosineEmbeddingLoss", {"margin": -0.3}, X, Y, SIGNS[:, 0]),
    ("MultiLabelSoftMarginLoss", {"weight": Q[0]}, X, Q),
    ("MultiMarginLoss", {}, X, LISTS[2, :4]),
    ("MultiMarginLoss", {"p": 2, "margin": 0.5, "weight": Q[0]}, X, LISTS[2, :4]),
    ("MultiLabelMarginLoss", {}, X, LISTS),
    ("TripletMarginLoss", {"p": 3, "swap": True}, X, Y, Z),
    ("TripletMarginWithDistanceLoss", {"margin": 0.5}, X, Y, Z),
    ("NLLLoss", {"weight": Q[0], "ignore_index": 3}, X, LISTS[2, :4]),
    ("CrossEntropyLoss", {"label_smoothing": 0.1}, X, LISTS[2, :4]),
]


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@pytest.mark.parametrize("case", LOSSES, ids=[case[0] for case in LOSSES])
def test_loss(case):
    name, options, *operands = case

    def losses(lib, x, *others):
        given = {k: x.new_tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
        layers = (getattr(lib.nn, name)(**given, reduction=r) for r in ("mean", "sum", "none"))
        return [layer(x, *others) for layer in layers]

    check(losses, *operands)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("shape", [(5,), (7, 5), (2, 5, 3, 2)])
def test_cross_entropy(shape, smoothing, reduction):
    options = {"reduction": reduction, "label_smoothing": smoothing}

    def loss(lib, x, classes, probabilities):
        weight = x.new_tensor([1, 2, 0.5, 3, 1])
        F = lib.nn.functional
        return (
            F.cross_entropy(x, classes, **options),
            F.cross_entropy(x, classes, weight, ignore_index=2 * (len(shape) > 1) or -1, **options),
            F.cross_entropy(x, probabilities, weight, **options),
            F.nll_loss(x, classes, weight, reduction=reduction),
        )

    classes = integers(0, 5, *shape[:1], *shape[2:]) if len(shape) > 1 else np.array(3)
    check(loss, normal(*shape), classes, abs(normal(*shape, seed=1)), order=2, tolerance=1e-4)


def test_losses_with_fixed_targets_and_weights():
    def losses(lib, x, y):
        F, weight, signs = lib.nn.functional, x.new_tensor(P), x.new_tensor(SIGNS)
        return (
            F.soft_margin_loss(x, signs),
            F.kl_div(x, weight * (signs > 0), reduction="batchmean"),
            F.gaussian_nll_loss(x, y, 0.3),
            *(each(x, y, weight=weight) for each in (F.l1_loss, F.mse_loss, F.huber_loss)),
        )

    check(losses, X, Y)


def test_binary_cross_entropy_at_certainty():
    def loss(lib, p):
        return lib.nn.BCELoss(reduction="none")(p, p.new_tensor([0, 1, 0, 1]))

    check(loss, np.array([0, 0, 1, 1], np.float32))


def test_values_out_of_range_give_nan_where_they_cannot_be_checked(device):
    p, target = singe.tensor([[-0.5, 1.5, 1.5, 0.5, 0.5], [0, 0, 1, 2, 1]], device=device)
    losses = singe.jit(F.binary_cross_entropy)(p, target, reduction="none")
    assert losses.isnan().tolist() == [True, True, True, True, False]
    losses = singe.jit(F.gaussian_nll_loss)(target, target, p, reduction="none")
    assert losses.isnan().tolist() == [True, False, False, False, False]


@pytest.mark.filterwarnings("ignore:size_average")
def test_the_older_options_choose_the_reduction():
    def losses(lib, x, y):
        F = lib.nn.functional
        classes = y.argmax(1)
        return (
            F.mse_loss(x, y, False),
            F.l1_loss(x, y, reduce=False),
            F.nll_loss(x, classes, None, False, 2),
        )

    check(losses, X, Y)


def test_a_layer_turns_the_older_options_into_its_reduction():
    layer, x = singe.nn.L1Loss(size_average=False), singe.ones(3)
    assert (layer.reduction, layer(x, -x).item()) == ("sum", 6)
    layer.reduction = "none"
    assert layer(x, -x).tolist() == [2, 2, 2]


def test_a_loss_keeps_its_weights_as_buffers():
    loss = singe.nn.BCEWithLogitsLoss(pos_weight=singe.ones(3)).double()
    assert {k: v.dtype for k, v in loss.state_dict().items()} == {"pos_weight": singe.float64}


def test_a_target_that_broadcasts_gives_a_warning():
    with pytest.warns(UserWarning, match=r"broadcast to \(7, 7\)"):
        F.mse_loss(singe.zeros(7, 1), singe.zeros(7))


def test_distances():
    def distances(lib, x, y):
        F = lib.nn.functional
        return (
            F.normalize(x), F.normalize(y, 1, 0), F.pdist(y), F.pdist(y, 1),
            lib.nn.CosineSimilarity()(y, y[:1] + 1), lib.nn.PairwiseDistance(3, keepdim=True)(x, y),
        )  # fmt: skip

    check(distances, X * (np.arange(4) > 0)[:, None], Y)


LABELS = np.array([[1, 1, 2, 4], [3, 2, -1, -1], [-1, -1, -1, -1]])


@pytest.mark.parametrize(
    ("targets", "frames", "options"),
    [
        (LABELS, [7, 4, 3], {}),
        (LABELS[LABELS >= 0], [5, 7, 0], {"reduction": "none"}),
        (LABELS - 1, [4, 2, 7], {"reduction": "sum", "blank": 4, "zero_infinity": True}),
    ],
)
def test_ctc(targets, frames, options):
    log_probs = F.log_softmax(singe.tensor(normal(7, 3, 5)), 2).numpy()
    lengths = np.array(frames), (4, 2, 0)
    check(
        lambda lib, x, y, a, b: lib.nn.CTCLoss(**options)(x, y, a, a.new_tensor(b)),
        log_probs,
        targets,
        *lengths,
    )


def test_ctc_of_one_sequence_and_of_one_that_cannot_fit():
    operands = normal(3, 5), integers(1, 5, 2), np.array(3), np.array(2)
    check_module(lambda nn: nn.CTCLoss(reduction="none"), *operands)
    assert F.ctc_loss(singe.zeros(2, 1, 3), singe.tensor([[1, 1]]), [2], [2]).item() == np.inf
