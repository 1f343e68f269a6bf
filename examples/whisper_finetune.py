"""Fine-tune Whisper on your own recordings, and save it for other libraries too.

    python -m singe.examples.whisper_finetune recordings/ --lora 8

The folder holds clips of at most 30 seconds, and a metadata.csv with `file_name,text`. The run
ends with tuned.pt for OpenAI's package, and the folder `tuned` for transformers and faster-whisper.
"""

import argparse
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import singe
from singe import Tensor, nn, optim
from singe.data import DataLoader, HuggingFaceDataset, pad_collate
from singe.data.audio import N_SAMPLES, SAMPLE_RATE, log_mel_spectrogram, pad_or_trim
from singe.examples._app import ONE_LINE_ERRORS, new_folder
from singe.models import Whisper
from singe.nn import functional as F
from singe.optim.lr_scheduler import LinearLR
from singe.trainer import Learner, Output, WordErrorRate, get_rank

IGNORED = -100  # a target that adds no loss
TIMESTAMPS_PER_SECOND = 50


def prepare(whisper: Whisper, language: str, sample: dict[str, Any]) -> dict[str, Any]:
    """A clip as one segment with its timestamps, so that the tuned model still writes them."""
    if "audio" not in sample or not isinstance(sample.get("text"), str):
        raise ValueError("each sample needs 'audio' and 'text': list them in a metadata.csv")
    audio, text, tokenizer = sample["audio"]["array"], sample["text"].strip(), whisper.tokenizer
    text = text.capitalize() if text.isupper() else text  # as corpora often are, and Whisper isn't
    start, zero = tokenizer.start(language), tokenizer.timestamp_begin
    end = zero + round(len(audio) / SAMPLE_RATE * TIMESTAMPS_PER_SECOND)
    words = tokenizer.encode(f" {text}")
    written = [*([zero, *words, end] if tokenizer.timestamps else words), tokenizer.eot]
    if len(audio) > N_SAMPLES or len(start) + len(written) > whisper.dims.n_text_ctx:
        raise ValueError(f"the clip that says {text[:40]!r} is over 30 s or too wordy; split it")
    return {
        "audio": pad_or_trim(audio),
        "tokens": np.array([*start, *written[:-1]]),
        "targets": np.array([IGNORED] * (len(start) - 1) + written),
        "text": text,
    }


def features(whisper: Whisper, batch: dict[str, Any]) -> Tensor:
    """The encoder's input."""
    return log_mel_spectrogram(batch["audio"], whisper.dims.n_mels)


def step(whisper: Whisper, batch: dict[str, Any]) -> Output:
    """The loss of each token, given the true ones before it."""
    logits, targets = whisper(features(whisper, batch), batch["tokens"]), batch["targets"]
    loss = F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=IGNORED)
    return Output(loss, weight=(targets != IGNORED).sum())


def valid_step(language: str, whisper: Whisper, batch: dict[str, Any]) -> Output:
    """The loss, and the text that the model writes by itself."""
    output = step(whisper, batch)
    said = [result.text for result in whisper.decode(features(whisper, batch), language=language)]
    return Output(output.loss, said, batch["text"], output.weight)


def words_only(text: str) -> str:
    """Case and punctuation are not errors."""
    return re.sub(r"[^\w']+", " ", text.lower())


def run_folder(out: Path, resume: bool) -> Path | None:
    """`out` for its first run, and then run-2 and so on inside it. The latest one is resumed."""
    if not resume:
        return None if get_rank() else new_folder("whisper", out)
    later = {int(run.name[4:]): run for run in out.glob("run-*") if run.name[4:].isdecimal()}
    return later[max(later)] if later else out


def finetune(args: argparse.Namespace) -> None:
    """Measure, train, measure again and export."""
    singe.manual_seed(0)
    whisper = Whisper.from_pretrained(args.model, tokenizer=args.tokenizer)  # in float32
    language = args.language or whisper.default_language or "en"
    whisper.tokenizer.start(language)  # refuses a language that this model lacks
    if args.lora:
        nn.add_lora(whisper, args.lora)
    if args.freeze_encoder:
        whisper.encoder.freeze()

    def batches(split: str, shuffle: bool) -> DataLoader:
        transform = partial(prepare, whisper, language)
        clips = HuggingFaceDataset(
            args.data, split=split, transform=transform, sampling_rate=SAMPLE_RATE
        )
        collate = partial(pad_collate, padding_value={"targets": IGNORED}, multiple_of=32)
        return DataLoader(clips, args.batch_size, shuffle, collate_fn=collate, seed=0)

    valid_split = args.valid_split or args.split
    train, valid = batches(args.split, shuffle=True), batches(valid_split, shuffle=False)
    trained = [parameter for parameter in whisper.parameters() if parameter.requires_grad]
    optimizer = optim.AdamW(trained, lr=args.lr or (1e-3 if args.lora else 3e-5))
    folder = run_folder(args.out, args.resume)
    learner = Learner(
        whisper, optimizer, step,
        scheduler=LinearLR(optimizer, 1, 0.1, args.epochs * len(train)), scheduler_interval="step",
        valid_step=partial(valid_step, language),
        valid_metrics=[WordErrorRate(normalize=words_only)],
        clip_norm=1, precision=args.precision, device=args.device, directory=folder,
    )  # fmt: skip
    before = learner.evaluate(valid)["wer"]
    history = learner.fit(train, valid, args.epochs, resume=args.resume)
    if folder is None or get_rank():  # under mpiexec, rank 0 alone saves
        return

    whisper.default_language = args.language or whisper.default_language
    whisper.save(folder / "tuned.pt")
    whisper.save_pretrained(folder / "tuned")
    print(f"Saved {folder / 'tuned'} and {folder / 'tuned.pt'}")
    after = history["valid/wer"][-1]
    print(f"word error rate on {valid_split}: {before:.1%} before, {after:.1%} after")


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    parser = argparse.ArgumentParser(description="Fine-tune Whisper on your own recordings.")
    add = parser.add_argument
    add("data", metavar="NAME_OR_FOLDER", help="a dataset with 'audio' and 'text'")
    add("--split", default="train", help="to train on, such as 'train[:80%%]'; default: train")
    add("--valid-split", help="to measure on; default: the training clips")
    add("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    add("--tokenizer", metavar="PATH", help="for a .pt; default: from the Hub")
    add("--language", help="default: the model's own, or en")
    add("--lora", type=int, metavar="RANK", help="train only low-rank corrections")
    add("--freeze-encoder", action="store_true", help="much quicker on a CPU")
    add("--epochs", type=int, default=3, metavar="N")
    add("--batch-size", type=int, default=4, metavar="N")
    add("--lr", type=float, help="default: 3e-5, or 1e-3 with LoRA")
    add("--precision", choices=["fp32", "bf16", "fp16"], default="fp32")
    add("--device", default="auto")
    add("--out", type=Path, default=Path("runs/whisper"), metavar="DIR",
        help="a later run gets a folder inside it; default: runs/whisper")  # fmt: skip
    add("--resume", action="store_true", help="continue the latest run in --out")
    args = parser.parse_args(arguments)
    if args.epochs < 1:
        parser.error("--epochs must be 1 or more")
    try:
        finetune(args)
    except ONE_LINE_ERRORS as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130)


if __name__ == "__main__":
    main()
