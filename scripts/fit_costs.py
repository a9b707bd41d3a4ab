"""Fits the planner's cost model. Run it again whenever a kernel or a compiler changes:

    PYTHONPATH=tests python scripts/fit_costs.py [--family F]... [--core C]...

It builds and runs the seeded corpus in tests/support/cost_corpus.py on each emulated core that has
those kernels. With no --family, it fits those whose fits are missing or stale.
"""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import click
import msgspec
from cost_measurements import Measurements, measure_sample
from cost_regression import fit_family

from mcusplit.compiler.costs.fits import FamilyFit, InterfaceFit, KernelFit, VariantFit, fit_path
from mcusplit.compiler.kernels import Family, family_named
from mcusplit.target.board import known_boards, load_board
from support.cost_corpus import corpus, short_corpus
from support.cost_digest import family_digest
from support.environment import edited_board


def is_current(family: Family, core: str) -> bool:
    path = fit_path(family.name, core)
    digest = path.exists() and msgspec.toml.decode(path.read_bytes(), type=FamilyFit).digest
    return bool(digest == family_digest(family))


def provisional_fit(name: str, core: str) -> FamilyFit:
    """Building needs a plan and so some costs, which a new kernel lacks. No earlier fit is used."""
    anything = KernelFit({"always": 5}, {"": VariantFit(0)}, {"calls": 1})
    kernels = {kernel.name: anything for kernel in family_named(name).kernels}
    return FamilyFit("", kernels, interface=InterfaceFit(0, 0, 0, 0, 0, 0, 0))


@mock.patch("mcusplit.compiler.costs.model.load_fit", provisional_fit)
def measure(core: str, families: Sequence[Family]) -> Measurements:
    """With the core's best kernels, and then a few models with each of the others in their place."""
    found, best = Measurements(), load_board(core).kernels
    with tempfile.TemporaryDirectory() as scratch:
        wanted = [kernel for family in families for kernel in family.kernels]
        for sample in corpus():
            measure_sample(sample, core, wanted, Path(scratch), found)
        for family in (each for each in families if each.name != best):
            lines = (f'kernels = "{name}"' for name in (best, family.name))
            board = edited_board(core, Path(scratch), tuple(lines))
            for sample in short_corpus():
                measure_sample(sample, board, family.kernels, Path(scratch), found)
    return found


def fit_core(core: str, names: Sequence[str]) -> str:
    families = [family_named(name) for name in names]
    found = measure(core, families)
    for family in families:
        path = fit_path(family.name, core)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(msgspec.toml.encode(fit_family(family, found)))
    return f"Fitted {', '.join(names)} on {core}."


@click.command(help=__doc__)
@click.option("--family", "families", multiple=True)
@click.option("--core", "cores", multiple=True)
def main(families: Sequence[str], cores: Sequence[str]) -> None:
    chains = {b.name: family_named(b.kernels).chain for b in known_boards() if b.costs == b.name}
    jobs = {
        core: [
            x.name for x in chain if (x.name in families if families else not is_current(x, core))
        ]
        for core, chain in chains.items()
        if core in cores or not cores
    }
    jobs = {core: names for core, names in jobs.items() if names}
    with ProcessPoolExecutor() as pool:
        for line in pool.map(fit_core, jobs, jobs.values()):
            print(line, flush=True)


if __name__ == "__main__":
    main()
