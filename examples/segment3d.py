"""Label every voxel of a scan with a 3D U-Net, trained on one part and tested on the rest.

    python -m singe.examples.segment3d scan.npz

The file holds `image`, a 3D array, and `label`, with each voxel's class. 0 is the background.
"""

import argparse
import random
import zipfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import singe
from singe import Tensor, nn, optim
from singe.data import DataLoader, Dataset
from singe.examples._app import App
from singe.models import UNet3d
from singe.nn import functional as F
from singe.optim.lr_scheduler import OneCycleLR
from singe.record import SafetensorsRecorder
from singe.trainer import Dice, Learner, Output, get_rank

HELD_OUT = 0.3
ZOOM = 1.25  # the most that a patch is enlarged or shrunk
LEVELS, BATCH_SIZE, STEPS_PER_EPOCH = 3, 12, 30
SMALLEST_SIDE = 16


def load_scan(path: Path) -> tuple[Tensor, Tensor]:
    """The image in float32 and its labels in int64."""
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not an .npz; write one with np.savez(image=, label=)")
    with np.load(path) as arrays:
        if not {"image", "label"} <= set(arrays):
            raise ValueError(f"{path} needs the arrays 'image' and 'label', but has {[*arrays]}")
        image, label = arrays["image"].astype(np.float32), arrays["label"]
    if image.ndim != 3 or image.shape != label.shape or min(image.shape) < SMALLEST_SIDE:
        raise ValueError(
            f"'image' and 'label' need one 3D shape with sides of at least {SMALLEST_SIDE}, "
            f"not {image.shape} and {label.shape}"
        )
    if not np.isfinite(image).all() or image.min() == image.max():
        raise ValueError("'image' must be finite, and not one value all over")
    classes = np.unique(label)
    if len(classes) < 2 or not np.array_equal(classes, range(len(classes))):
        raise ValueError(f"'label' must number its classes 0, 1, 2..., but has {classes[:8]}")
    return singe.tensor(image), singe.tensor(label.astype(np.int64))


class Patches(Dataset[tuple[Tensor, Tensor]]):
    """Cubes at random scales. The loader seeds `random` for each batch.

    Three in four lie around a labelled voxel, and the rest anywhere. With a steady mix, every batch
    has about the statistics that batch normalization will use on a whole scan.
    """

    def __init__(self, image: Tensor, label: Tensor, side: int) -> None:
        self.image, self.label, self.side = image, label.float(), side
        self.labelled = label.nonzero().numpy()

    def __len__(self) -> int:
        return BATCH_SIZE * STEPS_PER_EPOCH

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        side = min(round(self.side * ZOOM ** random.uniform(-1, 1)), *self.image.shape)
        shape = np.array(self.image.shape)
        anywhere = np.array([random.randrange(length) for length in shape])
        centre = random.choice(self.labelled) if index % 4 else anywhere
        corner = (centre - side // 2).clip(0, shape - side).tolist()
        cube = (None, None, *(slice(start, start + side) for start in corner))
        image = F.interpolate(self.image[cube], self.side, mode="trilinear")
        label = F.interpolate(self.label[cube], self.side, mode="nearest-exact")
        return image[0, 0], label[0, 0].long()


def step(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Output:
    """Cross-entropy, plus a soft Dice loss so that small classes count as much as large ones."""
    image, label = batch
    logits = model(image.unsqueeze(1))
    said, true = logits.softmax(1), F.one_hot(label, logits.shape[1]).movedim(-1, 1)
    voxels = (0, 2, 3, 4)
    dice = (2 * (said * true).sum(voxels) + 1) / ((said + true).sum(voxels) + 1)
    return Output(F.cross_entropy(logits, label) + 1 - dice.mean(), logits, label)


def draw_slices(image: Tensor, label: Tensor, predicted: Tensor, axis: int, path: Path) -> None:
    """Save five slices along `axis`: as they are, with their labels, and with the prediction."""
    figure = Figure(figsize=(11, 7), layout="constrained")
    figure.suptitle("Held-out slices")
    grid = figure.subplots(3, 5, subplot_kw={"xticks": [], "yticks": []})
    rows = {"scan": singe.zeros_like(label), "labels": label, "prediction": predicted}
    depths = label.movedim(axis, 0).flatten(1).any(1).nonzero().flatten().tolist()
    for row, (name, classes) in zip(grid, rows.items()):
        row[0].set_ylabel(name)
        for column, axes in enumerate(row):
            depth = depths[column * len(depths) // len(row)]
            scan, shown = (each.select(axis, depth).T.numpy() for each in (image, classes))
            axes.imshow(scan, "gray", origin="lower", vmin=image.min(), vmax=image.max())
            colours = np.ma.masked_where(shown == 0, (shown - 1) % 10)
            axes.imshow(colours, "tab10", origin="lower", vmin=0, vmax=9, interpolation="nearest")
    figure.savefig(path)


def train(options: argparse.Namespace) -> None:
    """Train, save the weights and a picture, and print the Dice score of the held-out part."""
    image, label = load_scan(options.scan)
    axis, length = options.axis, image.shape[options.axis]
    cut = round(length * (1 - HELD_OUT))
    seen = image.narrow(axis, 0, cut)
    image = (image - seen.mean()) / seen.std()
    seen, held = image.tensor_split([cut], axis)
    seen_label, held_label = label.tensor_split([cut], axis)
    if not (seen_label.any() and held_label.any()):
        raise ValueError(f"all labels lie on one side of slice {cut}; try another --axis")
    print(f"Training on slices 0-{cut - 1} of axis {axis}, holding out {cut}-{length - 1}")

    model = UNet3d(1, int(label.max()) + 1, options.width, LEVELS)
    patches = DataLoader(Patches(seen, seen_label, options.patch), BATCH_SIZE, seed=0)
    optimizer = optim.AdamW(model.parameters())
    schedule = OneCycleLR(optimizer, 2e-2, total_steps=options.epochs * len(patches))
    folder = options.new_folder()
    learner = Learner(
        model, optimizer, step, scheduler=schedule, scheduler_interval="step",
        metrics=[Dice(include_background=False, dim=1)], directory=folder, device=options.device,
    )  # fmt: skip
    history = learner.fit(patches, [(held[None], held_label[None])], options.epochs)
    if get_rank():  # under mpiexec, rank 0 alone saves
        return

    with singe.no_grad():
        predicted = model.eval()(held[None, None].to(options.device))[0].argmax(0)
    SafetensorsRecorder().save(model.state_dict(), folder / "model.safetensors")
    draw_slices(held, held_label, predicted, axis, folder / "slices.png")
    print(f"Saved model.safetensors, slices.png and curves.png in {folder}")
    print(f"held-out Dice, without the background: {history['valid/dice'][-1]:.3f}")


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    app = App("segment3d", "Label every voxel of a scan with a 3D U-Net.")
    app.add_argument("scan", type=Path, help="an .npz with the 3D arrays 'image' and 'label'")
    # Not axis 0: in a brain that is left to right, and one side nearly mirrors the other.
    app.add_argument(
        "--axis", type=int, choices=range(3), default=1, help="whose end is held out; default: 1"
    )
    app.add_count("--epochs", 5, f"of {STEPS_PER_EPOCH} steps")
    app.add_count("--patch", 16, "the side of a training cube, in voxels")
    app.add_count("--width", 4, "the U-Net's first number of channels")
    app.run(train, arguments)


if __name__ == "__main__":
    main()
