"""Holds a model that listens to the pace of its signal."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from mcusplit.base.errors import InputError
from mcusplit.base.progress import notice
from mcusplit.compiler.job import Job
from mcusplit.compiler.partition import Placement
from mcusplit.ir.ops.spectrum import SPECTRUM
from mcusplit.model.conversion import Converted
from mcusplit.target.board import Board

# Fixed point is advised where it takes at most this share of the time.
ADVISED_SHARE = 0.7


def place_in_time(
    job: Job, network: Converted, boards: Sequence[Board]
) -> tuple[Converted, Placement]:
    """Streams and places it. One that cannot keep up has that as its problem."""
    converted = job.with_ends(network)
    placement, stream = job.place(converted, boards), converted.format.stream
    if not (stream and stream.front_end and stream.hop_seconds and placement.fits):
        return converted, placement
    seconds, settings = placement.timing.busiest_seconds, stream.front_end
    fixed = (
        _seconds(job, _in_fixed_point(network), boards)
        if _has_slow_floats(converted, placement)
        else math.inf
    )
    if seconds <= stream.hop_seconds:
        if fixed <= ADVISED_SHARE * seconds:
            notice(
                f"With arithmetic=fixed in --front-end, it takes {fixed / seconds:.0%} of this time."
            )
        return converted, placement

    def remedies() -> Iterator[str]:
        assert stream and stream.hop_seconds and settings.step  # noqa: PT018
        if fixed <= stream.hop_seconds:
            yield "arithmetic=fixed in --front-end"
        if converted.whole or not converted.model.graph.states():
            hopping = replace(job, streamer=replace(job.streamer, incremental=True))
            if not converted.whole and _seconds(hopping, network, boards) <= stream.hop_seconds:
                yield "--incremental"
            stride = math.ceil(seconds * settings.rate / settings.step)
            for each in (stride << doublings for doublings in range(4)):
                if (
                    _seconds(job, _changed(network, stride=each), boards)
                    <= each * settings.step / settings.rate
                ):
                    yield f"--stride {each}"
                    break

    found = ", or ".join(remedies())
    problem = (
        f"{converted.model.graph.name} cannot keep up with its signal: an inference is estimated to take "
        f"{1000 * seconds:,.1f} ms, and one is due every {1000 * stream.hop_seconds:,.1f} ms. "
        + (
            f"It keeps up with {found}."
            if found
            else "It needs a faster board, or a smaller model."
        )
    )
    return converted, replace(placement, problem=problem)


def _has_slow_floats(converted: Converted, placement: Placement) -> bool:
    stream, spent = converted.format.stream, placement.timing.seconds_in([SPECTRUM])
    is_real = bool(stream and stream.front_end and stream.front_end.arithmetic == "float")
    return is_real and spent > (1 - ADVISED_SHARE) * placement.timing.busiest_seconds


def _changed(network: Converted, **changes: object) -> Converted:
    preprocessing = msgspec.structs.replace(network.format.preprocessing, **changes)
    return replace(
        network, format=msgspec.structs.replace(network.format, preprocessing=preprocessing)
    )


def _in_fixed_point(network: Converted) -> Converted:
    text = network.format.preprocessing.front_end or ""
    return _changed(network, front_end=f"{text}{',' if ':' in text else ':'}arithmetic=fixed")


def _seconds(job: Job, network: Converted, boards: Sequence[Board]) -> float:
    """For one inference; infinite where it is refused or does not fit."""
    with contextlib.suppress(InputError):
        placement = job.place(job.with_ends(network, quiet=True), boards, quiet=True)
        return placement.timing.busiest_seconds if placement.fits else math.inf
    return math.inf
