"""What was said, and when."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Word:
    """A word with its punctuation and any space before it, said from `start` to `end` seconds.

    `probability` is the mean over its tokens.
    """

    word: str
    start: float
    end: float
    probability: float


@dataclass(frozen=True)
class Segment:
    """What was said from `start` to `end`, in seconds.

    Attributes:
        temperature: Like `avg_logprob`, `compression_ratio` and `no_speech_prob`, it describes the
            segment's whole window.
        words: Empty unless `word_timestamps` was asked for. Joined, they are `text`.
        channel: Its number, from 0, or None if the channels were mixed.
        language: The code that was given, or detected for its channel.
    """

    start: float
    end: float
    text: str
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: list[Word] = field(default_factory=list)
    channel: int | None = None
    language: str | None = None
