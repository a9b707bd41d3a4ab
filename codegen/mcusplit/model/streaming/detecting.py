"""From scores to events. firmware/include/mcs_listener.h does the same on a device."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, Array, Graph, Tensor
from mcusplit.model.samples.stream import Detection

USUAL_THRESHOLD, USUAL_SMOOTHING_SECONDS, USUAL_PAUSE_MS = 0.8, 0.2, 1000
MOST_SMOOTHING = 1000
_names_no_event = re.compile(r"_.*|silence|unknown|noise|background|other|none", re.I).fullmatch
_KEEP_SCORES = ("DEQUANTIZE", "QUANTIZE", "RESHAPE", "SQUEEZE")


@dataclass(frozen=True)
class Detecting:
    threshold: float | None = None
    smoothing: int | None = None
    pause_ms: float | None = None
    background: Sequence[str] = ()

    @property
    def is_asked(self) -> bool:
        return (self.threshold, self.smoothing, self.pause_ms) != (None,) * 3 or bool(
            self.background
        )

    def settled(self, graph: Graph, labels: Sequence[str], hop_seconds: float) -> Detection | None:
        """None for a model whose outputs are no probabilities, unless a threshold is given."""
        if self.threshold is None and not _gives_probabilities(graph):
            if self.is_asked:
                raise InputError(f"{graph.name} gives no probabilities. Give its --threshold too.")
            return None
        count = graph.outputs[0].elements
        smoothing = self.smoothing or max(1, round(min(USUAL_SMOOTHING_SECONDS / hop_seconds, 16)))
        threshold = USUAL_THRESHOLD if self.threshold is None else self.threshold
        pause_ms = USUAL_PAUSE_MS if self.pause_ms is None else self.pause_ms
        if not (0 < smoothing <= MOST_SMOOTHING and abs(threshold) < 1e30 and 0 <= pause_ms < 1e8):
            raise InputError(
                f"--smoothing is from 1 to {MOST_SMOOTHING:,}, --threshold a number, and --pause "
                "a time under a day."
            )
        if threshold >= 1 and _gives_probabilities(graph):
            raise InputError("No probability rises above that --threshold. Give one such as 0.85.")
        names = list(labels) or [str(index) for index in range(count)]
        for name in (name for name in self.background if name and name not in names):
            raise InputError(f"--background names {name!r}. The classes are {', '.join(names)}.")
        is_background = self.background.__contains__ if self.background else _names_no_event
        background = tuple(index for index, name in enumerate(names) if is_background(name))
        pause = math.ceil(pause_ms / 1000 / hop_seconds - 1e-9)
        return Detection(float(threshold), int(smoothing), pause, background)


def _gives_probabilities(graph: Graph) -> bool:
    writers = {tensor: layer for layer in graph.layers for tensor in layer.outputs}
    layer = writers.get(output := graph.outputs[0])
    while layer and layer.operator in _KEEP_SCORES:
        layer = writers.get(layer.activations[0])
    is_vector = output.shape[-1:] in ((), (output.elements,))
    return is_vector and layer is not None and layer.operator in ("LOGISTIC", "SOFTMAX")


def detections(
    settings: Detection, output: Tensor, stored: Iterable[Array]
) -> Iterator[tuple[int, int, float]]:
    """Each one's place among the outputs, its class and its score."""
    latest = deque[Array](maxlen=settings.smoothing)
    is_wanted = ~np.isin(range(output.elements), settings.background)
    # A class that has been detected must fall below the threshold before it counts again.
    held, last, quiet_until = None, None, 0
    for place, values in enumerate(stored):
        latest.append(
            (values.ravel().astype(FLOAT32) - output.zero_point) * np.float32(output.scale or 1)
        )
        if len(latest) < settings.smoothing:
            continue
        means = sum(latest, np.zeros_like(latest[0])) / np.float32(settings.smoothing)
        is_above = is_wanted & (means > np.float32(settings.threshold))
        top = int(np.where(is_above, means, -np.inf).argmax()) if is_above.any() else None
        if top is not None and top != held and place >= quiet_until:
            yield place, top, float(means[top])
            last, quiet_until = top, place + settings.pause
        held = top if top == last else None
