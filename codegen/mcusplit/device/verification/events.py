"""What a listening model's outputs say was heard."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mcusplit.device.verification.store import SampleStore
from mcusplit.ir.graph import Tensor
from mcusplit.model.samples import SampleFormat, Samples
from mcusplit.model.streaming.detecting import detections


@dataclass(frozen=True)
class Event:
    label: str
    seconds: float
    """How much of the recording had been heard."""
    score: float


@dataclass(frozen=True)
class EventInFile(Event):
    """Where there are several recordings."""

    file: Path | None


def events_of(
    format: SampleFormat, samples: Samples, output: Tensor, store: SampleStore
) -> list[Event] | None:
    """None for a model that detects nothing."""
    stream, labels = format.stream, format.class_labels
    if not (stream and stream.detection and stream.front_end):
        return None
    detection, rate_hz = stream.detection, stream.front_end.rate

    def found() -> Iterator[Event]:
        for take in samples.takes:
            scores = (store.read(output, index) for index in take.results)
            for place, top, score in detections(detection, output, scores):
                label = labels[top] if top < len(labels) else str(top)
                own = label, stream.readings_until(stream.warm_up + place) / rate_hz, score
                yield EventInFile(*own, take.path) if len(samples.takes) > 1 else Event(*own)

    return list(found())
