"""Draw what the MNIST network sees: a t-SNE map of its last hidden layer, made with tensors alone.

    python -m singe.examples.mnist
    python -m singe.examples.tsne runs/mnist/run-1

This is exact t-SNE (van der Maaten and Hinton, 2008), whose cost grows as the points squared.
"""

import argparse
import math
from pathlib import Path

from matplotlib.figure import Figure

import singe
from singe import Tensor, nn
from singe.data import DataLoader
from singe.data._bars import progress_bar
from singe.examples import mnist
from singe.examples._app import App
from singe.record import SafetensorsRecorder

MOST_POINTS = 10_000  # each of several square matrices then takes 400 MB


def squared_distances(points: Tensor) -> Tensor:
    """Between all rows. Each is infinitely far from itself, so as not to be its own neighbour."""
    norms = points.square().sum(1)
    distances = (norms.unsqueeze(1) + norms - 2 * points @ points.T).clamp(min=0)
    itself = singe.eye(len(points), dtype=singe.bool, device=points.device)
    return distances.masked_fill(itself, math.inf)


def neighbour_probabilities(features: Tensor, perplexity: float) -> Tensor:
    """A Gaussian for each row over the others, so wide that it covers `perplexity` of them."""
    distances = squared_distances((features - features.mean(0)) / features.std())
    log_sharpness = features.new_zeros(len(features), 1)
    for halvings in range(20):  # a bisection between -16 and 16, for all rows at once
        rows = (-distances * log_sharpness.exp()).softmax(1)
        entropy = -singe.xlogy(rows, rows).sum(1, keepdim=True)
        log_sharpness += (entropy - math.log(perplexity)).sign() * 8 / 2**halvings
    return rows


def divergence_gradient(points: Tensor, wanted: Tensor) -> Tensor:
    """The gradient of KL(wanted, found), where `points` find neighbours by Student's t."""
    closeness = 1 / (1 + squared_distances(points))
    pull = (wanted - closeness / closeness.sum()) * closeness
    return 4 * (pull.sum(1, keepdim=True) * points - pull @ points)


def tsne(features: Tensor, perplexity: float = 30, steps: int = 500) -> Tensor:
    """A point in the plane for each row of `features`, such that neighbours stay neighbours."""
    count = len(features)
    rows = neighbour_probabilities(features, perplexity)
    wanted = (rows + rows.T) / (2 * count)
    points = 1e-4 * singe.randn(count, 2, device=features.device)
    velocity = singe.zeros_like(points)

    @singe.jit
    def move(exaggeration: float, momentum: float) -> None:
        gradient = divergence_gradient(points, exaggeration * wanted)
        velocity.mul_(momentum).sub_(gradient * count / (4 * exaggeration))
        points.add_(velocity)

    for step in progress_bar(iterable=range(steps), desc="t-SNE"):
        if step < steps // 4:  # a stronger pull at first gathers the clusters
            move(12.0, 0.5)
        else:
            move(1.0, 0.8)
    return points


def draw_map(points: Tensor, labels: Tensor, path: Path) -> None:
    """Save the points, coloured by digit, with each digit's name at the middle of its points."""
    figure = Figure(figsize=(8, 8), layout="constrained")
    axes = figure.subplots(subplot_kw={"xticks": [], "yticks": []})
    axes.set_title(f"t-SNE of the network's features for {len(points):,} test digits")
    for digit in labels.unique().tolist():
        own = points[labels == digit]
        axes.scatter(own[:, 0].numpy(), own[:, 1].numpy(), s=12, color=f"C{digit}")
        x, y = own.median(0).values.tolist()
        disc = {"boxstyle": "circle", "facecolor": "white", "alpha": 0.8}
        axes.text(x, y, str(digit), size=16, ha="center", va="center", bbox=disc)
    figure.savefig(path)


def draw(options: argparse.Namespace) -> None:
    """Compute the features, map them, and print how well the map keeps digits together."""
    path = options.run / "model.safetensors" if options.run.is_dir() else options.run
    if not path.is_file():
        raise FileNotFoundError(f"there is no {path}; `python -m singe.examples.mnist` makes one")
    model, record = mnist.network(), SafetensorsRecorder().load(path)
    if set(record) != set(model.state_dict()):
        raise ValueError(f"{path} is not a network of `python -m singe.examples.mnist`")
    model.load_state_dict(record)
    digits = mnist.digits("test", options.dataset)
    count = min(options.points, len(digits))
    if not 3 * options.perplexity < count <= MOST_POINTS:
        raise ValueError(f"{count} points must be over 3 x --perplexity, and at most {MOST_POINTS}")

    batch = next(iter(DataLoader(digits, count, shuffle=True, seed=0)))
    hidden = nn.Sequential(*list(model.children())[:-1]).eval().to(options.device)
    labels = batch["label"]
    with singe.no_grad():
        parts = mnist.pixels(batch["image"].to(options.device)).split(250)
        features = singe.cat([hidden(part) for part in parts])
    points = tsne(features, options.perplexity, options.steps).cpu()

    folder = options.new_folder()
    draw_map(points, labels, folder / "tsne.png")
    SafetensorsRecorder().save({"points": points, "labels": labels}, folder / "tsne.safetensors")
    print(f"Saved tsne.png and tsne.safetensors in {folder}")
    alike = labels[squared_distances(points).argmin(1)] == labels
    print(f"points whose nearest neighbour is the same digit: {alike.float().mean():.1%}")


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    app = App("tsne", "Draw a t-SNE map of the MNIST network's features.", has_learner=False)
    app.add_argument("run", type=Path, help="a folder of the MNIST app, or its model.safetensors")
    app.add_argument("--dataset", metavar="NAME_OR_FOLDER", help="default: singe's MNIST sample")
    app.add_count("--points", 1000, "the most test digits to show")
    app.add_count("--perplexity", 30, "about how many neighbours each point keeps")
    app.add_count("--steps", 500, "of gradient descent")
    app.run(draw, arguments)


if __name__ == "__main__":
    main()
