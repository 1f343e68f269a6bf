"""Train a GAN to draw digits. With two networks and two optimizers, it has a loop of its own.

python -m singe.examples.gan
"""

import argparse

import singe
from singe import Tensor, nn, optim
from singe.data import DataLoader
from singe.data._bars import progress_bar
from singe.data.utils import save_image
from singe.examples import mnist
from singe.examples._app import App
from singe.nn import functional as F
from singe.record import SafetensorsRecorder

NOISE, BATCH_SIZE, SHOWN = 32, 32, 64


def make_generator() -> nn.Module:
    """From (N, NOISE) to pictures (N, 1, 28, 28) between 0 and 1."""
    return nn.Sequential(
        nn.Linear(NOISE, 64 * 7 * 7), nn.Unflatten(1, (64, 7, 7)), nn.BatchNorm2d(64), nn.ReLU(),
        nn.ConvTranspose2d(64, 32, 4, 2, 1), nn.BatchNorm2d(32), nn.ReLU(),
        nn.ConvTranspose2d(32, 1, 4, 2, 1), nn.Sigmoid(),
    )  # fmt: skip


def make_discriminator() -> nn.Module:
    """From pictures to the logit that each is real."""
    return nn.Sequential(
        nn.Conv2d(1, 32, 4, 2, 1), nn.LeakyReLU(0.2),
        nn.Conv2d(32, 64, 4, 2, 1), nn.LeakyReLU(0.2),
        nn.Flatten(), nn.Linear(64 * 7 * 7, 1),
    )  # fmt: skip


def descend(optimizer: optim.Optimizer, loss: Tensor) -> Tensor:
    """Take one step down `loss`, and give it back without its graph."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


def train(options: argparse.Namespace) -> None:
    """Train, and after each epoch save the generator and what it draws from the same noise."""
    digits, device = mnist.digits("train", options.dataset), options.device
    loader = DataLoader(digits, BATCH_SIZE, shuffle=True, seed=0)
    generator, discriminator = make_generator().to(device), make_discriminator().to(device)
    for_generator, for_discriminator = (
        optim.Adam(each.parameters(), lr=1e-3, betas=(0.5, 0.999))
        for each in (generator, discriminator)
    )

    @singe.jit
    def step(images: Tensor) -> Tensor:
        real, fake = mnist.pixels(images), generator(singe.randn(len(images), NOISE, device=device))
        # softplus(-x) is the cross-entropy of the logit x when the truth is "real".
        misjudged = F.softplus(-discriminator(real)) + F.softplus(discriminator(fake.detach()))
        discriminator_loss = descend(for_discriminator, misjudged.mean())
        generator_loss = descend(for_generator, F.softplus(-discriminator(fake)).mean())
        return singe.stack([discriminator_loss, generator_loss])

    folder, noise = options.new_folder(), singe.randn(SHOWN, NOISE, device=device)
    for epoch in range(1, options.epochs + 1):
        title = f"epoch {epoch}/{options.epochs}"
        batches = progress_bar(iterable=loader, desc=title)
        losses = singe.stack([step(batch["image"].to(device)) for batch in batches]).mean(0)
        if not losses.isfinite().all():
            raise FloatingPointError(f"the losses are not finite in {title}")
        print(f"{title}  discriminator loss {losses[0]:.3f}  generator loss {losses[1]:.3f}")
        with singe.no_grad():
            save_image(generator.eval()(noise), folder / f"epoch-{epoch:03d}.png")
        SafetensorsRecorder().save(generator.train().state_dict(), folder / "generator.safetensors")
    print(f"Saved generator.safetensors and a picture of each epoch's digits in {folder}")


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    app = App("gan", "Train a GAN to draw digits.", has_learner=False)
    app.add_argument("--dataset", metavar="NAME_OR_FOLDER", help="default: singe's MNIST sample")
    app.add_count("--epochs", 8, "passes over the digits")
    app.run(train, arguments)


if __name__ == "__main__":
    main()
