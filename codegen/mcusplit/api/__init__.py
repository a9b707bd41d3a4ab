"""The Python API: one function for each command. See docs/python-api.md."""

from mcusplit.api.compression import compress
from mcusplit.api.connection import connect
from mcusplit.api.devices import build, flash, run, serve, verify
from mcusplit.api.environment import boards, doctor, hook
from mcusplit.api.models import analyze, generate, segment, split
from mcusplit.api.recording import record, selftest
from mcusplit.api.segments import Partition, Segment
from mcusplit.api.starting import init
from mcusplit.api.training import (
    read_nnlayergolden,
    read_nntrainer,
    read_training,
    record_layer,
    record_training,
)
from mcusplit.model.samples import Preprocessing

__all__ = [
    "Partition",
    "Preprocessing",
    "Segment",
    "analyze",
    "boards",
    "build",
    "compress",
    "connect",
    "doctor",
    "flash",
    "generate",
    "hook",
    "init",
    "read_nnlayergolden",
    "read_nntrainer",
    "read_training",
    "record",
    "record_layer",
    "record_training",
    "run",
    "segment",
    "selftest",
    "serve",
    "split",
    "verify",
]
