"""Fits the planner's cost model. Run it again whenever a kernel or a compiler changes:

    PYTHONPATH=tests python scripts/fit_costs.py [--family F]... [--core C]...

It builds and runs the seeded corpus in tests/support/cost_corpus.py on each emulated core that has
those kernels. With no --family, it fits only the kernels whose fits are missing or stale.
"""

import functools
import logging
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import click
import msgspec
from cost_measurements import Measurements, measure_sample
from cost_regression import fit_family
from msgspec.structs import replace

from mcusplit.compiler.costs.fits import FamilyFit, InterfaceFit, KernelFit, VariantFit, fit_path
from mcusplit.compiler.kernels import Family, Kernel, family_named
from mcusplit.target.board import Timing, known_boards, load_board
from support.cost_corpus import Sample, corpus, short_corpus
from support.cost_digest import kernel_digests
from support.shortcuts import taking_shortcuts

# The boards whose flash the waits are measured with.
REFERENCE_BOARDS = {"qemu-m4": "nucleo_l4r5zi", "qemu-m0": "pico"}
Due = Mapping[str, FamilyFit | None]
"""The families to fit on one core, each with what is kept of its fit."""


def reference_timing(core: str) -> Timing | None:
    return load_board(REFERENCE_BOARDS.get(core, core)).timing


def current_fits(family: Family, core: str) -> FamilyFit | None:
    """With only the kernels that are as they were measured; None if none is."""
    path, digests = fit_path(family.name, core), kernel_digests(family)
    if not path.exists():
        return None
    fit = msgspec.toml.decode(path.read_bytes(), type=FamilyFit)
    current = {x: own for x, own in fit.kernels.items() if fit.digests[x] == digests.get(x)}
    return replace(fit, kernels=current) if current else None


def stale_kernels(family: Family, kept: FamilyFit | None) -> list[type[Kernel]]:
    return [x for x in family.kernels if not (kept and x.fit_name() in kept.kernels)]


def provisional_fit(name: str, core: str) -> FamilyFit:
    """Building needs a plan and so some costs, which a new kernel lacks. No earlier fit is used."""
    anything = KernelFit({"always": 5}, {"": VariantFit(0)}, work={"calls": 1}, cycles={"calls": 1})
    kernels = {kernel.fit_name(): anything for kernel in family_named(name).kernels}
    return FamilyFit({}, kernels, interface=InterfaceFit(0, 0, 0, 0, 0, 0, 0))


def board_file(core: str, kernels: str, folder: Path) -> str:
    """The core with these kernels, behind its reference flash."""
    board = load_board(core)
    edited = replace(board, kernels=kernels, timing=reference_timing(core))
    values = msgspec.to_builtins(edited)
    if edited.timing:
        del values["cycles_per_instruction"]
    path = folder / f"{core}-{kernels}.toml"
    path.write_bytes(msgspec.toml.encode(_without_nulls(values)))
    return str(path)


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if value is not None
    }


class Job(NamedTuple):
    core: str
    kernels: str
    """The family that the board is given."""
    wanted: Sequence[type[Kernel]]
    sample: int


@functools.cache
def samples(*, is_best: bool) -> list[Sample]:
    return list(corpus() if is_best else short_corpus())


def jobs_of(core: str, due: Due) -> list[Job]:
    """With the core's best kernels, and then a few models with each of the others in their place."""
    best = load_board(core).kernels
    stale = {name: stale_kernels(family_named(name), kept) for name, kept in due.items()}
    wanted = [kernel for kernels in stale.values() for kernel in kernels]
    jobs = [Job(core, best, wanted, index) for index in range(len(samples(is_best=True)))]
    return jobs + [
        Job(core, name, kernels, index)
        for name, kernels in stale.items()
        if name != best
        for index in range(len(samples(is_best=False)))
    ]


@mock.patch("mcusplit.compiler.costs.model.load_fit", provisional_fit)
def measure(job: Job) -> Measurements:
    logging.getLogger("mcusplit").setLevel(logging.ERROR)
    sample = samples(is_best=job.kernels == load_board(job.core).kernels)[job.sample]
    with tempfile.TemporaryDirectory() as scratch, taking_shortcuts():
        board = board_file(job.core, job.kernels, Path(scratch))
        return measure_sample(sample, board, job.wanted, Path(scratch))


def write_fits(core: str, due: Due, parts: Sequence[tuple[Job, Measurements]]) -> None:
    for name, kept in due.items():
        found, kernel = Measurements(), family_named(name).kernels[0]
        for job, part in parts:
            # Two families may have the same kernels, with other loops in them.
            owners = (x.name for x in family_named(job.kernels).chain if kernel in x.kernels)
            if next(owners, None) == name:
                found.add(part)
        path = fit_path(name, core)
        path.parent.mkdir(exist_ok=True)
        fit = fit_family(family_named(name), found, reference_timing(core), kept)
        path.write_bytes(msgspec.toml.encode(fit))


def _due(core: str, chain: Sequence[Family], named: Sequence[str]) -> Due:
    if named:
        return {family.name: None for family in chain if family.name in named}
    kept = {family: current_fits(family, core) for family in chain}
    return {family.name: fit for family, fit in kept.items() if stale_kernels(family, fit)}


@click.command(help=__doc__)
@click.option("--family", "families", multiple=True)
@click.option("--core", "cores", multiple=True)
@click.option("--jobs", type=click.IntRange(1), help="At a time; one for each CPU by default.")
def main(families: Sequence[str], cores: Sequence[str], jobs: int | None) -> None:
    chains = {b.name: family_named(b.kernels).chain for b in known_boards() if b.costs == b.name}
    due = {
        core: _due(core, chain, families)
        for core, chain in chains.items()
        if core in cores or not cores
    }
    work = {core: jobs_of(core, own) for core, own in due.items() if own}
    with ProcessPoolExecutor(jobs) as pool:
        for core, own in work.items():
            write_fits(core, due[core], list(zip(own, pool.map(measure, own), strict=True)))
            print(f"Fitted {', '.join(due[core])} on {core}.", flush=True)


if __name__ == "__main__":
    main()
