"""Train a small GPT on the characters of a text, and let it write more.

python -m singe.examples.char_gpt book.txt --prompt "Once upon a time"
"""

import argparse
import dataclasses
import json
import math
from pathlib import Path

import singe
from singe import Tensor, nn, optim
from singe.data import DataLoader, RandomSampler, TensorDataset
from singe.examples._app import App
from singe.models import GPT2, GPT2Config
from singe.nn import functional as F
from singe.optim.lr_scheduler import OneCycleLR
from singe.record import SafetensorsRecorder
from singe.trainer import Learner, Output, Perplexity, get_rank

HEADS = 4
HELD_OUT = 0.05  # the end of the text


def step(model: nn.Module, batch: tuple[Tensor]) -> Output:
    """The loss of each character, given the ones before it."""
    (windows,) = batch
    logits, targets = model(windows[:, :-1]), windows[:, 1:]
    return Output(F.cross_entropy(logits.flatten(0, 1), targets.flatten()), weight=targets.numel())


def write(model: GPT2, prompt: Tensor, count: int) -> list[int]:
    """The prompt and `count` more tokens. When the context is full, its older half is dropped."""
    tokens, context = prompt.unsqueeze(0), model.config.n_positions
    while tokens.shape[1] < len(prompt) + count:
        recent = tokens[:, -(context // 2) :]
        longer = model.generate(recent, context - recent.shape[1], temperature=0.8)
        tokens = singe.cat([tokens, longer[:, recent.shape[1] :]], dim=1)
    return tokens[0, : len(prompt) + count].tolist()


def read_text(path: Path, context: int) -> str:
    """The file's text, if its held-out part fills a window."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error}); save it as that") from None
    needed = math.ceil((context + 1) / HELD_OUT)
    if len(text) < needed:
        raise ValueError(f"{path} has {len(text)} characters; --context {context} needs {needed}")
    return text


def train(options: argparse.Namespace) -> None:
    """Train, save the model, and print what it writes."""
    context = options.context
    if context < 2 or options.width % HEADS:
        raise ValueError(f"--context must be at least 2, and --width a multiple of {HEADS}")
    text = read_text(options.text, context)
    alphabet = {character: token for token, character in enumerate(sorted(set(text)))}
    prompt = options.prompt or text[: context // 2]
    if unknown := sorted(set(prompt) - set(alphabet)):
        raise ValueError(f"--prompt has characters that the text lacks: {unknown}")

    def encode(string: str) -> Tensor:
        return singe.tensor([alphabet[character] for character in string])

    cut = len(text) - round(len(text) * HELD_OUT)
    windows = TensorDataset(encode(text[:cut]).unfold(0, context + 1, 1))
    per_epoch = options.steps * options.batch_size
    sampler = RandomSampler(windows, replacement=True, num_samples=per_epoch)
    train_loader = DataLoader(windows, options.batch_size, sampler=sampler, seed=0)
    held_out = TensorDataset(encode(text[cut:]).unfold(0, context + 1, context))
    valid_loader = DataLoader(held_out, batch_size=64)

    config = GPT2Config(
        vocab_size=len(alphabet), n_positions=context,
        n_embd=options.width, n_layer=options.layers, n_head=HEADS,
        embd_pdrop=options.dropout, attn_pdrop=0, resid_pdrop=options.dropout,
    )  # fmt: skip
    model = GPT2(config)
    size = sum(parameter.numel() for parameter in model.parameters())
    print(f"{len(text):,} characters, {len(alphabet)} different; {size:,} parameters")
    optimizer = optim.AdamW(model.parameters(), betas=(0.9, 0.99))
    schedule = OneCycleLR(
        optimizer, options.lr, options.epochs * options.steps, pct_start=0.1, cycle_momentum=False
    )
    folder = options.new_folder()
    learner = Learner(
        model, optimizer, step, scheduler=schedule, scheduler_interval="step", clip_norm=1,
        metrics=[Perplexity()], directory=folder, device=options.device,
    )  # fmt: skip
    history = learner.fit(train_loader, valid_loader, options.epochs)
    if get_rank():  # under mpiexec, rank 0 alone saves
        return

    characters = "".join(alphabet)
    SafetensorsRecorder().save(model.state_dict(), folder / "model.safetensors")
    described = {"alphabet": characters, "config": dataclasses.asdict(config)}
    (folder / "model.json").write_text(json.dumps(described, indent=2))
    tokens = write(model, encode(prompt).to(options.device), options.length)
    sample = "".join(characters[token] for token in tokens)
    (folder / "sample.txt").write_text(sample, encoding="utf-8")
    print(f"\n{sample}\n")
    print(f"Saved model.safetensors, model.json, sample.txt and curves.png in {folder}")
    print(f"held-out loss: {history['valid/loss'][-1]:.3f} nats a character")


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    app = App("char_gpt", "Train a small GPT on the characters of a text, and let it write more.")
    app.add_argument("text", type=Path, help="a UTF-8 file")
    app.add_argument("--prompt", help="for the model to continue; default: the text's start")
    app.add_count("--length", 400, "characters to write")
    app.add_count("--epochs", 5, "rounds of --steps")
    app.add_count("--steps", 300, "in an epoch")
    app.add_count("--batch-size", 16, "windows in a step")
    app.add_count("--context", 64, "characters that the model sees")
    app.add_count("--layers", 3, "transformer blocks")
    app.add_count("--width", 96, "numbers for each character")
    app.add_argument("--lr", type=float, default=4e-3, help="at its peak; default: 4e-3")
    app.add_argument("--dropout", type=float, default=0.0, help="default: 0")
    app.run(train, arguments)


if __name__ == "__main__":
    main()
