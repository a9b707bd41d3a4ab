"""Compares a model's answers with those of the model that it was made from, and judges them.

docs/quantising.md states the same limits for users.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mcusplit.ir.graph import Array, Graph
from mcusplit.model.quantization.answers import Answer, Ending, answers, endings
from mcusplit.model.samples import Samples
from mcusplit.model.samples.classes import require_labels_suit, top_class

LEAST_SNR_DB = 15
LEAST_CHANNEL_SNR_DB = 6
MOST_LOST_CHANNELS = 0.1
COARSEST_SCORE_ERROR = 0.02
MOST_CHANGED_ANSWERS = 0.05
MOST_ACCURACY_DROP = 0.02
NEAR_TIE = 0.02
"""Of the usual span of a sample's scores. A change between classes this near is no damage."""
NEAR_VALUE = 0.1
"""Of a channel's root mean square. Values that are no classes agree within this."""
GLITCH_SHARE = 0.05
"""This many of the worst samples count in the figures, but not as damage."""
SOFT_LOSS = 0.05
HIGHEST_DB = 120.0


@dataclass(frozen=True)
class OutputFidelity:
    name: str
    agreement: float
    picks_a_class: bool
    snr_db: float
    logit_snr_db: float | None
    """Of what goes into a closing softmax or ARG_MAX."""
    channel_axis: int
    channel_snr_db: list[float]


@dataclass(frozen=True)
class Fidelity:
    outputs: list[OutputFidelity]
    faults: list[str]
    """What shows that the model is damaged, as phrases."""
    losses: Array
    """For each sample: its squared error over the signal's, softened so that no glitch rules."""
    accuracies: tuple[float, float] | tuple[None, None]
    """Before and after."""

    @property
    def agreement(self) -> float:
        return min(output.agreement for output in self.outputs)


class Yardstick:
    """The answers of the user's own model, on some samples."""

    def __init__(
        self, graph: Graph, samples: Samples, keeps_state: bool, labels: Array | None = None
    ) -> None:
        if labels is not None:
            require_labels_suit(graph.outputs[0], labels)
        self.samples, self.keeps_state, self._labels = samples, keeps_state, labels
        right = zip(*answers(graph, samples, keeps_state), strict=True)
        shapes = [tensor.shape for tensor in graph.inputs]
        self._outputs = [
            _Output(
                end, _stacked(own), end.output.shape in shapes, labels is not None and not place
            )
            for place, (end, own) in enumerate(zip(endings(graph), right, strict=True))
        ]

    def loss(self, index: int, given: Sequence[Answer]) -> float:
        """Of one sample."""
        error = max(x.error(index, each) for x, each in zip(self._outputs, given, strict=True))
        return float(SOFT_LOSS * np.log1p(error / SOFT_LOSS))

    def measure(self, given: Iterable[Sequence[Answer]]) -> Fidelity:
        rows = list(given)
        columns = [_stacked(each) for each in zip(*rows, strict=True)]
        pairs = list(zip(self._outputs, columns, strict=True))
        faults = [fault for output, own in pairs for fault in output.faults(own)]
        losses = np.array([self.loss(index, row) for index, row in enumerate(rows)])
        outputs = [output.figures(own) for output, own in pairs]
        if self._labels is None:
            return Fidelity(outputs, faults, losses, (None, None))
        first = self._outputs[0]
        before, after = (
            float(np.mean(first.labelled(each.values) == self._labels))
            for each in (first.right, columns[0])
        )
        if before - after > max(MOST_ACCURACY_DROP, 2.5 / len(rows)):
            faults.insert(0, f"accuracy falls from {before:.1%} to {after:.1%}")
        return Fidelity(outputs, faults, losses, (before, after))


def _stacked(rows: Sequence[Answer]) -> Answer:
    return Answer(*(np.stack(each) for each in zip(*rows, strict=True)))


def decibels(signal: Array, noise: Array) -> Array:
    with np.errstate(all="ignore"):
        ratios = np.where(noise > 0, 10 * np.log10(signal / noise), HIGHEST_DB)
    return np.asarray(np.clip(ratios, -HIGHEST_DB, HIGHEST_DB).round(2))


def _powers(values: Array, axis: int | None = None) -> Array:
    """Mean squares by sample, and by channel if an axis of the output is given."""
    squares = np.square(values, dtype=np.float64)
    if axis is None:
        return np.asarray(squares.reshape(len(values), -1).mean(1))
    moved = np.moveaxis(squares if values.ndim > 1 else squares[:, None], axis + 1, -1)
    return np.asarray(moved.reshape(len(values), -1, moved.shape[-1]).mean(1))


def _usual(powers: Array) -> Array:
    """The mean over samples, with the largest few held down to the next."""
    return np.asarray(np.minimum(powers, np.quantile(powers, 0.9, 0, method="higher")).mean(0))


