"""Train a small convolutional network to read handwritten digits.

    python -m singe.examples.mnist                          # the sample that ships with singe
    python -m singe.examples.mnist --dataset ylecun/mnist   # all 70,000 digits

mnist_sample.md has the credit for the digits.
"""

import argparse
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

import singe
from singe import Tensor, nn, optim
from singe.data import DataLoader, HuggingFaceDataset, InMemoryDataset
from singe.examples._app import App
from singe.nn import functional as F
from singe.optim.lr_scheduler import OneCycleLR
from singe.record import SafetensorsRecorder
from singe.trainer import Accuracy, Learner, Output, get_rank

BATCH_SIZE = 128


def network() -> nn.Module:
    """Two convolutions and two linear layers, from (N, 1, 28, 28) to ten logits."""
    return nn.Sequential(
        nn.Conv2d(1, 32, 3), nn.BatchNorm2d(32), nn.ReLU(),
        nn.Conv2d(32, 64, 3), nn.BatchNorm2d(64), nn.ReLU(),
        nn.MaxPool2d(2), nn.Dropout(0.25), nn.Flatten(),
        nn.Linear(9216, 128), nn.ReLU(), nn.Linear(128, 10),
    )  # fmt: skip


def pixels(images: Tensor) -> Tensor:
    """The network's input, from a batch of uint8 images."""
    return images.unsqueeze(1) / 255


def step(model: nn.Module, batch: dict[str, Tensor]) -> Output:
    """The loss of one batch, and what accuracy needs."""
    logits = model(pixels(batch["image"]))
    return Output(F.cross_entropy(logits, batch["label"]), logits, batch["label"])


def digits(split: str, source: str | None = None) -> Any:
    """The "train" or "test" split of a Hub dataset or a folder; by default, of the sample."""
    if source is None:
        with (resources.files("singe.examples") / "mnist_sample.npz").open("rb") as file:
            arrays = np.load(file)
            images, labels = arrays[f"{split}_images"], arrays[f"{split}_labels"]
        return InMemoryDataset({"image": images, "label": labels.astype(np.int64)})
    dataset = HuggingFaceDataset(source, split=split)
    first = dataset[0]
    if "label" not in first or np.shape(first.get("image")) != (28, 28):
        found = {name: np.shape(value) for name, value in first.items()}
        raise ValueError(f"{source} needs a grey 28 x 28 'image' and a 'label', but has {found}")
    return dataset


def draw_predictions(learner: Learner, test: Any, path: Path) -> None:
    """Save a picture of the first test digits, each under its prediction. Mistakes are red."""
    from matplotlib.figure import Figure

    batch = next(iter(DataLoader(test, batch_size=40)))
    with singe.no_grad():
        predictions = learner.model.eval()(pixels(batch["image"].to(learner.device))).argmax(1)
    figure = Figure(figsize=(10, 5.2))
    figure.subplots_adjust(left=0.02, right=0.98, bottom=0.02, top=0.85, hspace=0.4)
    figure.suptitle("Test digits and the network's predictions")
    shown = zip(batch["image"].numpy(), batch["label"].tolist(), predictions.tolist())
    for place, (image, label, predicted) in enumerate(shown, 1):
        axes = figure.add_subplot(4, 10, place)
        axes.imshow(image, cmap="gray_r")
        axes.set_axis_off()
        if predicted == label:
            axes.set_title(str(predicted), color="tab:green")
        else:
            axes.set_title(f"{predicted} (is {label})", color="tab:red")
    figure.savefig(path)


def train(options: argparse.Namespace) -> None:
    """Train, save the weights and a picture, and print the accuracy on the test split."""
    model, source, epochs = network(), options.dataset, options.epochs
    train_set, test_set = digits("train", source), digits("test", source)
    sizes = f"{len(train_set):,} training and {len(test_set):,} test digits"
    if source is None:
        print(f"Using the sample of MNIST that ships with singe: {sizes}.")
        print("For the full set, pass --dataset ylecun/mnist.")
    else:
        print(f"Using {source}: {sizes}.")
    train_loader = DataLoader(train_set, BATCH_SIZE, shuffle=True, seed=0)
    test_loader = DataLoader(test_set, batch_size=250)

    folder = options.new_folder()
    optimizer = optim.AdamW(model.parameters())
    schedule = OneCycleLR(optimizer, max_lr=2e-3, total_steps=epochs * len(train_loader))
    learner = Learner(
        model, optimizer, step, scheduler=schedule, scheduler_interval="step",
        metrics=[Accuracy()], directory=folder, device=options.device,
    )  # fmt: skip
    history = learner.fit(train_loader, test_loader, epochs)
    if get_rank():  # under mpiexec, rank 0 alone saves
        return

    SafetensorsRecorder().save(model.state_dict(), folder / "model.safetensors")
    draw_predictions(learner, test_set, folder / "predictions.png")
    print(f"Saved model.safetensors, predictions.png and curves.png in {folder}")
    print(f"test accuracy: {history['valid/accuracy'][-1]:.2%}")


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    app = App("mnist", "Train a network to read handwritten digits.")
    app.add_argument("--dataset", metavar="NAME_OR_FOLDER", help="default: singe's MNIST sample")
    app.add_count("--epochs", 3, "passes over the digits")
    app.run(train, arguments)


if __name__ == "__main__":
    main()
