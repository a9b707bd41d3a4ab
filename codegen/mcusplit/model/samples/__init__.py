"""Inputs for a model: the user's, in whatever form they keep them, or seeded ones."""

from mcusplit.model.samples.format import Preprocessing, SampleFormat
from mcusplit.model.samples.given import Data, Samples, load_samples
from mcusplit.model.samples.labels import load_labels
from mcusplit.model.samples.seeded import DEFAULT_SAMPLE_COUNT, seeded_samples

__all__ = [
    "DEFAULT_SAMPLE_COUNT",
    "Data",
    "Preprocessing",
    "SampleFormat",
    "Samples",
    "load_labels",
    "load_samples",
    "seeded_samples",
]