class _Output:
    def __init__(self, end: Ending, right: Answer, is_like_input: bool, has_labels: bool) -> None:
        self._end, self.right, shape = end, right, end.output.shape
        self._is_index = end.operator == "ARG_MAX"
        self._hides_errors = end.scores is not end.output
        is_vector = max(shape, default=1) == end.output.elements
        if end.output.elements == 1:
            picks = end.operator == "LOGISTIC"
        else:
            picks = (is_vector and not is_like_input) or (
                end.scores.shape == shape != () and (self._hides_errors)
            )
        self._picks = picks or self._is_index or has_labels
        self._classes = end.output.elements if is_vector or has_labels else shape[-1]
        self._axis = self._channel_axis()
        self._signal = _powers(right.values, self._axis)
        usual = _usual(self._signal)
        # A channel counts by its own size, unless that is all but nothing.
        self._units = np.maximum(usual, min(usual.mean() / 10, 0.01) or 1)
        if self._hides_errors:
            self._units = np.asarray(_usual(_powers(right.scores)) or 1)

    def _channel_axis(self) -> int:
        """The last; but where three axes leave it open, the one along which sizes differ most."""
        shape = self._end.output.shape
        axes = [axis for axis, size in enumerate(shape) if size > 1] or [max(len(shape) - 1, 0)]
        if len(shape) > 3:
            return len(shape) - 1
        return max(
            reversed(axes),
            key=lambda axis: np.log(_usual(_powers(self.right.values, axis)) + 1e-30).std(),
        )

    def error(self, index: int, given: Answer) -> float:
        axis = None if self._hides_errors else self._axis
        right = self.right.scores[index, None]
        noise, signal = _powers(given.scores[None] - right, axis), _powers(right, axis)
        return float((noise / self._units).mean() / max((signal / self._units).mean(), 1))

    def labelled(self, values: Array) -> Array:
        return values.ravel() if self._is_index else np.array([top_class(row) for row in values])

    def _changes(self, given: Answer) -> tuple[Array, Array]:
        """Whether each answer changed, and whether it did so clearly."""
        right, values = self.right.values, given.values
        if self._is_index:
            changed = right != values
            scores = self.right.scores
            if scores.size != right.size * scores.shape[-1] or scores.ndim > 3:
                return changed, changed
            rows = scores.reshape(right.size, -1)
            picked = values.ravel().astype(int).clip(0, rows.shape[1] - 1)
        elif not self._picks:
            shape = [-1 if axis == self._axis else 1 for axis in range(max(right.ndim - 1, 1))]
            near = NEAR_VALUE * np.sqrt(self._units).reshape(shape)
            return np.abs(values - right) > near, np.zeros(1, bool)
        elif self._classes == 1:
            changed = (right > 0.5) != (values > 0.5)
            return changed, changed & (np.abs(right - 0.5) > NEAR_TIE)
        else:
            rows, picked = right.reshape(-1, self._classes), values.reshape(-1, self._classes)
            picked = picked.argmax(1)
        gaps = rows.max(1) - rows[np.arange(len(rows)), picked]
        spans = rows.max(1, initial=0) - rows.min(1, initial=0)
        return picked != rows.argmax(1), gaps > NEAR_TIE * np.quantile(spans, 0.9, method="lower")

    def figures(self, given: Answer) -> OutputFidelity:
        noise = _powers(given.values - self.right.values, self._axis)
        scores = _powers(self.right.scores).sum(), _powers(given.scores - self.right.scores).sum()
        return OutputFidelity(
            self._end.output.name,
            1 - float(self._changes(given)[0].mean()),
            self._picks,
            float(decibels(self._signal.sum(), noise.sum())),
            float(decibels(*scores)) if self._hides_errors else None,
            self._axis,
            decibels(self._signal.sum(0), noise.sum(0)).tolist(),
        )

    def faults(self, given: Answer) -> Iterator[str]:
        name, (changed, is_clear) = repr(self._end.output.name), self._changes(given)
        if is_clear.sum() > max(MOST_CHANGED_ANSWERS * is_clear.size, 1):
            yield f"{name} picks another class in {changed.mean():.0%} of the answers"
        noise = _powers(given.scores - self.right.scores)
        kept = np.argsort(noise)[: len(noise) - round(GLITCH_SHARE * len(noise))]
        snr_db = decibels(_powers(self.right.scores)[kept].sum(), noise[kept].sum())
        if self._end.operator == "LOGISTIC" and np.sqrt(noise[kept].mean()) < 1 / 256:
            return  # Probabilities near 0 are right, though they are below one step.
        if snr_db < LEAST_SNR_DB:
            yield f"{name} has a signal-to-noise ratio of {snr_db:.1f} dB"
        elif not self._hides_errors and self._end.operator != "LOGISTIC":
            lost = self._lost_channels(given.values, kept)
            if len(lost) > MOST_LOST_CHANNELS * self._signal.shape[1]:
                listed = ", ".join(map(str, lost[:6])) + (", ..." if len(lost) > 6 else "")
                yield f"{name} loses its channel{'s' * (len(lost) > 1)} {listed}"

    def _lost_channels(self, values: Array, kept: Array) -> Array:
        right = self.right.values[kept]
        noise = _powers(values[kept] - right, self._axis).mean(0)
        is_drowned = decibels(self._signal[kept].mean(0), noise) < LEAST_CHANNEL_SNR_DB
        is_busy = _powers(right != 0, self._axis).mean(0) > 0.5
        are_scores = _powers((right < 0) | (right > 1), self._axis).sum(0) == 0
        are_scores &= self._end.operator in ("CONCATENATION", "TRANSPOSE")
        is_right = np.sqrt(noise) < np.where(are_scores, 1 / 256, 0)
        is_coarse = are_scores & (np.sqrt(noise) > COARSEST_SCORE_ERROR)
        return np.flatnonzero(is_busy & ~is_right & (is_drowned | is_coarse))
