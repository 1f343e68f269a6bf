"""Teach a pretrained ResNet-18 your own classes of pictures.

    python -m singe.examples.resnet_finetune photos/

The pictures are in photos/<class>/, or in photos/train/<class>/ and photos/val/<class>/.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from singe import Tensor, nn, optim
from singe.data import DataLoader, ImageFolder, Subset
from singe.data import transforms as T
from singe.examples._app import App
from singe.models import resnet18
from singe.nn import functional as F
from singe.optim.lr_scheduler import CosineAnnealingLR
from singe.record import SafetensorsRecorder
from singe.trainer import Accuracy, Learner, Output, get_rank

AS_IMAGENET = T.Compose([T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))])
HELD_OUT = 0.2


def pictures(root: Path, size: int) -> tuple[Any, Any, list[str]]:
    """The training set, which is augmented, the validation set, and the names of the classes."""
    varied = T.Compose([T.RandomResizedCrop(size, (0.5, 1)), T.RandomHorizontalFlip(), AS_IMAGENET])
    plain = T.Compose([T.Resize(size), T.CenterCrop(size), AS_IMAGENET])
    folders = {each.name.lower(): each for each in root.iterdir() if each.is_dir()}
    train_root = folders.get("train") or folders.get("training") or root
    valid_names = () if train_root == root else ("val", "valid", "validation", "test")
    valid_root = next((folders[name] for name in valid_names if name in folders), train_root)
    train, valid = ImageFolder(train_root, varied), ImageFolder(valid_root, plain)
    if len(train.classes) < 2:
        raise ValueError(f"{train_root} needs two or more class folders, but has {train.classes}")
    if train.classes != valid.classes:
        odd = sorted(set(train.classes) ^ set(valid.classes))
        raise ValueError(
            f"{train_root} and {valid_root} need the same classes, but one lacks {odd}"
        )
    if valid_root != train_root:
        return train, valid, train.classes

    # Evenly spaced among the files, which are sorted by class, so each class gives its share.
    held = range(0, len(train), round(1 / HELD_OUT))
    kept = [index for index in range(len(train)) if index not in held]
    return Subset(train, kept), Subset(valid, held), train.classes


def step(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Output:
    """The loss of one batch, and what accuracy needs."""
    images, labels = batch
    logits = model(images)
    return Output(F.cross_entropy(logits, labels), logits, labels)


def finetune(options: argparse.Namespace) -> None:
    """Train, save the weights, and print the accuracy on the held-out pictures."""
    train_set, valid_set, classes = pictures(options.folder, options.size)
    print(
        f"{len(classes)} classes; {len(train_set)} pictures to train on, {len(valid_set)} held out"
    )
    batch_size = min(options.batch_size, len(train_set))
    loading = {"num_workers": options.workers, "seed": 0}
    # A last batch of one picture would give batch normalization nothing to average.
    train = DataLoader(train_set, batch_size, shuffle=True, drop_last=True, **loading)
    valid = DataLoader(valid_set, batch_size, **loading)

    model = resnet18(weights=options.weights)
    if not options.all_layers:  # the early layers find edges and textures, which any pictures have
        for name in ("conv1", "bn1", "layer1", "layer2"):
            model.get_submodule(name).freeze()
    model.fc = nn.Linear(model.fc.in_features, len(classes))
    body = [each for name, each in model.named_parameters() if not name.startswith("fc.")]
    head = {"params": model.fc.parameters(), "lr": 10 * options.lr}  # it alone starts from nothing
    optimizer = optim.AdamW([{"params": body}, head], options.lr)
    folder = options.new_folder()
    learner = Learner(
        model, optimizer, step,
        scheduler=CosineAnnealingLR(optimizer, options.epochs * len(train)),
        scheduler_interval="step", metrics=[Accuracy()], directory=folder, device=options.device,
    )  # fmt: skip
    history = learner.fit(train, valid, options.epochs)
    if get_rank():  # under mpiexec, rank 0 alone saves
        return

    SafetensorsRecorder().save(model.state_dict(), folder / "model.safetensors")
    (folder / "classes.json").write_text(json.dumps(classes))
    print(f"Saved model.safetensors, classes.json and curves.png in {folder}")
    print(f"held-out accuracy: {history['valid/accuracy'][-1]:.2%}")


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    app = App("resnet_finetune", "Teach a pretrained ResNet-18 your own classes of pictures.")
    add = app.add_argument
    add("folder", type=Path, help="with a folder of pictures for each class")
    add(
        "--weights",
        default="timm/resnet18.a1_in1k",
        help="a Hub name or a folder; default: %(default)s",
    )
    add("--all-layers", action="store_true", help="train the first half of the network too")
    app.add_count("--epochs", 3, "passes over the pictures")
    app.add_count("--batch-size", 16, "pictures in a step")
    app.add_count("--size", 128, "the side of a picture, in pixels")
    add("--lr", type=float, default=5e-4, help="default: 5e-4")
    add("--workers", type=int, default=0, metavar="N", help="processes that load; default: none")
    app.run(finetune, arguments)


if __name__ == "__main__":
    main()
