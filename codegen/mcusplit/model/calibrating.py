"""The user's calibration data and choices, as the lossy stages take them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.ir.graph import Array, Graph
from mcusplit.model.quantization.verdict import shared_out
from mcusplit.model.samples import (
    Data,
    Preprocessing,
    SampleFormat,
    Samples,
    load_labels,
    seeded_samples,
)
from mcusplit.model.samples.class_labels import ClassLabels, labels_from_folders
from mcusplit.model.streaming.hearing import load_features
from mcusplit.model.vision.decoding import Decoding
from mcusplit.options.choices import Quantize, State

RANDOM_CALIBRATION_SAMPLES = 32
RANDOM_JUDGING_SAMPLES = 8
NOISE = "samples of seeded noise"


@dataclass(frozen=True)
class Calibrating:
    calibration: Data | None = None
    """Samples, or "random"."""
    labels: Data | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    state: State | None = None
    quantize: Quantize = "int8"
    min_agreement: float | None = None
    incremental: bool = False
    class_labels: ClassLabels | None = None
    decoding: Decoding = field(default_factory=Decoding)

    def check(self) -> None:
        problems = {
            f"--state is keep or reset, not {self.state!r}.": self.state
            not in (None, *get_args(State)),
            f"--quantize is one of {', '.join(get_args(Quantize))}, not {self.quantize!r}.": (
                self.quantize not in get_args(Quantize)
            ),
            "--labels goes with --calibration: one label for each of its samples.": (
                self.labels is not None and self.calibration is None
            ),
            "--decode is for a model that takes whole samples, without --front-end or --incremental.": (
                bool(self.decoding.decode and (self.preprocessing.front_end or self.incremental))
            ),
            "--incremental is for rows of readings, and not for --camera.": (
                bool(self.incremental and self.preprocessing.camera)
            ),
            "--min-agreement is a share from 0 to 1.": not 0 <= (self.min_agreement or 0) <= 1,
        }
        for problem in (problem for problem, holds in problems.items() if holds):
            raise InputError(problem)

    @property
    def asks_for_more(self) -> bool:
        return self.quantize != "int8" or self.min_agreement is not None

    @property
    def is_noise(self) -> bool:
        data = self.calibration
        return (
            not isinstance(data, np.ndarray | Mapping) and os.fspath(data or "random") == "random"
        )


@dataclass(frozen=True)
class CalibrationData:
    every: Samples
    labels: Array | None
    fitting: Samples
    judging: Samples
    judging_labels: Array | None
    measured_on: str
    """What the judging samples are, as a phrase."""
    places: Array
    """Of the fitting samples, in the user's data."""

    @staticmethod
    def load(
        graph: Graph, options: Calibrating, format: SampleFormat, keeps_state: bool
    ) -> "CalibrationData":
        if options.is_noise:
            return CalibrationData._of_noise(graph, options, keeps_state)
        assert options.calibration is not None
        every = load_features(graph, options.calibration, format, keeps_state=keeps_state)
        labels = _labels(options, every)
        if labels is None and not (keeps_state and graph.states()):
            labels = labels_from_folders(every, format, graph)
        fitting, judging = shared_out(graph, every.count, keeps_state)
        is_held_out = fitting is not judging and options.quantize != "minmax"
        if options.quantize == "minmax":
            fitting = np.arange(every.count)
        return CalibrationData(
            every,
            labels,
            every.chosen(fitting),
            every.chosen(judging),
            None if labels is None else labels[judging],
            "held-out samples" if is_held_out else "samples that also set the ranges",
            fitting,
        )

    @staticmethod
    def _of_noise(graph: Graph, options: Calibrating, keeps_state: bool) -> "CalibrationData":
        notice(
            "--calibration random is for sizing only: the model's answers on real inputs will be poor."
        )
        count = RANDOM_CALIBRATION_SAMPLES
        more = seeded_samples(graph, count + RANDOM_JUDGING_SAMPLES, keeps_state=keeps_state)
        every, judging = more.first(count), more.chosen(range(count, more.count))
        labels = _labels(options, every)
        if labels is not None:
            judging = every
        return CalibrationData(every, labels, every, judging, labels, NOISE, np.arange(count))


def _labels(options: Calibrating, samples: Samples) -> Array | None:
    if options.labels is None:
        return None
    return load_labels(options.labels, samples.count, samples.paths)
