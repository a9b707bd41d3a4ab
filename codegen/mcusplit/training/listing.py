"""Chosen values of a recording, as text."""

import sys
from collections.abc import Collection, Iterator

import numpy as np

from mcusplit.options.choices import ValueKind
from mcusplit.training.nntrainer.files import nntrainer_entries
from mcusplit.training.recording import TrainingRecording, entries_of


def listing(recording: TrainingRecording, roles: Collection[ValueKind]) -> Iterator[str]:
    """In the order and the axes of the recording's file."""
    if not roles:
        return
    is_own = recording.settings.format == "npz"
    for key, role, values in entries_of(recording) if is_own else nntrainer_entries(recording):
        if role in roles:
            yield f"{key} {values.shape}\n{np.array2string(values, threshold=sys.maxsize)}"
